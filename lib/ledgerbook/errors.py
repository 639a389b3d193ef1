"""The errors that reach a user as one message with no traceback, and help in wording them."""

import difflib
import re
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


class LongWorkError(InputError):
    """A step was about to repeat long stored work, and nobody has agreed to that."""


class AdoptedStepsError(LedgerbookError):
    """Some adopted notebooks have failed. All the steps that do not depend on them are done."""


class OutOfTimeError(LedgerbookError):
    """The time budget is spent, and the run can be resumed."""

    exit_status = 75


def suggest(name: str, valid: Iterable[str]) -> str:
    """Return a sentence that offers the `valid` name nearest to `name`, if one is near.

    Otherwise it lists the first few.
    """
    by_lower_case = {each.lower(): each for each in sorted(valid)}
    if not by_lower_case:
        return "There is none to choose."
    for candidate in difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        # Keys of one study begin alike, which does not make them near.
        heads = (candidate[: found.end()] for found in re.finditer(r"^|[.-]", candidate))
        head = max(filter(name.lower().startswith, heads), key=len)
        ends = name.lower().removeprefix(head), candidate.removeprefix(head)
        is_alike = difflib.SequenceMatcher(None, *ends).ratio() >= 0.6
        if is_alike or ends[0] in ends[1] or sorted(ends[0]) == sorted(ends[1]):
            return f"The nearest valid name is '{by_lower_case[candidate]}'."
    return f"Valid names are {first_few(by_lower_case.values(), 6)}."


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
    """Return a title, with the first lines indented under it."""
    return f"{title}\n  " + first_few(lines, most, "\n  ")
