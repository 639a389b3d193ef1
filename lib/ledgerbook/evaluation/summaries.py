"""A cell of the table that ranks settings: a mean over seeds, and how it stands to the best."""

from dataclasses import dataclass
from enum import StrEnum

from ledgerbook.project.ledger import format_value

# Under this name a frame's `attrs` have the note that `table` prints beneath it.
NOTE = "note"
TIED_MARK = "†"


class Standing(StrEnum):
    BEST = "is the best"
    TIED = "cannot be told apart from the best"
    WORSE = "is worse than the best"


@dataclass(frozen=True)
class Summary:
    """`scores` are those of the seeds. A single one has no standard `deviation`."""

    mean: float
    deviation: float | None
    scores: tuple[float, ...]
    standing: Standing
    style: str | None = None

    def text(self, style: str | None = None) -> str:
        numbers = [x for x in (self.mean, self.deviation) if x is not None]
        words = " ± ".join(format_value(x, style or self.style) for x in numbers)
        return words + TIED_MARK * (self.standing is Standing.TIED)

    def __str__(self) -> str:
        return self.text()

    def __float__(self) -> float:
        return self.mean
