"""The ledger and the tables, as files for spreadsheets and LaTeX."""

from collections.abc import Iterable, Mapping

from ledgerbook.project.ledger import Entry, marks_of
from ledgerbook.spreadsheets import csv_text

_COLUMNS = "key value text low high interval_method description split n status step source basis"
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "-": "{-}"}
    | {"−": r"\ensuremath{-}", "±": r"\ensuremath{\pm}", "×": r"\ensuremath{\times}"}
)
_PREAMBLE = r"""% From ledgerbook. After \input{ledger}, use \ledger{KEY} or \ledgerinterval{KEY}.
\providecommand{\ledger}[1]{\ifcsname ledger:\detokenize{#1}\endcsname
  \csname ledger:\detokenize{#1}\expandafter\endcsname
  \else\PackageError{ledger}{The ledger has no \detokenize{#1}}{}\fi}
\providecommand{\ledgerinterval}[1]{\ledger{#1 interval}}
% This follows each value that is not complete.
\providecommand{\ledgermark}[1]{\textnormal{~[#1]}}
"""


def _row(key: str, entry: Entry) -> list[object]:
    bounds = entry.interval
    interval = [bounds.low, bounds.high, bounds.method] if bounds else [None] * 3
    about = [entry.description, entry.split, entry.n, " ".join(entry.status), entry.step]
    return [key, entry.value, entry.text, *interval, *about, entry.source, entry.basis]


def _macros(ledger: Mapping[str, Entry]) -> str:
    texts = {key: (entry.text, entry) for key, entry in ledger.items()}
    texts |= {f"{key} interval": (x.interval.text, x) for key, x in ledger.items() if x.interval}
    lines = []
    for name, (text, entry) in sorted(texts.items()):
        marks = marks_of(entry.status)
        body = text.translate(_LATEX) + (f"\\ledgermark{{{marks}}}" if marks else "")
        lines.append(f"\\expandafter\\def\\csname ledger:{name}\\endcsname{{{body}}}\n")
    return _PREAMBLE + "".join(lines)


def _with_status(rows: list[list[object]], marks: str) -> list[list[object]]:
    if not (marks and rows):
        return rows
    head, *body = rows
    name = "ledger status" if "status" in map(str.lower, map(str, head)) else "status"
    return [[*head, name], *([*row, marks] for row in body)]


def exports(
    ledger: Mapping[str, Entry], tables: Mapping[str, list[list[object]]], marks: Mapping[str, str]
) -> dict[str, str]:
    """Return the files beside the rendered ones, by name.

    `marks` are those of the tables, by their labels.
    """
    entries: list[Iterable[object]] = [_COLUMNS.split(), *(_row(*x) for x in ledger.items())]
    files = {"ledger.csv": csv_text(entries), "ledger.tex": _macros(ledger)}
    for label, rows in tables.items():
        files[f"tables/{label}.csv"] = csv_text(_with_status(rows, marks.get(label, "")))
    return files
