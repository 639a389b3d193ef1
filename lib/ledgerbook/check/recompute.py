"""Each metric once more, by scikit-learn and SciPy, without the code that first computed it."""

import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from scipy import special, stats
from sklearn import metrics


def _values(table: Any, name: str) -> Any:
    """Return the column of that name, or the matrix of those that number it."""
    if name in table.column_names:
        return table[name].to_numpy()
    numbered = (x for x in table.column_names if x.removeprefix(name).isdigit())
    return np.column_stack([table[column] for column in numbered])


class Rows:
    """A file of predictions. For a regression, `p` has its numbers, and there are no `classes`.

    A file with only the answers may have each row's `likelihood`: the probability of its label.
    With several labels or outputs a row, `true` is a matrix.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        table = pq.ParquetFile(path).read()
        about = json.loads(table.schema.metadata[b"ledgerbook"])
        self.split = about["split"]
        self.row_ids = table["row_id"].to_pylist()
        self.classes = np.arange(len(about.get("label_names", ())))
        self.targets: Any = None
        self.groups: Any = None
        self.likelihood: Any = None
        self.is_hard = about.get("is_hard", False)
        if "answer" in table.column_names:  # Enough for the metrics of the likeliest class.
            self.true = table["label"].to_numpy()
            self.p = np.zeros((len(self.true), len(self.classes)))
            confidence = table["confidence"] if "confidence" in table.column_names else 1
            self.p[np.arange(len(self.true)), table["answer"]] = confidence
        elif len(self.classes):
            self.true = _values(table, "label" if "label" in table.column_names else "y")
            self.p = np.column_stack([table[f"p{label}"] for label in self.classes])
        else:
            self.true, self.p = _values(table, "true"), _values(table, "predicted")
        if "likelihood" in table.column_names:
            self.likelihood = table["likelihood"].to_numpy()
        if "t0" in table.column_names:
            self.targets = np.column_stack([table[f"t{label}"] for label in self.classes])
        if "group" in table.column_names:
            self.groups = table["group"].to_numpy()

    def resample(self, rows: Any) -> "Rows":
        """Return the resampled rows, without the row ids and the groups."""
        drawn = object.__new__(Rows)
        drawn.classes, drawn.is_hard = self.classes, self.is_hard
        drawn.true = self.true[rows]
        drawn.p = self.p[rows]
        drawn.targets = None if self.targets is None else self.targets[rows]
        drawn.likelihood = None if self.likelihood is None else self.likelihood[rows]
        return drawn

    @cached_property
    def predicted(self) -> Any:
        return (self.p > 0.5).astype(int) if self.true.ndim == 2 else self.p.argmax(axis=1)

    @property
    def output(self) -> Any:
        """Return what a metric of the user's own is given."""
        return self.predicted if self.is_hard else self.p

    def has(self, label: Any) -> Any:
        return self.true[:, label] == 1 if self.true.ndim == 2 else self.true == self.classes[label]

    @cached_property
    def confidence(self) -> Any:
        return self.p.max(axis=1)

    @cached_property
    def by_class(self) -> Any:
        return metrics.precision_recall_fscore_support(
            self.true, self.predicted, labels=self.classes, zero_division=0
        )


def _cross_entropy(x: Rows) -> Any:
    if x.likelihood is None:
        return metrics.log_loss(x.true, x.p, labels=x.classes)
    return metrics.log_loss(np.ones(len(x.true)), x.likelihood.clip(max=1), labels=[0, 1])


def _averaged(score: Callable[..., float], average: str) -> Callable[[Rows], float]:
    return lambda x: score(x.true, x.predicted, labels=x.classes, average=average, zero_division=0)


def _expected(score: Callable[..., float], **options: Any) -> Callable[[Rows], float]:
    def of(x: Rows) -> float:
        weights = np.concatenate([x.p[x.true == label].sum(axis=0) for label in x.classes])
        true, predicted = np.divmod(np.arange(len(weights)), len(x.classes))
        return score(true, predicted, sample_weight=weights, **options)

    return of


def _top_k(x: Rows, k: int) -> Any:
    ranks = stats.rankdata(-x.p, "ordinal", axis=1)
    return np.mean(ranks[np.arange(len(ranks)), x.true] <= k)


def _macro_auc(x: Rows) -> Any:
    defined = [label for label in x.classes if 0 < x.has(label).sum() < len(x.true)]
    return np.mean([metrics.roc_auc_score(x.has(label), x.p[:, label]) for label in defined])


def _ece(x: Rows, bins: int, closed: str) -> Any:
    # SciPy's bins are closed on the left, so the others are found in a mirror.
    sign = 1 if closed == "left" else -1
    excess = x.confidence - (x.true == x.predicted)
    edges = np.sort(sign * np.arange(bins + 1) / bins)
    sums = stats.binned_statistic(sign * x.confidence.clip(0, 1), excess, "sum", edges).statistic
    return np.abs(sums).sum() / len(excess)


def _risk(x: Rows, threshold: float) -> Any:
    accepted = x.confidence >= threshold
    return metrics.zero_one_loss(x.true[accepted], x.predicted[accepted])


def _risk_at(x: Rows, coverage: float) -> Any:
    covers = stats.rankdata(-x.confidence, "max") / len(x.true) >= coverage
    return _risk(x, x.confidence[covers].max())


def _aurc(x: Rows) -> Any:
    precision, _, thresholds = metrics.precision_recall_curve(x.true == x.predicted, x.confidence)
    return np.mean(1 - precision[np.searchsorted(thresholds, x.confidence)])


def _brier(x: Rows) -> Any:
    if len(x.classes) == 2:
        return metrics.mean_squared_error(x.true, x.p[:, 1])
    return metrics.mean_squared_error(x.true[:, None] == x.classes, x.p) * len(x.classes)


def _average_precision(x: Rows, label: int | None = None) -> Any:
    label = 1 if label is None else label
    is_positive = x.has(label)
    return (
        metrics.average_precision_score(is_positive, x.p[:, label]) if is_positive.any() else np.nan
    )


def row_divergences(x: Rows) -> Any:
    clipped = x.p.clip(1e-15, 1 - 1e-15)
    return (special.xlogy(x.targets, x.targets) - special.xlogy(x.targets, clipped)).sum(axis=1)


def _kl_by_group(x: Rows) -> Any:
    group = np.unique(x.groups, return_inverse=True)[1]
    return np.mean(np.bincount(group, row_divergences(x)) / np.bincount(group))


RECOMPUTED: dict[str, Callable[..., Any]] = {
    "cross_entropy": _cross_entropy,
    "accuracy": lambda x: metrics.accuracy_score(x.true, x.predicted),
    "error_rate": lambda x: metrics.zero_one_loss(x.true, x.predicted),
    "hamming_loss": lambda x: metrics.hamming_loss(x.true, x.predicted),
    "expected_accuracy": _expected(metrics.accuracy_score),
    "expected_macro_f1": _expected(metrics.f1_score, average="macro", zero_division=0),
    "expected_weighted_f1": _expected(metrics.f1_score, average="weighted", zero_division=0),
    "balanced_accuracy": lambda x: metrics.balanced_accuracy_score(x.true, x.predicted),
    "top_k_accuracy": _top_k,
    **{
        f"{average}_{name}": _averaged(getattr(metrics, f"{name}_score"), average)
        for average in ("macro", "weighted", "micro")
        for name in ("precision", "recall", "f1")
    },
    "precision": lambda x, label: x.by_class[0][label],
    "recall": lambda x, label: x.by_class[1][label],
    "f1": lambda x, label: x.by_class[2][label],
    "kappa": lambda x: metrics.cohen_kappa_score(x.true, x.predicted),
    "matthews": lambda x: metrics.matthews_corrcoef(x.true, x.predicted),
    "macro_auc": _macro_auc,
    "ece": _ece,
    "mean_confidence": lambda x: x.confidence.mean(),
    "coverage": lambda x, threshold: (
        1 - stats.percentileofscore(x.confidence, threshold, "strict") / 100
    ),
    "abstention": lambda x, threshold: (
        stats.percentileofscore(x.confidence, threshold, "strict") / 100
    ),
    "declined": lambda x, threshold: np.mean(x.p[:, 1] < max(threshold, 1e-300)),
    "selective_risk": _risk,
    "risk_at_coverage": _risk_at,
    "aurc": _aurc,
    "auroc": lambda x: metrics.roc_auc_score(x.true, x.p[:, 1]),
    "brier": _brier,
    "average_precision": _average_precision,
    "macro_average_precision": lambda x: np.mean(
        [_average_precision(x, label) for label in x.classes if x.has(label).any()]
    ),
    "mse": lambda x: metrics.mean_squared_error(x.true, x.p),
    "rmse": lambda x: metrics.root_mean_squared_error(x.true, x.p),
    "mae": lambda x: metrics.mean_absolute_error(x.true, x.p),
    "r2": lambda x: metrics.r2_score(x.true, x.p) if np.ptp(x.true, axis=0).all() else np.nan,
    "kl": lambda x: row_divergences(x).mean(),
    "kl_by_group": _kl_by_group,
}
