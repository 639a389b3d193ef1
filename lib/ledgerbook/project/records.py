"""What a run stores about itself, and about each step that has run."""

from typing import Any

from pydantic import BaseModel, Field

from ledgerbook.files import Versioned
from ledgerbook.project.ledger import Entry, Status
from ledgerbook.project.library import LibraryCode
from ledgerbook.project.profiles import Profile

GENERATED = "generated"
MANIFEST = "manifest.json"
VALUES = "values.json"
NOTEBOOK = "notebook.ipynb"
SNAPSHOT = "snapshot.json"


class Record(Versioned):
    profile: str
    # Used when the profile's file is gone, as it is on another machine.
    profile_copy: Profile
    overrides: dict[str, Any]
    # By name, the fingerprints of the data, models and files with which merged work was done.
    merged: dict[str, str] = Field(default_factory=dict)


class Snapshot(Record):
    """The settings of a snapshot's run, and the digest of each step's manifest.

    `commit` is git's when the snapshot last changed. The project may have had `uncommitted` edits.
    """

    steps: dict[str, str]
    commit: str | None = None
    uncommitted: bool = False


class Recipe(BaseModel):
    """What goes into a step, as known before it runs.

    Only the first release wrote `library`, and it did not write `displays`.
    """

    code: dict[str, str]
    displays: dict[str, str] | None = None
    parameters: dict[str, Any]
    library: dict[str, str] = Field(default_factory=dict)
    data: dict[str, str] = Field(default_factory=dict)
    models: dict[str, str] = Field(default_factory=dict)
    files: dict[str, str] = Field(default_factory=dict)
    status: list[Status] = Field(default_factory=list)


class Trace(BaseModel):
    """What a step used, as known after it ran.

    Attributes:
        inputs: The digests of the files that it took from each earlier step.
        needs: The steps that it needed, if it looked at which they are.
        files: The fingerprints of the project files that it, or its workers, read.
        library: The state of the library's modules that it used. The first release left it out.
        stored: By kind, the keys of its stored work, which took `stored_seconds` to make.
        absent: The keys of the parts that it had to do without.
    """

    inputs: dict[str, dict[str, str]] = Field(default_factory=dict)
    needs: list[str] | None = None
    files: dict[str, str] = Field(default_factory=dict)
    library: LibraryCode | None = None
    stored: dict[str, list[str]] = Field(default_factory=dict)
    stored_seconds: float = 0
    absent: dict[str, list[str]] = Field(default_factory=dict)
    environment: dict[str, str] = Field(default_factory=dict)
    packages: dict[str, str] = Field(default_factory=dict)
    partial: bool = False


class Manifest(Versioned):
    recipe: Recipe
    trace: Trace
    files: dict[str, str]
    seconds: float

    @property
    def status(self) -> list[Status]:
        marks: set[Status] = {"partial"} if self.trace.partial else set()
        return sorted(marks.union(self.recipe.status))

    def recorded_digest(self, file: str) -> str | None:
        """That by which the ledger knows a file of predictions."""
        return self.files.get(file)


class SnapshotManifest(Manifest):
    """`originals` has the digests that its predictions had before they were cut down.

    `stale` says why the step was stale when the snapshot was taken.
    """

    originals: dict[str, str]
    stale: list[str]

    def recorded_digest(self, file: str) -> str | None:
        return self.originals.get(file) if file in self.files else None


class Values(Versioned):
    entries: dict[str, Entry]
