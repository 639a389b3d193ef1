"""Keeps what JupyterLab adds to a step's notebook out of the file, and so out of git."""

import contextlib
import json
from pathlib import Path
from typing import Any

from ledgerbook.errors import LedgerbookError
from ledgerbook.project.helpers import NOTEBOOKS
from ledgerbook.project.notebooks import Notebook, read_notebook, without_outputs
from ledgerbook.project.suite import SUITE, Project, find_root
from ledgerbook.scaffold.output_copies import keep_outputs

# They name the machine's kernel and its version. A step always runs in ledgerbook's own.
_OF_THE_MACHINE = ("kernelspec", "language_info")
# Opening the property inspector is enough for JupyterLab to write these.
_DEFAULTS = {"editable": True, "slideshow": {"slide_type": ""}, "tags": [], "jupyter": {}}
# Why a notebook was last saved with outputs that should not be there, by its path.
_troubles: dict[Path, str] = {}


def _without_defaults(now: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    added = {name for name, x in _DEFAULTS.items() if name not in before and now.get(name) == x}
    return {name: value for name, value in now.items() if name not in added}


def _on_disk(path: Path) -> Notebook | None:
    with contextlib.suppress(LedgerbookError):
        return read_notebook(path)
    return None


def _was_clean(root: Path, path: Path) -> bool:
    """Tell, without the suite, whether the notebook is one that has been saved clean so far."""
    saved = _on_disk(path)
    has_outputs = saved is None or any(cell.outputs for cell in saved.cells)
    return path.is_relative_to(root / NOTEBOOKS) and not has_outputs


def notice(path: Path, is_suite_broken: bool) -> str | None:
    """Return what the author must know of how the notebook is saved, if anything."""
    if is_suite_broken and (root := find_root(path)) and path not in _troubles:
        how = "without its outputs, as before" if _was_clean(root, path) else "with its outputs"
        return f"Until that is mended, this notebook is saved {how}."
    return _troubles.get(path)


def as_saved(notebook: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return the notebook as it is to be saved.

    One that is no step, that is adopted, or whose outputs are its result, stays as it is.
    """
    _troubles.pop(path, None)
    if (root := find_root(path)) is None or not (root / SUITE).is_file():
        return notebook
    try:
        steps = [step for step in Project(root).steps.values() if step.path == path]
        is_cleaned = bool(steps) and not any(step.executed or step.adopted for step in steps)
    except LedgerbookError:
        is_cleaned = _was_clean(root, path)
    if not is_cleaned:
        return notebook
    try:
        keep_outputs(root, path, json.dumps(notebook, indent=1, ensure_ascii=False))
    except (OSError, LedgerbookError) as error:  # Outputs in git do less harm than outputs lost.
        _troubles[path] = (
            f"This notebook was saved with its outputs, since no copy of them could be kept: "
            f"{error}. Mend that, and save it again."
        )
        return notebook
    before = _on_disk(path) or Notebook("{}", [])
    clean: dict[str, Any] = json.loads(without_outputs(json.dumps(notebook)))
    metadata = json.loads(before.text).get("metadata", {})
    clean["metadata"].pop("language_info", None)
    clean["metadata"] |= {name: metadata[name] for name in _OF_THE_MACHINE if name in metadata}
    earlier = {cell.id: cell.metadata for cell in before.cells}
    for cell in clean["cells"]:
        cell["metadata"] = _without_defaults(cell["metadata"], earlier.get(cell.get("id"), {}))
    return clean
