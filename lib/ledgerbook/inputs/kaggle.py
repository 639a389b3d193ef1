"""Paths of models, data sets and competitions that are attached to a Kaggle notebook."""

import os
import re
from pathlib import Path, PurePosixPath

from ledgerbook.project.suite import Folder

MOUNT = "/kaggle/input"
# The launcher sets this to the place of its inputs.
MOUNT_VARIABLE = "_LEDGERBOOK_INPUTS"
# The parts of the name of each kind, as in OWNER/MODEL/FRAMEWORK/VARIATION/VERSION.
NAME_PARTS = {"datasets": 2, "models": 5, "competitions": 1}


def is_attached(name: str) -> bool:
    return PurePosixPath(name).is_relative_to(MOUNT)


def source_of(name: str) -> tuple[str, str] | None:
    """Return the kind and the name of the source, where the path gives its owner."""
    kind, *rest = PurePosixPath(name).relative_to(MOUNT).parts or [""]
    if kind in NAME_PARTS and len(rest) >= NAME_PARTS[kind]:
        return kind, "/".join(rest[: NAME_PARTS[kind]])
    return None


def source_at(address: str) -> tuple[str, str] | None:
    """Return the kind and the name of the source that has this page on the web."""
    found = re.search(r"kaggle\.com/(\w+)/([^\s?#]+)", address)
    kind = "competitions" if found and found[1] == "c" else found and found[1]
    return source_of(f"{MOUNT}/{kind}/{found[2]}") if found else None


def slug_of(name: str) -> str:
    """Return the part of a source's name that names its folder."""
    return name.split("/")[:2][-1]


def mounts_of(folder: Folder) -> list[str]:
    """Return where a supplied folder may be: as the suite lists it, or else as its source is
    mounted.
    """
    if folder.mounts or not (source := source_at(folder.source)):
        return folder.mounts
    kind, name = source
    return [f"{MOUNT}/{name.split('/', 1)[-1]}", f"{MOUNT}/{kind}/{name}"]


def locate(name: str) -> Path:
    """Return where the input lies.

    Kaggle mounts a source either with its kind and its owner in the path, or with neither.
    """
    mount = Path(os.environ.get(MOUNT_VARIABLE, MOUNT))
    parts = PurePosixPath(name).relative_to(MOUNT).parts
    places = [mount.joinpath(*parts)]
    if source_of(name):
        places.append(mount.joinpath(*parts[1 if parts[0] == "competitions" else 2 :]))
    else:
        owners = [*mount.glob("datasets/*"), *mount.glob("models/*"), mount / "competitions"]
        places += [owner.joinpath(*parts) for owner in owners]
    return next((place for place in places if place.exists()), places[0])
