"""Shows a data frame as a table that reads the same in a notebook, in HTML and in the PDF."""

import math
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from IPython.display import display

from ledgerbook.errors import InputError, suggest
from ledgerbook.evaluation.evidence import table_cells
from ledgerbook.evaluation.summaries import NOTE, Standing, Summary
from ledgerbook.markdown import escape, pipe_table
from ledgerbook.project.ledger import format_interval, format_value
from ledgerbook.project.notebooks import ROWS, SCORES

__all__ = ["format_interval", "format_value", "pipe_table", "table"]

_MOST_COLUMNS = 8
_NUMERIC = re.compile(r"–|[−+]?\d[\d,.]*(e-\d+)?%?( (to|±) \S+)?[*†]?")


def _cell(value: object, style: str | None) -> str:
    if isinstance(value, Summary):
        return value.text(style)
    if isinstance(value, tuple):
        return format_interval(value[0], value[1], style)
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "–"
    return format_value(value, style)


def _exact_rows(frame: pd.DataFrame) -> list[tuple[object, ...]]:
    """Return the rows with the head, and with an interval's ends as two columns."""

    def exact(value: object) -> object:
        value = getattr(value, "item", lambda: value)()
        is_plain = isinstance(value, bool | int | str) or (
            isinstance(value, float) and math.isfinite(value)
        )
        return value if is_plain else None if _cell(value, None) == "–" else str(value)

    columns = []
    for name, column in frame.items():
        cells = column.tolist()
        if any(isinstance(cell, Summary) for cell in cells):
            for part, suffix in {"mean": "", "deviation": ", SD", "standing": ", standing"}.items():
                columns.append([f"{name}{suffix}", *(exact(getattr(x, part, None)) for x in cells)])
        elif any(isinstance(cell, tuple) for cell in cells):
            for at, end in enumerate(("low", "high")):
                ends = (exact(x[at]) if isinstance(x, tuple) else None for x in cells)
                columns.append([f"{name}, {end}", *ends])
        else:
            columns.append([str(name), *map(exact, cells)])
    return list(zip(*columns, strict=True))


def _has_labels(frame: pd.DataFrame) -> bool:
    labels = list(map(str, frame.index))
    is_repeated = any(list(map(str, column)) == labels for _, column in frame.items())
    return not (pd.api.types.is_integer_dtype(frame.index) or is_repeated or frame.empty)


def table(frame: pd.DataFrame, styles: Mapping[str, str] | None = None) -> None:
    """Show the frame, with its index unless that only numbers the rows or repeats a column.

    `styles` maps a column to a format specification. Pairs and intervals print as "low to high".
    A text in `frame.attrs["note"]` is printed under the table.

    >>> table(scores.rename_axis("Model"), {"Coverage": ".1%"})
    """
    note = str(frame.attrs.get(NOTE, ""))
    if any(frame.index.names):
        frame = frame.reset_index()
    if len(frame.columns) > _MOST_COLUMNS:
        raise InputError(
            f"A table of {len(frame.columns)} columns does not fit a page. Show at most "
            f"{_MOST_COLUMNS}, or split it."
        )
    if _has_labels(frame):
        frame = frame.rename_axis([""] * frame.index.nlevels).reset_index(allow_duplicates=True)
    styles = styles or {}
    headings = [str(name) for name in frame.columns]
    if unknown := styles.keys() - set(headings):
        name = min(unknown)
        raise InputError(f"The table has no column '{name}'. {suggest(name, headings)}")
    columns = [
        [_cell(value, styles.get(heading)) for value in frame.iloc[:, index].tolist()]
        for index, heading in enumerate(headings)
    ]
    rows = [headings, *zip(*columns, strict=True)]
    written = [[escape(cell) for cell in row] for row in rows]
    for (at, column), value in np.ndenumerate(frame.to_numpy(object)):
        if isinstance(value, Summary) and value.standing is Standing.BEST:
            written[at + 1][column] = f"**{written[at + 1][column]}**"
    text = pipe_table(
        written,
        [index > 0 and all(map(_NUMERIC.fullmatch, cells)) for index, cells in enumerate(columns)],
    )
    plain = pd.DataFrame(rows[1:], columns=headings).to_string(index=False)
    if note:
        text, plain = f"{text}\n\n{escape(note)}", f"{plain}\n\n{note}"
    cells = (value for _, column in frame.items() for value in column.tolist())
    values = (x for c in cells for x in ((c.mean, c.deviation) if isinstance(c, Summary) else [c]))
    metadata = {ROWS: _exact_rows(frame), SCORES: table_cells(values)}
    display({"text/markdown": text, "text/plain": plain}, raw=True, metadata=metadata)
