"""Reads train.csv or test.csv and the files that it names, and finds all that is wrong at once."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import cpu_count

from ledgerbook.errors import InputError
from ledgerbook.hms.layout import (
    VOTES,
    WINDOW_SECONDS,
    Kind,
    Unusable,
    decode,
    file_of,
    offset_column,
    rows_between,
)
from ledgerbook.tabular.files import open_table

_MOST_ROWS, _MOST_OF_A_KIND = 8, 10


class Faults:
    """Rows are numbered as a spreadsheet shows them, the header being row 1."""

    def __init__(self, table: Path) -> None:
        self._table = table
        self._found: dict[str, list[str]] = defaultdict(list)

    def add(self, kind: str, text: str, rows: Iterable[int] | None = None) -> None:
        """With `rows`, there is a fault only if there are any."""
        numbers = [] if rows is None else [str(row) for row in rows]
        if numbers or rows is None:
            more = len(numbers) - _MOST_ROWS
            shown = ", ".join(numbers[:_MOST_ROWS]) + (f" and {more} more" if more > 0 else "")
            where = f": row{'s' * (len(numbers) > 1)} {shown}" if numbers else ""
            self._found[kind].append(text + where)

    def refuse(self) -> None:
        lines = []
        for kind, texts in self._found.items():
            more = len(texts) - _MOST_OF_A_KIND
            lines += texts[:_MOST_OF_A_KIND] + [f"and {more} more {kind}"] * (more > 0)
        if lines:
            listed = "".join(f"\n  - {line}" for line in lines)
            raise InputError(
                f"{self._table} and its recordings cannot be used:{listed}\n"
                "  Correct or remove these rows, or get the files again."
            )


def _numbers(cells: pd.Series, column: str, faults: Faults) -> pd.Series:
    values = pd.to_numeric(cells, errors="coerce").astype(float)
    is_whole = not column.endswith("seconds")
    # From 2**53 a float skips whole numbers, so two ids could merge.
    fits = (values.abs() < 2**53) & ((values % 1 == 0) | (not is_whole))
    kind = "a whole number" if is_whole else "a number"
    faults.add("columns", f"{column} is not {kind}", cells.index[~fits])
    if column in VOTES:
        faults.add("columns", f"{column} is negative", cells.index[values < 0])
    return values.where(fits)


def read_rows(path: Path, columns: list[str], faults: Faults) -> pd.DataFrame:
    """The columns as floats, by row number. What is absent or no number is NaN, and a fault."""
    with open_table(path, [[column] for column in columns]) as table:
        present = [column for column in columns if table.named([column])]
        rows = dict(table.cells(present))
    if not rows:
        raise InputError(f"{path} has no rows under a header. Get the file again.")
    if absent := [column for column in columns if column not in present]:
        faults.add("columns", f"{path.name} lacks the columns {', '.join(absent)}")
    cells = pd.DataFrame(list(rows.values()), list(rows), present)
    found = {column: _numbers(cells[column].str.strip(), column, faults) for column in present}
    return pd.DataFrame(found, cells.index).reindex(columns=columns)


def _inspect(kind: Kind, path: Path) -> tuple[str, int] | str:
    """The file's digest and its length in rows, or what is wrong with it."""
    try:
        content = path.read_bytes()
        return hashlib.sha256(content).hexdigest(), decode(kind, content).shape[1]
    except FileNotFoundError:
        return "is missing"
    except OSError as error:
        return f"is unreadable ({error.strerror})"
    except Unusable as error:
        return str(error)


def check_files(
    folder: Path,
    part: str,
    kind: Kind,
    rows: pd.DataFrame,
    faults: Faults,
    tick: Callable[[str, int, int], None],
) -> pd.Series:
    """Decode every file of this kind that the rows name. Returns each row's file digest."""
    groups = list(rows[offset_column(kind)].groupby(rows[f"{kind}_id"]))
    paths = [file_of(folder, part, kind, int(number)) for number, _ in groups]
    digests, seconds = {}, WINDOW_SECONDS[kind]
    with ThreadPoolExecutor(cpu_count()) as pool:
        for done, found in enumerate(pool.map(lambda path: _inspect(kind, path), paths)):
            tick(f"checking {kind} files: {done} of {len(paths)}", done, len(paths))
            (number, offsets), name = groups[done], paths[done].relative_to(folder)
            if isinstance(found, str):
                fault = "missing files" if found == "is missing" else "unusable files"
                faults.add(fault, f"{name} {found}", offsets.index)
                continue
            digests[number], offsets = found[0], offsets.dropna()
            first, length = rows_between(kind, offsets.to_numpy(), seconds)
            outside = np.asarray(offsets < 0) | (first + length > found[1])
            lasts = found[1] * seconds / length
            text = f"the {seconds} s from the offset are outside {name}, which has {lasts:g} s"
            faults.add("files with offsets outside them", text, offsets.index[outside])
    return rows[f"{kind}_id"].map(digests)
