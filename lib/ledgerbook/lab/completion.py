"""The names that can complete what an author is typing."""

import re
from collections.abc import Iterator

from ledgerbook.project.ledger import format_value
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.results import Results

_OPEN = re.compile(
    r"""(?:\{\{<\s*(?P<kind>value|parameter|status)\s+|\{[^{}]*\bif="(?:[^"]*[^"\w.'])?)"""
    r"(?P<typed>[^\W\d][\w.]*|)\Z"
)


def _short_names(results: Results, own: StepSpec) -> Iterator[dict[str, str]]:
    """Yield the names by which a notebook quotes its own keys and variables."""
    if own.name not in results.steps:
        return
    variables = results.steps[own.name].variables
    found = {
        x: format_value(at[1].value) for x in variables.changes if (at := variables.after(x, None))
    }
    for key, entry in results.ledger.items():
        if key.rpartition(".")[0] == own.name and not entry.variable:
            found[key.rpartition(".")[2]] = entry.text
    yield from ({"label": name, "detail": text} for name, text in found.items())


def _options(kind: str | None, results: Results, own: StepSpec | None) -> Iterator[dict[str, str]]:
    project = results.run.project
    if kind == "status":
        yield from ({"label": study} for study in project.suite.studies)
    elif kind == "parameter":
        for step in project.steps.values():
            for name in step.parameters:
                yield {"label": name if own and step.name == own.name else f"{step.name}.{name}"}
    else:
        yield from _short_names(results, own) if own else ()
        for key, entry in results.ledger.items():
            yield {"label": key, "detail": entry.text, "info": entry.description}


def completions(before: str, results: Results, own: StepSpec | None) -> dict[str, object]:
    """Return, for the text before the cursor: how much of a name is `typed`, and the `options`."""
    found = _OPEN.search(before)
    # In a condition, a space may as well lead to a number or to `and`.
    if not (found and (found["kind"] or found["typed"])):
        return {"typed": 0, "options": []}
    return {"typed": len(found["typed"]), "options": list(_options(found["kind"], results, own))}
