"""`check --fix` and `--mark-literal`: replace typed numbers by quotations, or mark them."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.check.prose_edits import edit_prose
from ledgerbook.errors import InputError, first_few
from ledgerbook.files import read_text
from ledgerbook.project.ledger import Entry, format_value
from ledgerbook.project.printed_numbers import Number
from ledgerbook.project.runs import Run
from ledgerbook.report.adopted import ties_of
from ledgerbook.report.prose.markup import VERBATIM, front_matter
from ledgerbook.report.prose.ties import Tie, significant_digits
from ledgerbook.report.prose.typed import LITERAL, Edit, Typed, marks, place_of, typed_in
from ledgerbook.runner.results import Results, read_results


@dataclass(frozen=True)
class _Passage:
    """A Markdown cell, or a file of prose.

    Attributes:
        values: All that it could quote, by the name that it would give.
        ties: In an adopted notebook, those of its numbers by their places. Elsewhere None.
    """

    path: Path
    place: int | None
    where: str
    text: str
    values: Mapping[str, Entry]
    step: str = ""
    ties: dict[int, Tie] | None = None


def _variables(results: Results, step: str, cell: str) -> Iterator[tuple[str, Entry]]:
    values = results.values_of(step)
    above = values.cells_above(cell)
    for name in values.variables.changes:
        with contextlib.suppress(LookupError, InputError):
            if (entry := values.find(name, above)[1]).variable:
                yield name, entry


def _passages(results: Results) -> Iterator[_Passage]:
    project = results.run.project
    recorded = {key: x for key, x in results.ledger.items() if not (x.variable or x.companion)}
    outline = project.suite.report
    for name in filter(None, [outline.abstract, *outline.before, *outline.after]):
        if (path := project.root / "report" / name).is_file():
            yield _Passage(path, None, f"report/{name}", read_text(path), recorded)
    files = [step.file for step in project.steps.values()]
    for result in {x.plan.step.file: x for x in results.steps.values()}.values():
        step = result.plan.step
        ties = ties_of(result, results, step.notebook.cells) if step.adopted else None
        # The prose of several arms has a number of only one of them.
        for cell in step.notebook.cells if files.count(step.file) == 1 and not step.arm else ():
            if cell.kind == "markdown":
                yield _Passage(
                    step.path,
                    cell.number - 1,
                    f"{step.file}, {cell.place}",
                    cell.source,
                    dict(_variables(results, step.name, cell.id)) | recorded,
                    step.name,
                    None if ties is None else {x.nth: x for x in ties if x.cell == cell.id},
                )


def style_that_prints(entry: Entry, written: str, places: int) -> str | None:
    """Return the style that prints the entry so, which is empty for the entry's own."""
    if isinstance(entry.value, bool | str):
        return None
    whole = ["d", ","] if isinstance(entry.value, int) else []
    styles = [*whole, *(f"{comma}.{max(places, 0)}{kind}" for kind in "f%" for comma in ("", ","))]
    texts = {"": entry.text} | {style: format_value(entry.value, style) for style in styles}
    return next((x for x, text in texts.items() if text.replace("−", "-") == written), None)


def _spellings(start: int, end: int, typed: Typed) -> Iterator[tuple[int, int]]:
    """Yield the spans that a quotation might replace: with the sign, and without the percent."""
    ends = {end, start + len(typed.digits)}
    yield from ((start - typed.is_negative, each) for each in sorted(ends, reverse=True))


def _possible(passage: _Passage, tie: Tie, typed: Typed) -> dict[str, Entry]:
    """Return what an adopted notebook's number may be: a value of the cell that it is tied to, or
    else, if it is long enough, a score of any notebook.
    """
    values = passage.values.items()
    if tie.source:
        return {k: x for k, x in values if x.step == passage.step and x.cell in (None, tie.source)}
    scores = {key: x for key, x in values if x.metric and significant_digits(typed.number) > 2}
    return {k: x for k, x in scores.items() if Number(repr(x.value), "").scale_to(typed.number)}


def _quotation(passage: _Passage, nth: int, typed: Typed) -> Edit | None:
    text = passage.text
    tie = None if passage.ties is None else passage.ties.get(nth)
    if passage.ties is not None and (tie is None or tie.now is not None):
        return None
    values = passage.values if tie is None else _possible(passage, tie, typed)
    if not (span := place_of(text, nth)) or text[: span[0]].endswith("$"):
        return None
    is_in_settings = span[0] < len(text) - len(front_matter(text)[1])
    if is_in_settings or any(x.start() <= span[0] < x.end() for x in VERBATIM.finditer(text)):
        return None
    # By the value that it is. A variable comes first, and stands for the score that it holds.
    fitting: dict[object, Edit] = {}
    for name, entry in values.items():
        for start, end in _spellings(*span, typed):
            style = style_that_prints(entry, text[start:end].replace("−", "-"), typed.number.places)
            if style is not None:
                score = entry.score.model_dump_json() if entry.score else name
                quotation = " ".join(filter(None, ["{{< value", name, style, ">}}"]))
                fitting.setdefault(score, Edit(start, end, quotation))
    return next(iter(fitting.values())) if len(fitting) == 1 else None


def _quotations(passage: _Passage) -> list[Edit]:
    found = (_quotation(passage, *each) for each in enumerate(typed_in(passage.text)))
    return list(filter(None, found))


def _literal_marks(passage: _Passage) -> list[Edit]:
    typed = typed_in(passage.text)
    unchecked = []
    for nth, tie in ((nth, x) for nth, x in (passage.ties or {}).items() if x.source is None):
        if keys := _possible(passage, tie, typed[nth]):
            terminal.warn(
                f"{passage.where}: {tie.typed} is not marked, as it may be {first_few(keys)}. "
                "Quote that, or mark it yourself."
            )
        else:
            unchecked.append(nth)
    return marks(passage.text, unchecked, LITERAL)


def _change(run: Run, edits_of: Callable[[_Passage], list[Edit]]) -> int:
    by_file: dict[Path, dict[int | None, list[Edit]]] = {}
    for passage in _passages(read_results(run)):
        if edits := edits_of(passage):
            by_file.setdefault(passage.path, {})[passage.place] = edits
            terminal.say(f"{passage.where}:")
        for start, end, text in edits:
            terminal.say(f"  {passage.text[start:end]}  →  {text}")
    for path, by_place in by_file.items():
        edit_prose(path, {k or 0: x for k, x in by_place.items()}, None not in by_place)
    return sum(len(edits) for by_place in by_file.values() for edits in by_place.values())


def quote_typed_numbers(run: Run) -> bool:
    """Return whether any was replaced."""
    n_changed = _change(run, _quotations)
    terminal.say(f"Replaced {n_changed} typed numbers, each of which just one value fits.", "bold")
    return bool(n_changed)


def mark_unchecked_numbers(run: Run) -> bool:
    """Return whether any was marked."""
    n_changed = _change(run, _literal_marks)
    terminal.say(f"Marked {n_changed} numbers that match no result as literal.", "bold")
    return bool(n_changed)


def list_typed_numbers(run: Run) -> None:
    results = read_results(run)
    for result in (x for x in results.steps.values() if x.plan.step.adopted):
        for tie in ties_of(result, results, result.plan.step.notebook.cells):
            source = result.place_of_cell(tie.source or "").rpartition(", ")[2]
            fate = f"{tie.name or 'printed'} {tie.was} in {source}" if tie.source else "unchecked"
            fate += "" if tie.now is None else f", now {tie.now or 'gone'}"
            terminal.say(f"{result.place_of_cell(tie.cell)}: {tie.typed}: {fate}")
            terminal.say(f"    {tie.sentence}", "dim")
