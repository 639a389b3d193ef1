"""Reads train.csv or test.csv and the files that it names, and finds all that is wrong at once."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from joblib import cpu_count

from ledgerbook.errors import InputError, first_few
from ledgerbook.files import with_retries
from ledgerbook.inputs.tabular.files import open_table

from hms.layout import (
    VOTES,
    WINDOW_SECONDS,
    Kind,
    Unusable,
    decode,
    file_of,
    offset_column,
    rows_between,
)

if TYPE_CHECKING:
    from ledgerbook.cache import Progress

_MOST_ROWS = 8
_MOST_OF_A_KIND = 10


class Faults:
    """Rows are numbered as a spreadsheet shows them, the header being row 1."""

    def __init__(self, table: Path) -> None:
        self._table = table
        self._texts: dict[str, list[str]] = defaultdict(list)
        # For each row that cannot be used, the kind and the text of its first fault.
        self.rows: dict[int, tuple[str, str]] = {}
        # Whether there is a fault that leaving out rows would not mend.
        self.is_fatal = False

    def add(self, kind: str, text: str, rows: Iterable[int] | None = None) -> None:
        """Add a fault. With `rows`, there is one only if there are any."""
        if rows is None:
            self.is_fatal = True
            self._texts[kind].append(text)
        elif numbers := [int(row) for row in rows]:
            word = "rows" if len(numbers) > 1 else "row"
            self._texts[kind].append(f"{text}: {word} {first_few(numbers, _MOST_ROWS)}")
            for number in numbers:
                self.rows.setdefault(number, (kind, text))

    def listed(self) -> str:
        kinds = (first_few(texts, _MOST_OF_A_KIND, "\n  - ") for texts in self._texts.values())
        return "".join(f"\n  - {lines}" for lines in kinds)

    def refuse(self, way_round: str = "") -> None:
        """Raise an error that lists any faults.

        `way_round` is a sentence on how to do without the faulty rows.
        """
        if self._texts:
            fix = "Correct or remove these rows, or get the files again."
            if not self.is_fatal:
                fix = f"{fix} {way_round}".strip()
            raise InputError(
                f"{self._table} and its recordings cannot be used:{self.listed()}\n  {fix}"
            )


def _numbers(cells: pd.Series, column: str, faults: Faults) -> pd.Series:
    values = pd.to_numeric(cells, errors="coerce").astype(float)
    is_whole = not column.endswith("seconds")
    # From 2**53 a float skips whole numbers, so two ids could merge.
    fits = (values.abs() < 2**53) & ((values % 1 == 0) | (not is_whole))
    kind = "a whole number" if is_whole else "a number"
    faults.add("faulty values", f"{column} is not {kind}", cells.index[~fits])
    if column in VOTES:
        faults.add("faulty values", f"{column} is negative", cells.index[values < 0])
    return values.where(fits)


def read_rows(path: Path, columns: list[str], faults: Faults) -> pd.DataFrame:
    """Return the columns as floats, by row number.

    What is absent or no number is NaN, and a fault.
    """

    def read() -> tuple[list[str], dict[int, list[str]]]:
        with open_table(path, [[column] for column in columns]) as table:
            present = [column for column in columns if table.named([column])]
            return present, dict(table.cells(present))

    present, rows = with_retries(read, path)
    if not rows:
        raise InputError(f"{path} has no rows under a header. Get the file again.")
    if absent := [column for column in columns if column not in present]:
        faults.add("columns", f"{path.name} lacks the columns {', '.join(absent)}")
    cells = pd.DataFrame(list(rows.values()), list(rows), present)
    found = {column: _numbers(cells[column].str.strip(), column, faults) for column in present}
    return pd.DataFrame(found, cells.index).reindex(columns=columns)


def _inspect(kind: Kind, path: Path) -> tuple[str, int] | str:
    """Return the file's digest and its length in rows, or what is wrong with it."""
    try:
        content = with_retries(path.read_bytes, path)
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
    progress: "Progress",
) -> pd.Series:
    """Decode every file of this kind that the rows name. Returns each row's file digest."""
    groups = list(rows[offset_column(kind)].groupby(rows[f"{kind}_id"]))
    paths = [file_of(folder, part, kind, int(number)) for number, _ in groups]
    digests = {}
    seconds = WINDOW_SECONDS[kind]
    with ThreadPoolExecutor(cpu_count()) as pool:
        for done, found in enumerate(pool.map(lambda path: _inspect(kind, path), paths)):
            progress(f"checking {kind} files: {done} of {len(paths)}", done, len(paths))
            number, offsets = groups[done]
            name = paths[done].relative_to(folder)
            if isinstance(found, str):
                fault = "missing files" if found == "is missing" else "unusable files"
                faults.add(fault, f"{name} {found}", offsets.index)
                continue
            digests[number], n_rows = found
            offsets = offsets.dropna()
            first, length = rows_between(kind, offsets.to_numpy(), seconds)
            outside = np.asarray(offsets < 0) | (first + length > n_rows)
            lasts = n_rows * seconds / length
            text = f"the {seconds} s from the offset are outside {name}, which has {lasts:g} s"
            faults.add("offsets outside their files", text, offsets.index[outside])
    return rows[f"{kind}_id"].map(digests)
