"""How a command prints, and how it ends."""

import io
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.text import Text

from ledgerbook.errors import LedgerbookError

__all__ = ["following", "say", "warn"]

_out = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
_err = Console(highlight=False, markup=False, emoji=False, soft_wrap=True, stderr=True)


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


@contextmanager
def following(title: str, log: Path | None = None) -> Iterator[None]:
    """Show a spinner with the title while the block runs, and the lines that are added to `log`.

    They replace each other on a terminal, and follow one another elsewhere.
    """
    done = threading.Event()
    status = _out.status(Text(title)) if sys.stdout.isatty() else None

    def follow(log: Path) -> None:
        shown = 0
        last = False
        while not last:
            last = done.wait(0.2)
            lines = log.read_text(encoding="utf-8").split("\n")[:-1]
            for line in lines[shown:]:
                if status:
                    status.update(Text(f"{title} · {line}"))
                else:
                    say(f"    {title} · {line}")
            shown = len(lines)

    follower = threading.Thread(target=follow, args=[log], daemon=True) if log else None
    if status:
        status.start()
    if follower:
        follower.start()
    try:
        yield
    finally:
        done.set()
        if follower:
            follower.join()
        if status:
            status.stop()
