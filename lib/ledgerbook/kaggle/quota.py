"""How many runs the week's GPU time allows, and how long each may be."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ledgerbook.errors import OutOfTimeError
from ledgerbook.kaggle.client import Quota
from ledgerbook.kaggle.pushes import Pushed
from ledgerbook.store.progress import duration

# A shorter run would spend too much of its time on installing and on reading the data.
_SHORTEST_SECONDS = 3600


def with_packing(budget: float) -> float:
    """Return how long a run with that budget may take in all."""
    return budget + min(budget / 20, 900)


def hours(seconds: float) -> str:
    return f"{max(seconds, 0) / 3600:.1f} h"


@dataclass(frozen=True)
class Allowance:
    """`left` is in seconds, without what running notebooks may yet take."""

    left: float
    quota: Quota

    @classmethod
    def of(cls, quota: Quota, running: Sequence[Pushed]) -> Self:
        ours = sum(max(x.began + x.gpu_seconds - time.time(), 0) for x in running)
        return cls(quota.unused - max(quota.reserved, ours), quota)

    def __str__(self) -> str:
        text = f"{hours(self.left)} of GPU quota is left"
        if reserved := self.quota.unused - self.left:
            text += f", beside {hours(reserved)} that running notebooks have reserved"
        if returns := self.quota.returns:
            return f"{text}. It returns on {returns.astimezone():%A, %Y-%m-%d, at %H:%M %Z}."
        return f"{text}. It returns within a week."

    def budget_each(self, n_runs: int, budget: float, least: float) -> float | None:
        """Return the budget of each of so many runs, or None if that is less than the `least`."""
        each = min(budget, self.left / n_runs - (with_packing(budget) - budget))
        return each if each >= least else None

    def refusal(self, least: float) -> OutOfTimeError:
        return OutOfTimeError(
            f"The quota is too short for a run of {duration(least)}: {self} Repeat the command "
            "then, and it goes on from what is done. To use less, give a shorter --time-budget, "
            "or add --no-gpu."
        )


def least_budget(budget: float, expected: float | None, can_resume: bool) -> float:
    """Return the shortest budget that is worth a run, for work of the `expected` length."""
    if expected is None:
        return min(budget, _SHORTEST_SECONDS)
    whole = 1.5 * expected + 600
    return min(budget, whole, _SHORTEST_SECONDS) if can_resume else min(budget, whole)
