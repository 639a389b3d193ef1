"""Counts the numbers in the report's tables that are recomputed scores, and those that are not."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ledgerbook.check.verdict import Verdict
from ledgerbook.project.fingerprints import parse
from ledgerbook.report.document import Document
from ledgerbook.runner.results import Result


def _is_decimal(cell: object) -> bool:
    return isinstance(cell, float) or bool(re.match(r"[-−+\s]*\d+(\.\d|%)", str(cell)))


def _numbers(rows: Sequence[Sequence[object]]) -> Iterator[object]:
    """Return a table's numbers, but not the whole ones, which are counts.

    An interval has two columns, and is one cell.
    """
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


def _constant(node: ast.AST) -> float | None:
    """Return the number that is written out there, as 0.75, -1.5 and 3 / 4 are."""
    match node:
        case ast.Constant(value=int() | float() as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=operand) if (x := _constant(operand)) is not None:
            return -x
        case ast.BinOp(left=left, op=ast.Div(), right=right):
            above, below = _constant(left), _constant(right)
            return above / below if above is not None and below else None
    return None


def _typed_numbers(result: Result) -> Counter[object]:
    trees = filter(None, (parse(cell.source) for cell in result.notebook.cells))
    numbers = (_constant(node) for tree in trees for node in ast.walk(tree))
    return Counter(number for number in numbers if isinstance(number, float))


def count_table_cells(document: Document, verdicts: Sequence[Verdict]) -> tuple[int, int]:
    """Count the cells that were recomputed.

    One is if its step stored predictions for it, and cannot have typed it.

    A frame keeps no trace of where a number came from. So for each time that a score's value is
    also written out in the step's code, one cell with that value does not count. An interval is
    known by both its ends.
    """
    typed = {name: _typed_numbers(result) for name, result in document.results.steps.items()}
    intervals: set[object] = {ends for verdict in verdicts for ends in verdict.intervals}
    n_known = n_all = 0
    for table in document.shown_tables:
        scores = {x for x in table.scores if isinstance(x, float)} | intervals
        numbers = list(_numbers(table.rows))
        known = Counter(number for number in numbers if number in scores)
        n_known += (known - typed.get(table.step, Counter())).total()
        n_all += len(numbers)
    return n_known, n_all - n_known
