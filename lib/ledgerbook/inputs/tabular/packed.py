"""Tables in binary files: Parquet and xlsx."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, dropwhile
from pathlib import Path
from typing import Any

from ledgerbook.errors import InputError
from ledgerbook.inputs.tabular.table import Header, Row, Table, Wanted, as_cell, find_header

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


def require_small_unpacked(path: Path, unpacked: int) -> None:
    if unpacked > _MOST_UNPACKED:
        raise InputError(f"{path} unpacks to over {_MOST_UNPACKED / 1e9:g} GB. Split it.")


def read_parquet(path: Path) -> Table:
    """Read a Parquet file.

    A value that repeats is stored once, so only decoding shows the file's real size.
    """
    import pyarrow.parquet as pq

    with _decoding(path, "Parquet"):
        file = pq.ParquetFile(path)
        sizes = [file.metadata.row_group(x).total_byte_size for x in range(file.num_row_groups)]
        require_small_unpacked(path, sum(sizes))
        # No row is larger than its group, so a batch stays well under the limit.
        at_once = max(1, min(2048, _MOST_UNPACKED // 4 // max([1, *sizes])))
        for unpacked in accumulate(batch.nbytes for batch in file.iter_batches(at_once)):
            require_small_unpacked(path, unpacked)

    def rows() -> Iterator[list[str | None]]:
        with _decoding(path, "Parquet"):
            for batch in file.iter_batches(at_once):
                columns = (map(as_cell, column.to_pylist()) for column in batch.columns)
                yield from map(list, zip(*columns, strict=True))

    header = Header(0, 0, 0, file.schema_arrow.names)
    return Table(str(path), "row", header, enumerate(rows(), start=1))


def _shown(cell: Any) -> str:
    """Return the cell as a spreadsheet shows it, where the number 7 in the format 000 is the label
    007.
    """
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
    # A formula gives its stored result. With none, it is a text that began with "=".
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


def read_workbook(path: Path, wanted: Wanted | None) -> Table:
    with _decoding(path, "xlsx"), zipfile.ZipFile(path) as archive:
        require_small_unpacked(path, sum(member.file_size for member in archive.infolist()))
        sheets = _sheets(path, data_only=False)
        headers = {x: find_header(_sheet_rows(path, sheets[x]), wanted or []) for x in sheets}
        title = max(headers, key=lambda name: headers[name][:2])
    header = headers[title]
    rivals = [x for x, other in headers.items() if other.width and other.n_found == header.n_found]
    if (header.n_found or not wanted) and len(rivals) > 1:
        raise InputError(
            f"{path} has such a table in each of the sheets {', '.join(rivals)}. Keep one, or "
            "put their rows together."
        )
    header = header if wanted else Header.absent(len(header.names))
    rows = _sheet_rows(path, sheets[title], len(header.names))
    return Table(str(path), "row", header, dropwhile(lambda x: x[0] <= header.number, rows))
