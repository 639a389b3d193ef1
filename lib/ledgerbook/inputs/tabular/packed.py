"""Tables in binary files: Parquet and xlsx."""

import math
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile
from pathlib import Path
from typing import Any

from ledgerbook.errors import InputError
from ledgerbook.inputs.tabular.table import Row, Table, Wanted, find_header

_MOST_UNPACKED = 10**9


@contextmanager
def _decoding(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The libraries pass on whatever their own parsers raise.
        cause = str(error).strip().partition("\n")[0][:100]
        raise InputError(f"{path} is not whole {kind} ({cause}). Save it again.") from None


def _require_small(path: Path, unpacked: int) -> None:
    if unpacked > _MOST_UNPACKED:
        raise InputError(f"{path} unpacks to over {_MOST_UNPACKED / 1e9:g} GB. Split it.")


def _as_cell(value: object) -> str | None:
    if isinstance(value, list | dict):
        return None
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def read_parquet(path: Path) -> Table:
    import pyarrow.parquet as pq

    with _decoding(path, "Parquet"):
        file = pq.ParquetFile(path)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        _require_small(path, sum(group.total_byte_size for group in groups))

    def rows() -> Iterator[list[str | None]]:
        with _decoding(path, "Parquet"):
            for batch in file.iter_batches(2048):
                columns = (map(_as_cell, column.to_pylist()) for column in batch.columns)
                yield from map(list, zip(*columns, strict=True))

    return Table(str(path), "row", file.schema_arrow.names, enumerate(rows(), start=1))


def _shown(cell: Any) -> str:
    """As a spreadsheet shows it, where the number 7 in the format 000 is the label 007."""
    from openpyxl.utils.escape import unescape

    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int) and (zeros := re.fullmatch(r"0+(?:\.(0+))?", cell.number_format)):
        return f"{value:0{len(zeros[0])}.{len(zeros[1] or '')}f}"
    return "" if value is None else unescape(str(value))


def _sheets(path: Path, data_only: bool) -> dict[str, Any]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it drops
        book = openpyxl.load_workbook(path, read_only=True, data_only=data_only)
    return {sheet.title: sheet for sheet in book.worksheets}


def _sheet_rows(path: Path, sheet: Any, width: int = 0) -> Iterator[Row]:
    """A formula gives its stored result. With none, it is a text that began with "="."""
    results: Iterator[tuple[int, Any]] | None = None
    with _decoding(path, "xlsx"):
        sheet.reset_dimensions()  # Some programs state them wrongly.
        for number, row in enumerate(sheet.iter_rows(), start=1):
            cells = list(map(_shown, row))
            if any(cell.data_type == "f" for cell in row):
                if results is None:
                    (twin := _sheets(path, data_only=True)[sheet.title]).reset_dimensions()
                    results = enumerate(twin.iter_rows(), start=1)
                pairs = zip(next(x for at, x in results if at == number), cells, strict=True)
                cells = [
                    own if x.value is None and x.data_type == "n" else _shown(x) for x, own in pairs
                ]
            yield number, cells + [""] * (width - len(cells))


def read_workbook(path: Path, wanted: Wanted) -> Table:
    with _decoding(path, "xlsx"), zipfile.ZipFile(path) as archive:
        _require_small(path, sum(member.file_size for member in archive.infolist()))
        sheets = _sheets(path, data_only=False)
        headers = {name: find_header(_sheet_rows(path, x), wanted) for name, x in sheets.items()}
        title = max(headers, key=lambda name: headers[name][:2])
    header = headers[title]
    rivals = [name for name, other in headers.items() if other.n_found == header.n_found]
    if header.n_found and len(rivals) > 1:
        raise InputError(
            f"{path} has such a table in each of the sheets {', '.join(rivals)}. Keep one, or "
            "put their rows together."
        )
    rows = _sheet_rows(path, sheets[title], len(header.names))
    return Table(str(path), "row", header.names, dropwhile(lambda x: x[0] <= header.number, rows))
