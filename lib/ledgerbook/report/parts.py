"""The parts of the report, and the notebook that Quarto gets for each format."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

SOURCE = "report.ipynb"
MANUSCRIPTS = ("docx", "tex")
Output = dict[str, Any]


@dataclass(frozen=True)
class Part:
    """Markdown, or outputs with Quarto's options for them. `only` is "html" or "pdf".

    A manuscript takes what the PDF takes, or the Markdown in `manuscript` if there is any.
    `shows` is the label of the cell's figure or table to which it belongs.
    """

    where: str
    text: str = ""
    outputs: Sequence[Output] = ()
    options: Mapping[str, object] = field(default_factory=dict)
    only: str | None = None
    manuscript: str | None = None
    shows: str | None = None

    @property
    def markdown(self) -> str:
        """Return what a manuscript gets of it, as far as that is Markdown."""
        outputs = (
            x for each in self.outputs for x in each.get("data", {}).get("text/markdown", ())
        )
        return "" if self.only == "html" else self.manuscript or self.text or "".join(outputs)


def raw(text: str, language: str) -> str:
    """Return Markdown that passes the text to one format as it is."""
    fence = "```"
    while fence in text:
        fence += "`"
    return f"{fence}{{={language}}}\n{text}\n{fence}"


def shielded(code: str) -> str:
    """Shield the text from Quarto, which looks for shortcodes, cells and settings line by line,
    even within a block of code.

    So a sign stands in their way, which the extension's filter takes out again.
    """
    return re.sub(r"(?m)^[ \t]*(?=```|---|:::|\$\$)|\{(?=\{<)", "\\g<0>\ue004", code)


def places(parts: Sequence[Part]) -> list[str]:
    """Return where the parts come from. The marks in the notebook count through this list."""
    return list(dict.fromkeys(part.where for part in parts))


def _cell(kind: str, text: str, **fields: object) -> dict[str, object]:
    return {"cell_type": kind, "metadata": {}, "source": [text], **fields}


def notebook(parts: Sequence[Part], front: Mapping[str, object], suffix: str) -> bytes:
    """Return the notebook for Quarto.

    A mark stands before the parts of each place, by which an error is traced to it.
    """
    numbers = {where: number for number, where in enumerate(places(parts))}
    head = yaml.safe_dump(dict(front), width=10**6)
    cells = [_cell("raw", f"---\n{head}---")]
    where = None
    for part in parts:
        if part.where != where:
            where = part.where
            cells.append(_cell("markdown", f"<!-- place {numbers[where]} -->"))
        if part.only not in (None, "html" if suffix == "html" else "pdf"):
            continue
        if part.manuscript and suffix in MANUSCRIPTS:
            cells.append(_cell("markdown", part.manuscript))
        elif part.outputs:
            options = {"echo": False, **part.options}
            # Quarto passes over a cell that has no code.
            cells.append(
                _cell("code", "...", metadata=options, outputs=part.outputs, execution_count=None)
            )
        elif part.text.strip():
            cells.append(_cell("markdown", part.text))
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    content = {"nbformat": 4, "nbformat_minor": 4, "metadata": {"kernelspec": kernel}}
    return json.dumps(content | {"cells": cells}, ensure_ascii=False).encode(errors="replace")
