"""The library's metrics by name: how each is computed, resampled and read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ledgerbook.errors import InputError
from ledgerbook.evaluation import weighted
from ledgerbook.evaluation.abstention import area_under_risk, risk_at_coverage, selective_risk
from ledgerbook.evaluation.calibration import bin_of, calibration_error
from ledgerbook.evaluation.confusion import Counts
from ledgerbook.evaluation.estimates import Estimates
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.resamples import Block
from ledgerbook.evaluation.shares import divergence, group_weights
from ledgerbook.evaluation.weighted import Rescorer

HIGHER, LOWER, NEITHER = 1, -1, 0


@dataclass(frozen=True)
class Measure:
    """Both functions take the scored rows, and then the metric's arguments.

    Attributes:
        title: Its name for a reader, in which the arguments are filled in.
        better: The direction in which a score is better.
        score: Gives the score of all the rows.
        rescorer: Gives what scores resamples of them.
    """

    title: str
    better: int
    score: Callable[..., Any]
    rescorer: Callable[..., Rescorer]


def _with_arguments_of(source: Callable[..., Any], function: Any) -> Any:
    """Let `inspect.signature` say of the function which arguments the metric takes."""
    function.__wrapped__ = source
    return function


def _mean_of(title: str, better: int, by_row: Callable[..., Any]) -> Measure:
    score = _with_arguments_of(by_row, lambda x, **given: by_row(x, **given).mean())
    return Measure(title, better, score, lambda x, **given: weighted.mean(by_row(x, **given)))


def _of_counts(title: str, function: Callable[..., Any], is_expected: bool = False) -> Measure:
    def score(p: Predictions, **given: Any) -> Any:
        return function(_expected(p) if is_expected else p.counts, **given)

    def rescorer(p: Predictions, **given: Any) -> Rescorer:
        counted = (weighted.expected_counts if is_expected else weighted.counts)(p)
        return lambda block: function(counted(block), **given)

    return Measure(title, HIGHER, _with_arguments_of(function, score), rescorer)


def _averages(name: str, title: str, by_class: Callable[[Counts], Any]) -> dict[str, Measure]:
    of_class = f"{title[0].upper()}{title[1:]} for class {{label}}"
    return {
        name: _of_counts(of_class, lambda counts, label: by_class(counts)[..., label]),
        f"macro_{name}": _of_counts(f"Macro {title}", lambda x: by_class(x).mean(axis=-1)),
        f"weighted_{name}": _of_counts(f"Weighted {title}", lambda x: x.by_support(by_class(x))),
        f"micro_{name}": _of_counts(f"Micro {title}", lambda x: by_class(x.pooled())[..., 0]),
    }


def _expected(p: Predictions) -> Counts:
    """Return the mean confusion counts when each answer is drawn from its row's probabilities."""
    right = np.bincount(p.labels, p.probabilities[np.arange(len(p)), p.labels], p.n_classes)
    return Counts(right, p.counts.support, p.probabilities.sum(axis=0))


def _surprise(p: Predictions) -> Any:
    tiny = np.finfo(np.float64).eps
    return -np.log(p.probabilities[np.arange(len(p)), p.labels].clip(tiny, 1 - tiny))


def _is_in_top(p: Predictions, k: int) -> Any:
    # scikit-learn's has no answer for two classes. Ties go to the lower index, as in `predicted`.
    ranked = np.argsort(-p.probabilities, axis=1, kind="stable")
    return (ranked[:, :k] == p.labels[:, None]).any(axis=1)


def _share_wrong(p: Predictions) -> Any:
    return (p.predicted != p.labels).reshape(len(p), -1).mean(axis=1)


def _squared_error(p: Predictions) -> Any:
    squares = np.square(p.probabilities - (p.labels[:, None] == np.arange(p.n_classes)))
    return squares.sum(axis=1) / (2 if p.n_classes == 2 else 1)


def _is_declined(p: Predictions, threshold: float) -> Any:
    confidence = p.probabilities[:, 1]
    return (confidence < threshold) | (confidence == 0)


def _of_ranking(title: str, rescorer: Callable[..., Rescorer]) -> Measure:
    # The whole sample is the resample that draws each row once.

    def score(p: Predictions, **given: Any) -> Any:
        return rescorer(p, **given)(Block(times=np.ones((1, len(p)), np.int64)))[0]

    return Measure(title, HIGHER, _with_arguments_of(rescorer, score), rescorer)


def _macro_auc(p: Predictions) -> Rescorer:
    defined = [label for label, n in enumerate(p.counts.support) if 0 < n < len(p)]
    if not defined:
        raise InputError("AUC needs rows of at least two classes.")
    each = (weighted.area_under_roc(p.probabilities[:, x], p.has_class(x)) for x in defined)
    return weighted.where_defined(each)


def _binary_auc(p: Predictions) -> Rescorer:
    if p.n_classes != 2 or not p.counts.support.all():
        raise InputError("auroc needs rows of exactly two classes. For more, use macro_auc.")
    return weighted.area_under_roc(p.probabilities[:, 1], p.has_class(1))


def _average_precision(p: Predictions, label: int | None = None) -> Rescorer:
    if label is None and (p.n_classes != 2 or p.is_multilabel):
        raise InputError(
            "For more than two classes, give average_precision a label, or use "
            "macro_average_precision."
        )
    label = 1 if label is None else label
    if not p.has_class(label).any():
        raise InputError(f"Average precision needs a row of class '{p.label_names[label]}'.")
    return weighted.average_precision(p.probabilities[:, label], p.has_class(label))


def _macro_average_precision(p: Predictions) -> Rescorer:
    present = np.flatnonzero(p.counts.support).tolist()
    return weighted.where_defined(_average_precision(p, label) for label in present)


def _r2(estimates: Estimates) -> Any:
    true, errors = map(estimates.by_output, (estimates.true, estimates.errors))
    if not np.ptp(true, axis=1).all():
        raise InputError("R² needs true values that differ.")
    return np.mean(1 - np.square(errors).mean(axis=1) / true.var(axis=1))


def _error_rate(p: Predictions) -> Rescorer:
    accuracy = weighted.mean(p.right)
    return lambda block: 1 - accuracy(block)


OF_PREDICTIONS: dict[str, Measure] = {
    "cross_entropy": _mean_of("Cross-entropy", LOWER, _surprise),
    "accuracy": _mean_of("Accuracy", HIGHER, lambda p: p.right),
    "error_rate": Measure("Error rate", LOWER, lambda p: 1 - p.right.mean(), _error_rate),
    "hamming_loss": _mean_of("Hamming loss", LOWER, _share_wrong),
    "expected_accuracy": _of_counts("Expected accuracy", Counts.accuracy, True),
    "expected_macro_f1": _of_counts("Expected macro F1", Counts.macro_f1, True),
    "expected_weighted_f1": _of_counts(
        "Expected weighted F1", lambda counts: counts.by_support(counts.f1()), True
    ),
    "balanced_accuracy": _of_counts("Balanced accuracy", Counts.balanced_accuracy),
    "top_k_accuracy": _mean_of("Top-{k} accuracy", HIGHER, _is_in_top),
    **_averages("precision", "precision", Counts.precision),
    **_averages("recall", "recall", Counts.recall),
    **_averages("f1", "F1", Counts.f1),
    "kappa": _of_counts("Cohen's kappa", Counts.kappa),
    "matthews": _of_counts("Matthews correlation", Counts.matthews),
    "macro_auc": _of_ranking("Macro one-vs-rest AUC", _macro_auc),
    "auroc": _of_ranking("Area under the ROC curve", _binary_auc),
    "average_precision": _of_ranking("Average precision", _average_precision),
    "macro_average_precision": _of_ranking("Macro average precision", _macro_average_precision),
    "ece": Measure(
        "Expected calibration error ({bins} bins, closed on the {closed})",
        LOWER,
        calibration_error,
        lambda p, bins, closed: weighted.calibration_error(p, bin_of(p, bins, closed), bins),
    ),
    "brier": _mean_of("Brier score", LOWER, _squared_error),
    "mean_confidence": _mean_of("Mean confidence", NEITHER, lambda p: p.confidence),
    "coverage": _mean_of("Coverage", HIGHER, lambda p, threshold: p.confidence >= threshold),
    "abstention": _mean_of(
        "Abstention rate", NEITHER, lambda p, threshold: p.confidence < threshold
    ),
    "declined": _mean_of("Abstention rate", NEITHER, _is_declined),
    "selective_risk": Measure(
        "Selective risk",
        LOWER,
        selective_risk,
        lambda p, threshold: weighted.mean(~p.right, p.confidence >= threshold),
    ),
    "risk_at_coverage": Measure(
        "Risk at {coverage:.0%} coverage", LOWER, risk_at_coverage, weighted.risk_at_coverage
    ),
    "aurc": Measure(
        "Area under the risk-coverage curve", LOWER, area_under_risk, weighted.area_under_risk
    ),
    "kl": _mean_of("KL divergence", LOWER, divergence),
    "kl_by_group": Measure(
        "KL divergence by group",
        LOWER,
        lambda p: np.average(divergence(p), weights=group_weights(p)),
        lambda p: weighted.mean(divergence(p), group_weights(p)),
    ),
}
OF_ESTIMATES: dict[str, Measure] = {
    "mse": _mean_of(
        "Mean squared error", LOWER, lambda x: np.square(x.by_output(x.errors)).mean(0)
    ),
    "rmse": Measure(
        "RMSE",
        LOWER,
        lambda x: np.sqrt(np.square(x.by_output(x.errors)).mean(axis=1)).mean(),
        weighted.root_mean_square,
    ),
    "mae": _mean_of("MAE", LOWER, lambda x: np.abs(x.by_output(x.errors)).mean(axis=0)),
    "r2": Measure("R²", HIGHER, _r2, weighted.r_squared),
}
# The metrics that take several labels a row.
OF_SEVERAL_LABELS = {
    *("accuracy", "error_rate", "hamming_loss"),
    *("macro_auc", "average_precision", "macro_average_precision"),
    *(name for name in OF_PREDICTIONS if name.endswith(("precision", "recall", "f1"))),
} - {"expected_macro_f1", "expected_weighted_f1"}
