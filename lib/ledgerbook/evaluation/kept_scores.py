"""Makes ledger entries of a notebook's calls of scikit-learn's metrics."""

import contextlib
import itertools
import json
import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ledgerbook.evaluation import derivations, metrics
from ledgerbook.evaluation.bootstrapping import bootstrap_interval
from ledgerbook.evaluation.calls import Call
from ledgerbook.evaluation.estimates import Estimates, Scored
from ledgerbook.evaluation.evidence import draws_of, evidence, recorded_metric
from ledgerbook.evaluation.functions import OwnMetrics
from ledgerbook.evaluation.intervals import Interval
from ledgerbook.evaluation.labelling import Position
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.project.ledger import Bounds, Entry, format_interval, format_value
from ledgerbook.project.own_metrics import is_own

# By scikit-learn's name, the library's metrics that it may stand for.
_OURS = {
    "accuracy_score": ["accuracy"],
    "zero_one_loss": ["error_rate"],
    "balanced_accuracy_score": ["balanced_accuracy"],
    "matthews_corrcoef": ["matthews"],
    "cohen_kappa_score": ["kappa"],
    "hamming_loss": ["hamming_loss"],
    "roc_auc_score": ["auroc", "macro_auc"],
    "average_precision_score": ["average_precision", "macro_average_precision"],
    "log_loss": ["cross_entropy"],
    "brier_score_loss": ["brier"],
    "mean_squared_error": ["mse", "rmse"],
    "root_mean_squared_error": ["rmse"],
    "mean_absolute_error": ["mae"],
    "r2_score": ["r2"],
}
_BY_CLASS = ("precision", "recall", "f1")
_OF_RANKS = ("roc_auc_score", "average_precision_score", "top_k_accuracy_score")
_MOST_CLASSES_LISTED = 20
_MOST_PROBABILITIES = 50_000_000
_MANY_ROWS = 20_000


class _Score(NamedTuple):
    """One number of a call. It is by the first of the `metrics` that gives that `value`."""

    value: Any
    metrics: list[str]
    arguments: dict[str, Any] = {}  # noqa: RUF012
    prefix: str = ""


def _flat(values: Any) -> Any:
    return values.ravel() if values.ndim == 2 and values.shape[1] == 1 else values


def _classes(call: Call) -> list[Any]:
    if _flat(call.true).ndim == 2:
        return list(range(call.true.shape[1]))
    return list(np.unique(np.concatenate([_flat(call.true), _flat(call.predicted)])))


def _scored(call: Call) -> Scored:
    """Return the rows, paired by position as scikit-learn pairs them."""
    true, predicted, split = _flat(call.true), _flat(call.predicted), call.rows or "scored rows"
    if call.function.__module__.endswith("_regression"):
        return Estimates.of(true.astype(float), predicted.astype(float), split=split)
    name = call.function.__name__
    if name in _OF_RANKS and not 0 <= predicted.min() <= predicted.max() <= 1:
        predicted = (predicted - predicted.min()) / np.ptp(predicted.astype(float))
    if true.ndim == 2:
        is_one_hot = name == "log_loss"
        return Predictions.of(true.argmax(axis=1) if is_one_hot else true, predicted, split=split)
    are_answers = name not in (*_OF_RANKS, "log_loss", "brier_score_loss")
    classes = _classes(call) if are_answers else list(np.unique(true))
    if len(classes) * len(true) > _MOST_PROBABILITIES:
        raise ValueError("They have too many classes to be stored.")
    names = np.array([f"{x:g}" if isinstance(x, float) else str(x) for x in classes], object)
    true = names[np.searchsorted(classes, true)]
    predicted = names[np.searchsorted(classes, predicted)] if are_answers else predicted
    return Predictions.of(true, predicted, classes=list(names), split=split)


def _of_each_class(call: Call, kind: str, values: Sequence[Any]) -> Iterator[_Score]:
    classes = _classes(call)
    labels = classes if call.options.get("labels") is None else list(call.options["labels"])
    for label, value in zip(labels, values, strict=True):
        if label in classes and len(labels) <= _MOST_CLASSES_LISTED:
            yield _Score(value, [kind], {"label": Position(classes.index(label))}, "class_")


def _averaged(call: Call, kind: str, value: Any, average: str | None) -> Iterator[_Score]:
    if average is None:
        yield from _of_each_class(call, kind, value)
    elif average != "binary":
        yield _Score(value, [f"{average}_{kind}"])
    elif (label := call.options.get("pos_label", 1)) in (classes := _classes(call)):
        yield _Score(value, [kind], {"label": Position(classes.index(label))})
    else:
        yield _Score(value, [kind])


def _of_report(call: Call) -> Iterator[_Score]:
    report = call.result
    if not isinstance(report, dict):
        options = call.options | {"output_dict": True}
        report = call.function(call.true, call.predicted, **options)
    averages = {f"{x} avg": x for x in ("micro", "macro", "weighted", "samples")}
    if "accuracy" in report:
        yield _Score(report["accuracy"], ["accuracy"])
    by_class = [x for name, x in report.items() if name not in ("accuracy", *averages)]
    for kind, field_name in zip(_BY_CLASS, ("precision", "recall", "f1-score"), strict=True):
        for name in (name for name in report if name in averages):
            yield from _averaged(call, kind, report[name][field_name], averages[name])
        yield from _of_each_class(call, kind, [row[field_name] for row in by_class])


def _scores(call: Call) -> Iterator[_Score]:
    name, options = call.function.__name__, call.options
    if name == "classification_report":
        yield from _of_report(call)
    elif name == "precision_recall_fscore_support":
        kinds = _BY_CLASS if options.get("beta", 1) == 1 else (*_BY_CLASS[:2], "fbeta")
        for kind, value in zip(kinds, call.result, strict=False):
            yield from _averaged(call, kind, value, options.get("average"))
    elif (kind := name.removesuffix("_score")) in _BY_CLASS:
        yield from _averaged(call, kind, call.result, options.get("average", "binary"))
    elif name == "top_k_accuracy_score":
        yield _Score(call.result, ["top_k_accuracy"], {"k": options.get("k", 2)})
    elif np.ndim(call.result) == 0:
        yield _Score(call.result, _OURS.get(name, []))
    else:
        values = np.ravel(call.result)[:_MOST_CLASSES_LISTED]
        yield from (_Score(value, [], {}, "each_") for value in values)


def _metric_that_gives(score: _Score, call: Call, scored: Scored) -> tuple[str, Any, float] | None:
    """Return it with its arguments and its value. Where the library has none, it is the call's."""
    tried = [(metric, score.arguments) for metric in score.metrics]
    with contextlib.suppress(TypeError):
        options = json.loads(json.dumps(call.options))
        tried.append((f"sklearn.metrics:{call.function.__name__}", options))
    for metric, arguments in tried:
        with contextlib.suppress(ValueError, TypeError, IndexError):
            value = metrics.compute(metric, scored, **arguments)
            # scikit-learn computes in single precision if it is given that.
            if math.isclose(value, score.value, rel_tol=1e-5, abs_tol=1e-7):
                return metric, arguments, value
    return None


@dataclass
class _Keeper:
    step: str
    folder: Path
    entries: dict[str, Entry]
    returned: dict[str, object] = field(default_factory=dict)
    _intervals: dict[str, Interval | None] = field(default_factory=dict)

    def _output(self, name: str) -> Path:
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return path

    def _interval(self, metric: str, arguments: Any, scored: Scored) -> Interval | None:
        if (asked := repr([metric, arguments, scored.digest])) not in self._intervals:
            # A function of scikit-learn's takes the resamples one by one.
            n_resamples = 500 if is_own(metric) or len(scored) > _MANY_ROWS else 2000
            self._intervals[asked] = None
            with contextlib.suppress(ValueError):
                found = bootstrap_interval(metric, scored, n_resamples=n_resamples, **arguments)
                self._intervals[asked] = found
        return self._intervals[asked]

    def _add_evidence(self, entry: Entry, metric: str, arguments: Any, scored: Scored) -> None:
        entry.metric = recorded_metric(metric, arguments, scored)
        entry.predictions = evidence(scored, metric, self._output)
        entry.split = scored.split
        if interval := self._interval(metric, arguments, scored):
            low, high, method = interval
            text, draws = format_interval(low, high), draws_of(interval, self._output)
            entry.interval = Bounds(low=low, high=high, text=text, method=method, draws=draws)

    def keep(self, score: _Score, call: Call, scored: Scored | None) -> None:
        """A score that no metric gives again, such as a weighted one, is kept as recorded only."""
        found = _metric_that_gives(score, call, scored) if scored else None
        metric, arguments, value = found or ("", {}, float(score.value))
        if scored and metric and not is_own(metric):
            name, title = metric, metrics.title_for(metric, arguments, scored)
        else:
            name = next(iter(score.metrics), call.function.__name__.removesuffix("_score"))
            given = (
                f"{k}={x!s}" if np.isscalar(x) else k
                for k, x in call.options.items()
                if x is not None
            )
            options = ", ".join(given)
            title = name.replace("_", " ").capitalize() + (f" ({options})" if options else "")
        step = self.step
        keys = (f"{step}.{score.prefix}{name}_{number}" for number in itertools.count(1))
        key = next(key for key in keys if key not in self.entries)
        self.entries[key] = entry = Entry(
            value=value,
            text=format_value(value),
            description=f"{title} of {call.model}" if call.model else title,
            step=step,
            split=call.rows,
            n=len(call.true),
            cell=call.cell,
        )
        self.returned[key] = score.value
        if scored and metric:
            self._add_evidence(entry, metric, arguments, scored)


def _or_none(call: Call) -> Scored | None:
    with contextlib.suppress(ValueError, TypeError):
        return _scored(call)
    return None


def keep_scores(
    calls: Sequence[Call], own: OwnMetrics, folder: Path, entries: dict[str, Entry]
) -> dict[str, object]:
    """Add the calls' scores to the step's `entries`, and write their evidence in the folder.

    Returns:
        By key, the object that the notebook got for each score.
    """
    derivations.find_metrics_with(own)
    keeper = _Keeper(own.step.name, folder, entries)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for call in calls:
            scored = _or_none(call)
            with contextlib.suppress(ValueError, TypeError):  # It was called in some unusual way.
                for score in (x for x in _scores(call) if math.isfinite(x.value)):
                    keeper.keep(score, call, scored)
    return keeper.returned
