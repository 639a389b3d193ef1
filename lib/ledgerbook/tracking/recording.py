"""Logs what this process and those under it do with paths.

Where the system allows it, a supervisor does that. Elsewhere Python's audit hook logs what it
sees, and marks the log as incomplete.
"""

import errno
import functools
import os
import subprocess
import sys
from pathlib import Path
from types import FrameType
from typing import Any

from ledgerbook.project import observing
from ledgerbook.project.observing import absolute, is_installed, tell_supervisor, unobserved
from ledgerbook.supervisor import events
from ledgerbook.supervisor.originals import Originals
from ledgerbook.tracking import shortcut

# The start of a command line that runs the rest of it under a supervisor.
SUPERVISOR = [sys.executable, "-E", "-S", str(Path(events.__file__).with_name("main.py"))]
_SWITCH = "LEDGERBOOK_OBSERVE"
_LISTINGS = ("os.listdir", "os.scandir")
_AUDITED = {
    *("open", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "sqlite3.connect"),
    *("socket.connect", *_LISTINGS),
}
_SEARCHERS = ("importlib", "_frozen_importlib", "pkg_resources", "pkgutil", "zipimport")

_MANY_FILES = 1000

# The logs that the audit hook keeps, and those that a supervisor does.
_writers: list[events.Writer] = []
_supervised: list[events.Writer] = []
_originals: list[Originals] = []
_n_opened = 0


def is_switched_off() -> bool:
    return os.environ.get(_SWITCH, "").lower() in ("0", "false", "no", "off")


@functools.cache
def _passes_trial() -> bool:
    trial = f"import os; os._exit(not os.access({events.CONTROL + 'flush'!r}, 0))"
    command = [*SUPERVISOR, sys.executable, "-I", "-S", "-c", trial]
    variables = {events.SETTINGS: "[]"}
    try:
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, timeout=20)
    except subprocess.TimeoutExpired:
        return False
    return done.returncode == 0


def can_supervise() -> bool:
    return sys.platform == "linux" and not is_switched_off() and _passes_trial()


def _is_search_for_modules(folder: Path, frame: FrameType | None) -> bool:
    caller = frame.f_globals.get("__name__", "") if frame else ""
    if caller.startswith("pkgutil"):  # The user's code may ask it for a package's plug-ins.
        return folder in map(absolute, sys.path)
    return bool(caller.startswith(_SEARCHERS))


def _is_import(name: object, frame: FrameType | None) -> bool:
    """Tell whether an import opens the file. It asks for bytecode first, even if that is absent."""
    if not (isinstance(name, str) and name.endswith(".pyc") and "/__pycache__/" in name):
        return False
    return frame is not None and frame.f_globals is vars(sys.modules["_frozen_importlib_external"])


def _audited(event: str, arguments: tuple[Any, ...]) -> list[tuple[str, Any]]:
    """Return the kind and the path of each event that an audit event stands for."""
    match event, arguments:
        case "open", (name, mode, flags):
            # tempfile is the one caller that gives no mode for a new file.
            is_private = mode is None and flags & os.O_EXCL
            return [(events.kind_of_open(flags, 0o600 if is_private else 0o666), name)]
        case "os.rename", (source, target, *_):
            return [(events.READ, source), (events.DELETE, source), (events.WRITE, target)]
        case "os.remove" | "os.rmdir", (name, -1):
            return [(events.DELETE, name)]
        case "os.mkdir", (name, mode, _):
            return [(events.kind_of_mkdir(mode), name)]
        case "sqlite3.connect", (name,):
            return [(events.UPDATE, os.fsdecode(name).removeprefix("file:").partition("?")[0])]
        case "socket.connect", (_, (_, port, *_)):
            return [(events.CONNECT, port)]
        case "os.listdir" | "os.scandir", (name,):
            return [(events.LIST, name or ".")]
    return []


def _handle(event: str, arguments: tuple[Any, ...], caller: FrameType | None) -> None:
    name = arguments[0]
    if event in _LISTINGS and _is_search_for_modules(absolute(name or "."), caller):
        tell_supervisor("search")
        return
    if event == "open" and _is_import(name, caller) and not is_installed(name):
        source = absolute(observing.source_of_bytecode(name))
        observing.note_import(source)
        if observing.is_users(name):
            observing.drop_old_bytecode(source)
    for kind, given in _audited(event, arguments) if _writers else ():
        if kind == events.CONNECT:
            path = str(given)
        elif not is_installed(path := os.fsdecode(given)) and not path.startswith("/"):
            path = f"{Path.cwd()}/{path}"
        with unobserved():
            for writer in _writers.copy():
                writer.add(kind, path)


def _keep_originals(event: str, arguments: tuple[Any, ...]) -> None:
    for kind, name in _audited(event, arguments):
        if kind in events.CHANGES and isinstance(name, str | bytes | os.PathLike):
            with unobserved():
                _originals[0].keep(str(absolute(os.fsdecode(name))))


def _count(name: object) -> None:
    global _n_opened
    if isinstance(name, str | os.PathLike) and not is_installed(str(name)):
        _n_opened += 1
        if _n_opened == _MANY_FILES:
            shortcut.take(_supervised)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and _supervised and not str(arguments[0]).endswith(".pyc"):
        if _n_opened < _MANY_FILES:
            _count(arguments[0])
    elif event in _AUDITED and observing.is_observed():
        try:  # noqa: SIM105 (this runs for every file, and contextlib.suppress is slow)
            _handle(event, arguments, sys._getframe().f_back)
        except (OSError, ValueError, TypeError):
            pass  # It would surface in the code that is opening the file, which has its own.
        if _originals:
            _keep_originals(event, arguments)


@functools.cache
def install_hook() -> None:
    """From now on, keep the text of each module as it is imported."""
    for path in observing.loaded_modules().values():
        observing.note_import(path)
    sys.addaudithook(_hook)


class Recording:
    """Logs to the file from now on. That of a step covers every process, and never stops."""

    def __init__(self, file: Path, is_step: bool = False) -> None:
        install_hook()
        self._file = file
        is_supervised = tell_supervisor(f"{'step' if is_step else 'job'}{file}")
        for folder in set(map(os.path.abspath, sys.path)) - {os.getcwd()} if is_supervised else ():
            tell_supervisor(f"modules{folder}")
        self._list = _supervised if is_supervised else _writers
        with unobserved():
            self._writer = events.Writer(str(file), batch=1)
            if not is_supervised:
                self._writer.add(events.UNSEEN, "")
        self._list.append(self._writer)

    def keep_originals(self, settings: Path) -> None:
        """From now on, have the author's files copied before they are changed."""
        if not tell_supervisor(f"keep{settings}"):
            _originals.append(Originals(str(settings)))

    def flush(self) -> None:
        """Have all events so far written. No result may be kept if one of them was lost."""
        is_lost = self._list is _supervised and not tell_supervisor("flush")
        if is_lost or self._writer.has_failed:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._file))

    def stop(self) -> None:
        self._list.remove(self._writer)
        self._writer.close()
        if self._list is _supervised:
            tell_supervisor(f"end{self._file}")
