"""What a kernel has to say of the cells that were run in it by hand."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from ledgerbook.project.ledger import Entry
from ledgerbook.project.variables import Held


class CellRun(BaseModel):
    """The latest run of one cell. Its times are in nanoseconds.

    Attributes:
        edited_at: When the cell first ran with this code.
        entries: What it recorded.
        kept: Its calls of scikit-learn's metrics, numbered as if no other cell had any.
        variables: The numbers that it gave to variables.
        arm: The values that took the place of its own, if it is the parameters cell.
        modules: The digests of the project's modules, as the kernel had imported them, by path.
    """

    source: str
    ended_at: int
    edited_at: int
    has_failed: bool = False
    entries: dict[str, Entry] = Field(default_factory=dict)
    kept: dict[str, Entry] = Field(default_factory=dict)
    variables: dict[str, Held] = Field(default_factory=dict)
    arm: dict[str, Any] = Field(default_factory=dict)
    modules: dict[str, str] = Field(default_factory=dict)


class CellRuns(BaseModel):
    """The runs by JupyterLab's id of each cell."""

    cells: dict[str, CellRun] = Field(default_factory=dict)


def runs_file(connection_file: str) -> Path:
    """Return where a kernel's runs are kept: in Jupyter's private folder, beside its keys."""
    return Path(connection_file).with_suffix(".ledgerbook")
