"""What `--on kaggle` has pushed for a run. A push is written down before it is made."""

import re
import secrets
import time
from typing import Literal

from pydantic import BaseModel, Field

from ledgerbook.files import Versioned, read_record, write_record
from ledgerbook.project.runs import Run

_FILE = "_kaggle.json"
Purpose = Literal["work", "trial", "submission"]


class Pushed(BaseModel):
    """One notebook on Kaggle.

    Attributes:
        kernel: Its name, as USER/NAME.
        steps: Those that it is to execute.
        share: By step, the parts that it takes on, if it shares the work with another.
        code: The digest of each step and file from which the work was planned.
        stored: The jobs that were done when it was pushed, as "kind/key".
        progress: That of the checkpoint of each job that had one then.
        awaited: The jobs that an earlier run of the same code asked for, and left to this one.
        gpu_seconds: The most that it takes of the quota.
        version: Kaggle's number for it, or None until Kaggle is known to have it.
        outcome: How it ended, or None until its output has been dealt with.
        marks: The digest of each folder in its archive.
    """

    kernel: str
    purpose: Purpose
    steps: list[str]
    share: dict[str, list[int]] = Field(default_factory=dict)
    code: dict[str, str]
    stored: list[str] = Field(default_factory=list)
    progress: dict[str, int] = Field(default_factory=dict)
    awaited: list[str] = Field(default_factory=list)
    gpu_seconds: float = 0
    began: float = Field(default_factory=time.time)
    version: int | None = None
    outcome: Literal["FINISHED", "OUT OF TIME", "FAILED"] | None = None
    marks: dict[str, str] = Field(default_factory=dict)
    forecast_seconds: float | None = None

    @property
    def slug(self) -> str:
        return self.kernel.partition("/")[2]


class Pushes(Versioned):
    """All of one run's, from the first."""

    all: list[Pushed] = Field(default_factory=list)

    @property
    def open(self) -> list[Pushed]:
        return [push for push in self.all if push.outcome is None]


def read_pushes(run: Run) -> Pushes:
    fix = "Restore it. Or wait until the run's notebooks on Kaggle have ended, and delete it."
    return read_record(run.folder / _FILE, Pushes, fix) or Pushes()


def write_pushes(run: Run, pushes: Pushes) -> None:
    write_record(run.folder / _FILE, pushes)


def new_name(user: str, run: Run, ending: str) -> str:
    """Return a name that no notebook has, so that none is replaced."""
    words = re.findall(r"[a-z0-9]+", run.name.lower()[:18])
    return f"{user}/{'-'.join(['ledgerbook', *words, ending, secrets.token_hex(3)])}"
