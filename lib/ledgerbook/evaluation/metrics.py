"""The metrics that `Step.score` can record, by name."""

import math
import statistics
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ledgerbook.errors import InputError, suggest
from ledgerbook.evaluation.abstention import area_under_risk, risk_at_coverage, selective_risk
from ledgerbook.evaluation.calibration import calibration_error
from ledgerbook.evaluation.confusion import Counts
from ledgerbook.evaluation.derivations import Derivation, remember
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.shares import divergence, group_weights

if TYPE_CHECKING:
    from ledgerbook.evaluation.intervals import Interval

__all__ = ["compute", "standard_deviation", "title"]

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
    "precision": ("Precision for class {label}", lambda p, label: p.counts.precision()[label]),
    "recall": ("Recall for class {label}", lambda p, label: p.counts.recall()[label]),
    "f1": ("F1 for class {label}", lambda p, label: p.counts.f1()[label]),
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


def _as_list(predictions: Predictions | Iterable[Predictions]) -> list[Predictions]:
    return [predictions] if isinstance(predictions, Predictions) else list(predictions)


def _each(metric: str, sets: list[Predictions], arguments: dict[str, Any]) -> list[float]:
    return [float(_find(metric)[1](predictions, **arguments)) for predictions in sets]


def compute(
    metric: str,
    predictions: Predictions | Iterable[Predictions],
    *,
    minus: Predictions | Iterable[Predictions] = (),
    interval: "Interval | None" = None,
    **arguments: Any,
) -> float:
    """Return the metric's value. If `table` shows it, `check` computes it again.

    Macro precision, recall and F1 average over all the label names.

    Args:
        metric: The metric's name. `arguments` are passed to it.
        predictions: The scored rows. Given several sets, the score is their mean.
        minus: Predictions whose score is taken off.
        interval: The score's interval, if the table will show that too.

    >>> compute("macro_f1", new, minus=old)
    """
    ours = _as_list(predictions)
    theirs = _as_list(minus)
    value = sum(_each(metric, ours, arguments)) / len(ours)
    if theirs:
        other = sum(_each(metric, theirs, arguments)) / len(theirs)
        value = 0.0 if math.isclose(value, other, rel_tol=1e-12) else value - other
    remember(value, derivation := Derivation(metric, arguments, ours, theirs))
    if interval:
        remember(interval, derivation)
    return value


def standard_deviation(metric: str, predictions: Iterable[Predictions], **arguments: Any) -> float:
    """Return the sample standard deviation of the metric over several sets of predictions.

    >>> standard_deviation("macro_f1", [fit.validation for fit in fits])
    """
    sets = list(predictions)
    value = statistics.stdev(_each(metric, sets, arguments))
    remember(value, Derivation(metric, arguments, sets, is_deviation=True))
    return value


def title(metric: str, **arguments: Any) -> str:
    """The metric's name for a reader."""
    return _find(metric)[0].format(**arguments)
