"""Reads what the first release recorded of a result's code: a digest for each imported module."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path

from ledgerbook.project.library import DECIDE_NOTHING, LibraryCode, with_imports

# That release imported these by string, or had their work in a module that has since been split.
_UNLISTED = {"ledgerbook.intents.encoder_jobs": ["ledgerbook.intents.tuning"]}
_GENERATOR = {"ledgerbook.hms.generator", "ledgerbook.hms.signals"}


@functools.cache
def _digests() -> dict[str, str]:
    return dict(json.loads(Path(__file__).with_suffix(".json").read_bytes()))


def library_code(recorded: Mapping[str, str], has_generated: bool = False) -> LibraryCode:
    """Every part was at version 1. A digest that was not the release's own marks an edit.

    Every step of the EEG study listed the generator, which counts only if it `has_generated`.
    """
    own = {name: x for name, x in recorded.items() if name.partition(".")[0] == "ledgerbook"}
    modules = with_imports([*own, *(new for name in own for new in _UNLISTED.get(name, ()))])
    edits = {
        name: digest
        for name, digest in own.items()
        if digest[:16] != _digests().get(name) and name not in DECIDE_NOTHING
    }
    return LibraryCode(
        modules=sorted(modules if has_generated else modules - _GENERATOR), edits=edits
    )


def project_files(recorded: Mapping[str, str], notebook: Path, root: Path) -> dict[str, str]:
    """The fingerprints of the modules beside the notebook, by their paths in the project."""
    files = {}
    for name, digest in recorded.items():
        if name.partition(".")[0] != "ledgerbook":
            stem = notebook.parent.joinpath(*name.split("."))
            path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
            files[path.relative_to(root).as_posix()] = digest
    return files
