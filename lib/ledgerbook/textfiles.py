"""Streams the texts of a table, or of a file with one text a line."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from ledgerbook.errors import InputError

_LONGEST = 1_000_000
_DELIMITERS = ",;\t|"
# A table of one column has no delimiter, and its commas are text.
_NO_DELIMITER = "\x1f"
_TITLE_LINES = 10
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_OTHER_FORMATS = (".json", ".jsonl", ".parquet", ".xls", ".xlsx")


def _lines(file: TextIO, where: str) -> Iterator[str]:
    number = 0
    while True:
        number += 1
        try:
            line = file.readline(_LONGEST + 1)
        except UnicodeError:
            line = "\0"
        if _NOT_TEXT.search(line):
            fault = "not UTF-8 text, or it has a NUL byte"
            raise InputError(f"{where}, line {number}: {fault}. Save the file as plain UTF-8.")
        if len(line) > _LONGEST:
            raise InputError(f"{where}, line {number}: over {_LONGEST:,} characters. Shorten it.")
        if not line:
            return
        yield line


def _names(line: str, delimiter: str) -> list[str]:
    fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [" ".join(name.casefold().split()) for name in fields]


def _delimiter(line: str, column: str) -> str | None:
    """The delimiter with which this line is a header that has the column."""
    if _names(line, _NO_DELIMITER) == [column]:
        return _NO_DELIMITER
    return next((each for each in _DELIMITERS if column in _names(line, each)), None)


def _column(
    lines: Iterable[str], above: int, delimiter: str, column: str, where: str
) -> Iterator[str]:
    """The column's cells. The header is the first of the `lines`, and line `above` + 1."""
    lines = iter(lines)
    names = _names(next(lines), delimiter)
    if names.count(column) > 1:
        raise InputError(f"{where} has two columns named '{column}'. Rename one.")
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t")
    at, width = names.index(column), len(names)
    while True:
        place = f"{where}, line {above + reader.line_num + 2}"
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(
                f"{place}: a quotation mark is out of place ({error}). Close each quoted text, "
                'and write a mark inside one as "".'
            ) from None
        if any(cell.strip() for cell in row[width:]):
            raise InputError(
                f"{place}: {len(row)} fields under a header of {width}. Put quotation marks "
                f"around a text that holds {delimiter!r}."
            )
        # Under several columns an empty line is no row. Under one, it is a blank text.
        if len(row) > at:
            yield row[at]
        elif width == 1:
            yield ""
        elif any(cell.strip() for cell in row):
            raise InputError(f"{place}: the row ends before the column '{column}'. Complete it.")


def _texts(lines: Iterator[str], where: str, column: str | None, is_table: bool) -> Iterator[str]:
    wanted = " ".join((column or "text").casefold().split())
    seen: list[str] = []
    for line in islice(lines, _TITLE_LINES if is_table else 1):
        if delimiter := _delimiter(line, wanted):
            return _column(chain([line], lines), len(seen), delimiter, wanted, where)
        seen.append(line)
    if is_table and seen:
        first = next((line for line in seen if line.strip()), "")
        names = max((_names(first, each) for each in _DELIMITERS), key=len)
        raise InputError(
            f"{where} has no column '{wanted}'; its first row is: {', '.join(names)[:200]}. Name "
            "the column with --text, or give --lines if every line is a text."
        )
    return (line.rstrip("\n") for line in chain(seen, lines))


@contextmanager
def open_texts(
    name: str, column: str | None = None, lines: bool = False
) -> Iterator[Iterator[str]]:
    """The texts of a file, or of standard input for "-". A table's header is checked on entry.

    A .csv or .tsv file is a table, as is any input whose first line names the column.
    """
    suffix, where = Path(name).suffix.lower(), "standard input" if name == "-" else name
    if suffix in _OTHER_FORMATS and not lines:
        raise InputError(f"{name} is not CSV or plain text. Export it as CSV.")
    try:
        source = nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    csv.field_size_limit(_LONGEST)
    with source as binary:
        assert isinstance(binary, io.BufferedReader)
        is_wide = binary.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff")
        encoding = "utf-16" if is_wide else "utf-8-sig"
        # Bad bytes are carried as far as their line, so that the message can name it.
        file = io.TextIOWrapper(binary, encoding, "surrogateescape", newline=None)
        if lines:
            yield (line.rstrip("\n") for line in _lines(file, where))
        else:
            is_table = column is not None or suffix in (".csv", ".tsv")
            yield _texts(_lines(file, where), where, column, is_table)
