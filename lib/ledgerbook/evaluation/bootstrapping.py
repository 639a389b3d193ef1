"""A bootstrap interval for any metric, by scoring each resample."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ledgerbook.arrays import Floats, Integers
from ledgerbook.errors import InputError
from ledgerbook.evaluation.estimates import Scored, taken, true_values
from ledgerbook.evaluation.intervals import Interval, drawn_interval
from ledgerbook.evaluation.metrics import Named, as_list, scorer
from ledgerbook.evaluation.resamples import Drawn, by_group, row_draws

__all__ = ["bootstrap_interval"]


def _require_paired(sets: Sequence[Scored]) -> None:
    first = sets[0]
    for other in sets[1:]:
        is_same = (
            list(other.row_ids) == list(first.row_ids)
            and np.array_equal(true_values(other), true_values(first))
            and np.array_equal(other.groups, first.groups)  # type: ignore[arg-type]
        )
        if not is_same:
            raise InputError(
                "A paired bootstrap needs predictions for the same rows, in the same order, with "
                f"the same groups. These have {len(first)} and {len(other)} rows. Score each "
                "model on one split."
            )


def _resamples(scored: Scored, drawn: Drawn) -> Iterator[Scored]:
    for rows in row_draws(len(scored), drawn):
        resample = taken(scored, rows)
        if scored.groups is not None:
            # A group that is drawn twice is two groups. The copies of a row follow each other.
            copy = np.arange(len(rows)) - np.searchsorted(rows, rows)
            groups: Integers = np.asarray(drawn.clusters)[rows] + copy * len(scored)
            object.__setattr__(resample, "groups", groups)
        yield resample


def _or_undefined(score: Callable[[Scored], float], resample: Scored) -> float:
    with contextlib.suppress(ValueError, ZeroDivisionError):
        if math.isfinite(value := score(resample)):
            return value
    return math.nan


def draws_for(sets: Sequence[Scored], n_resamples: int, seed: int) -> Drawn:
    _require_paired(sets)
    if n_resamples < 2:
        raise InputError(f"An interval cannot come from {n_resamples} resamples. Give 2,000 or so.")
    if sets[0].groups is not None and len(np.unique(sets[0].groups)) < 2:
        raise InputError("All the rows are in one group, so every resample is the same. Give more.")
    return by_group(sets[0].groups, n_resamples, seed)


def resampled(score: Callable[[Scored], float], sets: Sequence[Scored], drawn: Drawn) -> Floats:
    """The mean score of the sets in each resample, or NaN where it is undefined."""
    for each in sets:
        score(each)  # An error on the whole sample is no accident of a resample.
    with warnings.catch_warnings(action="ignore"):
        values = [[_or_undefined(score, x) for x in _resamples(each, drawn)] for each in sets]
    return np.asarray(np.mean(values, axis=0))


def bootstrap_interval(
    metric: Named,
    predictions: Scored | Iterable[Scored],
    *,
    minus: Scored | Iterable[Scored] = (),
    n_resamples: int = 2000,
    seed: int = 0,
    **arguments: Any,
) -> Interval:
    """Return the 95% percentile interval of what `compute` gives for the same arguments.

    With `minus`, both sides are scored on the same resamples. If the predictions have `groups`,
    whole groups are drawn. Resamples in which the metric is undefined are left out, and the
    interval's method counts them.

    >>> interval = bootstrap_interval("rmse", forest, minus=linear)
    >>> step.score("homes.gain", forest, "rmse", "the forest", minus=linear, interval=interval)
    """
    ours = as_list(predictions)
    theirs = as_list(minus)
    drawn = draws_for([*ours, *theirs], n_resamples, seed)
    score = scorer(metric, arguments)
    values = resampled(score, ours, drawn)
    if theirs:
        return drawn_interval(values - resampled(score, theirs, drawn), drawn, "paired bootstrap")
    return drawn_interval(values, drawn, "bootstrap")
