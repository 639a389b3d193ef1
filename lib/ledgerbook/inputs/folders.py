"""Data sets that cannot be downloaded: a folder that the user supplies, known by its content."""

import time
from pathlib import Path

from ledgerbook.errors import InputError
from ledgerbook.files import is_clutter, json_digest, with_retries
from ledgerbook.inputs.datasets import user_folder
from ledgerbook.inputs.digests import Digests
from ledgerbook.inputs.kaggle import mounts_of
from ledgerbook.project.suite import Folder, Project


def find(name: str, spec: Folder, given: Path | None) -> Path | None:
    """Return the folder. `given` is the value of its parameter, and rules out the usual places."""
    own = given
    if own is None and (base := user_folder()):
        own = base / name
    if own and (own / spec.files[0]).is_file():
        return own
    if own and own.is_dir() and any(own.iterdir()):
        raise InputError(f"{own} lacks {spec.files[0]}. {how_to_get(name, spec)}")
    mounts = [] if given else [Path(mount) for mount in mounts_of(spec)]
    return next((folder for folder in mounts if (folder / spec.files[0]).is_file()), None)


def fingerprint(project: Project, folder: Path, spec: Folder) -> str:
    """Return a digest of the files' names and bytes.

    However often a command asks, the folder is looked at once.
    """
    if folder not in project.folders_seen:
        began = time.time_ns()

        def list_files() -> list[str]:
            paths = (path for pattern in spec.files for path in folder.glob(pattern))
            names = (path.relative_to(folder).as_posix() for path in paths)
            return [name for name in names if not is_clutter(name)]

        digests = Digests(folder).of(with_retries(list_files, folder))
        project.folders_seen[folder] = json_digest(digests), began
    return project.folders_seen[folder][0]


def how_to_get(name: str, spec: Folder) -> str:
    return (
        f"To supply it, unpack the files from {spec.source} in DIR/{name}/ and set "
        f"LEDGERBOOK_DATA=DIR, or name their folder with --set {spec.parameter}=FOLDER."
    )
