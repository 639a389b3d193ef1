"""Temporary folders beside their target, which a later command clears if their owner is killed."""

import contextlib
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

_LOCK = "owner.lock"
_FOLDER = re.compile(r"\.(merging|packing)-\w{8}")


def clear_leftovers(parent: Path) -> None:
    """Delete what a killed `merge` or `pack` left in the folder. A live one holds a lock."""
    for path in parent.glob(".*"):
        with contextlib.suppress(Timeout, OSError):
            if _FOLDER.fullmatch(path.name) and path.is_dir():
                with FileLock(path / _LOCK, timeout=0):
                    shutil.rmtree(path)


@contextlib.contextmanager
def staging_folder(parent: Path, activity: Literal["merging", "packing"]) -> Iterator[Path]:
    """Give an empty folder on the same disk as `parent`."""
    with (
        tempfile.TemporaryDirectory(prefix=f".{activity}-", dir=parent) as folder,
        FileLock(Path(folder, _LOCK)),
    ):
        files = Path(folder, "files")
        files.mkdir()
        yield files
