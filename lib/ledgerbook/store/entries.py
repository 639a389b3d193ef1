"""Expensive work, kept under a key and shared by every step and run of a project."""

import contextlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, Field

from ledgerbook.files import Versioned, damaged_files, folder_digests, read_record, write_record
from ledgerbook.keeping import Keeper
from ledgerbook.store.environment import environment, other_packages

RECORD = "entry.json"
CHECKPOINT = "checkpoint"
# Beside a checkpoint: what was read on the way to it.
READS = "reads.json"
# This file marks the folder of a step or of stored work that came in an archive.
MERGED = ".merged"


class Dependencies(BaseModel):
    """What a step or a job was seen to depend on.

    A path is named from the project's root, unless the code gave the whole of one outside it.

    Attributes:
        reads: The fingerprint of each path that it read or asked about.
        listings: The names in each folder that it listed.
        variables: A salted digest of each environment variable that the user's code read.
        context: For a job, each global random generator from which it drew without seeding it,
            and its working folder if it read files.
        assumed: Where reads could not be seen, the fingerprint of each file that it may have read.
        assumed_under: The folders that those were sought in. With a final "/", at any depth.
        written: The fingerprint of each file that it wrote outside its own folder.
        network: Whether it connected to a network address.
    """

    reads: dict[str, str] = Field(default_factory=dict)
    listings: dict[str, list[str]] = Field(default_factory=dict)
    variables: dict[str, str] = Field(default_factory=dict)
    context: dict[str, str] = Field(default_factory=dict)
    assumed: dict[str, str] = Field(default_factory=dict)
    assumed_under: list[str] = Field(default_factory=list)
    written: dict[str, str] = Field(default_factory=dict)
    network: bool = False


class Provenance(Dependencies):
    """How a job went.

    Of its `seconds`, `startup_seconds` passed before its first progress. `stage_seconds` are those
    of its stages, by the parameter that gives each one's epochs. `distributions` has the
    versions of the installed packages that it imported, by the names that pip knows.
    """

    distributions: dict[str, str] = Field(default_factory=dict)
    seconds: float = 0
    startup_seconds: float = 0
    stage_seconds: dict[str, float] = Field(default_factory=dict)


class StoreEntry(Versioned, Provenance):
    files: dict[str, str]
    environment: dict[str, str]
    packages: dict[str, str] = Field(default_factory=dict)


# Fills the empty folder that it is given.
Build = Callable[[Path], Provenance | None]


def read_entry(folder: Path) -> StoreEntry | None:
    return read_record(folder / RECORD, StoreEntry)


def keep_edits(folder: Path, keeper: Keeper) -> None:
    """Keep each file of stored work that is not as its job wrote it, before the folder goes."""
    entry = read_entry(folder)
    keeper.keep_changed(folder, entry.files if entry else {}, MERGED, *([RECORD] if entry else []))


@dataclass(frozen=True)
class Store:
    """Folders named `kind/key`, each of which appears whole or not at all."""

    root: Path

    def folder(self, kind: str, key: str) -> Path:
        return self.root / kind / key

    @property
    def bin(self) -> Path:
        """Return the folder of what `prune` last took out, which is laid out as the store is."""
        return self.root / "_bin"

    def restore(self, kind: str, key: str) -> None:
        """Take the job's work or its checkpoint back from the bin, if that has either."""
        if not self.bin.is_dir():
            return
        for place in (self.folder(kind, key), self.resume_folder(kind, key)):
            with contextlib.suppress(OSError):
                if not place.exists():
                    (self.bin / place.relative_to(self.root)).rename(place)

    def find(self, kind: str, key: str) -> Path | None:
        """Return the folder of finished, undamaged work."""
        folder = self.folder(kind, key)
        entry = read_entry(folder)
        return folder if entry and not damaged_files(folder, entry.files) else None

    def keys(self, kind: str) -> list[str]:
        return sorted(path.parent.name for path in (self.root / kind).glob(f"*/{RECORD}"))

    def staging_folder(self, kind: str, key: str) -> Path:
        return self.root / "_drafts" / f"{kind}-{key}"

    def resume_folder(self, kind: str, key: str) -> Path:
        """Return the folder of a job's checkpoint.

        It outlives a crash, and goes once the work is stored.
        """
        return self.root / "_drafts" / f"{kind}-{key}.resume"

    def claim_lock(self) -> FileLock:
        """Return the lock that a step holds to list work in its journal, and `prune` to read them
        and delete.
        """
        self.root.mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / "_claims.lock")

    def make(self, kind: str, key: str, build: Build) -> Path:
        """Have `build` fill the folder, unless that is done or another process is doing it."""
        folder = self.folder(kind, key)
        staging = self.staging_folder(kind, key)
        staging.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{staging}.lock"):
            if self.find(kind, key):
                return folder
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            try:
                provenance = build(staging) or Provenance()
                if not (staging / RECORD).exists():  # Merged work brings its own.
                    entry = StoreEntry(
                        files=folder_digests(staging),
                        environment=environment(),
                        packages=other_packages(),
                        **provenance.model_dump(),
                    )
                    write_record(staging / RECORD, entry)
            except Exception:
                shutil.rmtree(staging, ignore_errors=True)  # It may be what filled the disk.
                raise
            with Keeper(self.root.parents[1]) as keeper:
                keep_edits(folder, keeper)
            shutil.rmtree(folder, ignore_errors=True)
            folder.parent.mkdir(exist_ok=True)
            staging.rename(folder)
            shutil.rmtree(self.resume_folder(kind, key), ignore_errors=True)
        return folder
