"""The numbers that a notebook's cells printed or held, now and in the results before."""

import html
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from ledgerbook.files import Versioned, read_record, write_record
from ledgerbook.project.fingerprints import code_digest
from ledgerbook.project.ledger import Entry
from ledgerbook.project.notebooks import Notebook, read_notebook
from ledgerbook.project.records import NOTEBOOK, VALUES, Values
from ledgerbook.project.variables import VARIABLES, Variables
from ledgerbook.store.progress import ASIDE

_NUMBER = re.compile(
    r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d+)?"
    r"(?!\.?\d|[KkMB]\b|th\b)(?: ?%)?"  # As in $120K, that is part of a name.
)
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|.*\r(?!\n)")
# Versions of NumPy and pandas print one result with or without these.
_OF_TYPES = re.compile(r"\bnp\.\w+\(|\b(array|tensor)\(|dtype[=:] ?\S+")
_MOST_A_CELL = 2000


class Number(NamedTuple):
    """It is the `nth` of those in its cell whose lines have the same `words`.

    For a variable or a score, the words are its name or key, and `is_value` is true.
    """

    text: str
    words: str
    nth: int = 0
    is_value: bool = False
    is_score: bool = False

    @property
    def value(self) -> float:
        return float(self.text.replace(",", "").rstrip(" %"))

    @property
    def is_percent(self) -> bool:
        return self.text.endswith("%")

    @property
    def places(self) -> int:
        """Return to how many decimal places it is given."""
        digits, _, power = self.text.lower().rstrip(" %").partition("e")
        return max(len(digits.partition(".")[2]) - int(power or 0), -sys.float_info.max_10_exp)

    def scale_to(self, typed: "Number") -> float | None:
        """Return the factor with which it rounds to the typed number, if one does."""
        scales = [1.0]
        if typed.is_percent and not self.is_percent:
            scales = [100.0, 1.0] if "." in self.text else [100.0] if self.value in (0, 1) else []
        elif self.is_percent and not typed.is_percent:
            scales = [0.01, 1.0] if "." in typed.text else []
        return next((x for x in scales if self.rounds_to(typed, x)), None)

    def rounds_to(self, typed: "Number", scale: float) -> bool:
        """A number that is typed without a sign may be the size of a negative one."""
        value = self.value if typed.value < 0 else abs(self.value)
        return abs(value * scale - typed.value) <= 0.5001 * 10.0**-typed.places


class CellNumbers(BaseModel):
    """Those of one execution of a cell. `code` is the digest of what was executed."""

    id: str
    code: str
    numbers: list[Number]


class _Earlier(Versioned):
    cells: list[CellNumbers]


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W\d_][^\W_]*", text.lower())


def _text_of(output: Mapping[str, Any]) -> str:
    data = {kind: "".join(x) for kind, x in output.get("data", {}).items() if "text/" in kind}
    if "<table" in (page := data.get("text/html", "")) and "<td" in page:
        page = " ".join(re.sub(r"(?s)<(style|script).*?</\1>", "", page).split())
        return html.unescape(re.sub(r"<[^>]*>", " ", page.replace("</tr>", "\n")))
    if output.get("name") == "stdout":
        return "".join(output["text"])
    text = data.get("text/markdown") or data.get("text/plain", "")
    return "" if text.startswith(("<", "[<", "Text(")) else text


def _printed(outputs: Iterable[Mapping[str, Any]]) -> list[Number]:
    own = (output for output in outputs if ASIDE not in output.get("metadata", ()))
    # A stream may be cut into several outputs in the middle of a line.
    text = "".join(_text_of(x) + "\n" * ("data" in x) for x in own)
    seen: Counter[str] = Counter()
    numbers = []
    for line in _OF_TYPES.sub(" ", _ESCAPES.sub("", text)).splitlines():
        words = " ".join(words_of(_NUMBER.sub(" ", line)))
        for found in _NUMBER.findall(line):
            if len(found) < 30 and not re.search(r"[eE][-+]?\d{3}", found):
                numbers.append(Number(found, words, seen[words]))
                seen[words] += 1
    half = _MOST_A_CELL // 2
    return numbers if len(numbers) <= _MOST_A_CELL else numbers[:half] + numbers[-half:]


def _held(cell: str, variables: Variables, entries: Mapping[str, Entry]) -> Iterator[Number]:
    for name, held in ((name, x[cell]) for name, x in variables.changes.items() if cell in x):
        if held.value is not None and not isinstance(held.value, bool):
            yield Number(repr(held.value), name, is_value=True, is_score=bool(held.score))
    for key, entry in entries.items():
        if entry.cell == cell and not entry.variable:
            name = key.removeprefix(f"{entry.step}.")
            yield Number(repr(entry.value), name, is_value=True, is_score=True)


def numbers_of(
    notebook: Notebook, variables: Variables | None = None, entries: Iterable[Any] = ()
) -> list[CellNumbers]:
    """Return those of each code cell. `entries` are the step's keys, each with its entry."""
    variables, ledger = variables or Variables(), dict(entries)
    return [
        CellNumbers(
            id=cell.id,
            code=code_digest(cell.source),
            numbers=[*_printed(cell.outputs), *_held(cell.id, variables, ledger)],
        )
        for cell in notebook.cells
        if cell.is_executed
    ]


def _file(run_folder: Path, step: str) -> Path:
    return run_folder / "_earlier" / f"{step}.json"


def earlier_numbers(run_folder: Path, step: str) -> list[CellNumbers]:
    """Return what `remember_numbers` has kept, the latest first."""
    earlier = read_record(_file(run_folder, step), _Earlier)
    return earlier.cells if earlier else []


def _in_prose(notebook: Notebook) -> Sequence[Number]:
    prose = "\n".join(cell.source for cell in notebook.cells if cell.kind == "markdown")
    found = {x for text in (prose, prose.replace(",", ".")) for x in _NUMBER.findall(text)}
    digits = {x.rstrip(" %") for x in found if len(x) < 30 and not re.search(r"[eE].?\d{3}", x)}
    return [Number(text + sign, "") for text in digits for sign in ("", "%")]


def remember_numbers(run_folder: Path, step: str, notebook: Notebook) -> None:
    """Before a step's result is replaced, keep those of its numbers that the prose may repeat.

    Those that the author saved in the notebook are kept too, since the next save replaces them.
    """
    versions = []
    if values := read_record((result := run_folder / step) / VALUES, Values):
        variables = read_record(result / VARIABLES, Variables)
        if (result / NOTEBOOK).is_file():
            executed = read_notebook(result / NOTEBOOK)
            versions += numbers_of(executed, variables, values.entries.items())
    versions += [*numbers_of(notebook), *earlier_numbers(run_folder, step)]
    by_places: dict[int, dict[float, list[str]]] = {}
    for typed in _in_prose(notebook):
        by_places.setdefault(typed.places, {}).setdefault(abs(typed.value), []).append(typed.text)
    covered: set[tuple[str, str, str]] = set()
    kept = []
    for cell in versions:
        repeated = {
            (cell.id, number.words, text)
            for number in cell.numbers
            for places, typed_ones in by_places.items()
            for scale in (1, 100, 0.01)
            for nudge in (1 - 1e-9, 1 + 1e-9)
            for text in typed_ones.get(round(abs(number.value) * scale * nudge, places), ())
        }
        if repeated - covered:
            kept.append(cell)
            covered |= repeated
    write_record(_file(run_folder, step), _Earlier(cells=kept))
