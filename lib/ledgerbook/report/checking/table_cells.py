"""Counts the numbers in the report's tables that are recomputed scores, and those that are not."""

import re
from collections.abc import Iterator, Sequence

from ledgerbook.report.checking.verdicts import Verdict
from ledgerbook.report.document import Document


def _is_decimal(cell: object) -> bool:
    return isinstance(cell, float) or bool(re.match(r"[-−+\s]*\d+(\.\d|%)", str(cell)))


def _numbers(rows: Sequence[Sequence[object]]) -> Iterator[object]:
    """Not the whole numbers, which are counts. An interval has two columns, and is one cell."""
    head, *body = rows
    lows = {at for at, name in enumerate(head) if str(name).endswith(", low")}
    for row in body:
        # Text before the first number labels the row, though it may be a setting such as "0.01".
        first = next((at for at, cell in enumerate(row) if not isinstance(cell, str)), 0)
        for at, cell in list(enumerate(row))[first:]:
            if at in lows and cell is not None:
                yield tuple(row[at : at + 2])
            elif at - 1 not in lows and _is_decimal(cell):
                yield cell


def count_table_cells(document: Document, verdicts: Sequence[Verdict]) -> tuple[int, int]:
    """A table may repeat a score of an earlier step, which is known by its exact value."""
    recomputed = {x for verdict in verdicts for x in (*verdict.values, *verdict.intervals)}
    numbers = [number for rows in document.shown_tables for number in _numbers(rows)]
    known = sum(number in recomputed for number in numbers)
    return known, len(numbers) - known
