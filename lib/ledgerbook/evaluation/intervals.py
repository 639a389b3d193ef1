"""95% intervals, and the words that they justify."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ledgerbook.arrays import Floats
from ledgerbook.errors import InputError
from ledgerbook.evaluation import weighted
from ledgerbook.evaluation.confusion import Counts
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.resamples import Drawn, blocks, by_group, marked

__all__ = [
    "Interval",
    "bootstrap",
    "percentile_interval",
    "t_interval",
    "verdict",
    "wilson_interval",
]


class Interval(NamedTuple):
    """The ends of an interval, and the words with which the ledger names its method."""

    low: float
    high: float
    method: str


class Traced(Interval):
    """An interval that knows more of how it was made.

    Attributes:
        drawn: How its resamples were drawn.
        overlap: The ratio of scored rows to training rows by which its variance was corrected.
        direction: The sign of its difference after a correction for other comparisons, or 0.
    """

    drawn: Drawn | None = None
    overlap: float | None = None
    direction: int | None = None

    def __repr__(self) -> str:
        return repr(Interval(*self))


def bootstrap(
    predictions: Predictions,
    n_resamples: int,
    seed: int,
    stratified: bool = False,
    groups: ArrayLike | None = None,
) -> Counts:
    """Return the confusion counts of each resample. A stratified one keeps every class's size.

    The draws depend on the labels and the seed alone, so two models' resamples are paired. Given
    the group of each row, whole groups are drawn, which cannot be stratified.
    """
    drawn = by_group(groups, n_resamples, seed)._replace(stratified=stratified and groups is None)
    counted = weighted.counts(predictions)
    parts = [vars(counted(x)).values() for x in blocks(len(predictions), drawn, predictions.labels)]
    return Counts(*(marked(np.vstack(part), drawn) for part in zip(*parts, strict=True)))


def percentile_interval(resampled: ArrayLike, method: str = "bootstrap") -> Interval:
    """Return the middle 95% of a score's resampled values.

    >>> percentile_interval(bootstrap(predictions, 2000, seed=0).macro_f1())
    """
    values = np.asarray(resampled)
    ends = np.percentile(values, [2.5, 97.5])
    # Between equal scores, a difference may be left that is only rounding.
    low, high = np.where(abs(ends) < 1e-12 * np.ptp(values), 0, ends)
    drawn = getattr(resampled, "drawn", None)
    if drawn and drawn.is_by_group:
        method = method.replace("stratified ", "").replace("bootstrap", "bootstrap by group")
    interval = Interval(float(low), float(high), f"95% {method}")
    if drawn and isinstance(drawn.seed, Integral) and np.shape(resampled) == (drawn.n_resamples,):
        interval = Traced(*interval)
        interval.drawn = drawn
    return interval


def drawn_interval(
    values: Floats, drawn: Drawn, method: str, ends: tuple[float, float] | None = None
) -> Traced:
    """Return the interval from a score's value in each resample, NaN where undefined, unless the
    `ends` are given.
    """
    defined = values[~np.isnan(values)]
    if not len(defined):
        raise InputError("The metric is undefined in every resample. Score more rows or groups.")
    if drawn.is_by_group:
        method += " by group"
    if len(defined) < len(values):
        method += f" (undefined in {len(values) - len(defined):,} of {len(values):,} resamples)"
    interval = Traced(*(ends or percentile_interval(defined)[:2]), f"95% {method}")
    interval.drawn = drawn
    return interval


def standard_error(sample: Floats, overlap: float) -> float:
    """Return that of the mean, with Nadeau and Bengio's correction for splits that overlap."""
    if overlap < 0:
        raise InputError("Give the overlap as the scored rows of a split over its training rows.")
    return float(sample.std(ddof=1) / len(sample) ** 0.5 * (1 + len(sample) * overlap) ** 0.5)


def t_interval(values: ArrayLike, *, overlap: float = 0) -> Interval:
    """Return Student's interval for the mean. For a paired comparison, pass the differences.

    Scores on repeated splits of one data set are not independent. For those, give as `overlap`
    the number of scored rows in a split over that of its training rows.
    """
    sample = np.asarray(values, float)
    if len(sample) < 2:
        raise ValueError("A t interval needs at least two values.")
    half = special.stdtrit(len(sample) - 1, 0.975) * standard_error(sample, overlap)
    ends = float(sample.mean() - half), float(sample.mean() + half)
    if not overlap:
        return Interval(*ends, "95% t")
    interval = Traced(*ends, "95% corrected t")
    interval.overlap = float(overlap)
    return interval


def wilson_interval(successes: int, trials: int) -> Interval:
    """Return Wilson's interval for a share, which holds up near 0 and 1 and for few trials.

    >>> wilson_interval(successes=18, trials=20)
    """
    from scipy.stats import binomtest

    low, high = binomtest(int(successes), int(trials)).proportion_ci(method="wilson")
    return Interval(float(low), float(high), "95% Wilson")


def verdict(
    difference: Interval,
    above: str = "scores above",
    below: str = "scores below",
    neither: str = "cannot be told apart from",
) -> str:
    """Return the words for a difference, by where its interval lies against zero.

    One of a sweep's differences has no direction unless it survives Holm's correction.
    """
    if getattr(difference, "direction", None) == 0:
        return neither
    return above if difference.low > 0 else below if difference.high < 0 else neither
