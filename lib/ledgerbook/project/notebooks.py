"""Reads the cells of a notebook. Plain JSON, since planning cannot afford nbformat's start-up."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ledgerbook.errors import InputError
from ledgerbook.files import read_text
from ledgerbook.project.fingerprints import code_digest

# A table's output gives its rows, at full precision, under this name in its metadata.
ROWS = "ledgerbook_rows"


@dataclass(frozen=True)
class Cell:
    number: int
    id: str
    kind: str
    source: str
    tags: list[str]
    outputs: list[dict[str, Any]]
    attachments: dict[str, dict[str, Any]]

    @property
    def runs(self) -> bool:
        """Whether the author's cell is executed, and holds more than comments."""
        is_left_out = {"skip-execution", "injected-parameters"}.intersection(self.tags)
        is_executed = self.kind == "code" and not is_left_out
        return is_executed and code_digest(self.source) != code_digest("")

    @property
    def place(self) -> str:
        return f"cell {self.number} ({self.id})"


@dataclass(frozen=True)
class Notebook:
    text: str
    cells: list[Cell]


def read_notebook(path: Path) -> Notebook:
    return parse_notebook(read_text(path), path)


def parse_notebook(text: str, path: Path | str) -> Notebook:
    try:
        cells = [
            Cell(
                number,
                cell.get("id", ""),
                cell["cell_type"],
                "".join(cell["source"]),
                cell.get("metadata", {}).get("tags", []),
                cell.get("outputs", []),
                cell.get("attachments", {}),
            )
            for number, cell in enumerate(json.loads(text)["cells"], start=1)
        ]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not a valid notebook ({error}). Look for merge markers, or restore it."
        ) from None
    if len({cell.id for cell in cells} - {""}) < len(cells):
        raise InputError(
            f"{path} has a cell whose id is missing or repeated. Save it from JupyterLab 4, "
            "or give each cell its own id."
        )
    return Notebook(text, cells)


def without_outputs(text: str) -> str:
    """The notebook as it is kept in git: with no trace of having been run."""
    notebook = json.loads(text)
    notebook["cells"] = [
        cell
        for cell in notebook["cells"]
        if "injected-parameters" not in cell.get("metadata", {}).get("tags", [])
    ]
    for name in ("papermill", "widgets"):
        notebook.get("metadata", {}).pop(name, None)
    for cell in notebook["cells"]:
        for name in ("papermill", "execution", "collapsed", "scrolled", "ExecuteTime"):
            cell.get("metadata", {}).pop(name, None)
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"
