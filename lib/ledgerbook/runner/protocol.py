"""What the runner and a step's kernel tell each other."""

from pathlib import Path

from pydantic import BaseModel, Field

from ledgerbook.inputs.requirements import Inputs
from ledgerbook.project.records import Recipe, Trace, Values
from ledgerbook.store.slots import Slots

NOTICE_VARIABLE = "_LEDGERBOOK_NOTICE"
RESULT_FILE = "_result.json"


class Notice(BaseModel):
    """Given to a new kernel in an environment variable. `request` appears when the step is due."""

    root: Path
    notebook: Path
    request: Path


class Request(BaseModel):
    """What the step is to do. A notebook run by hand has none."""

    root: Path
    run: str
    step: str
    jobs: int | None
    scheduler: str | None
    folder: Path
    progress: Path
    recipe: Recipe
    inputs: Inputs
    slots: Slots
    trains_nothing: bool = False


class Result(BaseModel):
    """Written after the last cell. It alone proves that a notebook ran to its end.

    `untracked` has the files that were read outside the project.
    """

    values: Values
    trace: Trace
    untracked: list[str]
    failed_commands: list[str] = Field(default_factory=list)
