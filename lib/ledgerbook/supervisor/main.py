"""Runs a command, and logs the paths that it and every process under it use.

It is a script, and the parent of the command, since only an ancestor may read a process's memory.
The variable `events.SETTINGS` lists, as JSON, the folders whose paths it passes over. Nothing is
logged until a process gives an order, by asking about a path under `events.CONTROL`:

    step/FILE   Log all processes to the file.
    job/FILE    Log the asking process and those under it, until `end/FILE`.
    flush       Write what is waiting. This fails if any event could not be written.
    mute        Pass over this thread, until `unmute`.
    keep/FILE   Copy files before they change, with these settings for `Originals`.
    modules/DIR The folder is there to be searched for modules.
    search      This thread's next listing is the import system's.
"""

import contextlib
import errno
import fcntl
import json
import os
import re
import select
import signal
import socket
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING or __package__:
    from ledgerbook.supervisor import events, originals, seccomp
else:  # Python runs this with no site-packages, so that it starts at once.
    import events
    import originals
    import seccomp

_WORKING_FOLDER = -100 & 0xFFFFFFFF  # AT_FDCWD
_SECONDS_BETWEEN_CHECKS = 0.1
_MOST_THREADS = 200
# For each path that a call names: the kind of event, and the numbers of the arguments that hold
# the folder from which it starts and the path itself.
_PATHS: dict[str, list[tuple[str, int | None, int]]] = {
    "stat": [(events.LOOK, None, 0)],
    "fstatat": [(events.LOOK, 0, 1)],
    "accessat": [(events.LOOK, 0, 1)],
    "statx": [(events.LOOK, 0, 1)],
    "execve": [(events.READ, None, 0)],
    "creat": [(events.WRITE, None, 0)],
    "unlink": [(events.DELETE, None, 0)],
    "unlinkat": [(events.DELETE, 0, 1)],
    "rename": [(events.READ, None, 0), (events.DELETE, None, 0), (events.WRITE, None, 1)],
    "renameat": [(events.READ, 0, 1), (events.DELETE, 0, 1), (events.WRITE, 2, 3)],
    "link": [(events.READ, None, 0), (events.WRITE, None, 1)],
    "linkat": [(events.READ, 0, 1), (events.WRITE, 2, 3)],
    "symlink": [(events.WRITE, None, 1)],
    "symlinkat": [(events.WRITE, 1, 2)],
}
_PYTHONS_FOLDER = re.compile(r"/python3[\d.]+(zip)?$|-packages$")
_ENCODING = sys.getfilesystemencoding()


def _lineage(thread: int) -> list[int]:
    """Return the thread's process, and that one's ancestors."""
    found: list[int] = []
    with contextlib.suppress(OSError):
        while thread not in (0, os.getpid()):
            with open(f"/proc/{thread}/status", "rb") as status:
                fields = dict(line.split(b":", 1) for line in status)
            found.append(int(fields[b"Tgid"]))
            thread = int(fields[b"PPid"])
    return found or [thread]


class _Thread:
    """A thread under the filter, whose memory holds the paths that its calls name."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.memory = os.open(f"/proc/{number}/mem", os.O_RDONLY)
        self.lineage = _lineage(number)
        with open(f"/proc/{number}/environ", "rb") as variables:
            self.is_worker = events.WORKER.encode() in variables.read()
        with open(f"/proc/{number}/cmdline", "rb") as command:  # Workers come with such a helper.
            self.is_worker |= b".resource_tracker import main" in command.read()
        self.working_folder = ""
        self.last_look = ""
        self.n_looks = 0
        self.searched: set[str] = set()
        # A folder that it has just listed, perhaps in a search for modules.
        self.unexplained = ""
        self.writers: list[events.Writer] | None = None

    def path(self, folder: int, address: int) -> str:
        content = os.pread(self.memory, 256, address)
        if (end := content.find(0)) < 0:
            content = os.pread(self.memory, 4096, address)
            end = content.index(0)
        name = content[:end].decode(_ENCODING, "surrogateescape")
        if name[:1] in "/":  # So is an empty name, which no file has.
            return name
        if folder & 0xFFFFFFFF != _WORKING_FOLDER:
            return os.readlink(f"/proc/{self.number}/fd/{folder & 0xFFFFFFFF}") + "/" + name
        if not self.working_folder:
            self.working_folder = os.readlink(f"/proc/{self.number}/cwd") + "/"
        return self.working_folder + name


class Supervisor:
    def __init__(self, listener: int, pass_over: Sequence[str]) -> None:
        self._listener = listener
        self._pass_over = tuple(pass_over)
        self._threads: dict[int, _Thread] = {}
        # By file, each log with the process whose tree it covers, or None for all.
        self._logs: dict[str, tuple[events.Writer, int | None]] = {}
        self._muted: set[int] = set()
        self._searching: set[int] = set()
        # The processes that keep a log. They say which of their listings are searches.
        self._speakers: set[int] = set()
        self._search_path: set[str] = set()
        self._originals: originals.Originals | None = None
        # The error with which the call at hand is to fail, or 0.
        self._error = 0
        self._notification = bytearray(seccomp.NOTIFICATION.size)
        self._blank = bytes(seccomp.NOTIFICATION.size)

    def flush(self) -> None:
        for writer, _ in self._logs.values():
            writer.flush()

    def _forget_threads(self) -> None:
        self.explain_all()
        while self._threads:
            os.close(self._threads.popitem()[1].memory)

    def _obey(self, thread: _Thread, order: str) -> None:
        verb, slash, rest = order.partition("/")
        if verb in ("step", "job", "end"):
            for each in self._threads.values():
                each.writers = None
        if verb in ("step", "job"):
            self._speakers.add(thread.lineage[0])
            owner = thread.lineage[0] if verb == "job" else None
            self._logs[slash + rest] = events.Writer(slash + rest, batch=500), owner
        elif verb == "end":
            self._logs.pop(slash + rest)[0].close()
        elif verb == "flush":
            self.explain_all()
            self.flush()
        elif verb == "keep":
            self._originals = originals.Originals(slash + rest)
        elif verb == "modules":
            self._search_path.add(slash + rest)
        elif verb == "mute":
            self._muted.add(thread.number)
        elif verb == "unmute":
            self._muted.discard(thread.number)
        elif verb == "search":
            self._searching.add(thread.number)

    def _writers(self, thread: _Thread) -> list[events.Writer]:
        """Return the logs that cover the thread. What a worker does between jobs is in none."""
        jobs = [writer for writer, owner in self._logs.values() if owner in thread.lineage]
        steps = [writer for writer, owner in self._logs.values() if owner is None]
        thread.writers = jobs + steps if jobs or not thread.is_worker else []
        return thread.writers

    def _kind_of_listing(self, thread: _Thread, path: str) -> str | None:
        if thread.number in self._searching:
            self._searching.remove(thread.number)
            return None
        if thread.lineage[0] in self._speakers or thread.last_look != path:
            return events.LIST
        # Another Python asks about a folder before it searches it: three times, the first time.
        is_first = thread.n_looks >= 3 and path not in thread.searched
        thread.searched.add(path)
        if not (is_first or path in self._search_path or path.startswith(self._pass_over)):
            thread.unexplained = path
        return events.SEARCH

    def _explain(self, thread: _Thread, next_look: str = "") -> None:
        # A search goes on to the next folder of Python's path. Else the folder was listed.
        if next_look == thread.unexplained:
            return
        path, thread.unexplained = thread.unexplained, ""
        if not (_PYTHONS_FOLDER.search(next_look) or next_look in self._search_path):
            for writer in self._writers(thread):
                writer.add(events.LIST, path)

    def explain_all(self) -> None:
        for thread in (x for x in self._threads.values() if x.unexplained):
            self._explain(thread)

    def _log(self, thread: _Thread, kind: str, path: str) -> None:
        if thread.unexplained:
            self._explain(thread, path if kind == events.LOOK else "")
        if kind == events.LOOK:
            thread.n_looks = thread.n_looks + 1 if path == thread.last_look else 1
            thread.last_look = path
        elif kind == events.LIST:
            kind = self._kind_of_listing(thread, path) or ""
            thread.last_look = ""
        if kind and path and not path.startswith(self._pass_over):
            for writer in self._writers(thread) if thread.writers is None else thread.writers:
                writer.add(kind, path)

    def _see(self, thread: _Thread, call: str, given: Sequence[int]) -> bool:
        """Log one system call. Return whether it was an order, and was carried out."""
        if call == "openat":
            found = [(events.kind_of_open(given[2], given[3]), thread.path(given[0], given[1]))]
        elif call in _PATHS:
            found = [
                (kind, thread.path(_WORKING_FOLDER if at is None else given[at], given[name]))
                for kind, at, name in _PATHS[call]
            ]
        else:
            found = self._rare_events(thread, call, given)
        for kind, path in found:
            if path.startswith(events.CONTROL):
                self._obey(thread, path.removeprefix(events.CONTROL))
                is_flush = path == f"{events.CONTROL}flush"
                return not (is_flush and any(x.has_failed for x, _ in self._logs.values()))
            if thread.number not in self._muted:
                self._log(thread, kind, path)
                if self._originals and kind in events.CHANGES:
                    self._keep(self._originals, path)
        return False

    def _keep(self, keeper: originals.Originals, path: str) -> None:
        try:
            keeper.keep(path)
        except OSError as error:
            self._error = error.errno or errno.EIO

    def _rare_events(
        self, thread: _Thread, call: str, given: Sequence[int]
    ) -> list[tuple[str, str]]:
        if call == "open":
            kind = events.kind_of_open(given[1], given[2])
            return [(kind, thread.path(_WORKING_FOLDER, given[0]))]
        if call == "openat2":
            how = memoryview(os.pread(thread.memory, 16, given[2])).cast("Q")
            return [(events.kind_of_open(how[0], how[1]), thread.path(given[0], given[1]))]
        if call == "mkdir":
            return [(events.kind_of_mkdir(given[1]), thread.path(_WORKING_FOLDER, given[0]))]
        if call == "mkdirat":
            return [(events.kind_of_mkdir(given[2]), thread.path(given[0], given[1]))]
        if call == "connect":
            address = os.pread(thread.memory, 4, given[1])
            if int.from_bytes(address[:2], sys.byteorder) in (socket.AF_INET, socket.AF_INET6):
                return [(events.CONNECT, str(int.from_bytes(address[2:], "big")))]
        if call == "chdir":
            for each in self._threads.values():
                each.working_folder = ""
        return []

    def _see_anew(self, number: int, call: str, given: Sequence[int]) -> bool:
        """See the call of a thread that is new, or whose process has become another program."""
        if known := self._threads.pop(number, None):
            if known.unexplained:
                self._explain(known)
            os.close(known.memory)
        if len(self._threads) > _MOST_THREADS:
            self._forget_threads()
        try:
            self._threads[number] = _Thread(number)
            return self._see(self._threads[number], call, given)
        except PermissionError:
            for writer, _ in self._logs.values():
                writer.add(events.UNSEEN, "")
        except (KeyError, OSError, ValueError, OverflowError):
            pass  # The thread was killed, or its call is about to fail for a bad argument.
        return False

    def answer_one(self) -> None:
        """Wait for a system call, log it and let it go on. A signal ends the wait."""
        notification = self._notification
        notification[:] = self._blank
        try:
            fcntl.ioctl(self._listener, seccomp.RECEIVE, notification)
        except OSError:
            return
        identity, number, call, *given = seccomp.NOTIFICATION.unpack(notification)
        try:
            is_order = self._see(self._threads[number], seccomp.CALLS[call], given)
        except (KeyError, OSError, ValueError, OverflowError):
            is_order = self._see_anew(number, seccomp.CALLS[call], given)
        error, self._error = self._error, 0
        flags = 0 if is_order or error else seccomp.GO_ON
        response = seccomp.RESPONSE.pack(identity, 0, -error, flags)
        while True:
            try:
                fcntl.ioctl(self._listener, seccomp.SEND, response)
            except InterruptedError:
                continue
            except OSError:
                pass  # The thread was killed.
            return

    def serve_leftovers(self) -> None:
        """Answer for processes that outlive the command, since without that they open nothing."""
        self._logs.clear()
        self._forget_threads()
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        while waiting.poll()[0][1] & select.POLLIN:
            self.answer_one()


def _start(command: list[str]) -> tuple[int, int]:
    """Return the child that runs the command under the filter, and the filter's listener."""
    ours, theirs = socket.socketpair()
    if (child := os.fork()) == 0:
        try:
            seccomp.die_with_parent(signal.SIGKILL)
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            socket.send_fds(theirs, [b"."], [seccomp.install(events.LOGGED)])
            os.execve(command[0], command, os.environ | {"JPY_PARENT_PID": str(os.getppid())})
        except OSError as error:
            print(f"The command cannot be observed: {error}", file=sys.stderr)
        os._exit(1)
    theirs.close()
    if not (received := socket.recv_fds(ours, 1, 1)[1]):
        sys.exit(1)
    with contextlib.suppress(OSError):  # This came with Linux 6.6, and halves the cost of a call.
        fcntl.ioctl(received[0], seccomp.SET_FLAGS, seccomp.STAY_ON_THIS_CORE)
    return child, received[0]


def main() -> NoReturn:
    pass_over = json.loads(os.environ.pop(events.SETTINGS))
    runner = os.getppid()
    child, listener = _start(sys.argv[1:])
    supervisor = Supervisor(listener, pass_over)
    signals: list[int] = []
    # Those that are sent to the process group are the command's to act on.
    for each in (signal.SIGALRM, signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, lambda number, _: signals.append(number))
    signal.setitimer(signal.ITIMER_REAL, _SECONDS_BETWEEN_CHECKS, _SECONDS_BETWEEN_CHECKS)
    while True:
        while not signals:
            supervisor.answer_one()
        signals.clear()
        supervisor.flush()
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            break
        if os.getppid() != runner:
            os.kill(child, signal.SIGKILL)
    supervisor.explain_all()
    supervisor.flush()
    if os.fork() == 0:
        os.setsid()
        os.closerange(0, 3)
        supervisor.serve_leftovers()
    os._exit(os.waitstatus_to_exitcode(status) & 0xFF)


if __name__ == "__main__":
    main()
