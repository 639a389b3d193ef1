"""Finds the results that are typed in a LaTeX paper, and quotes those that one value fits."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ledgerbook import terminal
from ledgerbook.check.fixing import style_that_prints
from ledgerbook.check.prose_edits import edit_prose
from ledgerbook.errors import first_few
from ledgerbook.latex.exported import MACROS, RECORD
from ledgerbook.latex.paper import Paper, Source
from ledgerbook.project.ledger import Entry
from ledgerbook.project.runs import Run
from ledgerbook.report.paper.export import Export
from ledgerbook.report.paper.macros import style_for_latex, styled
from ledgerbook.report.prose.typed import Edit, follows_a_minus, matching, numbers_in
from ledgerbook.runner.results import Results, read_results

_ADDRESS = re.compile(r"(?:https?://|www\.|doi:|arXiv: ?)\S+|\b(?:pp?|[Vv]ol)\. ?[\d–-]+")


class TypedNumber(NamedTuple):
    """`alike` is what rounds to it, and `fitting` what could take its place, by key."""

    text: str
    start: int
    end: int
    alike: list[str]
    fitting: dict[str, Edit]


def candidates(results: Results) -> dict[str, Entry]:
    """Return what a paper could quote.

    A variable that holds a score comes first, since a new call renumbers the score's own key.
    """
    held = [
        f"{{{{< value {step}.{name.lower()} >}}}}"
        for step, result in results.steps.items()
        for name in result.variables.changes
        if (last := result.variables.after(name, None)) and last[1].score
    ]
    ledger = results.with_variables(held).ledger | results.ledger
    numbered = {key for key, entry in ledger.items() if entry.cell and not entry.variable}
    # An earlier value of a variable can be quoted only in its notebook.
    keys = (key for key in ledger if not re.search(r"\.value_\d+$", key))
    return {
        key: ledger[key]
        for key in sorted(keys, key=lambda x: (x in numbered, bool(ledger[x].variable)))
    }


def _spans(source: Source, number: re.Match[str]) -> Iterator[tuple[int, int, str]]:
    """Yield what a quotation might replace, and how that reads: with the percent, and without."""
    first = number.start() - follows_a_minus(source.prose, number.start())
    for last in dict.fromkeys([number.end(), number.end("digits")]):
        start, end = source.places[first], source.places[last - 1] + 1
        # A brace or a dollar sign within it would be left without its partner.
        if re.fullmatch(r"[-−]?(?:[\d.,eE+-]|\{[.,]\}|\\,)+(?:\\%)?", source.text[start:end]):
            yield (
                start,
                end,
                re.sub(r"^(-?)\.", r"\g<1>0.", source.prose[first:last].replace("−", "-")),
            )


def _style(entry: Entry, read: str, number: re.Match[str]) -> str | None:
    places = len(number["digits"].partition(".")[2])
    if (style := style_that_prints(entry, read, places)) is not None:
        return style
    # A table of percentages has the sign in its heading.
    may_be_share = isinstance(entry.value, float) and (
        number["percent"] or re.match(r"-?[1-9]\d*\.", read)
    )
    style = f".{places}p"
    return style if may_be_share and styled(entry.value, style).replace("−", "-") == read else None


def _fitting(
    source: Source, number: re.Match[str], entries: Mapping[str, Entry]
) -> dict[str, Edit]:
    fitting: dict[str, Edit] = {}
    for start, end, read in _spans(source, number):
        for key, entry in entries.items():
            if (style := _style(entry, read, number)) is not None:
                option = f"[{style_for_latex(style)}]" if style else ""
                fitting.setdefault(key, Edit(start, end, f"\\ledger{option}{{{key}}}"))
    return fitting


def typed_numbers(source: Source, ledger: Mapping[str, Entry]) -> Iterator[TypedNumber]:
    """Yield each number of the file's prose that may be a result."""
    words = _ADDRESS.sub(lambda found: " " * len(found[0]), source.prose)
    for number, may_be_year in numbers_in(words):
        alike = list(dict.fromkeys(matching(number, ledger)))
        if alike or not may_be_year:
            start, end = source.places[number.start()], source.places[number.end("digits") - 1] + 1
            yield TypedNumber(number[0], start, end, alike, _fitting(source, number, ledger))


def advice(source: Source, typed: TypedNumber) -> str:
    """Return the fault of a typed number, with what could be written in its place."""
    fix = "No value matches it, so record it"
    if offers := [edit.text for edit in typed.fitting.values()]:
        fix = f"Quote {' or '.join(offers[:3])}"
        fix += ", outside this command" if typed.start in source.bare else ""
    elif typed.alike:
        names = (
            re.sub(r"(.*) interval", r"an end of \\ledgerinterval{\1}", x) for x in typed.alike
        )
        fix = f"Quote it if it is {first_few(names, 2, ' or ')}, or else record it"
    literal = f"\\literal{{{source.text[typed.start : typed.end]}}}"
    return f"{typed.text} is typed. {fix}. If it is no result, write {literal}."


def _quotations(source: Source, ledger: Mapping[str, Entry]) -> Iterator[Edit]:
    for typed in typed_numbers(source, ledger):
        # Two keys of one score are one value.
        scores = {
            score.model_dump_json() if (score := ledger[key].score) else key: key
            for key in reversed(typed.fitting)
        }
        if len(scores) == 1 and typed.start not in source.bare:
            [key] = scores.values()
            if not (ledger[key].companion or ledger[key].source):
                yield typed.fitting[key]


def _input_of_macros(paper: Paper, at: int) -> Edit:
    """Return the edit that inputs ledger.tex, from an export beside the paper if there is one."""
    folder = paper.main.parent
    found = [*folder.glob(RECORD), *sorted(folder.glob(f"*/{RECORD}")), folder / RECORD]
    paper.export = found[0].parent
    name = (paper.export / MACROS).relative_to(folder).with_suffix("").as_posix()
    return Edit(at, at + 1, f"\\input{{{name}}}\n\\")


def quote_typed_numbers(run: Run, papers: Sequence[Paper]) -> None:
    """Replace each typed number that just one value fits, and export what the papers then need."""
    results = read_results(run)
    entries = candidates(results)
    done: set[os.PathLike[str]] = set()
    n_changed = 0
    for paper in papers:
        sources = [source for source in paper.sources if source.path not in done]
        done.update(source.path for source in sources)
        edits = [list(_quotations(source, entries)) for source in sources]
        n_changed += (n_edits := sum(map(len, edits)))
        for source, own in zip(sources, edits, strict=True):
            if n_edits and not paper.export and paper.body and paper.body[0] is source:
                own.append(_input_of_macros(paper, paper.body[1]))
            for start, end, text in sorted(own):
                change = f"{source.text[start:end]}  →  {text}"
                is_input = text.startswith("\\input")
                terminal.say(
                    f"{source.where(start)}: {f'added {text[:-2]}' if is_input else change}"
                )
            if own:
                edit_prose(source.path, {0: own}, is_notebook=False)
        if n_edits and paper.export:
            Export(results, paper.export).write()
    terminal.say(
        f"Replaced {n_changed} typed numbers in LaTeX, each of which one value fits.", "bold"
    )
