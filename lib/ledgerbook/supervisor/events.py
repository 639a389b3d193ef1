"""The log of what some processes did with paths. It uses the standard library alone.

An event is its kind, its path, and the state in which it found that path. Only the first event
of each kind is kept for a path.
"""

import marshal
import os
from stat import S_ISDIR

READ = "read"
LOOK = "look"  # Asked whether the path exists, or for its size.
LIST = "list"
SEARCH = "search"  # Listed the folder in the way that Python's import system does.
WRITE = "write"
APPEND = "append"
UPDATE = "update"  # Opened for reading and writing, as a database is even for a query.
DELETE = "delete"
MAKE_FOLDER = "make folder"
TEMPORARY = "temporary"  # Made privately, as mkstemp and mkdtemp do.
CONNECT = "connect"
UNSEEN = "unseen"  # A process did something that could not be read.
CHANGES = frozenset({WRITE, APPEND, UPDATE, DELETE})

SETTINGS = "_LEDGERBOOK_SUPERVISOR"
# This variable marks the library's own workers.
WORKER = "_LEDGERBOOK_WORKER"
# A process talks to its supervisor by asking about paths that begin with this.
CONTROL = "/.ledgerbook/"
# A flag of open(2) that Linux ignores. With it, a process says that it has logged the read itself.
LOGGED = 1 << 30
FOLDER = (0, 0, 0, 0)
# A file's size, its times of modification and change, and its inode.
Stamp = tuple[int, int, int, int]
# None stands for an absent path. A folder that was listed has its names.
State = Stamp | list[str] | None
Event = tuple[str, str, State]


def stamp_of(path: str | int) -> Stamp | None:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    if S_ISDIR(found.st_mode):
        return FOLDER
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino


def kind_of_open(flags: int, mode: int) -> str:
    if flags & (os.O_WRONLY | os.O_RDWR):
        if flags & os.O_EXCL and mode & 0o777 == 0o600:
            return TEMPORARY
        if flags & (os.O_TRUNC | os.O_EXCL):
            return WRITE
        if flags & os.O_RDWR:
            return UPDATE
        return APPEND
    if flags & getattr(os, "O_PATH", 0):
        return LOOK
    return LIST if flags & getattr(os, "O_DIRECTORY", 0) else READ


def kind_of_mkdir(mode: int) -> str:
    return TEMPORARY if mode & 0o777 == 0o700 else MAKE_FOLDER


def _state(kind: str, path: str) -> State:
    if kind not in (LIST, SEARCH):
        return stamp_of(path)
    try:
        return os.listdir(path)
    except OSError:
        return stamp_of(path)


class Writer:
    """Adds events to a log, `batch` at a time. A change is written at once, for others to see."""

    def __init__(self, file: str, batch: int) -> None:
        self._descriptor = os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._batch = batch
        self.has_failed = False
        self.seen: set[tuple[str, str]] = set()
        self._waiting: list[Event] = []

    def add(self, kind: str, path: str) -> None:
        if (kind, path) not in self.seen:
            self.add_with_state(kind, path, _state(kind, path))

    def add_with_state(self, kind: str, path: str, state: State) -> None:
        self.seen.add((kind, path))
        self._waiting.append((kind, path, state))
        if len(self._waiting) >= self._batch or kind in CHANGES or kind == TEMPORARY:
            self.flush()

    def flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        if waiting:
            content = marshal.dumps(waiting)
            frame = len(content).to_bytes(8, "little") + content
            try:
                self.has_failed = self.has_failed or os.write(self._descriptor, frame) < len(frame)
            except OSError:
                self.has_failed = True

    def close(self) -> None:
        self.flush()
        os.close(self._descriptor)


class Reader:
    """Follows a log as it grows."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._offset = 0

    def new_events(self) -> list[Event]:
        with open(self._file, "rb") as log:
            log.seek(self._offset)
            content = log.read()
        events: list[Event] = []
        start = 0
        while (end := start + 8 + int.from_bytes(content[start : start + 8], "little")) <= len(
            content
        ):
            events += marshal.loads(content[start + 8 : end])
            start = end
        self._offset += start
        return events
