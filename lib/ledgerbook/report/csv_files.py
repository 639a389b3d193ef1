"""The ledger and the tables, as files for spreadsheets."""

from collections.abc import Iterable, Mapping

from ledgerbook.project.ledger import Entry
from ledgerbook.spreadsheets import csv_text

_COLUMNS = "key value text low high interval_method description split n status step source basis"


def _row(key: str, entry: Entry) -> list[object]:
    bounds = entry.interval
    interval = [bounds.low, bounds.high, bounds.method] if bounds else [None] * 3
    about = [entry.description, entry.split, entry.n, " ".join(entry.status), entry.step]
    return [key, entry.value, entry.text, *interval, *about, entry.source, entry.basis]


def _with_status(rows: list[list[object]], marks: str) -> list[list[object]]:
    if not (marks and rows):
        return rows
    head, *body = rows
    name = "ledger status" if "status" in map(str.lower, map(str, head)) else "status"
    return [[*head, name], *([*row, marks] for row in body)]


def csv_files(
    ledger: Mapping[str, Entry], tables: Mapping[str, list[list[object]]], marks: Mapping[str, str]
) -> dict[str, str]:
    """Return the files beside the rendered ones, by name.

    `marks` are those of the tables, by their labels.
    """
    entries: list[Iterable[object]] = [_COLUMNS.split(), *(_row(*x) for x in ledger.items())]
    files = {"ledger.csv": csv_text(entries)}
    for label, rows in tables.items():
        files[f"tables/{label}.csv"] = csv_text(_with_status(rows, marks.get(label, "")))
    return files
