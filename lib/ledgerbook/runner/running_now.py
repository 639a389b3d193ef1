"""Tells any process which steps of a run are being executed, and how far each has got."""

import contextlib
from typing import NamedTuple

from ledgerbook.project.runs import DRAFTS, Run

# The suffixes of two files beside a step's draft. One has the number of its code cell and how
# many there are, for as long as its kernel lives. The other is there once the step has begun.
CELL = "cell"
LOG = "log"


class Running(NamedTuple):
    """`cell` counts the code cells from 1. `line` is the latest that the step told its user."""

    step: str
    cell: int
    n_cells: int
    line: str

    def __str__(self) -> str:
        place = f"code cell {self.cell} of {self.n_cells}" if self.cell else "starting"
        return " · ".join(filter(None, [self.step, place, self.line]))


def running_steps(run: Run) -> list[Running]:
    found = []
    for log in sorted(run.folder.glob(f"{DRAFTS}/*/*.{LOG}")):
        with contextlib.suppress(OSError):  # The step has ended.
            cell, n_cells = map(int, log.with_suffix(f".{CELL}").read_text().split() or "00")
            lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
            found.append(Running(log.stem, cell, n_cells, "".join(lines[-1:])))
    # A command that was killed leaves its drafts behind.
    return found if found and run.is_busy("running") else []
