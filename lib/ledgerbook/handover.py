"""What the runner and a step's kernel tell each other."""

from pathlib import Path

from pydantic import BaseModel

from ledgerbook.runs import Trace, Values

VARIABLE = "_LEDGERBOOK_ORDER"
RECEIPT = "_receipt.json"


class Order(BaseModel):
    """Given to the kernel in an environment variable. A notebook run by hand has none."""

    root: Path
    run: str
    step: str
    jobs: int | None
    folder: Path
    progress: Path
    data: dict[str, dict[str, Path] | None]
    models: dict[str, Path | None]
    files: dict[str, Path]


class Progress(BaseModel):
    label: str
    unit: str
    total: int
    reused: int
    made: int = 0
    seconds: float = 0

    def __str__(self) -> str:
        done = self.reused + self.made
        text = f"{self.label}: {done} of {self.total} {self.unit}"
        if self.reused:
            text += f" ({self.reused} reused)"
        if self.made and done < self.total:
            text += f", about {duration(self.seconds / self.made * (self.total - done))} left"
        return text


class Receipt(BaseModel):
    """Written after the last cell. It alone proves that a notebook ran to its end."""

    values: Values
    trace: Trace


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
