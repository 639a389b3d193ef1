"""What the runner and a step's kernel tell each other."""

from pathlib import Path

from pydantic import BaseModel, Field

from ledgerbook.inputs.requirements import Inputs
from ledgerbook.project.observing import absolute
from ledgerbook.project.records import Recipe, Trace, Values
from ledgerbook.project.suite import Project
from ledgerbook.store.aliases import Acceptance
from ledgerbook.store.slots import Slots
from ledgerbook.tracking.scope import Scope

NOTICE_VARIABLE = "_LEDGERBOOK_NOTICE"
RESULT_FILE = "_result.json"


class Notice(BaseModel):
    """Given to a new kernel in an environment variable. `request` appears when the step is due.

    `log` takes the events of the kernel's processes.
    """

    root: Path
    notebook: Path
    request: Path
    log: Path


class Past(BaseModel):
    """What the step's last result says of its jobs.

    Attributes:
        calls: As in its trace.
        seconds_a_job: How long its jobs took on average.
        never_made: The keys of the parts that it did without.
        most_seconds: How much of that work may be repeated unasked, if there is a limit.
        acceptance: The last one, if `accept` has declared its fits valid.
        vouched: By cell id, the last line up to which the code is as `accept` saw it.
    """

    calls: list[list[str]] = Field(default_factory=list)
    seconds_a_job: float = 0
    never_made: set[str] = Field(default_factory=set)
    most_seconds: float | None = None
    acceptance: Acceptance | None = None
    vouched: dict[str, int] = Field(default_factory=dict)


class Request(BaseModel):
    """What the step is to do. A notebook run by hand has none.

    `later_files` are those that the step itself is known to write, or a step that may follow it.
    In the file `secrets` the kernel lists those that it has come to know.
    """

    root: Path
    run: str
    step: str
    jobs: int | None
    scheduler: str | None
    folder: Path
    progress: Path
    secrets: Path
    recipe: Recipe
    inputs: Inputs
    slots: Slots
    past: Past
    later_files: set[str]
    originals: Path | None = None
    trains_nothing: bool = False

    def declared_inputs(self) -> dict[Path, str]:
        """Return the digest of each input that the suite declares, by its path."""
        recipe, inputs = self.recipe, self.inputs
        digests: dict[Path, str] = {}
        for name, files in inputs.data.items():
            digests |= {path: f"{recipe.data[name]} {key}" for key, path in (files or {}).items()}
        for key, digest in recipe.models.items():
            if path := inputs.models[recipe.parameters[key]].path:
                digests[path] = digest
        for key, digest in recipe.files.items():
            path = inputs.files[recipe.parameters[key]]
            digests[path] = f"{path.name} {digest}"
        return {absolute(path): digest for path, digest in digests.items()}

    def scope(self, project: Project) -> Scope:
        patterns = {
            absolute(files["folder"]): project.suite.folders[name].files
            for name, files in self.inputs.data.items()
            if files and name in project.suite.folders
        }
        # The hub's cache keeps a model as links to its files.
        models = (model.path for model in self.inputs.models.values() if model.path)
        targets = [x.resolve() for folder in models for x in folder.glob("*") if x.is_symlink()]
        declared = dict.fromkeys([*self.declared_inputs(), *targets], self.inputs.looked_at)
        return Scope(self.root, declared, patterns)


class Result(BaseModel):
    """Written after the last cell. It alone proves that a notebook ran to its end.

    Attributes:
        trace: What the kernel itself knows. Its dependencies are those of the step's jobs.
        search_path: The folders in which it looked for modules.
        unversioned: The files that it imported from among the packages, and that have no version.
        own_ports: Those to which the library itself connected.
    """

    values: Values
    trace: Trace
    search_path: list[str] = Field(default_factory=list)
    unversioned: list[str] = Field(default_factory=list)
    own_ports: list[str] = Field(default_factory=list)
