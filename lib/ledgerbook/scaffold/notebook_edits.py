"""The changes that make a chapter of a notebook which was written to stand alone."""

import ast
import itertools
import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from ledgerbook.errors import InputError
from ledgerbook.files import read_text
from ledgerbook.project.notebooks import parse_notebook, read_notebook, without_outputs
from ledgerbook.project.other_machines import packages_of, without_installs
from ledgerbook.project.parameters import declare
from ledgerbook.report.prose.headings import BADGE, as_section, tidied, title_of
from ledgerbook.report.prose.markup import front_matter


@dataclass
class Adapted:
    """`changes` are sentences for the user, and `packages` those that the notebook installed.

    `original` is the notebook before those changes, in today's format.
    """

    original: str
    text: str = ""
    language: str = "python"
    changes: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)


def _read(path: Path) -> NotebookNode:
    text = read_text(path) if path.suffix == ".ipynb" else read_notebook(path).text
    try:
        with warnings.catch_warnings(action="ignore"):
            saved: NotebookNode = nbformat.convert(nbformat.reader.reads(text), 4)
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise InputError(f"{path} is not a notebook. Save or download it as .ipynb.") from None
    saved.nbformat_minor = 5
    # Colab keeps a cell's id in its metadata.
    for cell in saved.cells:
        cell.setdefault("id", cell.setdefault("metadata", {}).get("id"))
    known = parse_notebook(json.dumps(saved), path)
    for cell, read in zip(saved.cells, known.cells, strict=True):
        cell.id = read.id
    return saved


def _make_a_section(notebook: NotebookNode, title: str, name: str) -> Iterator[str]:
    prose = [cell for cell in notebook.cells if cell.cell_type == "markdown"]
    opens = bool(prose) and prose[0] is notebook.cells[0]
    before = [cell.source for cell in prose]
    texts, heading = as_section(before, opens, title, name)
    for cell, text in zip(prose, texts, strict=True):
        cell.source = text
    if [re.sub(r" \{#sec-[\w-]+\}", "", text) for text in texts] != before:
        yield "Moved its headings under its study's."
    if heading:
        given = front_matter(before[0])[0].get("title") if opens else None
        taken = {cell.id for cell in notebook.cells}
        cell_id = next(x for n in itertools.count() if (x := "heading" + "-" * n) not in taken)
        notebook.cells.insert(bool(given), nbformat.v4.new_markdown_cell(heading, id=cell_id))
        yield f"Gave it the heading '{given or title}'."


def _without_installs(notebook: NotebookNode, adapted: Adapted) -> None:
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.source, commands = without_installs(cell.source)
        for line in commands:
            if (packages := packages_of(line)) is None:
                adapted.changes.append(f"Turned off `{line}`. Install what it needs yourself.")
            else:
                adapted.packages += packages
                adapted.changes.append(
                    f"Turned off `{line}`, and listed that for Kaggle in the suite."
                )


def _is_parameter(statement: ast.stmt) -> bool:
    try:
        parameter = declare(statement)
        parameter.validate(parameter.default, "")
    except (ValueError, TypeError):
        return False
    return True


def _with_literal_parameters(notebook: NotebookNode) -> Iterator[str]:
    # papermill lets that cell hold any code.
    tagged = [x for x in notebook.cells if "parameters" in x.metadata.get("tags", ())]
    for cell in tagged[1:]:
        cell.metadata.tags.remove("parameters")
        yield f"Took the tag 'parameters' from a second cell, {cell.id}."
    for cell in tagged[:1]:
        try:
            statements = ast.parse(cell.source).body
        except SyntaxError:
            cell.metadata.tags.remove("parameters")
            yield f"Took the tag 'parameters' from cell {cell.id}, which is not plain Python."
            return
        lines = cell.source.split("\n")
        moved: list[str] = []
        for statement in reversed([x for x in statements if not _is_parameter(x)]):
            moved[:0] = lines[statement.lineno - 1 : statement.end_lineno]
            del lines[statement.lineno - 1 : statement.end_lineno]
        if moved:
            cell.source = "\n".join(lines).strip()
            later = nbformat.v4.new_code_cell("\n".join(moved), id=f"{cell.id[:50]}-derived")
            notebook.cells.insert(notebook.cells.index(cell) + 1, later)
            yield "Moved what is no literal parameter into a cell after the parameters."


def adapt(path: Path, name: str, executed: bool) -> Adapted:
    notebook = _read(path)
    about = notebook.metadata
    language = about.get("kernelspec", {}).get("language") or about.get("language_info", {}).get(
        "name"
    )
    adapted = Adapted(json.dumps(notebook), language=str(language or "python"))
    for cell in [cell for cell in notebook.cells if cell.cell_type == "markdown"]:
        has_badge = BADGE.search(cell.source)
        cell.source = tidied(cell.source, "colab" in about)
        if has_badge:
            adapted.changes.append("Left out a badge that opens it on the web.")
            if not cell.source:
                notebook.cells.remove(cell)
    adapted.changes += _make_a_section(notebook, title_of(path.stem), name)
    if not executed:
        _without_installs(notebook, adapted)
        adapted.changes += _with_literal_parameters(notebook)
        about.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
            cell.source = re.sub(
                r"""(?m)^(step = start\()["'][\w.]+["']\)""", rf'\1"{name}")', cell.source
            )
    text = nbformat.v4.writes(notebook) + "\n"
    adapted.text = text if executed else without_outputs(text)
    return adapted
