"""What a run stores about each step that has run."""

from typing import Any

from pydantic import BaseModel, Field

from ledgerbook.files import Versioned
from ledgerbook.project.ledger import Entry, Status
from ledgerbook.project.library import LibraryCode

GENERATED = "generated"
MANIFEST = "manifest.json"
VALUES = "values.json"
NOTEBOOK = "notebook.ipynb"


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


class Values(Versioned):
    entries: dict[str, Entry]
