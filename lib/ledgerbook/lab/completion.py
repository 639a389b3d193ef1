"""The names that can complete what an author is typing."""

import re
from collections.abc import Iterator

from ledgerbook.runner.results import Results

_OPEN = re.compile(
    r"""(?:\{\{<\s*(?P<kind>value|parameter|status)\s+|\{[^{}]*\bif="(?:[^"]*[^"\w.'])?)"""
    r"(?P<typed>[a-z][\w.]*|)\Z"
)


def _options(kind: str | None, results: Results, file: str) -> Iterator[dict[str, str]]:
    run = results.run
    if kind == "status":
        yield from ({"label": study} for study in run.project.suite.studies)
    elif kind == "parameter":
        own = next((step for step in run.project.steps.values() if step.file == file), None)
        for step in run.project.steps.values():
            for name in step.parameters:
                yield {"label": name if step is own else f"{step.name}.{name}"}
    else:
        for key, entry in results.ledger.items():
            yield {"label": key, "detail": entry.text, "info": entry.description}


def completions(before: str, results: Results, file: str) -> dict[str, object]:
    """Return, for the text before the cursor: how much of a name is `typed`, and the `options`."""
    found = _OPEN.search(before)
    # In a condition, a space may as well lead to a number or to `and`.
    if not (found and (found["kind"] or found["typed"])):
        return {"typed": 0, "options": []}
    return {"typed": len(found["typed"]), "options": list(_options(found["kind"], results, file))}
