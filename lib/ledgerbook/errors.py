"""The errors that reach a user as one message, with no traceback."""

import difflib
from collections.abc import Iterable


class LedgerbookError(Exception):
    """A step, a render or a check failed."""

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
    """A sentence that offers the valid name nearest to a wrong one."""
    nearest = difflib.get_close_matches(name, sorted(valid), n=1, cutoff=0)
    return f"The nearest valid name is '{nearest[0]}'." if nearest else "There is none to choose."
