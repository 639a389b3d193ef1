"""Tables in text files: CSV, TSV and JSON Lines."""

import csv
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, dropwhile, islice
from typing import Any

from ledgerbook.errors import InputError
from ledgerbook.inputs.tabular.lines import LONGEST
from ledgerbook.inputs.tabular.table import Header, Row, Table, Wanted, find_header, folded

# The first stands for none: in a table of one column, commas are text.
_DELIMITERS = "\x1f,;\t|"
_SAMPLED_LINES = 50
_SAMPLED_OBJECTS = 1000


def _records(lines: Iterable[str], delimiter: str, where: str) -> Iterator[Row]:
    csv.field_size_limit(LONGEST)
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{where}, line {number}: a quotation mark is out of place ({error}). Close each "
            'quoted text, and write a mark inside one as "".'
        ) from None


def sniff(lines: list[str], wanted: Wanted) -> tuple[Header, str]:
    """The likeliest header among the lines, and its delimiter."""

    def sample(delimiter: str) -> Iterator[Row]:
        for number, line in enumerate(lines, start=1):
            with suppress(csv.Error):
                spaces = delimiter != "\t"
                yield number, next(csv.reader([line], delimiter=delimiter, skipinitialspace=spaces))

    found = [(find_header(sample(delimiter), wanted), delimiter) for delimiter in _DELIMITERS]
    return max(found, key=lambda x: (x[0].n_found, x[0].width > 1, -x[0].number, x[0].width))


def read_delimited(lines: Iterator[str], where: str, wanted: Wanted) -> Table:
    header, delimiter = sniff(first := list(islice(lines, _SAMPLED_LINES)), wanted)
    # A title need not be valid CSV, so blank lines keep its place.
    below = chain(["\n"] * header.number, first[header.number :], lines)
    rows = dropwhile(lambda row: row[0] <= header.number, _records(below, delimiter, where))
    return Table(where, "line", header.names, rows)


def _objects(lines: Iterable[str], where: str) -> Iterator[tuple[int, dict[str, Any]]]:
    # Numbers stay as they were written, so that the label 1.0 is not the label 1.
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None)
    for number, line in enumerate(lines, start=1):
        if line.strip():
            try:
                found = decoder.decode(line)
                if "\\u" in line:  # Half of an escaped pair could never be written out again.
                    json.dumps(found, ensure_ascii=False).encode()
            except (ValueError, RecursionError):
                found = None
            if not isinstance(found, dict):
                raise InputError(
                    f"{where}, line {number}: not a JSON object. Write one whole object a line."
                )
            yield number, found


def _as_cell(value: object) -> str | None:
    if isinstance(value, list | dict):
        return None
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def read_json_lines(lines: Iterator[str], where: str) -> Table:
    objects = _objects(lines, where)
    first = list(islice(objects, _SAMPLED_OBJECTS))
    names = {folded(key): key for _, found in first for key in found}

    def rows() -> Iterator[Row]:
        for number, found in chain(first, objects):
            own = {folded(key): value for key, value in found.items()}
            if len(own) < len(found):
                raise InputError(f"{where}, line {number}: two fields have one name. Rename one.")
            yield number, [_as_cell(own.get(name)) for name in names]

    return Table(where, "line", list(names.values()), rows())
