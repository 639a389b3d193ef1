"""Converts what earlier releases stored, as it is read. No other module knows their formats.

Format 1 was written by two releases. The first recorded a digest for each imported module, and no
reads. The second recorded the project's files that Python itself opened.
"""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ledgerbook.files import FORMAT
from ledgerbook.project.library import DECIDE_NOTHING, LibraryCode, with_imports
from ledgerbook.project.notebooks import read_notebook
from ledgerbook.project.observing import absolute
from ledgerbook.store.aliases import has_alias
from ledgerbook.store.entries import CHECKPOINT, Store, read_entry

if TYPE_CHECKING:
    from ledgerbook.project.records import Manifest, Record
    from ledgerbook.project.suite import StepSpec

# The first release imported these by string, or had their work in a module that is now split.
_UNLISTED = {"ledgerbook.intents.encoder_jobs": ["ledgerbook.intents.tuning"]}
_GENERATOR = {"ledgerbook.hms.generator", "ledgerbook.hms.signals"}


@functools.cache
def _first_digests() -> dict[str, str]:
    return dict(json.loads(Path(__file__).with_name("first_release.json").read_bytes()))


def _library_code(recorded: Mapping[str, str], has_generated: bool = False) -> LibraryCode:
    """Every part was at version 1. A digest that was not the first release's own marks an edit.

    Every step of the EEG study listed the generator, which counts only if it `has_generated`.
    """
    own = {name: x for name, x in recorded.items() if name.partition(".")[0] == "ledgerbook"}
    modules = with_imports([*own, *(new for name in own for new in _UNLISTED.get(name, ()))])
    edits = {
        name: digest
        for name, digest in own.items()
        if digest[:16] != _first_digests().get(name) and name not in DECIDE_NOTHING
    }
    return LibraryCode(
        modules=sorted(modules if has_generated else modules - _GENERATOR), edits=edits
    )


def journal(fields: Any) -> Any:
    """Return a stored journal's fields as today's format has them."""
    if isinstance(fields, dict) and isinstance(code := fields.get("code"), dict):
        series = [fields["series"]] if fields.get("series") else []
        return fields | {"library": _library_code(code), "series": series}
    return fields


def manifest(fields: Any) -> Any:
    """Return a stored manifest's fields as today's format has them, as far as they alone tell."""
    if not isinstance(fields, dict) or fields.get("format", FORMAT) != 1:
        return fields
    trace, recipe = fields.get("trace"), fields.get("recipe")
    if not (isinstance(trace, dict) and isinstance(recipe, dict)):
        return fields
    versions = dict(trace.get("environment", {}))
    added = {
        "reads": trace.get("files", {}),
        "is_fully_observed": False,
        "making_seconds": trace.get("stored_seconds", 0),
        "distributions": {k: x for k, x in versions.items() if k not in ("Platform", "ledgerbook")},
    }
    if trace.get("library") is None:
        recorded = recipe.get("library", {})
        added["library"] = _library_code(recorded, "recordings" in trace.get("stored", {}))
        added["own_modules"] = {k: x for k, x in recorded.items() if not k.startswith("ledgerbook")}
    return fields | {"format": FORMAT, "trace": trace | added}


def complete(stored: "Manifest", step: "StepSpec", notebook: Path | None) -> None:
    """Fill in what only the project can tell of a manifest of the first release.

    `notebook` is the step's executed copy, if that is at hand and whole.
    """
    if stored.recipe.displays is None and notebook:
        stored.recipe.displays = read_notebook(notebook).displays()
    while stored.trace.own_modules:
        name, digest = stored.trace.own_modules.popitem()
        stem = step.path.parent.joinpath(*name.split("."))
        path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
        stored.trace.reads[absolute(path).relative_to(step.root).as_posix()] = digest


def was_merged(stored: "Manifest", record: "Record") -> bool:
    """Format 1 marked no merged step, but listed the files of theirs that the machine lacked."""
    trace = stored.trace
    return not trace.is_fully_observed and bool(trace.reads.items() & record.merged.items())


def is_unclaimed(store: Store, kind: str, key: str) -> bool:
    """Whether the key has work of format 1 that no job has yet taken over.

    Such work was keyed by less than a job is today, and not all of its reads were seen.
    """
    entry = read_entry(store.folder(kind, key))
    return entry is not None and entry.format == 1 and not has_alias(store, kind, key)


def has_old_work(store: Store, kind: str) -> bool:
    """Whether a job might find work under a key in which paths count by their content."""
    has_checkpoint = any(store.root.glob(f"_drafts/{kind}-*.resume"))
    return has_checkpoint or any(is_unclaimed(store, kind, key) for key in store.keys(kind))


def take_over_checkpoint(store: Store, kind: str, former_key: str, key: str) -> None:
    """Move a checkpoint of format 1 to the key that its job has today."""
    former, today = (store.resume_folder(kind, each) for each in (former_key, key))
    reads = former / "reads.json"
    is_old = not reads.exists() or "untracked" in json.loads(reads.read_bytes())
    if (former / CHECKPOINT).exists() and is_old and not today.exists():
        former.rename(today)
