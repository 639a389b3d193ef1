"""The errors that reach a user as one message with no traceback, and help in wording them."""

import difflib
from collections.abc import Iterable, Sequence

__all__ = ["InputError", "LedgerbookError", "first_few", "suggest"]


class LedgerbookError(Exception):
    """A step, a render or a check failed. The command prints the message and exits with 1."""

    exit_status = 1


class InputError(LedgerbookError, ValueError):
    """The command, a setting or a file is wrong, and the message says how to mend it."""

    exit_status = 2


class UnavailableError(InputError):
    """A step was tried from stored work alone, and the store lacks what it needs."""


class OutOfTimeError(LedgerbookError):
    """The time budget is spent, and the run can be resumed."""

    exit_status = 75


def suggest(name: str, valid: Iterable[str]) -> str:
    """Return a sentence that offers the one of the `valid` names that is nearest to `name`."""
    nearest = difflib.get_close_matches(name, sorted(valid), n=1, cutoff=0)
    return f"The nearest valid name is '{nearest[0]}'." if nearest else "There is none to choose."


def first_few(items: Iterable[object], most: int = 3, separator: str = ", ") -> str:
    """Join the first `most` items, and count the rest.

    >>> first_few("abcde")
    'a, b, c and 2 more'
    """
    texts = [str(item) for item in items]
    shown = separator.join(texts[:most])
    if len(texts) <= most:
        return shown
    gap = separator if "\n" in separator else " "
    return f"{shown}{gap}and {len(texts) - most:,} more"


def listing(title: str, lines: Sequence[str], most: int = 12) -> str:
    """A title, with the first lines indented under it."""
    return f"{title}\n  " + first_few(lines, most, "\n  ")
