"""Digests of many files. As in git, a file is read again only if it was touched."""

import contextlib
import functools
import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from stat import S_ISREG

from ledgerbook import terminal
from ledgerbook.files import file_digest, json_digest, with_retries, write_atomically
from ledgerbook.inputs.datasets import cache_folder
from ledgerbook.store.progress import ProgressReporter
from ledgerbook.supervisor.events import Stamp

UNREADABLE = "unreadable"
# On a network mount each file costs a round trip, so many are asked for at once. On a local disk
# threads would only wait for each other.
_THREADS = 32
_SLOW_SECONDS_A_FILE = 0.001
_FILES_A_TASK = 16
_WORTH_SHOWING = 2000
_QUIET_SECONDS = 2
# A file's stamp, and its digest then.
Known = tuple[int, int, int, int, str]


def is_recent(stamp: Stamp, now: int) -> bool:
    """Return whether the file could change again within the same tick of the disk's clock."""
    changed = stamp[2]
    return abs(now - changed) < (2 * 10**7 if changed % 10**9 else 2 * 10**9)


class Digests:
    """Those of the files that are named from one folder, remembered in the user's cache."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = cache_folder() / "stamps" / f"{json_digest(str(folder.resolve()))[:32]}.json"
        self._has_news = False

    @functools.cached_property
    def _known(self) -> dict[str, Known]:
        try:
            return {name: tuple(x) for name, x in json.loads(self._file.read_bytes()).items()}
        except (OSError, ValueError):
            return {}

    def _read(self, name: str, path: str) -> Known | None:
        now = time.time_ns()
        found = os.stat(path)  # noqa: PTH116 (making a Path costs as much as the call)
        if not S_ISREG(found.st_mode):
            return None
        stamp = found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino
        if (known := self._known.get(name)) and known[:4] == stamp:
            return known
        known = *stamp, file_digest(path)
        if not is_recent(stamp, now):
            self._known[name] = known
            self._has_news = True
        return known

    def _look(self, name: str) -> Known | None:
        path = name if name.startswith("/") else f"{self._folder}/{name}"
        try:
            return with_retries(lambda: self._read(name, path), path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:  # Whoever needs the file says what is wrong with it.
            return 0, 0, 0, 0, UNREADABLE

    def _look_at_each(self, names: Sequence[str]) -> dict[str, Known]:
        return {name: found for name in names if (found := self._look(name))}

    def _in_turn_or_at_once(self, tasks: Sequence[Sequence[str]]) -> Iterator[dict[str, Known]]:
        waiting = iter(tasks)
        began = time.monotonic()
        for done, task in enumerate(waiting, start=1):
            yield self._look_at_each(task)
            if time.monotonic() - began > 0.05 + done * _FILES_A_TASK * _SLOW_SECONDS_A_FILE:
                break
        pool = ThreadPoolExecutor(_THREADS)
        try:
            yield from pool.map(self._look_at_each, waiting)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def look_at(self, names: Iterable[str]) -> Iterator[dict[str, Known]]:
        """Yield the stamps and digests of the files, a few at a time. `remember` keeps them."""
        wanted = list(names)
        tasks = [wanted[at : at + _FILES_A_TASK] for at in range(0, len(wanted), _FILES_A_TASK)]
        return self._in_turn_or_at_once(tasks)

    def of(self, names: Iterable[str]) -> dict[str, str]:
        """Return the digests by name. What is absent, or is no regular file, is left out."""
        wanted = list(names)
        progress = ProgressReporter(terminal.note)
        found: dict[str, str] = {}
        began = time.monotonic()
        try:
            for part in self.look_at(wanted):
                found.update((name, known[4]) for name, known in part.items())
                if len(wanted) >= _WORTH_SHOWING and time.monotonic() > began + _QUIET_SECONDS:
                    text = f"Looking at {self._folder}: {len(found):,} of {len(wanted):,} files"
                    progress(text, len(found), len(wanted))
        finally:
            self.remember()
        return found

    def remember(self) -> None:
        if self._has_news:
            self._has_news = False
            with contextlib.suppress(OSError):  # Without a cache, the files are only read again.
                write_atomically(self._file, json.dumps(dict(self._known)))


@functools.cache
def digests_under(folder: Path) -> Digests:
    """Return the process's one record of the folder. Each use asks the disk about files again."""
    return Digests(folder)
