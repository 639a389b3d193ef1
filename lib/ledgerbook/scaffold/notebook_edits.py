"""The changes that make a chapter of a notebook which was written to stand alone."""

import ast
import itertools
import json
import re
import shlex
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import nbformat
from markdown_it import MarkdownIt
from nbformat import NotebookNode
from packaging.requirements import InvalidRequirement, Requirement

from ledgerbook.errors import InputError
from ledgerbook.files import read_text
from ledgerbook.markdown import escape
from ledgerbook.project.notebooks import parse_notebook, without_outputs
from ledgerbook.project.parameters import declare
from ledgerbook.report.prose.markup import CODE, front_matter

_INSTALL = re.compile(r"(?m)^([ \t]*)([!%](?:python3? -m |uv )?pip3? +install\b(?:.*\\\n)*.*)$")
_BADGE = re.compile(
    r"""<a [^>]*>\s*<img [^>]*(colab-badge|open-in-kaggle|mybinder)[^>]*>\s*</a>"""
    r"""|\[!\[[^\]]*\]\([^)]*(colab-badge|open-in-kaggle|mybinder)[^)]*\)\]\([^)]*\)"""
)
_HTML_HEADING = re.compile(
    rf"(?P<code>{CODE.pattern})|<(?P<end>/?)[hH](?P<level>[1-6])\b", CODE.flags
)
_TIGHT_HEADING = re.compile(rf"(?P<code>{CODE.pattern})|^#{{1,6}}(?=[^#\s])", CODE.flags)
_STEP_LEVEL = 2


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
    text = read_text(path)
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


def _headings(text: str) -> Iterator[tuple[int, int, int, str]]:
    """Return the first line, the end, the level and the words of each heading."""
    # Words between two rules would read as a heading.
    skipped = text.count("\n") - front_matter(text)[1].count("\n")
    tokens = MarkdownIt("commonmark").parse(text)
    for token, words in itertools.pairwise(tokens):
        if (
            token.type == "heading_open"
            and token.level == 0
            and token.map
            and token.map[0] >= skipped
        ):
            yield token.map[0], token.map[1], int(token.tag[1]), " ".join(words.content.split("\n"))


def _levels(text: str) -> list[int]:
    tagged = (int(found["level"]) for found in _HTML_HEADING.finditer(text) if found["level"])
    return [*(level for _, _, level, _ in _headings(text)), *tagged]


def _shifted(text: str, by: int, above: list[int]) -> str:
    """Return a heading's new level.

    `above` has the levels of the open sections. None is skipped, as in "2.1.0.1".
    """
    lines = text.split("\n")
    headings = []
    for first, end, level, words in _headings(text):
        above[:] = [*(each for each in above if each < level + by), level + by]
        headings.append((first, end, f"{'#' * min(_STEP_LEVEL - 1 + len(above), 6)} {words}"))
    for first, end, heading in reversed(headings):
        lines[first:end] = [heading]
    return _HTML_HEADING.sub(
        lambda x: x["code"] or f"<{x['end']}h{min(int(x['level']) + by, 6)}", "\n".join(lines)
    )


def _make_a_section(notebook: NotebookNode, title: str, name: str) -> Iterator[str]:
    """Return the cells with one heading at a step's level, which stands first and has a label."""
    prose = [cell for cell in notebook.cells if cell.cell_type == "markdown"]
    levels = [level for cell in prose for level in _levels(cell.source)]
    opening = notebook.cells[0].source if prose and prose[0] is notebook.cells[0] else ""
    first = next(_headings(opening), None)
    is_titled = first and first[2] == min(levels) and levels.count(first[2]) == 1
    by = _STEP_LEVEL + (not is_titled) - min(levels, default=0)
    above = [] if is_titled else [_STEP_LEVEL]
    before = [cell.source for cell in prose]
    for cell in prose:
        cell.source = _shifted(cell.source, by, above)
    if before != [cell.source for cell in prose]:
        yield "Moved its headings under its study's."
    label = f"{{#sec-{re.sub('[._]', '-', name)}}}"
    if not (first and is_titled):
        given = front_matter(opening)[0].get("title")
        heading = f"## {given or escape(title)} {label}"
        taken = {cell.id for cell in notebook.cells}
        cell_id = next(x for n in itertools.count() if (x := "heading" + "-" * n) not in taken)
        notebook.cells.insert(bool(given), nbformat.v4.new_markdown_cell(heading, id=cell_id))
        yield f"Gave it the heading '{given or title}'."
    elif not re.search(r"\{[^{}]*#", first[3]):
        lines = notebook.cells[0].source.split("\n")
        start, end, _, words = next(_headings(notebook.cells[0].source))
        lines[start:end] = [f"## {words} {label}"]
        notebook.cells[0].source = "\n".join(lines)


def _requirements(arguments: str) -> list[str] | None:
    """Return the packages that the command names, or None if it does more than that."""
    try:
        words = shlex.split(arguments, comments=True)
        names = [x for x in words if not re.fullmatch(r"-[qU]+|--quiet|--upgrade", x)]
        return [str(Requirement(name)) for name in names]
    except (InvalidRequirement, ValueError):
        return None


def _without_installs(notebook: NotebookNode, adapted: Adapted) -> None:
    # They would change the user's environment at every run.

    def comment(found: re.Match[str]) -> str:
        whole = " ".join(found[2].replace("\\\n", " ").split())
        line, *rest = re.split(r" ?(?:&&|;(?= )) ?", whole, maxsplit=1)
        if (packages := _requirements(line.partition(" install")[2])) is None:
            adapted.changes.append(f"Turned off `{line}`. Install what it needs yourself.")
        else:
            adapted.packages += packages
            adapted.changes.append(f"Turned off `{line}`, and listed that for Kaggle in the suite.")
        indent = found[1]
        kept = "".join(_INSTALL.sub(comment, f"\n{indent}!{command}") for command in rest)
        return f"{indent}pass  # {line}{kept}" if indent else f"# {line}{kept}"

    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.source = _INSTALL.sub(comment, cell.source)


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
        if "colab" in about:  # It needs no space after a heading's signs.
            cell.source = _TIGHT_HEADING.sub(lambda x: x["code"] or f"{x[0]} ", cell.source)
        if _BADGE.search(cell.source):
            cell.source = _BADGE.sub("", cell.source).strip()
            adapted.changes.append("Left out a badge that opens it on the web.")
            if not cell.source:
                notebook.cells.remove(cell)
    title = re.sub(r"[-_]+", " ", path.stem).strip()
    adapted.changes += _make_a_section(notebook, title[:1].upper() + title[1:], name)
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
