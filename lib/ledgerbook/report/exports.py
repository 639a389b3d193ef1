"""The ledger and the tables, as files for spreadsheets and LaTeX."""

from collections.abc import Iterable, Mapping

from ledgerbook.project.ledger import Entry
from ledgerbook.spreadsheets import csv_text

_COLUMNS = "key value text low high interval_method description split n status step source"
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
"""


def _row(key: str, entry: Entry) -> list[object]:
    bounds = entry.interval
    interval = [bounds.low, bounds.high, bounds.method] if bounds else [None] * 3
    about = [entry.description, entry.split, entry.n, " ".join(entry.status), entry.step]
    return [key, entry.value, entry.text, *interval, *about, entry.source]


def _macros(ledger: Mapping[str, Entry]) -> str:
    texts = {key: entry.text for key, entry in ledger.items()}
    texts |= {f"{key} interval": x.interval.text for key, x in ledger.items() if x.interval}
    return _PREAMBLE + "".join(
        f"\\expandafter\\def\\csname ledger:{name}\\endcsname{{{text.translate(_LATEX)}}}\n"
        for name, text in sorted(texts.items())
    )


def exports(
    ledger: Mapping[str, Entry], tables: Mapping[str, list[list[object]]]
) -> dict[str, str]:
    """By name, beside the rendered files."""
    entries: list[Iterable[object]] = [_COLUMNS.split(), *(_row(*x) for x in ledger.items())]
    files = {"ledger.csv": csv_text(entries), "ledger.tex": _macros(ledger)}
    return files | {f"tables/{label}.csv": csv_text(rows) for label, rows in tables.items()}
