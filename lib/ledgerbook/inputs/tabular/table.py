"""A table's header and rows, whatever the format. Every cell is text, as it was written."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from ledgerbook import terminal
from ledgerbook.errors import InputError, first_few

TITLE_ROWS = 10
# A row's number in its file, and its cells. A cell that holds a list or an object is None.
Row = tuple[int, Sequence[str | None]]
# For each column that is looked for, the names that it may have.
Wanted = Sequence[Collection[str]]


def folded(name: str) -> str:
    """Return a column's name, regardless of case and of what parts its words."""
    return re.sub(r"[\s_-]+", " ", name.casefold()).strip()


def as_cell(value: object) -> str | None:
    if isinstance(value, list | dict):
        return None
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def is_empty(cells: Sequence[str | None]) -> bool:
    return not any(cell is None or cell.strip() for cell in cells)


class Header(NamedTuple):
    """A row that may be the header: how many wanted names and filled cells it has, and where."""

    n_found: int
    width: int
    number: int
    names: list[str]

    @classmethod
    def absent(cls, width: int) -> "Header":
        return cls(0, width, 0, [str(number + 1) for number in range(width)])


def find_header(rows: Iterator[Row], wanted: Wanted) -> Header:
    """Return the first row with most of the wanted names; failing that, the first of
    several cells.
    """
    best = Header(0, 0, 0, [])
    widest = 0
    for number, cells in islice((row for row in rows if not is_empty(row[1])), TITLE_ROWS + 1):
        names = [(cell or "").strip() for cell in cells]
        own = set(map(folded, names))
        width = sum(map(bool, names))
        n_found = sum(not own.isdisjoint(map(folded, options)) for options in wanted)
        # Below a row that is as wide, one such name is more likely to be data.
        n_found *= n_found == len(wanted) or width > widest
        if (n_found, min(width, 2)) > (best.n_found, min(best.width, 2)):
            best = Header(n_found, width, number, names)
        widest = max(widest, width)
    return best


@dataclass
class Table:
    """`rows` are those under the header, and can be read once. `unit` is what numbers them."""

    where: str
    unit: str
    header: Header
    rows: Iterator[Row]
    delimiter: str | None = None
    # Of the lines read so far, those that go on with a row, and so are none in a spreadsheet.
    continued_lines: list[int] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return self.header.names

    def place(self, number: int) -> str:
        return f"{self.where}, {self.unit} {number}"

    def named(self, options: Collection[str]) -> list[str]:
        return [name for name in self.names if folded(name) in map(folded, options)]

    @property
    def listing(self) -> str:
        names = ", ".join(f"'{name[:40]}'" for name in self.names[:30] if name)
        return f"its columns are {names}" if names else "it is empty"

    def cells(self, columns: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
        """Return the number and the chosen cells of each row. The columns are checked at once."""
        for column in columns:
            if not (found := self.named([column])):
                raise InputError(f"{self.where} has no column '{column}'; {self.listing}.")
            if len(found) > 1:
                raise InputError(f"{self.where} has two columns named '{column}'. Rename one.")
        return self._cells([self.names.index(self.named([column])[0]) for column in columns])

    def _cells(self, places: list[int]) -> Iterator[tuple[int, list[str]]]:
        width = len(self.names)
        # Before the first name stands pandas's index. After it, a text may have spilled over.
        unnamed = [at for at in range(min(places, default=0), width) if not self.names[at]]
        spilled = []
        for number, row in self.rows:
            if not is_empty(row[width:]):
                raise InputError(
                    f"{self.place(number)}: {len(row)} fields under a header of {width}. Put "
                    "quotation marks around a text that holds the delimiter, or name each column."
                )
            # Under several columns an empty line is no row. Under one, it is a blank text.
            if is_empty(row):
                if width == 1:
                    yield number, [row[0] or "" if row else ""] * len(places)
                continue
            if not is_empty([row[at] for at in unnamed if at < len(row)]):
                spilled.append(number)
            chosen = []
            for at in places:
                if at >= len(row):
                    raise InputError(
                        f"{self.place(number)}: the row ends before the column "
                        f"'{self.names[at]}'. Complete it, or quote a text of several lines."
                    )
                if (cell := row[at]) is None:
                    raise InputError(
                        f"{self.place(number)}: '{self.names[at]}' holds a list or an object. "
                        "Give one value."
                    )
                chosen.append(re.sub(r"\r\n?", "\n", cell) if "\r" in cell else cell)
            yield number, chosen
        if spilled:
            terminal.warn(
                f"{self.where}, {self.unit} {first_few(spilled)}: text in a column without a name "
                "is left out. If it belongs to the row's text, move it there."
            )
