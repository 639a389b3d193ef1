"""What goes with `step.cached`: the argument of its functions, and help with keys of one's own."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ledgerbook.project.observing import module_source
from ledgerbook.store.entries import read_entry
from ledgerbook.store.progress import Progress
from ledgerbook.store.work import Work
from ledgerbook.tracking.reach import ADDED_LATER, Reach, settings_fields

__all__ = ["ADDED_LATER", "Progress", "Work", "made_with", "own_modules", "settings_fields"]


class OwnModule(NamedTuple):
    path: Path
    source: str
    digest: str


def made_with(folder: Path) -> dict[str, str]:
    """Return the versions of Python and of the numerical libraries that made a stored folder.

    >>> made_with(step.cached(train, jobs)[0])["torch"]
    '2.11.0'
    """
    entry = read_entry(folder)
    return entry.environment if entry else {}


def own_modules(names: Iterable[str]) -> dict[str, OwnModule]:
    """Return those of the modules that are the project's, and all of its own that they import.

    None is imported. Each has its `path`, its `source`, and a `digest` that ignores comments and
    layout. This is for a key of one's own, where a job imports a module by its name.

    >>> own_modules(["networks"])["networks"].digest
    """
    reach = Reach(lambda _: None, set(), {})
    for name in names:
        reach.add_module(name)
    digests = reach.module_digests()
    return {
        x: OwnModule(path, module_source(path), digests[x]) for x, path in reach.modules.items()
    }
