"""The `diff` command."""

from collections.abc import Iterator, Set

from ledgerbook import terminal
from ledgerbook.files import changed_keys
from ledgerbook.project.ledger import Entry
from ledgerbook.project.runs import Run
from ledgerbook.report.document import Document
from ledgerbook.report.stitch import compose
from ledgerbook.runner.results import Results, read_results


def _settings(results: Results, steps: Set[str]) -> dict[str, str]:
    """As the steps ran, which need not be how they would run today."""
    found: dict[str, str] = {}
    for step in filter(steps.__contains__, results.steps):
        recipe = results.steps[step].manifest.recipe
        found |= {f"{step}.{name}": repr(value) for name, value in recipe.parameters.items()}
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


def _flipped(first: Document, second: Document) -> Iterator[str]:
    were_false = {(x.sentence.where, x.condition) for x in first.claims if not x.is_true}
    for claim in second.claims:
        if not claim.is_true and (claim.sentence.where, claim.condition) not in were_false:
            yield f"{claim.sentence.where}\n    {claim.sentence.text}\n    needs {claim.condition}"


def _reworded(first: Document, second: Document, keys: set[str]) -> Iterator[str]:
    sides = [
        dict.fromkeys(x[:2] for x in d.sentences if keys & set(x.keys)) for d in (first, second)
    ]
    for where in dict.fromkeys(where for side in sides for where, _ in side):
        lines = [
            f"\n    {sign} {text}"
            for sign, side, other in zip("-+", sides, sides[::-1], strict=True)
            for place, text in side
            if place == where and (place, text) not in other
        ]
        if lines:
            yield where + "".join(lines)


def diff(first: Run, second: Run) -> None:
    a = read_results(first)
    b = read_results(second)
    shared = a.steps.keys() & b.steps.keys()
    old, new = (
        {k: x for k, x in each.ledger.items() if x.step in shared or x.source} for each in (a, b)
    )
    before = _settings(a, shared)
    after = _settings(b, shared)
    keys = changed_keys(*({k: _numbers(x) for k, x in each.items()} for each in (old, new)))
    documents = compose(a), compose(b)
    sections = {
        "Steps in one run only": [
            f"{step}: {each.run.name}"
            for each in (a, b)
            for step in each.steps
            if step not in shared
        ],
        "Parameters": [
            f"{name}: {before.get(name, 'unset')} → {after.get(name, 'unset')}"
            for name in changed_keys(before, after)
        ],
        "Values": [
            f"{key}: {_change(old[key], new[key], first.name)}"
            if key in old and key in new
            else f"{key}: {(old | new)[key].text}, only in {(first if key in old else second).name}"
            for key in keys
        ],
        "Sentences that change": list(_reworded(*documents, set(keys))),
        "Claims that became false": list(_flipped(*documents)),
    }
    for title, lines in sections.items():
        if lines:
            terminal.say(f"{title} ({len(lines)})", "bold")
            terminal.say("".join(f"  {line}\n" for line in lines))
    terminal.say(
        f"From '{first.name}' to '{second.name}', {len(keys)} of {len(old | new)} values differ."
    )
