"""`--time-budget`: ends a run before a limit, while all that it has stored is whole."""

import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from ledgerbook.errors import InputError, OutOfTimeError

_UNITS = {"h": 3600, "m": 60, "min": 60, "s": 1}
_AMOUNT = re.compile(r"\s*(\d{1,6}(?:\.\d+)?)\s*(h|min|m|s)")


def parse_budget(text: str) -> float:
    """Return the budget in seconds."""
    amounts = _AMOUNT.findall(text.lower())
    seconds = sum(float(number) * _UNITS[unit] for number, unit in amounts)
    if _AMOUNT.sub("", text.lower()).strip() or not 0 < seconds < 10**8:
        raise InputError(f"'{text}' is no time budget. Write it as 11h, 90m, 45s or 1h30m.")
    return seconds


class Expired(KeyboardInterrupt):
    """As with Ctrl-C, no handler of ordinary errors catches it, and the kernel is ended."""


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    if seconds is None:
        yield
        return

    def expire(*_: object) -> None:
        raise Expired

    before = signal.signal(signal.SIGALRM, expire)
    # What is held back pays for the command's start, and for ending the kernel and its workers.
    signal.setitimer(signal.ITIMER_REAL, seconds - min(seconds / 2, 3 + seconds / 100, 60))
    try:
        yield
    except Expired:
        raise OutOfTimeError(
            "The time budget is spent. Finished steps, fits and epochs are kept: repeat the "
            "command to go on, or move them with `ledgerbook pack`."
        ) from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
