"""Compares the arms of a sweep on one score, with paired intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ledgerbook.errors import InputError
from ledgerbook.evaluation.bootstrapping import draws_for, resampled
from ledgerbook.evaluation.estimates import Scored, taken
from ledgerbook.evaluation.intervals import Interval, drawn_interval
from ledgerbook.evaluation.metrics import scorer
from ledgerbook.project.ledger import Metric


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
                f"{len(common):,}. Score all of them on the same rows."
            )
    return [row for row in first[1] if row in common]


def _in_order(scored: Scored, row_ids: Sequence[str]) -> Scored:
    places = {row: at for at, row in enumerate(scored.row_ids)}
    return taken(scored, np.array([places[row] for row in row_ids]))


def compare(arms: Sequence[Arm], baseline: str, n_resamples: int, seed: int) -> dict[str, Compared]:
    for arm in arms:
        if arm.metric != arms[0].metric:
            raise InputError(
                f"{arms[0].name} and {arm.name} scored it by different metrics. Use one for all."
            )
    row_ids = _common_rows(arms)
    sets = {arm.name: [_in_order(each, row_ids) for each in arm.predictions] for arm in arms}
    drawn = draws_for([each for own in sets.values() for each in own], n_resamples, seed)
    score = scorer(arms[0].metric.name, arms[0].metric.arguments)
    values = {name: resampled(score, own, drawn) for name, own in sets.items()}
    compared = {}
    for name, own in sets.items():
        paired = drawn_interval(values[name] - values[baseline], drawn, "paired bootstrap")
        interval = drawn_interval(values[name], drawn, "bootstrap")
        compared[name] = Compared(own, interval, None if name == baseline else paired)
    return compared
