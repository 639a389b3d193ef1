"""Tables in text files: CSV, TSV and JSON."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from ledgerbook import terminal
from ledgerbook.errors import InputError
from ledgerbook.inputs.tabular.lines import LONGEST
from ledgerbook.inputs.tabular.table import Header, Row, Table, Wanted, as_cell, find_header, folded

# In a table of one column, commas are text.
NO_DELIMITER = "\x1f"
_DELIMITERS = "\t,;|"
_LINES_FOR_HEADER = 50
_LINES_FOR_QUOTING = 200_000
_OBJECTS_FOR_NAMES = 1000


class _AsFile(io.TextIOBase):
    def __init__(self, lines: Iterator[str]) -> None:
        self._lines = lines

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        return next(self._lines, "")


def _one_by_one(lines: list[str], delimiter: str) -> Iterator[Row]:
    for number, line in enumerate(lines, start=1):
        with suppress(csv.Error):
            spaces = delimiter != "\t"
            yield number, next(csv.reader([line], delimiter=delimiter, skipinitialspace=spaces))


def sniff(lines: list[str], wanted: Wanted, delimiter: str | None = None) -> tuple[Header, str]:
    """Return the likeliest header among the lines, and its delimiter."""
    options = [delimiter] if delimiter else [NO_DELIMITER, *_DELIMITERS]
    found = [(find_header(_one_by_one(lines, x), wanted), x) for x in options]
    return max(found, key=lambda x: (x[0].n_found, x[0].width > 1, -x[0].number, x[0].width))


def _steadiest(lines: list[str], delimiter: str | None) -> tuple[Header, str]:
    """Return the delimiter that cuts most lines into equally many fields, for a file with no
    header.

    On a tie it is not the comma, which texts often hold.
    """
    options = [delimiter] if delimiter else sorted(_DELIMITERS, key=lambda x: x == ",")
    cuts = Counter((x, len(cells)) for x in options for _, cells in _one_by_one(lines, x))
    common = (cut for cut, n in cuts.most_common() if cut[1] > 1 and 2 * n > len(lines))
    delimiter, width = next(common, (delimiter or NO_DELIMITER, 1))
    return Header.absent(width), delimiter


def _quoting(lines: list[str], header: Header, delimiter: str, where: str) -> tuple[bool, int]:
    """Return whether quotation marks enclose fields or are text, as in most TSV; and the most
    fields.
    """
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")
    is_row = [line.count(delimiter) == len(header.names) - 1 > 0 for line in lines]
    most_fields = 1 + max((line.count(delimiter) for line in lines), default=0)
    start = 0
    try:
        for cells in reader:
            if reader.line_num > start + 1 and all(is_row[start : reader.line_num]):
                if delimiter == "\t":
                    return False, most_fields
                terminal.warn(
                    f"{where}, line {header.number + start + 1}: a quoted text takes in the next "
                    'lines, which look like rows. If they are, write the mark as "" within quotes.'
                )
            most_fields, start = max(most_fields, len(cells)), reader.line_num
    except csv.Error as error:
        if delimiter == "\t" and is_row[start]:
            return False, most_fields
        if reader.line_num < _LINES_FOR_QUOTING:
            raise InputError(
                f"{where}, line {header.number + start + 1}: a quotation mark is out of place "
                f'({error}). Close each quoted text, and write a mark inside one as "".'
            ) from None
    return True, most_fields


def _records(lines: Iterator[str], table: Table) -> Iterator[Row]:
    import pandas as pd

    csv.field_size_limit(LONGEST)
    if not (first := list(islice(lines, _LINES_FOR_QUOTING))):
        return
    is_quoted, width = _quoting(first, table.header, table.delimiter or "", table.where)
    number = table.header.number + 1
    try:
        for chunk in pd.read_csv(
            _AsFile(chain(first, lines)),
            sep=table.delimiter,
            names=range(width),
            quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
            skipinitialspace=table.delimiter != "\t",
            skip_blank_lines=False,
            na_filter=False,
            dtype=object,
            engine="python",
            chunksize=1 + 2**16 // width,
        ):
            for padded in chunk.to_numpy():
                yield number, (cells := [cell for cell in padded if isinstance(cell, str)])
                last = number + "".join(cells).count("\n")
                table.continued_lines.extend(range(number + 1, last + 1))
                number = last + 1
    except (pd.errors.ParserError, csv.Error) as error:
        raise InputError(f"{table.where}, after line {number}: {error}. Mend that row.") from None


def read_delimited(
    lines: Iterator[str], where: str, wanted: Wanted | None, delimiter: str | None
) -> Table:
    first = list(islice(lines, _LINES_FOR_HEADER))
    header, delimiter = sniff(first, wanted, delimiter) if wanted else _steadiest(first, delimiter)
    table = Table(where, "line", header, iter(()), delimiter)
    table.rows = _records(chain(first[header.number :], lines), table)
    return table


def _parsed(text: str) -> Any:
    # Numbers stay as they were written, so that the label 1.0 is not the label 1.
    found = json.loads(text, parse_float=str, parse_int=str, parse_constant=lambda _: None)
    if "\\u" in text:  # Half of an escaped pair could never be written out again.
        json.dumps(found, ensure_ascii=False).encode()
    return found


def _objects(items: Iterable[Any], where: str, unit: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, item in enumerate(items, start=1):
        if unit == "line":
            if not item.strip():
                continue
            with suppress(ValueError, RecursionError):
                item = _parsed(item)
        if not isinstance(item, dict):
            raise InputError(
                f"{where}, {unit} {number}: not a JSON object. Write an array of objects, or one "
                "whole object a line."
            )
        if len(set(map(folded, item))) < len(item):
            raise InputError(f"{where}, {unit} {number}: two fields have one name. Rename one.")
        yield number, item


def read_json(lines: Iterator[str], where: str) -> Table:
    first = list(islice(lines, _LINES_FOR_HEADER))
    items: Iterable[Any] = chain(first, lines)
    unit = "item" if "".join(first).lstrip().startswith("[") else "line"
    if unit == "item":
        text = "".join(items)
        try:
            items = _parsed(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{where} is not whole JSON ({error}). Save it again.") from None
    objects = _objects(items, where, unit)
    sample = list(islice(objects, _OBJECTS_FOR_NAMES))
    names = {folded(key): key for _, found in sample for key in found}

    def rows() -> Iterator[Row]:
        for number, found in chain(sample, objects):
            own = {
                folded(key): json.dumps(x) if isinstance(x, bool) else x for key, x in found.items()
            }
            yield number, [as_cell(own.get(name)) for name in names]

    return Table(where, unit, Header(0, 0, 0, list(names.values())), rows())
