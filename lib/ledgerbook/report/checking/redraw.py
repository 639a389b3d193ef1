"""Each interval once more, from stored predictions, without the code that first computed it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from scipy import stats

from ledgerbook.project.ledger import Draws, Metric
from ledgerbook.report.checking.recompute import Rows, row_divergences

Ends = tuple[float, float]


def student_ends(values: Any) -> Ends:
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return np.mean(values) - half, np.mean(values) + half


def _trials(x: Rows, metric: Metric) -> int | None:
    match metric.name:
        case "accuracy" | "error_rate" | "top_k_accuracy" | "coverage" | "abstention" | "declined":
            return len(x.true)
        case "selective_risk":
            return int(np.sum(x.confidence >= metric.arguments["threshold"]))
        case "recall" | "precision":
            counted = x.true if metric.name == "recall" else x.predicted
            return int(np.sum(counted == x.classes[metric.arguments["label"]]))
    return None


def wilson_ends(x: Rows, metric: Metric, share: float) -> Ends | None:
    if not (n := _trials(x, metric)):
        return None
    z = stats.norm.ppf(0.975)
    centre = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    half = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    return centre - half, centre + half


def _rows_drawn(x: Rows, draws: Draws) -> Iterator[Any]:
    random = np.random.default_rng(draws.seed)
    n = len(x.true)
    if draws.clusters:
        file = x.path.parent.parent / draws.clusters.file
        cluster = pq.ParquetFile(file).read()["cluster"].to_numpy()
        n_clusters = cluster.max() + 1
        for _ in range(draws.n_resamples):
            times = random.multinomial(n_clusters, np.full(n_clusters, 1 / n_clusters))
            yield np.arange(n).repeat(times[cluster])
        return
    by_class = np.argsort(x.true, kind="stable")
    first = np.searchsorted(x.true[by_class], x.true, "left")
    size = np.searchsorted(x.true[by_class], x.true, "right") - first
    for _ in range(draws.n_resamples):
        if draws.stratified:
            yield by_class[first + np.floor(random.random(n) * size).astype(int)]
        else:
            yield random.integers(n, size=n)


def rescored(x: Rows, draws: Draws, score: Callable[[Rows], Any]) -> Any:
    """Any metric's value in each resample, or NaN where it is undefined."""
    values = np.full(draws.n_resamples, np.nan)
    for number, rows in enumerate(_rows_drawn(x, draws)):
        with contextlib.suppress(ValueError, ZeroDivisionError):
            values[number] = score(x.resample(rows))
    return np.where(np.isfinite(values), values, np.nan)


def resampled_scores(x: Rows, draws: Draws) -> dict[str, Any]:
    """The same for the metrics of counts, all at once. One of a class has a column for each."""
    if not len(x.classes):
        return {}
    row_weights = {}
    if x.targets is not None:
        row_weights["kl"] = np.ones(len(x.true))
        if x.groups is not None:
            _, group, sizes = np.unique(x.groups, return_inverse=True, return_counts=True)
            row_weights["kl_by_group"] = 1 / sizes[group]
    divergences: Any = row_divergences(x) if row_weights else None
    is_right = x.true == x.predicted
    counts = []
    means: dict[str, list[float]] = {name: [] for name in row_weights}
    for rows in _rows_drawn(x, draws):
        times = np.bincount(rows, minlength=len(x.true))
        counted = (x.true, times * is_right), (x.true, times), (x.predicted, times)
        counts.append([np.bincount(labels, how, len(x.classes)) for labels, how in counted])
        for name, weights in row_weights.items():
            means[name].append(times * weights @ divergences / (times @ weights))

    right, true, predicted = np.transpose(counts, (1, 0, 2))
    scores: dict[str, Any] = {name: np.array(values) for name, values in means.items()}
    by_class = {
        "precision": right / predicted.clip(1),
        "recall": right / true.clip(1),
        "f1": 2 * right / (true + predicted).clip(1),
    }
    for name, values in by_class.items():
        scores[name] = values
        scores[f"macro_{name}"] = values.mean(axis=1)
        scores[f"weighted_{name}"] = np.average(values, axis=1, weights=true)
    scores["accuracy"] = right.sum(axis=1) / true.sum(axis=1)
    scores["error_rate"] = 1 - scores["accuracy"]
    scores["balanced_accuracy"] = np.average(scores["recall"], axis=1, weights=true > 0)
    return scores
