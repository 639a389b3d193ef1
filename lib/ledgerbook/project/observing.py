"""Sees which files a process imports, runs and opens, through an audit hook."""

import contextlib
import importlib.util
import os
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ledgerbook.files import file_digest, json_digest
from ledgerbook.project.fingerprints import code_digest

LIBRARY = Path(__file__).parent.parent
ABSENT = "absent"
# Stands for the fingerprint of a file that changed while it was in use, and so equals no other.
UNSETTLED = "unsettled"

_STANDARD_LIBRARY = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib"))
_NO_INPUTS = {".git", ".ipynb_checkpoints", ".cache", "__pycache__"}
_SYSTEM = ("/dev/", "/etc/", "/lib", "/proc/", "/run/", "/sys/", "/usr/", "/var/", "/System/")
_EVENTS = {"open", "os.listdir", "os.scandir", "os.rename", "sqlite3.connect"}

# The text of each module that is not an installed package's, as this process imported it.
_imported: dict[Path, str] = {}
_observers: list["Observer"] = []
_thread = threading.local()
_is_hooked = False


def is_installed(file: str) -> bool:
    """Whether the file belongs to Python, or to an installed package other than this one."""
    if file.startswith(f"{LIBRARY}{os.sep}"):
        return False
    marks = ("site-packages", "dist-packages", ".dist-info", ".egg-info")
    return file.startswith(_STANDARD_LIBRARY) or any(mark in file for mark in marks)


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """What this thread opens inside the block is the library's own business."""
    before = getattr(_thread, "is_busy", False)
    _thread.is_busy = True
    try:
        yield
    finally:
        _thread.is_busy = before


def _source_on_disk(path: Path) -> str:
    with unobserved():
        content = path.read_bytes()
    try:
        return importlib.util.decode_source(content)
    except (SyntaxError, UnicodeError):
        return content.decode("latin-1")


def module_source(path: Path) -> str:
    """The module's text as this process imported it, or else as it is on disk."""
    return _imported[path] if path in _imported else _source_on_disk(path)


def loaded_modules() -> dict[str, Path]:
    """The file of each imported module that is not an installed package's."""
    found = {}
    for name, module in sys.modules.copy().items():
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and file.endswith(".py") and not is_installed(file):
            found[name] = absolute(file)
    return found


def forget_edited_modules(root: Path) -> None:
    """Have a long-lived worker import the project's modules anew, if any of them was edited."""
    own = {
        name: path
        for name, path in loaded_modules().items()
        if path.is_relative_to(root.resolve()) and not path.is_relative_to(LIBRARY)
    }
    if any(x.is_file() and module_source(x) != _source_on_disk(x) for x in own.values()):
        for name, path in own.items():
            del sys.modules[name]
            _imported.pop(path, None)


def fingerprint(path: Path) -> str:
    """Of a Python file's code, any other file's bytes, or the names in a folder."""
    if path.is_dir():
        names = (child.name for child in path.iterdir())
        return json_digest(sorted(x for x in names if x[0] != "." and x not in _NO_INPUTS))
    if not path.is_file():
        return ABSENT
    return code_digest(_source_on_disk(path)) if path.suffix == ".py" else file_digest(path)


def absolute(name: Any) -> Path:
    return Path(os.path.abspath(os.fsdecode(name)))  # noqa: PTH100 (links are not to be followed)


def named_paths(words: Iterable[str], folder: Path) -> Iterator[Path]:
    """What texts in code may name. "data/day" or "data/*.csv" stands for its whole folder."""
    for word in sorted(x for x in words if len(x) < 250 and x.isprintable()):
        path = absolute(folder / word)
        yield (
            path
            if path.exists() or "/" not in word
            else absolute(folder / word.split("*")[0].rpartition("/")[0])
        )


def _changed_at(path: Path) -> int:
    try:
        return path.stat().st_ctime_ns
    except OSError:
        return 0


@dataclass
class Scope:
    """Which files count. `declared` has the inputs that are known by other means.

    With each comes the time at which its content was looked at, in nanoseconds.
    """

    root: Path
    ignored: list[Path]
    declared: dict[Path, int] = field(default_factory=dict)

    def declared_as(self, path: Path) -> Path | None:
        return next((each for each in (path, *path.parents) if each in self.declared), None)

    def is_ignored(self, path: Path) -> bool:
        places = [LIBRARY, *self.ignored]
        if self.root in Path(sys.prefix).parents:
            places.append(Path(sys.prefix))
        return f"{path}{os.sep}".startswith(tuple(f"{place}{os.sep}" for place in places))

    def name_of(self, path: Path) -> str | None:
        """The path from the project's root, if it is that of a project file which counts."""
        for root in (self.root, self.root.resolve()):
            if path.is_relative_to(root):
                relative = path.relative_to(root)
                inside = self.root / relative
                is_left_out = self.is_ignored(inside) or self.declared_as(inside)
                return (
                    None if is_left_out or _NO_INPUTS & {*relative.parts} else relative.as_posix()
                )
        return None

    def is_untracked(self, path: Path) -> bool:
        """Whether this seems to be a file of the user's, outside the project."""
        is_inside = path.is_relative_to(self.root) or path.is_relative_to(self.root.resolve())
        is_system = str(path).startswith((*_SYSTEM, sys.prefix, sys.base_prefix))
        is_hidden = any(part.startswith(".") or part == "Library" for part in path.parts)
        return not (is_inside or is_system or is_hidden or self.is_ignored(path))


class Observer:
    """Collects what is read between `start` and `stop`, in any thread of this process.

    `files` then has the fingerprint of each project file, by its name, and `untracked` has the
    files that were read outside the project. `files` begins with the `earlier` ones, and is given
    to `on_read` as it grows.
    """

    def __init__(
        self,
        scope: Scope,
        earlier: Mapping[str, str] | None = None,
        on_read: Callable[[dict[str, str]], None] | None = None,
    ) -> None:
        self.files = dict(earlier or {})
        self._on_read = on_read
        self._reported_at = 0.0
        self.untracked: set[str] = set()
        self._scope = scope
        self._read_at: dict[str, int] = {}
        self._written: set[Path] = set()
        self._declared: set[Path] = set()
        self._began = 0

    def start(self) -> None:
        watch_imports()
        self._began = time.time_ns()
        _observers.append(self)

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def expect(self, path: Path) -> None:
        """Take a declared input as read: the file, or the files at the top of the folder."""
        if self._scope.declared_as(path):
            with unobserved():
                self._declared.update(path.iterdir() if path.is_dir() else [path])

    def _saw_read(self, path: Path) -> None:
        if self._scope.declared_as(path):
            self._declared.add(path)
        elif (name := self._scope.name_of(path)) is None:
            if self._scope.is_untracked(path):
                self.untracked.add(str(path))
        elif path not in self._written and self._read_at.get(name) != _changed_at(path):
            self._read_at[name] = _changed_at(path)
            found = fingerprint(path)
            is_same = self.files.setdefault(name, found) == found
            if not (is_same or path.is_dir()):
                self.files[name] = UNSETTLED
            # For a job that reads thousands of files, each would cost a list of all the others.
            if self._on_read and (
                len(self.files) < 100 or time.monotonic() > self._reported_at + 1
            ):
                self._reported_at = time.monotonic()
                self._on_read(self.files)

    def add_imported(self) -> None:
        """Count every module of the project that is loaded, whenever it was imported."""
        for path in loaded_modules().values():
            if name := self._scope.name_of(path):
                self.files.setdefault(name, code_digest(module_source(path)))

    def add_named(self, words: Iterable[str], folders: Iterable[Path]) -> None:
        """Count the files that the code names, since compiled readers open them unseen."""
        candidates = [
            word for word in words if "." in word and len(word) < 250 and word.isprintable()
        ]
        with unobserved():
            for path in {absolute(folder / word) for folder in folders for word in candidates}:
                # One that changed meanwhile is taken for an output.
                if 0 < _changed_at(path) < self._began and path.is_file():
                    self._saw_read(path)

    def stop(self) -> None:
        _observers.remove(self)
        with unobserved():
            folders = {parent for path in self._written for parent in path.parents}
            for name, read_at in self._read_at.items():
                path = self._scope.root / name
                if self._written & {path, path.resolve()} or path in folders:
                    self.files[name] = fingerprint(path)  # The change is the code's own.
                elif path.suffix != ".py" and path.is_file() and _changed_at(path) != read_at:
                    self.files[name] = UNSETTLED
            self.files |= dict.fromkeys(self._changed_inputs(), UNSETTLED)
        written = set(map(str, self._written))
        self.untracked = {name for name in self.untracked - written if Path(name).is_file()}

    def _changed_inputs(self) -> list[str]:
        """The declared inputs that were touched after their content was looked at."""
        scope = self._scope
        # Asking about each file of a read-only network mount would be slow, and in vain.
        writable = {path for path in scope.declared if os.access(path, os.W_OK)}
        paths = [path for path in self._declared if scope.declared_as(path) in writable]
        with ThreadPoolExecutor(32) as pool:
            times = list(pool.map(_changed_at, paths))
        now = time.time_ns()
        return [
            path.name
            for path, changed in zip(paths, times, strict=True)
            if scope.declared[scope.declared_as(path) or path] < changed <= now and path.is_file()
        ]


def _handle(event: str, arguments: tuple[Any, ...]) -> None:
    name = arguments[1 if event == "os.rename" else 0]
    if isinstance(name, int) or is_installed(os.fsdecode(name or ".")):
        return
    path = absolute(name or ".")
    reads = event != "os.rename"
    writes = event in ("os.rename", "sqlite3.connect")
    if event in ("os.listdir", "os.scandir"):
        # The import system lists these.
        reads = path not in map(absolute, sys.path) and not _is_importing()
    elif event == "open":
        writes = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
        reads = not arguments[2] & (os.O_WRONLY | os.O_TRUNC) and not path.is_dir()
        if reads and path.suffix == ".pyc":  # An import asks for this first, even if it is absent.
            path = Path(importlib.util.source_from_cache(str(path)))
            _imported[path] = _source_on_disk(path)
    for observer in _observers.copy():
        if reads:
            observer._saw_read(path)
        if writes:
            observer._written.add(path)


def _is_importing() -> bool:
    # The frames above this one are _handle and _hook.
    return sys._getframe(3).f_code.co_filename.startswith("<frozen importlib")


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _EVENTS and not getattr(_thread, "is_busy", False):
        # An error here would surface in the code that is opening the file, which has its own.
        with unobserved(), contextlib.suppress(OSError, ValueError, TypeError):
            _handle(event, arguments)


def watch_imports() -> None:
    """From now on, keep the text of each module as it is imported."""
    global _is_hooked
    if not _is_hooked:
        _is_hooked = True
        for path in loaded_modules().values():
            with contextlib.suppress(OSError):
                _imported[path] = _source_on_disk(path)
        sys.addaudithook(_hook)
