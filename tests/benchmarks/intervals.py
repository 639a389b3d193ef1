"""The default bootstrap interval against SciPy's, and the memory that a million rows take."""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from scipy import stats
from sklearn import metrics

from benchmarks import report, timed
from ledgerbook.evaluation.bootstrapping import bootstrap_interval
from ledgerbook.evaluation.estimates import Estimates
from ledgerbook.evaluation.predictions import Predictions

N_ROWS = 100_000
N_RESAMPLES = 2000
N_CLASSES = 3
BATCHES = (1, 4, 32)
NAMES = ("accuracy", "macro_f1", "auroc", "rmse")
MOST_MEGABYTES = 1000


def scored(metric, n_rows):
    random = np.random.default_rng(0)
    if metric == "rmse":
        return Estimates.of(*random.normal(size=(2, n_rows)))
    k = 2 if metric == "auroc" else N_CLASSES
    return Predictions.of(random.integers(k, size=n_rows), random.dirichlet(np.ones(k), n_rows))


def counted(cells, n_cells):
    return np.array([np.bincount(row, minlength=n_cells) for row in np.atleast_2d(cells)])


def macro_f1(cells, axis):
    counts = counted(cells, N_CLASSES**2).reshape(-1, N_CLASSES, N_CLASSES)
    return np.mean(2 * counts.diagonal(0, 1, 2) / (counts.sum(1) + counts.sum(2)), axis=1)


def auroc(cells, axis):
    counts = counted(cells, 2 * N_ROWS)
    negatives, positives = counts[:, :N_ROWS], counts[:, N_ROWS:]
    wins = np.einsum("ij,ij->i", positives, negatives.cumsum(axis=1))
    return wins / positives.sum(axis=1) / negatives.sum(axis=1)


def for_scipy(metric, rows):
    """One number for each row, and a vectorised statistic of those: SciPy at its fastest."""
    match metric:
        case "accuracy":
            return rows.right, np.mean
        case "macro_f1":
            return rows.labels * N_CLASSES + rows.predicted, macro_f1
        case "auroc":
            return rows.labels * N_ROWS + rows.probabilities[:, 1].argsort().argsort(), auroc
    return rows.errors**2, lambda x, axis: np.sqrt(x.mean(axis))


def by_scipy(metric, rows, batch):
    sample, statistic = for_scipy(metric, rows)
    how = {"n_resamples": N_RESAMPLES, "batch": batch, "method": "percentile", "rng": 0}
    return stats.bootstrap([sample], statistic, **how).confidence_interval


def by_a_loop(metric, rows):
    """A call of scikit-learn on each resample."""
    random = np.random.default_rng(0)
    true, predicted = rows.labels, rows.predicted
    for _ in range(N_RESAMPLES):
        at = random.integers(N_ROWS, size=N_ROWS)
        if metric == "accuracy":
            metrics.accuracy_score(true[at], predicted[at])
        else:
            metrics.f1_score(true[at], predicted[at], average="macro")


def speeds(metric):
    rows = scored(metric, N_ROWS)
    ours, interval = min(timed(bootstrap_interval, metric, rows) for _ in BATCHES)
    theirs, ends = min(timed(by_scipy, metric, rows, batch) for batch in BATCHES)
    np.testing.assert_allclose(interval[:2], np.ravel(ends), atol=0.1 * (interval[1] - interval[0]))
    yield report(f"{metric} against SciPy", theirs, ours, 1)
    if metric in NAMES[:2]:
        yield report(f"{metric} against a loop", timed(by_a_loop, metric, rows)[0], ours, 20)


def peak_megabytes(metric):
    seconds, _ = timed(bootstrap_interval, metric, scored(metric, 10 * N_ROWS))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def fits_in_memory(metric):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        seconds, peak = process.submit(peak_megabytes, metric).result()
    verdict = "met" if peak < MOST_MEGABYTES else "MISSED"
    print(f"{metric} of a million rows: {seconds:.3g} s, {peak:.0f} MB (under 1 GB: {verdict})")
    return peak < MOST_MEGABYTES


if __name__ == "__main__":
    outcomes = [*map(fits_in_memory, NAMES), *(met for name in NAMES for met in speeds(name))]
    sys.exit(not all(outcomes))
