"""Whether stored work still holds, and which key a job has if it does not."""

from collections.abc import Callable, Set
from dataclasses import dataclass
from pathlib import Path

from ledgerbook.files import json_digest
from ledgerbook.project import migrate
from ledgerbook.project.observing import unobserved
from ledgerbook.store.aliases import look_up
from ledgerbook.store.entries import Dependencies, Store
from ledgerbook.tracking.activity import folders_above
from ledgerbook.tracking.changes import changed_files, changes_since, forgive_absences
from ledgerbook.tracking.generators import Seeds

WORKING_FOLDER = "working folder"


@dataclass(frozen=True)
class Circumstances:
    """Those in which a job is asked for.

    Attributes:
        seeds: The notebook's random generators. Outside a notebook there are none, and only files
            are compared.
        folder: The notebook's working folder, from the project's root.
        later_files: Files that are written after the job, by its own step or a later one.
        shared_outputs: Files that several jobs write, and so none of them is held to.
        is_in_git: Says whether a path is, or ever was, in git.
    """

    root: Path
    seeds: Seeds | None = None
    folder: str = ""
    later_files: Set[str] = frozenset()
    is_in_git: Callable[[str], bool] = lambda _: False
    shared_outputs: Set[str] = frozenset()

    def context(self, name: str) -> str:
        return self.folder if name == WORKING_FOLDER or not self.seeds else self.seeds.digest(name)

    def differences(self, then: Dependencies, is_merged: bool = False) -> dict[str, str]:
        """Return today's fingerprint of each dependency that has changed."""
        then = then.model_copy(update={"reads": migrate.reads_of(self.root, then)})
        with unobserved():
            changes = changes_since(self.root, then)
            if is_merged:
                forgive_absences(changes, self.root, then, self.is_in_git)
            elif self.seeds:  # The notebook may go on to read what the job left in the project.
                own = {k: x for k, x in then.written.items() if x and k not in self.shared_outputs}
                changes.files |= changed_files(self.root, own)
        later = self.later_files
        changes.assumed = {name: x for name, x in changes.assumed.items() if name not in later}
        if changes.listings:
            leading = folders_above(later)
            listings = {k: x - leading.get(k, set()) for k, x in changes.listings.items()}
            changes.listings = {folder: names for folder, names in listings.items() if names}
        if self.seeds is None:
            changes.variables = {}
            return changes.described()
        context = {name: self.context(name) for name in then.context}
        return changes.described() | {k: x for k, x in context.items() if x != then.context[k]}


def keys_to_try(store: Store, kind: str, first: str, today: Circumstances) -> list[str]:
    """Return the keys on the way from the `first` one to the job's own, which is the last.

    What a job reads is known only once it has run, so its entry lists that. If any of it has
    changed, the job gets another key, and the old work stays as it is.
    """
    keys = [first]
    while stored := look_up(store, kind, keys[-1]):
        if not (changed := today.differences(stored.dependencies, stored.is_merged)):
            break
        keys.append(f"{first}-{json_digest([keys[-1], stored.dependencies.reads | changed])[:16]}")
    return keys
