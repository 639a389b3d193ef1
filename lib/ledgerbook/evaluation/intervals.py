"""95% intervals, and the words that they justify."""

from collections.abc import Iterator
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from ledgerbook.arrays import Floats, Integers
from ledgerbook.errors import InputError
from ledgerbook.evaluation.confusion import Counts
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.resamples import Drawn, by_group, marked, row_draws

__all__ = [
    "Interval",
    "bootstrap",
    "percentile_interval",
    "t_interval",
    "verdict",
    "wilson_interval",
]

# Resamples are drawn in blocks of about this many rows, which stay in cache.
_BLOCK_ROWS = 2**17


class Interval(NamedTuple):
    """The ends of an interval, and the words with which the ledger names its method."""

    low: float
    high: float
    method: str


class _BootstrapInterval(Interval):
    drawn: Drawn

    def __repr__(self) -> str:
        return repr(Interval(*self))


def _draws(labels: Integers, n_resamples: int, seed: int, stratified: bool) -> Iterator[Integers]:
    random = np.random.default_rng(seed)
    n = len(labels)
    by_class = np.argsort(labels, kind="stable")
    support = np.bincount(labels)
    first = (np.cumsum(support) - support)[labels]
    size = support[labels]
    block = max(1, _BLOCK_ROWS // n)
    for done in range(0, n_resamples, block):
        shape = (min(block, n_resamples - done), n)
        if stratified:
            yield by_class[first + (random.random(shape) * size).astype(np.intp)]
        else:
            yield random.integers(n, size=shape)


def bootstrap(
    predictions: Predictions,
    n_resamples: int,
    seed: int,
    stratified: bool = False,
    groups: ArrayLike | None = None,
) -> Counts:
    """The confusion counts of each resample. A stratified one keeps every class's size.

    The draws depend on the labels and the seed alone, so two models' resamples are paired. Given
    the group of each row, whole groups are drawn, which cannot be stratified.
    """
    drawn = by_group(groups, n_resamples, seed)._replace(stratified=stratified and groups is None)
    if groups is None:
        blocks = _draws(predictions.labels, n_resamples, seed, stratified)
        resamples: Iterator[Integers] = (rows for block in blocks for rows in block)
    else:
        resamples = row_draws(len(predictions), drawn)
    k = predictions.n_classes
    cells, cell_of = np.unique(predictions.labels * k + predictions.predicted, return_inverse=True)
    true, predicted = np.divmod(cells, k)
    tallies = np.array([np.bincount(cell_of[rows], minlength=len(cells)) for rows in resamples])

    def by_class(classes: Integers, counted: ArrayLike) -> Integers:
        weights = np.broadcast_to(counted, len(cells)).astype(np.int64)
        spread = sparse.csr_array((weights, (np.arange(len(cells)), classes)), (len(cells), k))
        counts: Integers = marked(tallies @ spread, drawn)
        return counts

    return Counts(by_class(true, true == predicted), by_class(true, 1), by_class(predicted, 1))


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
        interval = _BootstrapInterval(*interval)
        interval.drawn = drawn
    return interval


def drawn_interval(values: Floats, drawn: Drawn, method: str) -> Interval:
    """From a score's value in each resample, which is NaN where it is undefined."""
    defined = values[~np.isnan(values)]
    if not len(defined):
        raise InputError("The metric is undefined in every resample. Score more rows or groups.")
    if drawn.is_by_group:
        method += " by group"
    if len(defined) < len(values):
        method += f" (undefined in {len(values) - len(defined):,} of {len(values):,} resamples)"
    interval = _BootstrapInterval(*percentile_interval(defined, method))
    interval.drawn = drawn
    return interval


def t_interval(values: ArrayLike) -> Interval:
    """Student's interval for the mean. For a paired comparison, pass the differences."""
    sample = np.asarray(values, float)
    if len(sample) < 2:
        raise ValueError("A t interval needs at least two values.")
    half = special.stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / len(sample) ** 0.5
    return Interval(float(sample.mean() - half), float(sample.mean() + half), "95% t")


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
    """The words for a difference, by where its interval lies against zero."""
    return above if difference.low > 0 else below if difference.high < 0 else neither
