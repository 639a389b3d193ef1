"""The metrics that `Step.score` can record, by name."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ledgerbook.errors import InputError, suggest
from ledgerbook.evaluation.abstention import area_under_risk, risk_at_coverage, selective_risk
from ledgerbook.evaluation.calibration import calibration_error
from ledgerbook.evaluation.confusion import Counts
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.shares import divergence, group_weights

__all__ = ["compute", "title"]

_Metric = Callable[..., Any]


def _averaged(by_class: Callable[[Counts], Any], weighted: bool) -> _Metric:
    return lambda p: np.average(by_class(p.counts), weights=p.counts.support if weighted else None)


def _cross_entropy(p: Predictions) -> Any:
    tiny = np.finfo(np.float64).eps
    return -np.log(p.probabilities[np.arange(len(p)), p.labels].clip(tiny, 1 - tiny)).mean()


def _top_k_accuracy(p: Predictions, k: int) -> Any:
    # scikit-learn's has no answer for two classes. Ties go to the lower index, as in `predicted`.
    ranked = np.argsort(-p.probabilities, axis=1, kind="stable")
    return (ranked[:, :k] == p.labels[:, None]).any(axis=1).mean()


def _scikit_learn() -> Any:
    # It takes a second to import, which most steps can save.
    import sklearn.metrics

    return sklearn.metrics


def _macro_auc(p: Predictions) -> Any:
    defined = [label for label, n in enumerate(p.counts.support) if 0 < n < len(p)]
    if not defined:
        raise InputError("AUC needs rows of at least two classes.")
    auc = _scikit_learn().roc_auc_score
    return np.mean([auc(p.labels == label, p.probabilities[:, label]) for label in defined])


def _binary_auc(p: Predictions) -> Any:
    if p.n_classes != 2 or not p.counts.support.all():
        raise InputError("auroc needs rows of exactly two classes. For more, use macro_auc.")
    return _scikit_learn().roc_auc_score(p.labels, p.probabilities[:, 1])


def _expected(p: Predictions) -> Counts:
    """The mean confusion counts when each answer is drawn from its row's probabilities."""
    right = np.bincount(p.labels, p.probabilities[np.arange(len(p)), p.labels], p.n_classes)
    return Counts(right, p.counts.support, p.probabilities.sum(axis=0))


def _declined(p: Predictions, threshold: float) -> Any:
    confidence = p.probabilities[:, 1]
    return ((confidence < threshold) | (confidence == 0)).mean()


_METRICS: dict[str, tuple[str, _Metric]] = {
    "cross_entropy": ("Cross-entropy", _cross_entropy),
    "accuracy": ("Accuracy", lambda p: p.counts.accuracy()),
    "error_rate": ("Error rate", lambda p: 1 - p.counts.accuracy()),
    "expected_accuracy": ("Expected accuracy", lambda p: _expected(p).accuracy()),
    "expected_macro_f1": ("Expected macro F1", lambda p: _expected(p).macro_f1()),
    "expected_weighted_f1": (
        "Expected weighted F1",
        lambda p: np.average(_expected(p).f1(), weights=p.counts.support),
    ),
    "balanced_accuracy": ("Balanced accuracy", lambda p: p.counts.balanced_accuracy()),
    "top_k_accuracy": ("Top-{k} accuracy", _top_k_accuracy),
    "macro_precision": ("Macro precision", _averaged(Counts.precision, weighted=False)),
    "macro_recall": ("Macro recall", _averaged(Counts.recall, weighted=False)),
    "macro_f1": ("Macro F1", lambda p: p.counts.macro_f1()),
    "weighted_precision": ("Weighted precision", _averaged(Counts.precision, weighted=True)),
    "weighted_recall": ("Weighted recall", _averaged(Counts.recall, weighted=True)),
    "weighted_f1": ("Weighted F1", _averaged(Counts.f1, weighted=True)),
    "kappa": ("Cohen's kappa", lambda p: _scikit_learn().cohen_kappa_score(p.labels, p.predicted)),
    "matthews": (
        "Matthews correlation",
        lambda p: _scikit_learn().matthews_corrcoef(p.labels, p.predicted),
    ),
    "macro_auc": ("Macro one-vs-rest AUC", _macro_auc),
    "ece": ("Expected calibration error ({bins} bins, closed on the {closed})", calibration_error),
    "mean_confidence": ("Mean confidence", lambda p: p.confidence.mean()),
    "coverage": ("Coverage", lambda p, threshold: (p.confidence >= threshold).mean()),
    "abstention": ("Abstention rate", lambda p, threshold: (p.confidence < threshold).mean()),
    "declined": ("Abstention rate", _declined),
    "selective_risk": ("Selective risk", selective_risk),
    "risk_at_coverage": ("Risk at {coverage:.0%} coverage", risk_at_coverage),
    "aurc": ("Area under the risk-coverage curve", area_under_risk),
    "auroc": ("Area under the ROC curve", _binary_auc),
    "kl": ("KL divergence", lambda p: divergence(p).mean()),
    "kl_by_group": (
        "KL divergence by group",
        lambda p: np.average(divergence(p), weights=group_weights(p)),
    ),
}


def _find(metric: str) -> tuple[str, _Metric]:
    if metric not in _METRICS:
        raise InputError(f"There is no metric '{metric}'. {suggest(metric, _METRICS)}")
    return _METRICS[metric]


def compute(metric: str, predictions: Predictions, **arguments: Any) -> float:
    """The metric's value. Macro precision, recall and F1 average over all the label names."""
    return float(_find(metric)[1](predictions, **arguments))


def title(metric: str, **arguments: Any) -> str:
    """The metric's name for a reader."""
    return _find(metric)[0].format(**arguments)
