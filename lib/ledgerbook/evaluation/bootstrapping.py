"""A bootstrap interval for any metric: of one set of predictions, or of a mean over seeds."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ledgerbook.arrays import Integers
from ledgerbook.errors import InputError
from ledgerbook.evaluation.answers import OF_ANSWERS
from ledgerbook.evaluation.derivations import Named
from ledgerbook.evaluation.estimates import Scored, taken, true_values
from ledgerbook.evaluation.intervals import Interval, Traced, drawn_interval
from ledgerbook.evaluation.metrics import as_list, rescorer, scorer
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.resamples import Drawn, blocks, by_group
from ledgerbook.evaluation.spread import Repeats, Spread

__all__ = ["bootstrap_interval"]

# From this many rows on, it pays to draw only how many of each kind a resample has.
_MANY_ROWS = 20_000
_ROWS_A_KIND = 10
ONE_SPLIT = (
    "Score every model and seed on one split. To compare over several splits, use t_interval with "
    "its overlap."
)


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
                f"the same labels, classes and groups. These have {len(first)} and {len(other)} "
                f"rows, which differ in one of those. {ONE_SPLIT}"
            )


def _kinds_of_row(sets: Sequence[Scored]) -> Integers | None:
    """Give one number to the rows that have the same label, and the same answer in each set."""
    kinds = np.zeros(len(sets[0]), np.int64)
    for each in sets:
        if not isinstance(each, Predictions) or each.is_multilabel:
            return None
        for column in (each.labels, each.predicted):
            kinds = np.unique(kinds * each.n_classes + column, return_inverse=True)[1]
    return kinds if kinds.max() < len(kinds) / _ROWS_A_KIND else None


def draws_for(metric: Named, sets: Sequence[Scored], n_resamples: int, seed: int) -> Drawn:
    _require_paired(sets)
    groups = sets[0].groups
    if n_resamples < 2:
        raise InputError(f"An interval cannot come from {n_resamples} resamples. Give 2,000 or so.")
    if groups is not None and len(np.unique(groups)) < 2:
        raise InputError("All the rows are in one group, so every resample is the same. Give more.")
    may_merge = groups is None and len(sets[0]) >= _MANY_ROWS and metric in list(OF_ANSWERS)
    if may_merge and (kinds := _kinds_of_row(sets)) is not None:
        return Drawn(n_resamples, seed, clusters=kinds, are_alike=True)
    return by_group(groups, n_resamples, seed)


def repeats_of(
    metric: Named, arguments: Mapping[str, Any], sides: Sequence[Sequence[Scored]], drawn: Drawn
) -> list[Repeats]:
    """Score each set of each side on all its rows, and in the same resamples as every other."""
    sets = [each for side in sides for each in side]
    n_rows = len(sets[0])
    # An error on the whole sample is no accident of a resample.
    scores = np.array(list(map(scorer(metric, dict(arguments)), sets)))
    if drawn.are_alike:
        firsts = np.unique(np.asarray(drawn.clusters), return_index=True)[1]
        sets = [taken(each, firsts) for each in sets]
    rescorers = [rescorer(metric, dict(arguments), each) for each in sets]
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.hstack([[f(block) for f in rescorers] for block in blocks(n_rows, drawn)])
    values[~np.isfinite(values)] = np.nan
    ends = np.cumsum([len(side) for side in sides])[:-1]
    return list(map(Repeats, np.split(scores, ends), np.split(values, ends)))


def interval_of(ours: Repeats, theirs: Repeats | None, drawn: Drawn, n_rows: int) -> Traced:
    """Return the 95% interval of a side's mean, less that of another if there is one."""
    values = ours.in_resamples - (theirs.in_resamples if theirs else 0)
    method = "paired bootstrap" if theirs else "bootstrap"
    sides = [ours, theirs] if theirs else [ours]
    if all(len(side.scores) == 1 for side in sides) or np.isfinite(values).sum() < 2:
        return drawn_interval(values, drawn, method)
    centre = ours.mean - (theirs.mean if theirs else 0)
    spread = Spread.of(sides, 0, 1 if theirs else None, drawn.n_units(n_rows))
    margin = float(spread.margin(0.05))
    ends = (0.0, 0.0) if abs(centre) + margin < 1e-12 else (centre - margin, centre + margin)
    return drawn_interval(values, drawn._replace(with_seeds=True), f"seeds and {method}", ends)


def bootstrap_interval(
    metric: Named,
    predictions: Scored | Iterable[Scored],
    *,
    minus: Scored | Iterable[Scored] = (),
    n_resamples: int = 2000,
    seed: int = 0,
    **arguments: Any,
) -> Interval:
    """Return the 95% interval of what `compute` gives for the same arguments.

    With `minus`, both sides are scored on the same resamples. If the predictions have `groups`,
    whole groups are drawn. Given several sets of predictions, as over seeds, the interval covers
    the variation between them too. Resamples in which the metric is undefined are left out, and
    the interval's method counts them.

    >>> interval = bootstrap_interval("rmse", forest, minus=linear)
    >>> step.score("homes.gain", forest, "rmse", "the forest", minus=linear, interval=interval)
    """
    sides = list(filter(None, [as_list(predictions), as_list(minus)]))
    drawn = draws_for(metric, [each for side in sides for each in side], n_resamples, seed)
    ours, *theirs = repeats_of(metric, arguments, sides, drawn)
    return interval_of(ours, next(iter(theirs), None), drawn, len(sides[0][0]))
