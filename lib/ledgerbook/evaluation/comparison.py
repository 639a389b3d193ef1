"""Compares the arms of a sweep on one score, with paired intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ledgerbook.arrays import Integers
from ledgerbook.errors import InputError
from ledgerbook.evaluation.bootstrapping import ONE_SPLIT, draws_for, interval_of, repeats_of
from ledgerbook.evaluation.estimates import Scored, taken
from ledgerbook.evaluation.intervals import Interval, Traced
from ledgerbook.evaluation.labelling import Position
from ledgerbook.evaluation.spread import holm_directions
from ledgerbook.evaluation.summaries import Standing
from ledgerbook.project.ledger import Metric
from ledgerbook.project.own_metrics import is_own


@dataclass(frozen=True)
class Arm:
    """The predictions behind its score. They are `partial` if some folds are missing."""

    name: str
    parameters: Mapping[str, Any]
    metric: Metric
    predictions: list[Scored]
    is_partial: bool


class Compared(NamedTuple):
    """On the rows that all the arms have. The baseline has no `paired` interval."""

    predictions: list[Scored]
    interval: Interval
    paired: Interval | None


def _common_rows(arms: Sequence[Arm]) -> list[str]:
    first, *others = [(arm, list(each.row_ids)) for arm in arms for each in arm.predictions]
    common = set(first[1]).intersection(*(ids for _, ids in others))
    for arm, ids in (first, *others):
        if len(set(ids)) < len(ids):
            raise InputError(f"{arm.name} has a row id twice, so its rows cannot be paired.")
        if not common or (len(ids) > len(common) and not any(x.is_partial for x in arms)):
            raise InputError(
                f"{arm.name} was scored on {len(ids):,} rows, and the arms share only "
                f"{len(common):,}. {ONE_SPLIT}"
            )
    return [row for row in first[1] if row in common]


def _in_order(scored: Scored, row_ids: Sequence[str]) -> Scored:
    if list(scored.row_ids) == row_ids:
        return scored
    places = {row: at for at, row in enumerate(scored.row_ids)}
    return taken(scored, np.array([places[row] for row in row_ids]))


def arguments_of(metric: Metric) -> dict[str, Any]:
    # The ledger has the place of a class, and not its name.
    given = metric.arguments
    is_placed = "label" in given and not is_own(metric.name)
    return given | {"label": Position(given["label"])} if is_placed else given


class Comparison:
    """The arms' scores on the rows that all of them have, and in one set of resamples."""

    def __init__(self, arms: Sequence[Arm], n_resamples: int, seed: int) -> None:
        for arm in arms:
            if arm.metric != arms[0].metric:
                raise InputError(
                    f"{arms[0].name} and {arm.name} used different metrics. Use one for all."
                )
        row_ids = _common_rows(arms)
        self.metric, self.arguments = arms[0].metric.name, arguments_of(arms[0].metric)
        self.sets = {arm.name: [_in_order(x, row_ids) for x in arm.predictions] for arm in arms}
        every = [each for own in self.sets.values() for each in own]
        self.drawn = draws_for(self.metric, every, n_resamples, seed)
        sides = repeats_of(self.metric, self.arguments, list(self.sets.values()), self.drawn)
        self.repeats = dict(zip(self.sets, sides, strict=True))
        self.n_rows = len(row_ids)

    def interval(self, name: str, minus: str | None = None) -> Traced:
        theirs = None if minus is None else self.repeats[minus]
        return interval_of(self.repeats[name], theirs, self.drawn, self.n_rows)

    def _directions(self, first: Any, second: Any) -> Integers:
        """Return the sign of each pair's difference that survives Holm's correction, or 0."""
        names = list(self.repeats)
        if len(first) == 1:  # With nothing to correct for, the interval decides.
            low, high, _ = self.interval(names[first[0]], names[second[0]])
            return np.array([(low > 0) - (high < 0)])
        sides = list(self.repeats.values())
        return holm_directions(sides, first, second, self.drawn.n_units(self.n_rows))

    def against(self, baseline: str) -> dict[str, Traced]:
        """Return the interval of each other arm's difference, with its corrected direction."""
        names = list(self.repeats)
        others = [at for at, name in enumerate(names) if name != baseline]
        if not others:
            return {}
        directions = self._directions(others, [names.index(baseline)] * len(others))
        paired = {names[at]: self.interval(names[at], baseline) for at in others}
        for interval, direction in zip(paired.values(), directions, strict=True):
            interval.direction = int(direction)
        return paired

    def by_arm(self, baseline: str) -> dict[str, Compared]:
        paired = self.against(baseline)
        return {k: Compared(own, self.interval(k), paired.get(k)) for k, own in self.sets.items()}

    def standings(self, better: int) -> dict[str, Standing]:
        """Say how each arm stands to the best. The data pick that, so all pairs are tested."""
        names = list(self.repeats)
        means = better * np.array([each.mean for each in self.repeats.values()])
        first, second = np.triu_indices(len(names), 1)
        differs = np.zeros((len(names), len(names)), bool)
        if len(first):
            differs[first, second] = differs[second, first] = self._directions(first, second) != 0
        is_best = np.isclose(means, means.max(), rtol=1e-12, atol=0)
        is_worse = differs[is_best].any(axis=0)
        return {
            name: Standing.BEST if best else Standing.WORSE if worse else Standing.TIED
            for name, best, worse in zip(names, is_best, is_worse, strict=True)
        }


def compare(arms: Sequence[Arm], baseline: str, n_resamples: int, seed: int) -> dict[str, Compared]:
    return Comparison(arms, n_resamples, seed).by_arm(baseline)
