"""Opens a file, or standard input for "-", by its format."""

import codecs
import io
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain, islice
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError
from ledgerbook.inputs.tabular.lines import find_encoding, read_lines
from ledgerbook.inputs.tabular.packed import read_parquet, read_workbook
from ledgerbook.inputs.tabular.plain import read_delimited, read_json, sniff
from ledgerbook.inputs.tabular.table import Table, Wanted

__all__ = ["open_table"]

_PARQUET = (".parquet", ".pq")
_WORKBOOK = (".xlsx", ".xlsm")
_JSON = (".jsonl", ".ndjson", ".json")
_TABLES = (".csv", ".tsv", *_JSON, *_PARQUET, *_WORKBOOK)
_JSON_LINE = re.compile(r'\s*\{\s*"[^"]*"\s*:.*\}\s*$')
_OTHERS = (".xls", ".ods", ".numbers", ".gz", ".zip")


@contextmanager
def _binary(name: str) -> Iterator[io.BufferedReader]:
    if (suffix := Path(name).suffix.lower()) in _OTHERS:
        raise InputError(f"{name}: a {suffix} file cannot be read. Save it as CSV or xlsx.")
    try:
        source = nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    with source as binary:
        assert isinstance(binary, io.BufferedReader)
        yield binary


def encoding_of(path: Path, given: str | None) -> str | None:
    """Return the given encoding, or chardet's. A file that is not text has none."""
    if path.suffix.lower() in (*_PARQUET, *_WORKBOOK):
        return None
    with _binary(str(path)) as binary:
        return given or find_encoding(binary, str(path))


def _lines(binary: io.BufferedReader, where: str, given: str | None) -> Iterator[str]:
    encoding = given or find_encoding(binary, where)
    if not given and not encoding.startswith("utf"):
        terminal.warn(f"{where} is read as {encoding}. If that garbles it, give --encoding.")
    try:
        yield from read_lines(binary, where, codecs.lookup(encoding).name)
    except (LookupError, UnicodeError):
        raise InputError(
            f"{where} cannot be read as '{encoding}'. Name another encoding, such as utf-8, "
            "cp1252, cp1250 or mac-roman."
        ) from None


def _table(lines: Iterator[str], where: str, wanted: Wanted | None, delimiter: str | None) -> Table:
    if (suffix := Path(where).suffix.lower()) in _PARQUET:
        return read_parquet(Path(where))
    if suffix in _WORKBOOK:
        return read_workbook(Path(where), wanted)
    first = list(islice(lines, 1))
    lines = chain(first, lines)
    if suffix in _JSON or (first and _JSON_LINE.match(first[0]) and not delimiter):
        return read_json(lines, where)
    return read_delimited(lines, where, wanted, delimiter)


@contextmanager
def open_table(
    path: Path, wanted: Wanted | None, encoding: str | None = None, delimiter: str | None = None
) -> Iterator[Table]:
    """Open a CSV, TSV, JSON, Parquet or xlsx file as people save it.

    `wanted` has, for each column that is looked for, the names that it may have. They tell the
    header from a title above it. With None there is no header, and the columns are "1", "2" and so
    on. The table's `named(names)` finds columns, and its `cells(columns)` yields each row's number
    and its cells as text. The encoding and the delimiter are guessed unless they are given.

    >>> with open_table(path, [["id"], ["text"]]) as table:
    ...     rows = dict(table.cells(["id", "text"]))
    """
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"{delimiter!r} cannot be a delimiter. Give one character, such as ';'.")
    with _binary(str(path)) as binary:
        yield _table(_lines(binary, str(path), encoding), str(path), wanted, delimiter)


@contextmanager
def open_texts(
    name: str,
    column: str | None = None,
    lines: bool = False,
    usual: Sequence[str] = ("text",),
    encoding: str | None = None,
    header: bool = True,
) -> Iterator[Iterator[str]]:
    """Give the texts in `column`, or else in the first of the `usual` ones. It is checked on entry.

    Unless its suffix or its first line shows it to be a table, the file has one text a line.
    """
    options = [column] if column else usual
    where = "standard input" if name == "-" else name
    with _binary(name) as binary:
        source = _lines(binary, where, encoding)
        is_table = not lines and bool(column or Path(name).suffix.lower() in _TABLES)
        if header and not (lines or is_table):
            first = list(islice(source, 1))
            source = chain(first, source)
            is_json = first and _JSON_LINE.match(first[0])
            is_table = bool(is_json or sniff(first, [options])[0].n_found)
        if not is_table:
            yield (line.rstrip("\n") for line in source)
            return
        table = _table(source, where, [options] if header else None, None)
        found = [option for option in options if table.named([option])]
        if table.names and not found:
            raise InputError(
                f"{where} has no column '{options[0]}'; {table.listing}. Name the column with "
                "--text, add --no-header if it has none, or give --lines if every line is a text."
            )
        yield (text for _, [text] in table.cells(found[:1])) if found else iter(())
