"""Opens a file, or standard input for "-", by its format."""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain, islice
from pathlib import Path

from ledgerbook.errors import InputError
from ledgerbook.inputs.tabular.lines import read_lines
from ledgerbook.inputs.tabular.packed import read_parquet, read_workbook
from ledgerbook.inputs.tabular.plain import read_delimited, read_json_lines, sniff
from ledgerbook.inputs.tabular.table import Table, Wanted

__all__ = ["open_table"]

_PARQUET = (".parquet", ".pq")
_WORKBOOK = (".xlsx", ".xlsm")
_JSON_LINES = (".jsonl", ".ndjson", ".json")
_TABLES = (".csv", ".tsv", *_JSON_LINES, *_PARQUET, *_WORKBOOK)
_OTHERS = (".xls", ".ods", ".numbers", ".gz", ".zip")


@contextmanager
def _opened(name: str) -> Iterator[tuple[Iterator[str], str]]:
    """The lines, of which none is read until it is asked for, and the name to use in messages."""
    if (suffix := Path(name).suffix.lower()) in _OTHERS:
        raise InputError(f"{name}: a {suffix} file cannot be read. Save it as CSV or xlsx.")
    try:
        source = nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    with source as binary:
        assert isinstance(binary, io.BufferedReader)
        where = "standard input" if name == "-" else name
        yield read_lines(binary, where), where


def _table(lines: Iterator[str], where: str, wanted: Wanted) -> Table:
    if (suffix := Path(where).suffix.lower()) in _PARQUET:
        return read_parquet(Path(where))
    if suffix in _WORKBOOK:
        return read_workbook(Path(where), wanted)
    if suffix in _JSON_LINES:
        return read_json_lines(lines, where)
    return read_delimited(lines, where, wanted)


@contextmanager
def open_table(path: Path, wanted: Wanted) -> Iterator[Table]:
    """Open a CSV, TSV, JSON Lines, Parquet or xlsx file as people save it.

    `wanted` has, for each column that is looked for, the names that it may have. They tell the
    header from a title above it. The table's `named(names)` finds columns, and its
    `cells(columns)` yields each row's number and its cells as text.

    >>> with open_table(path, [["id"], ["text"]]) as table:
    ...     rows = dict(table.cells(["id", "text"]))
    """
    with _opened(str(path)) as (lines, where):
        yield _table(lines, where, wanted)


@contextmanager
def open_texts(
    name: str, column: str | None = None, lines: bool = False, usual: Sequence[str] = ("text",)
) -> Iterator[Iterator[str]]:
    """The texts in `column`, or else in the first of the `usual` ones. It is checked on entry.

    Unless its suffix or its first line shows it to be a table, the file has one text a line.
    """
    options = [column] if column else usual
    with _opened(name) as (source, where):
        is_table = not lines and bool(column or Path(name).suffix.lower() in _TABLES)
        if not (lines or is_table):
            first = list(islice(source, 1))
            source = chain(first, source)
            is_table = bool(sniff(first, [options])[0].n_found)
        if not is_table:
            yield (line.rstrip("\n") for line in source)
            return
        table = _table(source, where, [options])
        found = [option for option in options if table.named([option])]
        if table.names and not found:
            raise InputError(
                f"{where} has no column '{options[0]}'; {table.listing}. Name the column with "
                "--text, or give --lines if every line is a text."
            )
        yield (text for _, [text] in table.cells(found[:1])) if found else iter(())
