"""What goes with `step.cached`: the argument of its functions, and help with keys of one's own."""

from pathlib import Path

from ledgerbook.project.functions import ADDED_LATER, settings_fields
from ledgerbook.store.entries import read_entry
from ledgerbook.store.progress import Progress
from ledgerbook.store.work import Work

__all__ = ["ADDED_LATER", "Progress", "Work", "made_with", "settings_fields"]


def made_with(folder: Path) -> dict[str, str]:
    """Return the versions of Python and of the numerical libraries that made a stored folder.

    >>> made_with(step.cached(train, jobs)[0])["torch"]
    '2.11.0'
    """
    entry = read_entry(folder)
    return entry.environment if entry else {}
