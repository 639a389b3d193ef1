"""The rows that a job logs: kept beside its checkpoint while it runs, and then with its results."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ledgerbook.errors import InputError
from ledgerbook.files import write_atomically
from ledgerbook.store.entries import CHECKPOINT, Store
from ledgerbook.store.resuming import progress_of

# In the folder of a finished job, one row to a line.
STORED = "_curves.jsonl"
# Beside a checkpoint. Each line has a `row`, its `job`, and the checkpoint that it came `after`.
RUNNING = "curves.jsonl"
_ALWAYS_COUNTERS = ("epoch", "step")

Row = dict[str, Any]


def read_lines(path: Path) -> list[dict[str, Any]]:
    """Return the JSON object on each line. A last line that a kill cut short is left out."""
    lines = []
    with contextlib.suppress(FileNotFoundError):
        for line in path.read_bytes().split(b"\n")[:-1]:
            with contextlib.suppress(ValueError):
                lines.append(json.loads(line))
    return lines


def as_lines(objects: Iterable[Mapping[str, Any]]) -> str:
    return "".join(f"{json.dumps(each)}\n" for each in objects)


def plain_row(values: Mapping[str, Any]) -> Row:
    """Return the row with Python's own numbers in place of NumPy's and the frameworks'."""
    if not values:
        raise InputError("Give work.log some values by name, as in work.log(epoch=3, loss=0.41).")
    row = {}
    for name, value in values.items():
        if not hasattr(value, "item") and hasattr(value, "numpy"):  # It is TensorFlow's.
            value = value.numpy()
        with contextlib.suppress(AttributeError, ValueError, RuntimeError):
            value = value.item()
        if not isinstance(value, int | float | str | None):
            raise InputError(
                f"work.log takes one number or text for each name, and `{name}` is of the type "
                f"{type(value).__name__}. Log its mean, or save it in work.folder."
            )
        row[name] = value
    return row


def counters_of(row: Row) -> Row:
    """Return what says where in training a row belongs: its first run of values that are no floats.

    An epoch or a step may be a float even so.
    """

    def counts(name: str) -> bool:
        return name in _ALWAYS_COUNTERS or isinstance(row[name], int | str)

    return {name: row[name] for name in takewhile(counts, dropwhile(lambda x: not counts(x), row))}


def described(row: Row) -> str:
    texts = {name: f"{x:.4g}" if isinstance(x, float) else x for name, x in row.items()}
    return ", ".join(f"{name} {text}" for name, text in texts.items())


def _place(row: Row) -> tuple[list[str], Row]:
    return list(row), counters_of(row)


class Log:
    """The rows of one job, with those of the attempt from whose checkpoint it goes on.

    That attempt may have logged past its checkpoint. So if the first new row repeats an old one,
    that is dropped with all that followed it.
    """

    def __init__(self, resume: Path, title: str) -> None:
        self._resume = resume
        self._path = resume / RUNNING
        self._title = title
        self._lines = read_lines(self._path) if (resume / CHECKPOINT).exists() else []
        self._resumed_at = progress_of(resume) if self._lines else None
        self._rewrite()

    @property
    def rows(self) -> list[Row]:
        return [dict(line["row"]) for line in self._lines]

    def _rewrite(self) -> None:
        if self._lines:
            write_atomically(self._path, as_lines(self._lines))
        else:
            self._path.unlink(missing_ok=True)

    def _repeated(self, row: Row) -> int | None:
        """Return the index of the old row that this one repeats."""
        lines = self._lines
        alike = [index for index, line in enumerate(lines) if _place(line["row"]) == _place(row)]
        unsaved = [index for index in alike if lines[index].get("after") == self._resumed_at]
        # A job that could not use its checkpoint goes further back, most often to its start.
        equal = [index for index in alike if counters_of(row) and lines[index]["row"] == row]
        start = alike if alike == [0] and counters_of(row) else []
        return next(iter(unsaved or equal or start), None)

    def add(self, row: Row) -> None:
        if self._resumed_at is not None and (index := self._repeated(row)) is not None:
            del self._lines[index:]
            self._rewrite()
        self._resumed_at = None
        self._lines.append({"job": self._title, "after": progress_of(self._resume), "row": row})
        with self._path.open("a", encoding="utf-8") as file:
            file.write(as_lines(self._lines[-1:]))

    def store(self, folder: Path) -> None:
        if self._lines:
            (folder / STORED).write_text(as_lines(self.rows), encoding="utf-8")


def by_job(lines: Iterable[Mapping[str, Any]]) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for line in lines:
        found.setdefault(line["job"], []).append(line["row"])
    return found


def _is_running(resume: Path) -> bool:
    try:
        with FileLock(resume.with_suffix(".lock"), timeout=0):
            return False
    except Timeout:
        return True


def running_lines(store: Store) -> Iterator[dict[str, Any]]:
    """Yield what has been logged by the jobs that are running on the store."""
    for path in sorted(store.root.glob(f"_drafts/*.resume/{RUNNING}")):
        if _is_running(path.parent):
            yield from read_lines(path)
