"""What the page tells the server when it asks about a document."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from ledgerbook.errors import InputError
from ledgerbook.files import read_record
from ledgerbook.lab.cell_runs import CellRuns, runs_file
from ledgerbook.project.notebooks import Notebook, parse_notebook


class OpenNotebook(BaseModel):
    """A notebook as it is on screen, saved or not. `arm` is the step that its user has chosen.

    The server fills in `runs`, which are those of its `kernel`.
    """

    path: Path
    cells: list[dict[str, Any]]
    kernel: str | None = None
    arm: str | None = None
    runs: CellRuns = CellRuns()

    def notebook(self, saved_ids: Iterable[str]) -> Notebook:
        """Return it with the ids that its cells will have once it is saved.

        JupyterLab invents ids for a file that has none, and does not write them.
        """
        has_own_ids = {cell.get("id") for cell in self.cells} & set(saved_ids)
        cells = self.cells if has_own_ids else [cell | {"id": None} for cell in self.cells]
        return parse_notebook(json.dumps({"cells": cells}), self.path)

    def ids(self, notebook: Notebook) -> dict[str, str]:
        """Return the id of each cell of what `notebook` returned, by JupyterLab's id of it."""
        pairs = zip(self.cells, notebook.cells, strict=True)
        return {str(theirs.get("id")): ours.id for theirs, ours in pairs}


class Passage(BaseModel):
    """Some Markdown, and JupyterLab's id of the cell that has it."""

    text: str
    cell: str | None = None


class Request(BaseModel):
    """`notebooks` are all that are open. `name` is that of the step which an action is for."""

    path: Path
    run: str | None = None
    passages: list[Passage] = Field(default_factory=list)
    notebooks: list[OpenNotebook] = Field(default_factory=list)
    name: str = ""
    resets: bool = False

    @property
    def own(self) -> OpenNotebook | None:
        return next((each for each in self.notebooks if each.path == self.path), None)


def _within(folder: Path, given: Path) -> Path:
    if given.is_absolute() or ".." in given.parts:
        raise InputError("Give a path within the server's folder.")
    return folder / given


def read_request(body: object, folder: Path, connections: Mapping[str, str]) -> Request:
    """Return the request with whole paths, and with what each notebook's kernel has noted.

    `folder` is the server's, and `connections` has the connection file of each of its kernels.
    """
    try:
        asked = Request.model_validate(body)
    except ValidationError:
        raise InputError("The page and the server disagree. Load the page again.") from None
    asked.path = _within(folder, asked.path)
    for opened in asked.notebooks:
        opened.path = _within(folder, opened.path)
        connection = connections.get(opened.kernel or "")
        opened.runs = (connection and read_record(runs_file(connection), CellRuns)) or CellRuns()
    return asked
