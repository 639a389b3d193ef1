"""Changes some spans of a file's prose, and leaves every other byte of it as it is."""

import json
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ledgerbook.errors import InputError
from ledgerbook.files import read_text, replacing
from ledgerbook.project.notebooks import Notebook, is_jupyters, notebook_in
from ledgerbook.report.prose.typed import Edit, edited

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{}:]')
# One character of a string in JSON.
_CHARACTER = re.compile(r"(?s)\\u[dD][89abAB]\w\w\\u\w{4}|\\u\w{4}|\\.|.")


def _sources_in_json(raw: str) -> list[list[re.Match[str]]]:
    """Return, for each cell, the strings that make up its source."""
    cells: list[list[re.Match[str]]] = []
    # For each open object its latest key, and None for each open list.
    path: list[str | None] = []
    tokens = list(_TOKEN.finditer(raw))
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        if token[0] in "{[":
            cells += [[]] if path == ["cells", None] else []
            path.append("" if token[0] == "{" else None)
        elif token[0] in "}]":
            path.pop()
        elif following and following[0] == ":":
            path[-1] = json.loads(token[0])
        elif token[0] != ":" and path[:3] == ["cells", None, "source"]:
            cells[-1].append(token)
    return cells


def _in_json(raw: str, edits: Mapping[int, Sequence[Edit]]) -> Iterator[Edit]:
    for place, strings in enumerate(_sources_in_json(raw)):
        found = [x for y in strings for x in _CHARACTER.finditer(raw, y.start() + 1, y.end() - 1)]
        for start, end, text in edits.get(place, ()):
            content = json.dumps(text, ensure_ascii=False)[1:-1]
            yield Edit(found[start].start(), found[end - 1].end(), content)


def _in_lines(
    raw: str, texts: Sequence[str], edits: Mapping[int, Sequence[Edit]]
) -> Iterator[Edit]:
    """Each line of a cell stands in the file as it is, perhaps after a comment's sign."""
    at = 0
    for place, text in enumerate(texts):
        for line in re.finditer(r"\S(?:.*\S)?", text):
            whole = re.compile(rf"(?m)^[#'\s]*?({re.escape(line[0])})(?:\"\"\")?\s*?$")
            if found := whole.search(raw, at):
                shift, at = found.start(1) - line.start(), found.end()
                own = (x for x in edits.get(place, ()) if line.start() <= x.start <= line.end())
                yield from (Edit(x.start + shift, x.end + shift, x.text) for x in own)


def _cells(notebook: Notebook) -> list[str]:
    return [cell.source for cell in notebook.cells]


def edit_prose(path: Path, edits: Mapping[int, Sequence[Edit]], is_notebook: bool) -> None:
    """Make the edits, which are by the place of their cell. A file of prose is one cell."""

    def texts_of(text: str) -> list[str]:
        text = text.replace("\r\n", "\n")
        return _cells(notebook_in(text, path)) if is_notebook else [text]

    texts = texts_of(read_text(path))
    content = path.read_bytes()
    mark = b"\xef\xbb\xbf" if content.startswith(b"\xef\xbb\xbf") else b""
    raw = content.removeprefix(mark).decode(errors="replace")
    found = _in_json(raw, edits) if is_jupyters(path) else _in_lines(raw, texts, edits)
    changed = edited(raw, list(found))
    expected = [edited(text, edits.get(place, ())) for place, text in enumerate(texts)]
    if raw.encode() != content.removeprefix(mark) or texts_of(changed) != expected:
        raise InputError(
            f"{path} was left as it is. Save it anew with Jupyter, or edit it by hand."
        )
    with replacing(path.resolve()) as temporary:
        temporary.write_bytes(mark + changed.encode())
        shutil.copymode(path, temporary)
