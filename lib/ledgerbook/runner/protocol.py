"""What the runner and a step's kernel tell each other."""

from pathlib import Path

from pydantic import BaseModel

from ledgerbook.inputs.requirements import Inputs
from ledgerbook.project.records import Recipe, Trace, Values

REQUEST_VARIABLE = "_LEDGERBOOK_REQUEST"
RESULT_FILE = "_result.json"


class Request(BaseModel):
    """Given to the kernel in an environment variable. A notebook run by hand has none."""

    root: Path
    run: str
    step: str
    jobs: int | None
    scheduler: str | None
    folder: Path
    progress: Path
    recipe: Recipe
    inputs: Inputs


class Result(BaseModel):
    """Written after the last cell. It alone proves that a notebook ran to its end.

    `untracked` has the files that were read outside the project.
    """

    values: Values
    trace: Trace
    untracked: list[str]
