"""How a command prints, and how it ends."""

import io
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.prompt import Confirm
from rich.spinner import Spinner
from rich.text import Text

from ledgerbook.errors import LedgerbookError

__all__ = ["following", "say", "warn"]

_out = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
_err = Console(highlight=False, markup=False, emoji=False, soft_wrap=True, stderr=True)
# A log gets this many lines of progress as they come, and then one in so many seconds.
_FIRST_LINES = 10
_SECONDS_A_LINE = 20


def say(text: str, style: str | None = None) -> None:
    """Print the text as it is, in a style of rich's such as "green"."""
    _out.print(text, style=style)


def warn(text: str) -> None:
    """Print the text as a warning, on standard error."""
    _err.print(Text.assemble(("Warning: ", "bold yellow"), text))


def note(text: str) -> None:
    """Print progress on standard error, where it cannot mix with a command's answer."""
    _err.print(text)


def fail(text: str) -> None:
    _err.print(Text.assemble(("Error: ", "bold red"), text))


def ask(question: str) -> bool | None:
    """Return the answer to a question of yes or no, or None where there is no terminal."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        return None
    try:
        return Confirm.ask(Text(question), console=_out)
    except EOFError:
        return None


def guarded(action: Callable[[], object]) -> None:
    """Do the action, ending with one message and the right exit status if it cannot be done."""
    for stop in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, stop) and signal.getsignal(getattr(signal, stop)) == signal.SIG_DFL:
            signal.signal(getattr(signal, stop), signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        action()
    except LedgerbookError as error:
        fail(str(error))
        sys.exit(error.exit_status)
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        fail(f"{error.strerror or error}{where}. Mend that, and repeat the command.")
        sys.exit(1)


class Board:
    """Shows a spinner for each thing that is going on, with the lines that are added to its log.

    The lines replace each other on a terminal. Elsewhere only a few are printed, and the last of
    each log is among them.
    """

    def __init__(self) -> None:
        self._spinners: dict[str, Spinner] = {}
        # By title, the log and the number of its lines that were shown.
        self._logs: dict[str, tuple[Path, int]] = {}
        # By title, the newest line, if it was not printed.
        self._held: dict[str, str] = {}
        self._n_printed = 0
        self._printed_at = time.monotonic()
        self._lock = threading.Lock()
        self._done = threading.Event()
        self._follower = threading.Thread(target=self._follow, daemon=True)
        self._live = Live(console=_out, transient=True) if sys.stdout.isatty() else None

    def __enter__(self) -> Self:
        self._follower.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._follower.join()
        for title in list(self._spinners):
            self.remove(title)

    def _redraw(self) -> None:
        if self._live:
            self._live.update(Group(*self._spinners.values()))
            if self._spinners:
                self._live.start()
            else:
                self._live.stop()

    def _show_new_lines(self, title: str) -> None:
        log, shown = self._logs[title]
        lines = log.read_text(encoding="utf-8").split("\n")[:-1]
        self._logs[title] = log, len(lines)
        for line in lines[shown:]:
            if self._live:
                self._spinners[title].update(text=Text(f"{title} · {line}"))
            else:
                self._held[title] = line
                if self._n_printed < _FIRST_LINES:
                    self._print_held(title)

    def _print_held(self, title: str) -> None:
        say(f"    {title} · {self._held.pop(title)}")
        self._n_printed += 1
        self._printed_at = time.monotonic()

    def _follow(self) -> None:
        while not self._done.wait(0.2):
            with self._lock:
                for title in self._logs:
                    self._show_new_lines(title)
                if self._held and time.monotonic() - self._printed_at > _SECONDS_A_LINE:
                    self._print_held(next(iter(self._held)))  # It has waited longest.

    def ask(self, question: str) -> bool | None:
        """Do as `ask` does, with the spinners out of the way."""
        with self._lock:
            if self._live:
                self._live.stop()
            try:
                return ask(question)
            finally:
                self._redraw()

    def add(self, title: str, log: Path | None = None) -> None:
        with self._lock:
            self._spinners[title] = Spinner("dots", Text(title), style="status.spinner")
            if log:
                self._logs[title] = log, 0
            self._redraw()

    def remove(self, title: str) -> None:
        with self._lock:
            if title in self._logs:
                self._show_new_lines(title)
                del self._logs[title]
            if title in self._held:
                self._print_held(title)
            del self._spinners[title]
            self._redraw()


@contextmanager
def following(title: str, log: Path | None = None) -> Iterator[None]:
    """Show a spinner with the title while the block runs, and the lines that are added to `log`."""
    with Board() as board:
        board.add(title, log)
        yield
