"""Each interval once more, from stored predictions, without the code that first computed it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from scipy import stats

from ledgerbook.check.recompute import Rows, row_divergences
from ledgerbook.project.ledger import Draws, Metric

Ends = tuple[float, float]
# The metrics that `resampled_scores` may give.
COUNTED = {"accuracy", "error_rate", "balanced_accuracy", "hamming_loss", "kappa", "matthews"}
COUNTED |= {"kl", "kl_by_group"} | {
    average + name
    for average in ("", "macro_", "weighted_", "micro_")
    for name in ("precision", "recall", "f1")
}


def student_ends(values: Any, overlap: float) -> Ends:
    variance = np.var(values, ddof=1) * (1 / len(values) + overlap)
    half = stats.t.ppf(0.975, len(values) - 1) * np.sqrt(variance)
    return np.mean(values) - half, np.mean(values) + half


def seed_ends(sides: list[tuple[Any, Any]], n_units: int) -> Ends:
    """Return the ends of the interval over seeds.

    Each side has its sets' scores, and their scores in each resample. A second is taken off.
    """
    signed = list(zip(sides, (1, -1), strict=False))
    centre = sum(sign * scores.mean() for (scores, _), sign in signed)
    total = np.sum([sign * drawn.mean(axis=0) for (_, drawn), sign in signed], axis=0)
    kept = np.isfinite(total)
    of_rows = np.var(total[kept], ddof=1)
    repeated = [(scores, drawn[:, kept]) for scores, drawn in sides if len(scores) > 1]
    of_seeds = np.array([stats.sem(scores) ** 2 for scores, _ in repeated])
    # The mean square of the interaction between seeds and resamples is in both variances.
    centred = (drawn - drawn.mean(axis=1, keepdims=True) for _, drawn in repeated)
    in_both = sum(np.sum(stats.sem(x, axis=0) ** 2) / (kept.sum() - 1) for x in centred)
    by_rows = stats.t.ppf(0.975, max(n_units - 1, 1)) ** 2
    square = by_rows * max(of_rows - in_both, 0)
    if (doubt := np.sum(of_seeds**2 / [len(scores) - 1 for scores, _ in repeated])) > 0:
        square += stats.t.ppf(0.975, of_seeds.sum() ** 2 / doubt) ** 2 * of_seeds.sum()
    half = np.sqrt(max(square, by_rows * of_rows))
    return centre - half, centre + half


def _trials(x: Rows, metric: Metric) -> int | None:
    match metric.name:
        case "accuracy" | "error_rate" | "top_k_accuracy" | "coverage" | "abstention" | "declined":
            return len(x.true)
        case "selective_risk":
            return int(np.sum(x.confidence >= metric.arguments["threshold"]))
        case "recall" | "precision":
            counted = x.true if metric.name == "recall" else x.predicted
            label = x.classes[metric.arguments["label"]]
            return int(np.sum(counted[:, label] if counted.ndim == 2 else counted == label))
    return None


def wilson_ends(x: Rows, metric: Metric, share: float) -> Ends | None:
    if not (n := _trials(x, metric)):
        return None
    z = stats.norm.ppf(0.975)
    centre = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    half = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    return centre - half, centre + half


def clusters_of(x: Rows, draws: Draws) -> Any:
    if draws.clusters is None:
        return None
    return pq.ParquetFile(x.path.parent.parent / draws.clusters.file).read()["cluster"].to_numpy()


def _kinds_drawn(x: Rows, draws: Draws) -> tuple[Rows, Any]:
    """Return one row of each kind, and for each resample the times that it drew each kind."""
    kinds = clusters_of(x, draws)
    _, firsts, sizes = np.unique(kinds, return_index=True, return_counts=True)
    if any(not np.array_equal(column, column[firsts][kinds]) for column in (x.true, x.predicted)):
        raise ValueError("rows of one kind differ")
    random = np.random.default_rng(draws.seed)
    n = len(kinds)
    return x.resample(firsts), [random.multinomial(n, sizes / n) for _ in range(draws.n_resamples)]


def _rows_drawn(x: Rows, draws: Draws) -> Iterator[Any]:
    random = np.random.default_rng(draws.seed)
    n = len(x.true)
    if (cluster := clusters_of(x, draws)) is not None:
        n_clusters = cluster.max() + 1
        for _ in range(draws.n_resamples):
            times = random.multinomial(n_clusters, np.full(n_clusters, 1 / n_clusters))
            yield np.arange(n).repeat(times[cluster])
        return
    if not draws.stratified:
        yield from (random.integers(n, size=n) for _ in range(draws.n_resamples))
        return
    by_class = np.argsort(x.true, kind="stable")
    first = np.searchsorted(x.true[by_class], x.true, "left")
    size = np.searchsorted(x.true[by_class], x.true, "right") - first
    for _ in range(draws.n_resamples):
        yield by_class[first + np.floor(random.random(n) * size).astype(int)]


def _times_drawn(x: Rows, draws: Draws) -> Iterator[Any]:
    return (np.bincount(rows, minlength=len(x.true)) for rows in _rows_drawn(x, draws))


def resampled_auc(x: Rows, draws: Draws) -> Any:
    """Return the AUC of each resample, by trapezoids, on scores that are sorted once. scikit-learn
    would sort each resample.
    """
    _, level = np.unique(x.p[:, 1], return_inverse=True)
    areas = []
    for rows in _rows_drawn(x, draws):
        cells = np.bincount(2 * level[rows] + x.true[rows], minlength=2 * level.max() + 2)
        false, true = cells.reshape(-1, 2)[::-1].T
        areas.append(
            np.sum(false * (true.cumsum() - true / 2)) / (false.sum() * true.sum() or np.nan)
        )
    return np.array(areas)


def rescored(x: Rows, draws: Draws, score: Callable[[Rows], Any]) -> Any:
    """Return any metric's value in each resample, or NaN where it is undefined."""
    values = np.full(draws.n_resamples, np.nan)
    for number, rows in enumerate(_rows_drawn(x, draws)):
        with contextlib.suppress(ValueError, ZeroDivisionError):
            values[number] = score(x.resample(rows))
    return np.where(np.isfinite(values), values, np.nan)


def resampled_scores(x: Rows, draws: Draws) -> dict[str, Any]:
    """Return each resample's metrics of counts, all at once.

    One of a class has a column for each.
    """
    if not len(x.classes) or x.true.ndim == 2:
        return {}
    x, all_times = _kinds_drawn(x, draws) if draws.are_alike else (x, _times_drawn(x, draws))
    row_weights = {}
    if x.targets is not None and not draws.are_alike:
        row_weights["kl"] = np.ones(len(x.true))
        if x.groups is not None:
            _, group, sizes = np.unique(x.groups, return_inverse=True, return_counts=True)
            row_weights["kl_by_group"] = 1 / sizes[group]
    divergences: Any = row_divergences(x) if row_weights else None
    is_right = x.true == x.predicted
    counts = []
    means: dict[str, list[float]] = {name: [] for name in row_weights}
    for times in all_times:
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
    scores |= {f"micro_{name}": scores["accuracy"] for name in by_class}
    scores["hamming_loss"] = scores["error_rate"]
    shares = [each / each.sum(axis=1, keepdims=True) for each in (true, predicted)]
    chance = np.sum(shares[0] * shares[1], axis=1)
    variety = np.sqrt(np.prod([1 - np.sum(each**2, axis=1) for each in shares], axis=0))
    scores["kappa"] = (scores["accuracy"] - chance) / np.where(chance < 1, 1 - chance, np.nan)
    scores["matthews"] = (scores["accuracy"] - chance) / np.where(variety > 0, variety, np.inf)
    scores["balanced_accuracy"] = np.average(scores["recall"], axis=1, weights=true > 0)
    return scores
