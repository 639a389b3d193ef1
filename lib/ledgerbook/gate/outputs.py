"""Takes what is private out of the cells of an executed notebook."""

import ast
import html
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from ledgerbook.gate.folders import map_texts
from ledgerbook.gate.hiding import Secrets

Output = dict[str, Any]
_SVG = "image/svg+xml"
# Matplotlib draws a text as curves, and writes it in a comment beside them.
_TEXT_IN_SVG = re.compile(r"(?s)<!--(.*?)-->|<(?:text|tspan|title)\b[^>]*>([^<]*)")
_LEFT_OUT = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="400pt" height="24pt" viewBox="0 0 400 24">'
    '<text x="200" y="16" font-size="11" text-anchor="middle" '
    'font-family="Libertinus Serif, serif">'
    "[This drawing is left out, as it shows something private.]</text></svg>"
)


def joined_streams(outputs: Sequence[Output]) -> Iterator[Output]:
    """Return the outputs with each stream joined.

    A kernel sends one in pieces, which may end in the middle of a line.
    """
    for name, group in groupby(outputs, key=lambda output: output.get("name")):
        if name:
            text = "".join(piece for output in group for piece in output["text"])
            yield {"output_type": "stream", "name": name, "text": text}
        else:
            yield from group


def _changed_version(kind: str, content: Any, change: Callable[[str], str]) -> Any:
    if kind.startswith(("image/", "application/pdf")):
        return content
    is_text = isinstance(content, list) and not kind.endswith("json")
    return map_texts("".join(content) if is_text else content, change)


def _changed(output: Output, change: Callable[[str], str]) -> Output:
    data = output.get("data", {})
    drawn = _TEXT_IN_SVG.findall("".join(data.get(_SVG, "")))
    if change(words := html.unescape("\n".join(map("".join, drawn)))) != words:
        return {"output_type": "display_data", "data": {_SVG: _LEFT_OUT}, "metadata": {}}
    new = dict(output)
    for name in output.keys() & {"text", "evalue", "traceback"}:
        new[name] = map_texts(output[name], change)
    if data:
        new["data"] = {kind: _changed_version(kind, x, change) for kind, x in data.items()}
    # A table has its rows here.
    for name, rows in output.get("metadata", {}).items():
        if isinstance(rows, list) and all(isinstance(row, list) for row in rows):
            new["metadata"] = new["metadata"] | {name: map_texts(rows, change)}
    return new


def changed_outputs(outputs: Sequence[Output], change: Callable[[str], str]) -> list[Output]:
    """Return them with `change` made to each text. A drawing that it would change is left out."""
    return [_changed(output, change) for output in joined_streams(outputs)]


def _hidden_assignments(source: str, secrets: Secrets) -> str:
    """Hide the secrets for the cell in which papermill sets the parameters, each to a literal."""
    try:
        statements = [x for x in ast.parse(source).body if isinstance(x, ast.Assign)]
        given = {ast.unparse(x.targets[0]): ast.literal_eval(x.value) for x in statements}
    except (SyntaxError, ValueError):
        return source
    if (hidden := secrets.hide_parameters(given)) == given:
        return source
    return "".join(["# Parameters\n", *(f"{name} = {x!r}\n" for name, x in hidden.items())])


def hidden_source(source: str, tags: Sequence[str], secrets: Secrets) -> str:
    if "injected-parameters" in tags:
        source = _hidden_assignments(source, secrets)
    return secrets.hide_in_code(source)


def hidden_notebook(
    notebook: Mapping[str, Any], secrets: Secrets, in_outputs: Callable[[str], str]
) -> dict[str, Any]:
    """Return its JSON data with no secret in any cell, and with its outputs changed so."""
    cells = []
    for cell in notebook["cells"]:
        tags = cell.get("metadata", {}).get("tags") or ()
        cells.append(cell | {"source": hidden_source("".join(cell["source"]), tags, secrets)})
        if "outputs" in cell:
            cells[-1]["outputs"] = changed_outputs(cell["outputs"], in_outputs)
    # papermill repeats the parameters here, and a widget keeps its state.
    kept = {k: x for k, x in notebook["metadata"].items() if k in ("kernelspec", "language_info")}
    return {**notebook, "cells": cells, "metadata": kept}
