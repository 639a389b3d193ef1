"""What a run stores about itself, and about each step that has run."""

from typing import Any

from pydantic import BaseModel, Field, model_validator

from ledgerbook.files import DATA_FORMAT, Versioned
from ledgerbook.project import migrate
from ledgerbook.project.ledger import Entry, Status
from ledgerbook.project.library import LibraryCode
from ledgerbook.project.profiles import Profile
from ledgerbook.store.aliases import Acceptance
from ledgerbook.store.entries import Dependencies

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
    # For each override, the notebook's default at the time when it was given.
    defaults: dict[str, Any] = Field(default_factory=dict)
    # By name, the fingerprints of the data, models and files with which merged work was done.
    merged: dict[str, str] = Field(default_factory=dict)


class Snapshot(Record):
    """The settings of a snapshot's run, and the digest of each step's manifest.

    `commit` is git's when the snapshot last changed. The project may have had `uncommitted` edits.
    `files` has the digests of the other files beside this one.
    """

    steps: dict[str, str]
    files: dict[str, str] = Field(default_factory=dict)
    commit: str | None = None
    uncommitted: bool = False


class Recipe(BaseModel):
    """What goes into a step, as known before it runs."""

    code: dict[str, str]
    displays: dict[str, str] | None = None
    parameters: dict[str, Any]
    data: dict[str, str] = Field(default_factory=dict)
    models: dict[str, str] = Field(default_factory=dict)
    files: dict[str, str] = Field(default_factory=dict)
    status: list[Status] = Field(default_factory=list)


class Look(BaseModel):
    """How often a notebook scored the `rows` whose true values have that digest."""

    rows: str
    n_rows: int
    name: str | None = None
    n_calls: int = 0
    n_predictions: int = 0


class Trace(Dependencies):
    """What a step and its jobs used and wrote, as known after it ran.

    Attributes:
        inputs: The digests of the files that it took from each earlier step.
        needs: The steps that it needed, if it looked at which they are.
        made: The fingerprint of each file that it created, now or earlier, and still uses.
        reread: The written files whose earlier content it read.
        updated: Those that it changed in place, as a database is.
        docstrings: The digest of its cells' docstrings, if its code may read them.
        tolerated: By cell id, what let a command fail, as `Shell` has it.
        library: The state of the library's modules that it used.
        stored: By kind, the keys of its stored work, which took `stored_seconds` to make.
        making_seconds: How much of the step's own time went into making some of that.
        calls: For each call of `step.cached`, the kind and key of each job, as "kind/key".
        absent: The keys of the parts that it had to do without.
        distributions: The versions of what it imported, by the names that pip knows.
        accepted: The changes in spite of which its results, or its fits, were declared to hold.
        unshareable: Its files, and its stored work as "kind/key", that hold a secret which was
            known only while it ran.
        looks: What its own calls of scikit-learn's metrics scored. Of those in long loops,
            `n_unkept_calls` are not in the ledger.
        in_git: In a snapshot, those of its files that git tracked.
        is_fully_observed: False if it ran under a release that saw only some reads.
        own_modules: The digests of modules whose files migrate.py has yet to find.
        moved_modules: The studies' modules that it used in the library, as migrate.py has them.
    """

    inputs: dict[str, dict[str, str]] = Field(default_factory=dict)
    needs: list[str] | None = None
    made: dict[str, str] = Field(default_factory=dict)
    reread: list[str] = Field(default_factory=list)
    updated: list[str] = Field(default_factory=list)
    docstrings: str | None = None
    tolerated: dict[str, list[str]] = Field(default_factory=dict)
    library: LibraryCode = Field(default_factory=LibraryCode)
    stored: dict[str, list[str]] = Field(default_factory=dict)
    stored_seconds: float = 0
    making_seconds: float = 0
    calls: list[list[str]] = Field(default_factory=list)
    absent: dict[str, list[str]] = Field(default_factory=dict)
    environment: dict[str, str] = Field(default_factory=dict)
    packages: dict[str, str] = Field(default_factory=dict)
    distributions: dict[str, str] = Field(default_factory=dict)
    partial: bool = False
    accepted: list[Acceptance] = Field(default_factory=list)
    unshareable: list[str] = Field(default_factory=list)
    looks: list[Look] = Field(default_factory=list)
    n_unkept_calls: int = 0
    in_git: list[str] = Field(default_factory=list)
    is_fully_observed: bool = True
    own_modules: dict[str, str] = Field(default_factory=dict, exclude=True)
    moved_modules: dict[str, bool] = Field(default_factory=dict)


class Manifest(Versioned):
    """`accepted_code` has, by cell id, the digests of the statements that `accept` last saw."""

    recipe: Recipe
    trace: Trace
    files: dict[str, str]
    seconds: float
    accepted_code: dict[str, list[str]] | None = None

    _migrate = model_validator(mode="before")(migrate.manifest)

    @property
    def status(self) -> list[Status]:
        marks: set[Status] = {"partial"} if self.trace.partial else set()
        return sorted(marks.union(self.recipe.status))

    def recorded_digest(self, file: str) -> str | None:
        """Return the digest by which the ledger knows a file of predictions."""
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
    format: int = DATA_FORMAT
    entries: dict[str, Entry]
