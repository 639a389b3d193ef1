"""Ties each number that is typed in an adopted notebook to the result that it repeats."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import BaseModel

from ledgerbook.files import Versioned
from ledgerbook.project.fingerprints import code_digest
from ledgerbook.project.notebooks import Cell
from ledgerbook.project.printed_numbers import CellNumbers, Number, words_of
from ledgerbook.report.prose.typed import Typed, typed_in

# In a snapshot's folder of a step, this has its ties, since not all that they rest on is there.
TIES = "_ties.json"
# Code cells are counted upward from the sentence. The one under it comes after the second above.
_JUST_BELOW = 2.5
_FAR_BELOW = 1000
# By a number's significant digits, how far away its result may be. Longer ones reach every cell,
# and three digits reach every score, since a closing summary repeats those.
_REACH = {1: 1, 2: 1, 3: _JUST_BELOW}
# Unless words connect them, a tie must be this much likelier than a coincidence.
_ODDS = 20
_FILLERS = set("a an and are as at be by for in is it of on or the to was we with".split())  # noqa: SIM905


class Tie(BaseModel):
    """A typed number, which is the `nth` of its cell.

    Attributes:
        source: The id of the cell whose result it repeats, or None if it matches nothing.
        was: That result, as it was printed or held.
        now: What has taken its place, if the sentence no longer fits. It may be empty.
        name: The variable or the score that the result is, if it was not only printed.
    """

    cell: str
    nth: int
    typed: str
    sentence: str
    source: str | None = None
    was: str = ""
    now: str | None = None
    name: str | None = None


class Ties(Versioned):
    all: list[Tie]


class _Match(NamedTuple):
    """Of several, the one with the lowest `rank` is meant."""

    rank: tuple[float, int, bool]
    cell: Cell
    numbers: CellNumbers
    number: Number
    scale: float


def significant_digits(typed: Number) -> int:
    digits = re.sub(r"[eE].*|[^\d.]", "", typed.text)
    return max(len(digits.replace(".", "").lstrip("0") if "." in digits else digits.strip("0")), 1)


def _agree(first: _Match, second: _Match) -> bool:
    """Return whether they may be one result, printed to different lengths."""
    gap = abs(first.number.value * first.scale - second.number.value * second.scale)
    return gap <= max(0.5001 * 10.0**-x.number.places * x.scale for x in (first, second))


def _is_in_code(typed: Number, code: str) -> bool:
    constants = {float(x) for x in re.findall(r"(?<![\w.])\d*\.?\d+(?![\w.])", code)}
    return bool(constants & {typed.value, typed.value / 100 if typed.is_percent else None})


@dataclass
class Tier:
    """`cells` are today's. `before` has the numbers that they gave earlier, or were saved with."""

    cells: Sequence[Cell]
    current: Sequence[CellNumbers]
    before: Sequence[CellNumbers]

    def __post_init__(self) -> None:
        self._code = [cell for cell in self.cells if cell.kind == "code" and cell.runs]
        self._known = [(x, cell) for x in (*self.current, *self.before) if (cell := self._cell(x))]

    def _cell(self, numbers: CellNumbers) -> Cell | None:
        """A cell that was saved without an id gets another when one is put in above it."""
        alike = [x for x in self._code if code_digest(x.source) == numbers.code]
        return next(iter([x for x in alike or self._code if x.id == numbers.id] or alike), None)

    def _distance(self, prose: Cell, cell: Cell) -> float:
        low, high = sorted([prose.number, cell.number])
        n_cells = sum(low <= x.number <= high for x in self._code)
        if cell.number < prose.number:
            return n_cells
        return _JUST_BELOW if n_cells == 1 else _FAR_BELOW + n_cells

    def _matches(self, prose: Cell, typed: Number, sentence: str) -> Iterator[_Match]:
        n_digits = significant_digits(typed)
        words = set(words_of(sentence)) - _FILLERS
        for numbers, cell in self._known:
            distance = self._distance(prose, cell)
            is_near = distance <= _REACH.get(n_digits, distance)
            for number in numbers.numbers:
                is_in_reach = is_near or (number.is_score and n_digits > 2)
                if not is_in_reach or (scale := number.scale_to(typed)) is None:
                    continue
                is_exact = abs(abs(number.value) * scale - abs(typed.value)) < 1e-9
                is_a_setting = n_digits < 3 and _is_in_code(typed, cell.code)
                if not is_exact and (n_digits == 1 or is_a_setting):
                    continue
                shared = len(words.intersection(words_of(number.words)))
                rivals = {x.value for x in numbers.numbers if x.is_value == number.is_value}
                if (
                    n_digits == 1
                    and len({x.value for x in numbers.numbers if x.scale_to(typed)}) > 1
                ):
                    continue  # It may be any of those, rounded.
                if shared or len(rivals) * _ODDS <= 10 ** max(n_digits, 2):
                    yield _Match((distance, -shared, not is_exact), cell, numbers, number, scale)

    def _successor(self, match: _Match, typed: Number) -> str | None:
        """Return what stands in the place of an earlier result, or None if that still fits."""
        old = match.number
        today = [x for each in self.current if each.id == match.cell.id for x in each.numbers]
        alike = [x for x in today if x.is_value == old.is_value]
        same = [x for x in alike if (x.words, x.nth) == (old.words, old.nth)]
        # A new call renumbers the scores after it.
        is_moved = old.is_score and any(x.is_score and x.text == old.text for x in today)
        if is_moved or (not same and any(x.scale_to(typed) for x in today)):
            return None
        earlier = [x for x in match.numbers.numbers if x.is_value == old.is_value]
        if not (same or old.is_value) and len(alike) == len(earlier):
            same = [alike[earlier.index(old)]]
        for new in same:
            fits = new.rounds_to(typed, match.scale) and new.value * old.value >= 0
            return None if fits else new.text
        return ""

    def _tie(self, prose: Cell, nth: int, typed: Typed) -> Tie:
        tie = Tie(
            cell=prose.id,
            nth=nth,
            typed="−" * typed.is_negative + typed.text,
            sentence=typed.sentence,
        )
        matches = list(self._matches(prose, typed.number, typed.sentence))
        if not matches:
            return tie
        best = [x for x in matches if x.rank == min(match.rank for match in matches)]
        # The current result comes first, and a printed number before a variable.
        best = [x for x in best if x.numbers is best[0].numbers]
        if not all(_agree(best[0], other) for other in best):
            return tie
        is_current = any(best[0].numbers is each for each in self.current)
        successors = [None if is_current else self._successor(x, typed.number) for x in best]
        chosen = successors.index(None) if None in successors else 0
        number = best[chosen].number
        tie.source, tie.was, tie.now = best[chosen].cell.id, number.text, successors[chosen]
        tie.name = number.words if number.is_value else None
        return tie

    def ties(self, prose: Cell) -> list[Tie]:
        """Return one for each number of the cell, but for a year that matches nothing."""
        found = [(x, self._tie(prose, nth, x)) for nth, x in enumerate(typed_in(prose.source))]
        return [tie for typed, tie in found if tie.source or not typed.may_be_year]
