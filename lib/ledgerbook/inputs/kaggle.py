"""Paths of models, data sets and competitions that are attached to a Kaggle notebook."""

import os
import re
from pathlib import Path, PurePosixPath

from ledgerbook.project.other_machines import MOUNT_VARIABLE
from ledgerbook.project.suite import Folder

MOUNT = "/kaggle/input"
# The parts of the name of each kind, as in OWNER/MODEL/FRAMEWORK/VARIATION/VERSION.
NAME_PARTS = {"datasets": 2, "models": 5, "competitions": 1}
_OWNED = ("datasets", "models")
_ORGANISATIONS = "organizations"


def is_attached(name: str) -> bool:
    return PurePosixPath(name).is_relative_to(MOUNT)


def parts_of(name: str) -> tuple[str, ...]:
    """Return the parts of a path below the mount, as if its owner were no organisation."""
    parts = PurePosixPath(name).relative_to(MOUNT).parts
    is_organisations = parts[1:2] == (_ORGANISATIONS,) and parts[0] in _OWNED
    return (parts[0], *parts[2:]) if is_organisations else parts


def source_of(name: str) -> tuple[str, str] | None:
    """Return the kind and the name of the source, where the path gives its owner."""
    kind, *rest = parts_of(name) or [""]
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
    mounts = [f"{MOUNT}/{name.split('/', 1)[-1]}", f"{MOUNT}/{kind}/{name}"]
    return [*mounts, f"{MOUNT}/{kind}/{_ORGANISATIONS}/{name}"] if kind in _OWNED else mounts


def locate(name: str) -> Path:
    """Return where the input lies.

    Kaggle mounts a source either with its kind and its owner in the path, or with neither. An
    owner that is an organisation lies one folder deeper.
    """
    mount = Path(os.environ.get(MOUNT_VARIABLE, MOUNT))
    parts = parts_of(name)
    places = [mount.joinpath(*parts)]
    if source_of(name):
        places.append(mount.joinpath(*parts[1 if parts[0] == "competitions" else 2 :]))
        places.append(mount.joinpath(parts[0], _ORGANISATIONS, *parts[1:]))
    else:
        patterns = [f"{kind}/{x}" for kind in _OWNED for x in ("*", f"{_ORGANISATIONS}/*")]
        owners = [*(x for pattern in patterns for x in mount.glob(pattern)), mount / "competitions"]
        places += [owner.joinpath(*parts) for owner in owners]
    return next((place for place in places if place.exists()), places[0])
