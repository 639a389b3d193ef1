"""Which of the paths that steps used a snapshot may name: those that a clone can have."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ledgerbook.gate.folders import without_folders
from ledgerbook.git import git, ignored_by_git
from ledgerbook.project.observing import ABSENT
from ledgerbook.project.records import Trace
from ledgerbook.store.aliases import Acceptance
from ledgerbook.tracking.changes import path_in
from ledgerbook.tracking.scope import is_outside

_SUFFIX = re.compile(r"\.[A-Za-z]\w{0,7}$")


class SharedNames:
    """The names that git ignores stay private. Where there is no git, those under data/ do."""

    def __init__(self, root: Path) -> None:
        self._root = root
        tracked = git(root, "ls-files", "-z")
        self._has_git = tracked is not None
        self._tracked = set((tracked or "").split("\0"))

    def _among(self, names: Iterable[str]) -> set[str]:
        inside = [name for name in names if not (is_outside(name) or name.startswith("runs/"))]
        if not self._has_git:
            return {name for name in inside if name.partition("/")[0] != "data"}
        # git refuses to be asked about a path that leads through a link.
        real = self._root.resolve()
        folders = {name.rpartition("/")[0] for name in inside}
        plain = {folder for folder in folders if (real / folder).resolve() == real / folder}
        inside = [name for name in inside if name.rpartition("/")[0] in plain]
        return set(inside) - ignored_by_git(self._root, inside)

    def _only_shared(self, fingerprints: Mapping[str, str]) -> dict[str, str]:
        return {name: fingerprints[name] for name in sorted(self._among(fingerprints))}

    def trace(self, whole: Trace, sources: Iterable[str]) -> Trace:
        """Return the trace without private names, or what differs each time that a step runs.

        `sources` are the steps whose files it took, which a clone could not otherwise tell.
        """
        listings = {x: whole.listings[x] for x in sorted(self._among(whole.listings))}
        listed = self._among(
            path_in(folder, x) for folder, names in listings.items() for x in names
        )
        reads, written = self._only_shared(whole.reads), self._only_shared(whole.written)
        # Code may ask whether any text at all names a file.
        reads = {k: x for k, x in reads.items() if x != ABSENT or " " not in k or _SUFFIX.search(k)}
        assumed = self._only_shared(whole.assumed)
        shared = {
            "inputs": {name: {} for name in sorted(sources)},
            "reads": reads,
            "made": self._only_shared(whole.made),
            "written": written,
            "reread": [name for name in whole.reread if name in written],
            "updated": [name for name in whole.updated if name in written],
            "listings": {
                k: [x for x in names if path_in(k, x) in listed] for k, names in listings.items()
            },
            "assumed": assumed,
            "assumed_under": [place for place in whole.assumed_under if not is_outside(place)],
            "in_git": sorted(self._tracked & {*reads, *written, *assumed, *listed}),
            "accepted": [
                Acceptance(changes=list(map(without_folders, each.changes)), why=each.why)
                for each in whole.accepted
            ],
        }
        unsteady = {"calls": [], "stored_seconds": 0.0, "making_seconds": 0.0}
        return whole.model_copy(update=shared | unsteady)
