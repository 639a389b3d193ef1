"""Metrics in many resamples at once, from the times that each row was drawn.

Each function prepares what does not depend on the draws, and returns what scores a block of them.
A score is NaN where it is undefined.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ledgerbook.arrays import Floats, Integers
from ledgerbook.evaluation.confusion import Counts
from ledgerbook.evaluation.estimates import Estimates
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.resamples import Block

Rescorer = Callable[[Block], Floats]


def _by_class(classes: Integers, n_classes: int, values: Any = 1.0) -> Any:
    """Return a sparse matrix that has each row's value in the column of its class."""
    n = len(classes)
    return sparse.csr_array((np.ones(n) * values, (np.arange(n), classes)), (n, n_classes))


def mean(values: NDArray[Any], weights: NDArray[Any] | None = None) -> Rescorer:
    if weights is None:
        plain = values.astype(np.float64)
        return lambda block: block.total(plain) / block.size
    shares = weights.astype(np.float64)
    weighted = values * shares
    return lambda block: block.total(weighted) / block.total(shares)


def counts(p: Predictions) -> Callable[[Block], Counts]:
    k = p.n_classes
    if p.is_multilabel:
        columns = np.hstack([p.labels * p.predicted, p.labels, p.predicted]).astype(np.float64)
    else:
        parts = _by_class(p.labels, k, p.right), _by_class(p.labels, k), _by_class(p.predicted, k)
        columns = sparse.hstack(parts, "csc")
    return lambda block: Counts(*np.split(block.total(columns).astype(np.int64), 3, axis=1))


def expected_counts(p: Predictions) -> Callable[[Block], Counts]:
    right = _by_class(p.labels, p.n_classes, p.probabilities[np.arange(len(p)), p.labels])
    parts = right, _by_class(p.labels, p.n_classes), p.probabilities
    return lambda block: Counts(*map(block.total, parts))  # type: ignore[arg-type]


def calibration_error(p: Predictions, bin_of: Integers, n_bins: int) -> Rescorer:
    excess = _by_class(bin_of, n_bins, p.confidence - p.right)
    return lambda block: np.abs(block.total(excess)).sum(axis=1) / block.size


def _running_totals(times: Integers) -> Integers:
    """Return, for each place, the sum of what lies before it."""
    totals = np.zeros((len(times), times.shape[1] + 1), np.int64)
    np.cumsum(times, axis=1, out=totals[:, 1:])
    return totals


def _ranked(scores: Floats, among: NDArray[np.bool_]) -> Integers:
    rows = np.flatnonzero(among)
    return rows[np.argsort(scores[rows], kind="stable")]


def area_under_roc(scores: Floats, is_positive: NDArray[np.bool_]) -> Rescorer:
    """Return the share of pairs in which the positive row has the higher score.

    A tie counts half.
    """
    positives, negatives = _ranked(scores, is_positive), _ranked(scores, ~is_positive)
    below = np.searchsorted(scores[negatives], scores[positives], "left")
    up_to = np.searchsorted(scores[negatives], scores[positives], "right")
    ends = [below] if np.array_equal(below, up_to) else [below, up_to]

    def score(block: Block) -> Floats:
        drawn = block.times.take(positives, axis=1, mode="clip")
        beaten = _running_totals(block.times.take(negatives, axis=1, mode="clip"))
        wins = sum(np.einsum("ij,ij->i", drawn, beaten.take(x, axis=1, mode="clip")) for x in ends)
        return np.asarray(wins / (len(ends) * drawn.sum(axis=1) * beaten[:, -1]))

    return score


def _down_the_ranking(
    scores: Floats, is_counted: NDArray[np.bool_]
) -> Callable[[Block], tuple[Integers, Integers]]:
    """Return, for each distinct score from the top: the rows that reach it, and the counted among
    them.
    """
    order = np.argsort(-scores, kind="stable")
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf))
    counted = is_counted[order]

    def totals(block: Block) -> tuple[Integers, Integers]:
        times = block.times[:, order]
        return times.cumsum(axis=1)[:, ends], (times * counted).cumsum(axis=1)[:, ends]

    return totals


def average_precision(scores: Floats, is_positive: NDArray[np.bool_]) -> Rescorer:
    totals = _down_the_ranking(scores, is_positive)

    def score(block: Block) -> Floats:
        reached, found = totals(block)
        gains = np.diff(found, prepend=0)
        return np.asarray((gains * found / reached.clip(1)).sum(axis=1) / found[:, -1])

    return score


def area_under_risk(p: Predictions) -> Rescorer:
    totals = _down_the_ranking(p.confidence, ~p.right)

    def score(block: Block) -> Floats:
        reached, wrong = totals(block)
        gains = np.diff(reached, prepend=0)
        return np.asarray((gains * wrong / reached.clip(1)).sum(axis=1) / reached[:, -1])

    return score


def risk_at_coverage(p: Predictions, coverage: float) -> Rescorer:
    totals = _down_the_ranking(p.confidence, ~p.right)

    def score(block: Block) -> Floats:
        reached, wrong = totals(block)
        at = np.arange(len(reached)), (reached / reached[:, -1:] >= coverage).argmax(axis=1)
        return np.asarray(wrong[at] / reached[at])

    return score


def where_defined(rescorers: Iterable[Rescorer]) -> Rescorer:
    """Return the mean of those that have a score, as over the classes that a resample holds."""
    parts = list(rescorers)

    def score(block: Block) -> Floats:
        scores = np.array([part(block) for part in parts])
        return np.asarray(np.nansum(scores, axis=0) / np.isfinite(scores).sum(axis=0))

    return score


def root_mean_square(estimates: Estimates) -> Rescorer:
    outputs = [mean(np.square(column)) for column in estimates.by_output(estimates.errors)]
    return lambda block: np.mean([np.sqrt(output(block)) for output in outputs], axis=0)


def r_squared(estimates: Estimates) -> Rescorer:
    true, errors = map(estimates.by_output, (estimates.true, estimates.errors))
    centred = true - true.mean(axis=1, keepdims=True)
    columns = np.vstack([np.square(errors), centred, np.square(centred)]).T

    def score(block: Block) -> Floats:
        means = block.total(columns) / np.reshape(block.size, (-1, 1))
        missed, first, second = np.split(means, 3, axis=1)
        variance = second - np.square(first)
        variance[variance <= 1e-12 * second] = np.nan
        return np.asarray(np.mean(1 - missed / variance, axis=1))

    return score
