"""Digests of many files. As in git, a file is read again only if it was touched."""

import contextlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.files import (
    Versioned,
    file_digest,
    json_digest,
    read_record,
    with_retries,
    write_record,
)
from ledgerbook.inputs.datasets import cache_folder
from ledgerbook.store.progress import ProgressReporter

UNREADABLE = "unreadable"
# On a network mount each file costs a round trip, so many are asked for at once.
_THREADS = 32
_FILES_A_TASK = 16
_WORTH_SHOWING = 2000
# A file's size, the times at which it was changed, and its digest then.
_Known = tuple[int, int, int, str]


class _Record(Versioned):
    files: dict[str, _Known]


class Digests:
    """Those of the files under one folder, remembered in the user's cache."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = cache_folder() / "digests" / f"{json_digest(str(folder.resolve()))[:32]}.json"
        record = read_record(self._file, _Record)
        known = record.files if record else {}
        self._known = {name: x for name, x in known.items() if x[3] != UNREADABLE}

    def _look(self, name: str) -> _Known | None:
        path = self._folder / name
        try:
            stat = with_retries(path.stat, path)
            stamp = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
            if name in self._known and self._known[name][:3] == stamp:
                return self._known[name]
            return *stamp, with_retries(lambda: file_digest(path), path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:  # Whoever needs the file says what is wrong with it.
            return 0, 0, 0, UNREADABLE

    def _look_at_each(self, names: Sequence[str]) -> dict[str, _Known]:
        return {name: found for name in names if (found := self._look(name))}

    def of(self, names: Iterable[str]) -> dict[str, str]:
        """By name. A file that is absent is left out."""
        wanted = list(names)
        tasks = [wanted[at : at + _FILES_A_TASK] for at in range(0, len(wanted), _FILES_A_TASK)]
        progress = ProgressReporter(terminal.note)
        found: dict[str, _Known] = {}
        pool = ThreadPoolExecutor(_THREADS)
        try:
            each = pool.map if len(tasks) > 1 else map
            for done, part in enumerate(each(self._look_at_each, tasks)):
                found |= part
                if len(wanted) >= _WORTH_SHOWING:
                    text = f"Looking at {self._folder}: {len(found):,} of {len(wanted):,} files"
                    progress(text, done, len(tasks))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            self._remember(found)
        return {name: known[3] for name, known in found.items()}

    def _remember(self, found: dict[str, _Known]) -> None:
        new = {n: x for n, x in found.items() if x[3] != UNREADABLE and x != self._known.get(n)}
        if new:
            self._known |= new
            with contextlib.suppress(OSError):  # Without a cache, the files are only read again.
                write_record(self._file, _Record(files=self._known))
