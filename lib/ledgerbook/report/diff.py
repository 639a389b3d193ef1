"""The `diff` command."""

from collections.abc import Iterator, Sequence, Set
from contextlib import nullcontext
from difflib import SequenceMatcher

from ledgerbook import terminal
from ledgerbook.errors import first_few
from ledgerbook.files import changed_keys
from ledgerbook.gate.folders import with_short_paths
from ledgerbook.project.ledger import Entry
from ledgerbook.project.runs import open_results, runs_with_results
from ledgerbook.project.suite import Project
from ledgerbook.report.document import Document, Sentence
from ledgerbook.report.revisions import committed_run
from ledgerbook.report.stitch import compose
from ledgerbook.runner.results import Results, read_results


def _settings(results: Results, steps: Set[str], is_shortened: bool) -> dict[str, str]:
    """Return the settings as the steps ran, which need not be how they would run today."""
    found: dict[str, str] = {}
    for step in filter(steps.__contains__, results.steps):
        recipe = results.steps[step].manifest.recipe
        given = with_short_paths(recipe.parameters) if is_shortened else recipe.parameters
        found |= {f"{step}.{name}": repr(value) for name, value in given.items()}
        inputs = recipe.data | recipe.models | recipe.files
        found |= {f"{step}, content of {name}": digest[:22] for name, digest in inputs.items()}
    return found


def _numbers(entry: Entry) -> list[object]:
    bounds = entry.interval
    return [entry.value, *([bounds.low, bounds.high, bounds.method] if bounds else [])]


def _change(old: Entry, new: Entry, name: str) -> str:
    is_hidden = old.text == new.text
    line = f"{old.value!r} → {new.value!r}" if is_hidden else f"{old.text} → {new.text}"
    if old.value == new.value:
        ends = [entry.interval.text if entry.interval else "none" for entry in (old, new)]
        return f"{new.text}, its interval {ends[0]} → {ends[1]}"
    if old.interval and not isinstance(new.value, str):
        side = "inside" if old.interval.low <= new.value <= old.interval.high else "OUTSIDE"
        return f"{line}, {side} its interval in {name} ({old.interval.text})"
    return line


def _file(where: str) -> str:
    # Without the cell, whose number changes when another is put before it.
    return where.partition(", cell ")[0]


def _flipped(first: Document, second: Document) -> Iterator[str]:
    were_false = {(_file(x.sentence.where), x.condition) for x in first.claims if not x.is_true}
    for claim in second.claims:
        if not claim.is_true and (_file(claim.sentence.where), claim.condition) not in were_false:
            yield f"{claim.sentence.where}\n    {claim.sentence.text}\n    needs {claim.condition}"


def _reworded(first: Sequence[Sentence], second: Sequence[Sentence]) -> list[str]:
    lines: dict[str, str] = {}
    for file in dict.fromkeys(_file(x.where) for x in (*first, *second)):
        old, new = ([x for x in side if _file(x.where) == file] for side in (first, second))
        matcher = SequenceMatcher(None, [x.text for x in old], [x.text for x in new], False)
        for change, *ends in matcher.get_opcodes():
            sides = {"-": old[ends[0] : ends[1]], "+": new[ends[2] : ends[3]]}
            for sign, sentences in sides.items() if change != "equal" else ():
                for where, text, _ in sentences:
                    lines[where] = lines.get(where, where) + f"\n    {sign} {text}"
    return list(lines.values())


def _sections(
    a: Results, b: Results, names: tuple[str, str], with_all_prose: bool
) -> tuple[dict[str, list[str]], int]:
    """Return the lines under each title, and the number of values that were compared."""
    shared = a.steps.keys() & b.steps.keys()
    old, new = (
        {k: x for k, x in each.ledger.items() if x.step in shared or x.source} for each in (a, b)
    )
    has_snapshot = bool(a.run.snapshot or b.run.snapshot)
    before = _settings(a, shared, has_snapshot)
    after = _settings(b, shared, has_snapshot)
    keys = changed_keys(*({k: _numbers(x) for k, x in each.items()} for each in (old, new)))
    documents = compose(a), compose(b)
    sentences = (
        [x for x in each.sentences if with_all_prose or set(keys).intersection(x.keys)]
        for each in documents
    )
    sections = {
        "Steps in one run only": [
            f"{step}: {name}"
            for name, each in zip(names, (a, b), strict=True)
            for step in each.steps
            if step not in shared
        ],
        "Steps that ran with other code": [
            f"{step}: cell {first_few(cells)}"
            for step in filter(shared.__contains__, b.steps)
            if (cells := changed_keys(*(x.steps[step].manifest.recipe.code for x in (a, b))))
        ],
        "Parameters": [
            f"{name}: {before.get(name, 'unset')} → {after.get(name, 'unset')}"
            for name in changed_keys(before, after)
        ],
        "Values": [
            f"{key}: {_change(old[key], new[key], names[0])}"
            if key in old and key in new
            else f"{key}: {(old | new)[key].text}, only in {names[0] if key in old else names[1]}"
            for key in keys
        ],
        "Sentences that change": _reworded(*sentences),
        "Claims that became false": list(_flipped(*documents)),
    }
    return sections, len(old | new)


def diff(project: Project, first: str, second: str) -> None:
    """Compare two runs.

    `first` names a run if one has results under that name, and else a revision of git's.
    """
    later = read_results(open_results(project, name=second))
    is_run = first in runs_with_results(project.root)
    with (
        nullcontext(open_results(project, name=first))
        if is_run
        else committed_run(project, first, second)
    ) as earlier:
        sections, n_values = _sections(read_results(earlier), later, (first, second), not is_run)
    for title, lines in sections.items():
        if lines:
            terminal.say(f"{title} ({len(lines)})", "bold")
            terminal.say("".join(f"  {line}\n" for line in lines))
    n_changed = len(sections["Values"])
    terminal.say(f"From '{first}' to '{second}', {n_changed} of {n_values} values differ.")
