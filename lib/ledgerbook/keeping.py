"""Keeps what a command would overwrite or delete, unless it is just as ledgerbook wrote it."""

import contextlib
import itertools
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import TracebackType
from typing import Self

from filelock import FileLock

from ledgerbook import terminal
from ledgerbook.errors import first_few
from ledgerbook.files import (
    Versioned,
    file_digest,
    is_clutter,
    read_record,
    replacing,
    write_record,
)

KEPT = "runs/_kept"
_WRITTEN = "runs/_written.json"


class _Written(Versioned):
    """The digest of each file that `replacing_ours` wrote, by its path."""

    files: dict[str, str]


def _read_written(root: Path) -> _Written:
    return read_record(root / _WRITTEN, _Written) or _Written(files={})


def _unused(first: Path) -> Path:
    others = (first.with_stem(f"{first.stem}-{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([first], others) if not os.path.lexists(path))


class Keeper:
    """Moves files out of a command's way, and says at the end of its block where they are.

    Those of the project go to runs/_kept/TIME/. Any other stays in its folder, under a new name.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folder = _unused(root / KEPT / time.strftime("%Y-%m-%d-%H%M%S"))
        self._moved: dict[str, Path] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._moved:
            targets = list(self._moved.values())
            is_together = len(targets) > 1 and all(self._folder in x.parents for x in targets)
            place = self._folder if is_together else first_few(targets)
            terminal.warn(
                f"{first_few(self._moved)} was not as ledgerbook had written it, so it was moved "
                f"to {place}"
            )

    def keep(self, path: Path) -> None:
        path = Path(os.path.normpath(path.absolute()))
        is_inside = path.is_relative_to(self._root)
        name = path.relative_to(self._root) if is_inside else path
        target = _unused(self._folder / name if is_inside else path.with_stem(f"{path.stem}-kept"))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, target)
        self._moved[name.as_posix()] = target

    def keep_unless(self, path: Path, *digests: str | None) -> None:
        """Keep what lies at the path, unless it is a file with one of the digests."""
        if os.path.lexists(path) and not (path.is_file() and file_digest(path) in digests):
            self.keep(path)

    def keep_changed(self, folder: Path, digests: Mapping[str, str], *records: str) -> None:
        """Keep each file in the folder that is neither as in `digests` nor among our `records`."""
        for path in [x for x in folder.rglob("*") if not x.is_dir()]:
            name = path.relative_to(folder).as_posix()
            if name not in records and not is_clutter(name):
                self.keep_unless(path, digests.get(name))

    def keep_unless_written(self, path: Path, *digests: str) -> None:
        """Keep it unless `replacing_ours` wrote it as it is, or it has one of the digests."""
        if os.path.lexists(path):
            written = _read_written(self._root).files.get(os.path.relpath(path, self._root))
            self.keep_unless(path, written, *digests)


@contextlib.contextmanager
def replacing_ours(root: Path, path: Path) -> Iterator[Path]:
    """Give a temporary file that takes the place of `path`. Another's file there is kept."""
    with Keeper(root) as keeper, replacing(path) as temporary:
        yield temporary
        keeper.keep_unless_written(path, digest := file_digest(temporary))
    # Without this record, the file is only kept once more than it need be.
    with contextlib.suppress(OSError), FileLock((root / _WRITTEN).with_suffix(".lock")):
        written = _read_written(root)
        written.files[os.path.relpath(path, root)] = digest
        write_record(root / _WRITTEN, written)


def write_ours(root: Path, path: Path, text: str) -> None:
    with replacing_ours(root, path) as temporary:
        temporary.write_text(text, encoding="utf-8")
