"""Reads the cells of a notebook. Plain JSON, since planning cannot afford nbformat's start-up."""

import json
import re
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ledgerbook.errors import InputError
from ledgerbook.files import read_text
from ledgerbook.project.displays import display_digests, is_only_text
from ledgerbook.project.fingerprints import code_digest

# A table's output gives its rows, at full precision, under this name in its metadata.
ROWS = "ledgerbook_rows"
# Under this one it says from which predictions its scores can be computed again.
SCORES = "ledgerbook_scores"
# The executed copy of a step that failed says why under this name in its own metadata.
FAILURE = "ledgerbook_failure"

_OPTION_LINE = re.compile(r"^#\|[ ]?(.*)\n?", re.MULTILINE)
# A code formatter puts a space in "#|".
_SPACED_OPTIONS = re.compile(r"\A\s*(?=# \| [\w-]+:)(# \|.*\n?)+")
_VALID_ID = re.compile(r"[\w-]{1,64}", re.ASCII)


@dataclass(frozen=True)
class Cell:
    number: int
    id: str
    kind: str
    source: str
    metadata: dict[str, Any]
    outputs: list[dict[str, Any]]
    attachments: dict[str, dict[str, Any]]

    @property
    def tags(self) -> list[str]:
        return list(self.metadata.get("tags") or ())

    @property
    def _tidied(self) -> str:
        return _SPACED_OPTIONS.sub(lambda x: re.sub(r"(?m)^# \|", "#|", x[0]), self.source)

    @property
    def option_text(self) -> str:
        """Return the YAML in its #| lines."""
        return "\n".join(_OPTION_LINE.findall(self._tidied))

    @property
    def code(self) -> str:
        """Return its source without the #| lines."""
        return _OPTION_LINE.sub("", self._tidied)

    def _has_option(self, name: str, value: bool) -> bool:
        # Without the YAML parser, which would slow planning down.
        if found := re.search(rf"(?m)^{name}:\s+(\w+)", self.option_text):
            return found[1].lower() in (("true", "yes") if value else ("false", "no"))
        return self.metadata.get(name) is value

    @property
    def is_skipped(self) -> bool:
        return "skip-execution" in self.tags or self._has_option("eval", False)

    @property
    def may_fail(self) -> bool:
        return "raises-exception" in self.tags or self._has_option("error", True)

    @property
    def is_executed(self) -> bool:
        """Return whether it is a cell of the author's that the kernel gets."""
        return self.kind == "code" and not (self.is_skipped or "injected-parameters" in self.tags)

    @property
    def has_statements(self) -> bool:
        return code_digest(self.source) != code_digest("")

    @property
    def runs(self) -> bool:
        """Return whether it is executed, and holds more than comments."""
        return self.is_executed and (self.has_statements or is_only_text(self.code))

    @property
    def place(self) -> str:
        return f"cell {self.number} ({self.id})"


@dataclass(frozen=True)
class Notebook:
    text: str
    cells: list[Cell]

    def displays(self) -> dict[str, str]:
        """Return, by cell id, a digest of what changes the outputs and leaves the syntax tree
        alone.
        """
        cells = (cell for cell in self.cells if cell.is_executed and "parameters" not in cell.tags)
        return display_digests({cell.id: cell.code for cell in cells})


def _ids(cells: list[dict[str, Any]]) -> list[str]:
    # Colab and Kaggle save no ids. Such a cell is known by its place among those of its kind.
    ids: list[str] = []
    given = [str(cell.get("id") or "") for cell in cells]
    counts: Counter[str] = Counter()
    for cell, name in zip(cells, given, strict=True):
        counts[cell["cell_type"]] += 1
        if name in ids or not _VALID_ID.fullmatch(name):
            name = f"{cell['cell_type']}-{counts[cell['cell_type']]}"
            while name in given:
                name += "-"
        ids.append(name)
    return ids


def is_jupyters(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def _converted(text: str, path: Path) -> str:
    """Return a notebook in one of jupytext's formats, or in Jupyter's oldest, as JSON of today."""
    import jupytext
    import nbformat

    suffix = path.suffix.lower().replace("rmd", "Rmd")
    is_myst = suffix == ".md" and "{code-cell}" in text
    try:
        with warnings.catch_warnings(action="ignore"):
            notebook = jupytext.reads(text, fmt="md:myst" if is_myst else suffix)
            notebook = nbformat.convert(notebook, 4)
    except Exception as error:  # Its readers raise whatever their parsers do.
        raise InputError(f"jupytext cannot read {path} as a notebook: {error}") from None
    for cell in notebook.cells:
        cell.pop("id", None)  # It was drawn at random.
    return json.dumps(notebook)


def notebook_in(text: str, path: Path) -> Notebook:
    """Return the notebook that a file of that name would be, if it held the text."""
    is_oldest = '"worksheets"' in text and re.search(r'"nbformat":\s*3\b', text)
    is_json = is_jupyters(path) and not is_oldest
    return parse_notebook(text if is_json else _converted(text, path), path)


def read_notebook(path: Path) -> Notebook:
    return notebook_in(read_text(path), path)


def parse_notebook(text: str, path: Path | str) -> Notebook:
    try:
        saved = json.loads(text)["cells"]
        cells = [
            Cell(
                number,
                cell_id,
                cell["cell_type"],
                "".join(cell["source"]),
                dict(cell.get("metadata", {})),
                cell.get("outputs", []),
                cell.get("attachments") or {},
            )
            for number, (cell, cell_id) in enumerate(zip(saved, _ids(saved), strict=True), start=1)
        ]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not a valid notebook ({error}). Look for merge markers, or restore it."
        ) from None
    return Notebook(text, cells)


def without_outputs(text: str) -> str:
    """Return the notebook as it is kept in git: with no trace of having been run."""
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
    return json.dumps(notebook, indent=1, ensure_ascii=False, sort_keys=True) + "\n"
