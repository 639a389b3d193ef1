"""How the world today differs from what a step or a job depended on."""

import contextlib
import hashlib
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path

from ledgerbook.files import changed_keys, json_digest, write_atomically
from ledgerbook.inputs.datasets import cache_folder
from ledgerbook.inputs.digests import is_recent
from ledgerbook.project.observing import ABSENT, UNSETTLED
from ledgerbook.store.entries import Dependencies
from ledgerbook.supervisor.events import Stamp
from ledgerbook.tracking import assuming, contents, variables
from ledgerbook.tracking.scope import is_outside

_MANY_FILES = 1000
_DIGEST_LENGTH = 64


@dataclass
class Changes:
    """Today's fingerprint of each file and variable that differs, and each listing's new names."""

    files: dict[str, str] = field(default_factory=dict)
    assumed: dict[str, str] = field(default_factory=dict)
    listings: dict[str, set[str]] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.files or self.assumed or self.listings or self.variables)

    def described(self) -> dict[str, str]:
        """Return them as one mapping, for a key."""
        listed = {f"{folder}/": json_digest(sorted(x)) for folder, x in self.listings.items()}
        return self.assumed | self.files | listed | {f"${k}": x for k, x in self.variables.items()}


def path_in(folder: str, name: str) -> str:
    return name if folder == "." else f"{folder.rstrip('/')}/{name}"


def _bulk(recorded: Mapping[str, str]) -> list[str]:
    """Return the names of the files that count by their bytes, if there are many."""
    if len(recorded) < _MANY_FILES:
        return []
    return [k for k, x in recorded.items() if len(x) == _DIGEST_LENGTH and not k.endswith(".py")]


def _note_file(root: Path, recorded: Mapping[str, str], names: list[str]) -> Path:
    record = "\0".join([str(root), *names, *map(recorded.__getitem__, names)])
    digest = hashlib.sha256(record.encode(errors="surrogateescape")).hexdigest()
    return cache_folder() / "unchanged" / digest[:32]


def _stamps(root: Path, names: list[str]) -> tuple[Stamp | None, ...]:
    with contextlib.suppress(OSError):
        folder = os.open(root, os.O_RDONLY)
        try:
            found = (os.stat(name, dir_fd=folder) for name in names)
            return tuple((x.st_size, x.st_mtime_ns, x.st_ctime_ns, x.st_ino) for x in found)
        finally:
            os.close(folder)
    return (None,)


def note_unchanged(
    root: Path, recorded: Mapping[str, str], stamp: Callable[[str], Stamp | None], taken_at: int
) -> None:
    """Remember the stamps with which many files are as recorded, to spare loading digests."""
    names = _bulk(recorded)
    stamps = tuple(map(stamp, names))
    if (
        names
        and all(stamps)
        and not is_recent(max(filter(None, stamps), key=itemgetter(2)), taken_at)
    ):
        with contextlib.suppress(OSError):
            write_atomically(_note_file(root, recorded, names), str(hash(stamps)))


def changed_files(root: Path, recorded: Mapping[str, str]) -> dict[str, str]:
    """Return today's fingerprint of each path that differs from its record."""
    began = time.time_ns()
    stamps: tuple[Stamp | None, ...] = ()
    if names := _bulk(recorded):
        stamps = _stamps(root, names)
        note = _note_file(root, recorded, names)
        if note.is_file() and note.read_text() == str(hash(stamps)):
            recorded = {name: recorded[name] for name in recorded.keys() - names}
            names = []
    now = contents.fingerprints(root, recorded)
    changed = {name: new for name, new in now.items() if new != recorded[name]}
    if names and changed.keys().isdisjoint(names):
        note_unchanged(root, recorded, dict(zip(names, stamps, strict=False)).get, began)
    return changed


def changes_since(root: Path, then: Dependencies) -> Changes:
    changes = Changes(changed_files(root, then.reads), variables=variables.changed(then.variables))
    for folder, listed in then.listings.items():
        try:
            now = set(os.listdir(root / folder))
        except OSError:
            changes.files[folder] = ABSENT
            continue
        if differing := contents.names_in(now.symmetric_difference(listed), folder):
            changes.listings[folder] = set(differing)
    if then.assumed_under:
        found = assuming.assumed_files(root, then.assumed_under)
        names = (
            x
            for x in changed_keys(then.assumed, found)
            if x not in then.reads and x not in then.written
        )
        changes.assumed = {name: found.get(name, ABSENT) for name in names}
    return changes


def forgive_absences(
    changes: Changes, root: Path, then: Dependencies, was_deleted: Callable[[str], bool]
) -> set[str]:
    """For work from another machine, take what this one never had to be as it was.

    Returns:
        The paths that were forgiven, and that the work had read.
    """

    def is_forgiven(name: str, now: str) -> bool:
        if is_outside(name):  # What lies at that place on this machine is another matter.
            return now == ABSENT or contents.is_look(then.reads.get(name, ABSENT))
        return now == ABSENT and not was_deleted(name)

    forgiven = {name for name, now in changes.files.items() if is_forgiven(name, now)}
    changes.files = {name: x for name, x in changes.files.items() if name not in forgiven}
    changes.assumed = {k: x for k, x in changes.assumed.items() if not is_forgiven(k, x)}
    changes.variables = {name: x for name, x in changes.variables.items() if x != ABSENT}
    for folder, names in list(changes.listings.items()):
        paths = {name: path_in(folder, name) for name in names}
        names -= {
            x for x, at in paths.items() if not (root / at).exists() and is_forgiven(at, ABSENT)
        }
        if not names:
            del changes.listings[folder]
    return {name for name in forgiven if not contents.is_look(then.reads.get(name, ABSENT))}


def add_to(whole: Dependencies, part: Dependencies) -> None:
    """Make `whole` depend on what `part` does. A file that they saw in two states is unsettled."""
    reads = whole.reads
    for name, new in part.reads.items():
        if (old := reads.setdefault(name, new)) == new:
            continue
        if {old, new} & {ABSENT, UNSETTLED} or contents.form_of(old) == contents.form_of(new):
            reads[name] = UNSETTLED
        else:
            reads[name] = max(old, new, key=lambda x: contents.FORMS.index(contents.form_of(x)))
    whole.listings = part.listings | whole.listings
    whole.variables = part.variables | whole.variables
    whole.assumed = part.assumed | whole.assumed
    whole.assumed_under = sorted({*whole.assumed_under, *part.assumed_under})
    whole.network |= part.network


def as_of_today(root: Path, then: Dependencies) -> Dependencies:
    """Return the same dependencies, with today's fingerprints."""
    listings = {name: contents.listing(root, name) for name in then.listings}
    return Dependencies(
        reads=contents.fingerprints(root, then.reads),
        listings={name: names for name, names in listings.items() if names is not None},
        variables=variables.fingerprints(then.variables, os.environ, root),
        context=dict(then.context),
        assumed=assuming.assumed_files(root, then.assumed_under),
        assumed_under=then.assumed_under,
        written=then.written
        | contents.fingerprints(root, {k: x for k, x in then.written.items() if x}),
        network=then.network,
    )
