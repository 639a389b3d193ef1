"""Keeps what JupyterLab adds to a step's notebook out of the file, and so out of git."""

import json
from pathlib import Path
from typing import Any

from ledgerbook.errors import LedgerbookError
from ledgerbook.project.notebooks import read_notebook, without_outputs
from ledgerbook.project.suite import Project
from ledgerbook.scaffold.output_copies import keep_outputs

# They name the machine's kernel and its version. A step always runs in ledgerbook's own.
_OF_THE_MACHINE = ("kernelspec", "language_info")
# Opening the property inspector is enough for JupyterLab to write these.
_DEFAULTS = {"editable": True, "slideshow": {"slide_type": ""}, "tags": [], "jupyter": {}}


def _without_defaults(now: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    added = {name for name, x in _DEFAULTS.items() if name not in before and now.get(name) == x}
    return {name: value for name, value in now.items() if name not in added}


def as_saved(notebook: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return the notebook as it is to be saved.

    One that is no step, that is adopted, or whose outputs are its result, stays as it is.
    """
    try:
        steps = [step for step in Project(path.parent).steps.values() if step.path == path]
        before = read_notebook(path)
    except LedgerbookError:
        return notebook
    if not steps or any(step.executed or step.adopted for step in steps):
        return notebook
    try:
        keep_outputs(steps[0].root, path, json.dumps(notebook, indent=1, ensure_ascii=False))
    except (OSError, LedgerbookError):  # Outputs in git do less harm than outputs lost.
        return notebook
    clean: dict[str, Any] = json.loads(without_outputs(json.dumps(notebook)))
    metadata = json.loads(before.text).get("metadata", {})
    clean["metadata"].pop("language_info", None)
    clean["metadata"] |= {name: metadata[name] for name in _OF_THE_MACHINE if name in metadata}
    earlier = {cell.id: cell.metadata for cell in before.cells}
    for cell in clean["cells"]:
        cell["metadata"] = _without_defaults(cell["metadata"], earlier.get(cell.get("id"), {}))
    return clean
