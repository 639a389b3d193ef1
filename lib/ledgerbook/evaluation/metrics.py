"""The metrics that `Step.score` can record, by name."""

import inspect
import math
import statistics
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ledgerbook.errors import InputError, suggest
from ledgerbook.evaluation.abstention import area_under_risk, risk_at_coverage, selective_risk
from ledgerbook.evaluation.calibration import calibration_error
from ledgerbook.evaluation.confusion import Counts
from ledgerbook.evaluation.derivations import Derivation, own_metric, remember
from ledgerbook.evaluation.estimates import Estimates, Scored, model_output, true_values
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.shares import divergence, group_weights
from ledgerbook.project.own_metrics import is_own

if TYPE_CHECKING:
    from ledgerbook.evaluation.intervals import Interval

__all__ = ["compute", "standard_deviation", "title"]

_Metric = Callable[..., Any]
# A metric's name, or a function of the true values and the model's output.
Named = str | Callable[..., Any]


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


def _brier(p: Predictions) -> Any:
    squares = np.square(p.probabilities - np.eye(p.n_classes)[p.labels]).sum(axis=1)
    return squares.mean() / (2 if p.n_classes == 2 else 1)


def _average_precision(p: Predictions, label: int | None = None) -> Any:
    if label is None and p.n_classes != 2:
        raise InputError(
            "For more than two classes, give average_precision a label, or use "
            "macro_average_precision."
        )
    label = 1 if label is None else label
    scores = p.probabilities[:, label]
    if not len(positives := np.sort(scores[p.labels == label])):
        raise InputError(f"Average precision needs a row of class '{p.label_names[label]}'.")
    n_right = len(positives) - np.searchsorted(positives, positives)
    return np.mean(n_right / (len(scores) - np.searchsorted(np.sort(scores), positives)))


def _r2(estimates: Estimates) -> Any:
    if np.ptp(estimates.true) == 0:
        raise InputError("R² needs true values that differ.")
    return 1 - np.square(estimates.errors).mean() / estimates.true.var()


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
    "brier": ("Brier score", _brier),
    "average_precision": ("Average precision", _average_precision),
    "macro_average_precision": (
        "Macro average precision",
        lambda p: np.mean([_average_precision(p, label) for label in np.unique(p.labels)]),
    ),
    "kl": ("KL divergence", lambda p: divergence(p).mean()),
    "kl_by_group": (
        "KL divergence by group",
        lambda p: np.average(divergence(p), weights=group_weights(p)),
    ),
}
_REGRESSION: dict[str, tuple[str, _Metric]] = {
    "mse": ("Mean squared error", lambda x: np.square(x.errors).mean()),
    "rmse": ("RMSE", lambda x: np.sqrt(np.square(x.errors).mean())),
    "mae": ("MAE", lambda x: np.abs(x.errors).mean()),
    "r2": ("R²", _r2),
}


def _find(metric: str) -> tuple[str, _Metric]:
    known = _METRICS | _REGRESSION
    if metric not in known:
        raise InputError(
            f"There is no metric '{metric}'. {suggest(metric, known)} For one of your own, give "
            "the function."
        )
    return known[metric]


def _of_function(function: _Metric, arguments: dict[str, Any], scored: Scored) -> float:
    # Copies, since the function might sort or clip its arguments in place.
    try:
        value = function(true_values(scored).copy(), model_output(scored).copy(), **arguments)
    except ValueError as error:
        if isinstance(scored, Estimates):
            raise
        raise InputError(
            f"The metric {function.__name__} failed: {error}\nIt gets the labels and the matrix of "
            "probabilities. Take .argmax(axis=1) of that for the classes, or [:, 1] for a score."
        ) from error
    if np.ndim(value) or value is None:
        raise InputError(f"The metric {function.__name__} must return one number.")
    return float(value)


def _of_name(metric: str, arguments: dict[str, Any], scored: Scored) -> float:
    function = _find(metric)[1]
    kind = Estimates if metric in _REGRESSION else Predictions
    if not isinstance(scored, kind):
        raise InputError(
            f"{metric} is a metric of {kind.__name__}, and was given {type(scored).__name__}. "
            "Predictions hold class probabilities, and Estimates a regression's numbers."
        )
    return float(function(scored, **arguments))


def scorer(metric: Named, arguments: dict[str, Any]) -> Callable[[Scored], float]:
    if not isinstance(metric, str):
        return partial(_of_function, metric, arguments)
    if is_own(metric):
        return partial(_of_function, own_metric(metric), arguments)
    try:
        inspect.signature(_find(metric)[1]).bind(None, **arguments)
    except TypeError as error:
        raise InputError(f"{metric}: {error}. See the metrics in docs/library.md.") from None
    return partial(_of_name, metric, arguments)


def as_list(predictions: Scored | Iterable[Scored]) -> list[Scored]:
    return [predictions] if isinstance(predictions, Scored) else list(predictions)


def _each(metric: Named, sets: list[Scored], arguments: dict[str, Any]) -> list[float]:
    return list(map(scorer(metric, arguments), sets))


def compute(
    metric: Named,
    predictions: Scored | Iterable[Scored],
    *,
    minus: Scored | Iterable[Scored] = (),
    interval: "Interval | None" = None,
    **arguments: Any,
) -> float:
    """Return the metric's value. If `table` shows it, `check` computes it again.

    Macro precision, recall and F1 average over all the label names.

    Args:
        metric: The metric's name, or a function `metric(true, predicted)`, which for a classifier
            gets the labels and the probabilities. `arguments` are passed to it.
        predictions: The scored rows. Given several sets, the score is their mean.
        minus: Predictions whose score is taken off.
        interval: The score's interval, if the table will show that too.

    >>> compute("macro_f1", new, minus=old)
    """
    ours = as_list(predictions)
    theirs = as_list(minus)
    value = sum(_each(metric, ours, arguments)) / len(ours)
    if theirs:
        other = sum(_each(metric, theirs, arguments)) / len(theirs)
        value = 0.0 if math.isclose(value, other, rel_tol=1e-12) else value - other
    remember(value, derivation := Derivation(metric, arguments, ours, theirs))
    if interval:
        remember(interval, derivation)
    return value


def standard_deviation(metric: Named, predictions: Iterable[Scored], **arguments: Any) -> float:
    """Return the sample standard deviation of the metric over several sets of predictions.

    >>> standard_deviation("macro_f1", [fit.validation for fit in fits])
    """
    sets = list(predictions)
    value = statistics.stdev(_each(metric, sets, arguments))
    remember(value, Derivation(metric, arguments, sets, is_deviation=True))
    return value


def title(metric: Named, **arguments: Any) -> str:
    """The metric's name for a reader."""
    if not isinstance(metric, str) or is_own(metric):
        name = metric.rpartition(":")[2] if isinstance(metric, str) else metric.__name__
        return name.replace("_", " ").strip().capitalize()
    return _find(metric)[0].format(**arguments)
