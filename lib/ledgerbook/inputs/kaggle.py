"""Paths of models and data sets that are attached to a Kaggle notebook."""

import os
from pathlib import Path, PurePosixPath

MOUNT = "/kaggle/input"
# The launcher sets this to the place of its inputs.
MOUNT_VARIABLE = "_LEDGERBOOK_INPUTS"
# The parts of the name of each kind: OWNER/NAME, and OWNER/MODEL/FRAMEWORK/VARIATION/VERSION.
NAME_PARTS = {"datasets": 2, "models": 5}


def is_attached(name: str) -> bool:
    return PurePosixPath(name).is_relative_to(MOUNT)


def source_of(name: str) -> tuple[str, str] | None:
    """The kind and the name of the source, where the path gives its owner."""
    kind, *rest = PurePosixPath(name).relative_to(MOUNT).parts or [""]
    if kind in NAME_PARTS and len(rest) >= NAME_PARTS[kind]:
        return kind, "/".join(rest[: NAME_PARTS[kind]])
    return None


def locate(name: str) -> Path:
    """Kaggle mounts a source either with its kind and its owner in the path, or with neither."""
    mount = Path(os.environ.get(MOUNT_VARIABLE, MOUNT))
    parts = PurePosixPath(name).relative_to(MOUNT).parts
    places = [mount.joinpath(*parts)]
    if source_of(name):
        places.append(mount.joinpath(*parts[2:]))
    else:
        owners = (owner for kind in NAME_PARTS for owner in mount.glob(f"{kind}/*"))
        places += [owner.joinpath(*parts) for owner in owners]
    return next((place for place in places if place.exists()), places[0])
