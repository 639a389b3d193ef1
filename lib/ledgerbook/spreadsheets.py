"""CSV for people, in which no text can run as a formula."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["write_csv"]

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[-+]\d[\d,]*(\.\d+)?%?")


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Return the rows as CSV. A text that a spreadsheet would evaluate gets a leading
    apostrophe.
    """
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(_as_text, row) for row in rows)
    return out.getvalue()


def write_csv(frame: "pd.DataFrame", path: Path) -> None:
    """Write the columns so that a spreadsheet shows their accents, and evaluates no text."""
    path.write_text(csv_text([frame.columns, *frame.to_numpy(object)]), encoding="utf-8-sig")
