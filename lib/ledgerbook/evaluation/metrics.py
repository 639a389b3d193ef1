"""The metrics that `Step.score` can record, by name."""

import contextlib
import inspect
import math
import statistics
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ledgerbook.arrays import Floats
from ledgerbook.errors import InputError, suggest
from ledgerbook.evaluation.answers import OF_ANSWERS
from ledgerbook.evaluation.catalogue import OF_ESTIMATES, OF_PREDICTIONS, OF_SEVERAL_LABELS, Measure
from ledgerbook.evaluation.derivations import Derivation, Named, own_metric, remember
from ledgerbook.evaluation.estimates import Estimates, Scored, model_output, true_values
from ledgerbook.evaluation.given import name_text
from ledgerbook.evaluation.labelling import Position, position_of
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.resamples import Block
from ledgerbook.evaluation.weighted import Rescorer
from ledgerbook.project.own_metrics import is_own

if TYPE_CHECKING:
    from ledgerbook.evaluation.intervals import Interval

__all__ = ["compute", "standard_deviation", "title"]

_Metric = Callable[..., Any]


def find(metric: str) -> Measure:
    known = OF_PREDICTIONS | OF_ESTIMATES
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
        if isinstance(scored, Estimates) or scored.is_hard:
            raise
        raise InputError(
            f"The metric {function.__name__} failed: {error}\nIt gets the labels and the matrix of "
            "probabilities. Take .argmax(axis=1) of that for the classes, or [:, 1] for a score."
        ) from error
    if np.ndim(value) or value is None:
        raise InputError(f"The metric {function.__name__} must return one number.")
    return float(value)


def with_place(metric: str, arguments: dict[str, Any], scored: Scored) -> dict[str, Any]:
    """Return the arguments with the place of the class that `label` names.

    Of the classes 0 and 1, False and True, or -1 and 1, the last is meant by default.
    """
    if is_own(metric) or not isinstance(scored, Predictions):
        return arguments
    names = scored.label_names
    if arguments.get("label") is not None:
        return arguments | {"label": position_of(arguments["label"], names)}
    texts = list(map(name_text, names))
    if sorted(texts) not in (["0", "1"], ["-1", "1"]) or scored.is_multilabel:
        return arguments
    if metric in ("precision", "recall", "f1") or (metric, texts[0]) == ("average_precision", "1"):
        return arguments | {"label": Position(texts.index("1"))}
    return arguments


def _prepared(metric: str, arguments: dict[str, Any], scored: Scored) -> dict[str, Any]:
    """Return the arguments as the metric takes them, if it suits these rows."""
    measure = find(metric)
    kind = Estimates if metric in OF_ESTIMATES else Predictions
    if not isinstance(scored, kind):
        raise InputError(
            f"{metric} is a metric of {kind.__name__}, and was given {type(scored).__name__}. "
            "Predictions hold a classifier's output, and Estimates a regression's numbers."
        )
    if isinstance(scored, Predictions) and scored.is_hard and metric not in OF_ANSWERS:
        raise InputError(
            f"{metric} needs probabilities, and these predictions are hard answers. Give what "
            "the model's predict_proba or softmax returns."
        )
    if isinstance(scored, Predictions) and scored.is_multilabel and metric not in OF_SEVERAL_LABELS:
        raise InputError(
            f"{metric} needs one label a row, and these rows have several. Use one of "
            f"{', '.join(sorted(OF_SEVERAL_LABELS))}."
        )
    arguments = with_place(metric, arguments, scored)
    try:
        inspect.signature(measure.score).bind(None, **arguments)
    except TypeError as error:
        raise InputError(f"{metric}: {error}. See the metrics in docs/library.md.") from None
    return arguments


def _of_name(metric: str, arguments: dict[str, Any], scored: Scored) -> float:
    return float(find(metric).score(scored, **_prepared(metric, arguments, scored)))


def _function_of(metric: Named) -> _Metric | None:
    if not isinstance(metric, str):
        return metric
    return own_metric(metric) if is_own(metric) else None


def scorer(metric: Named, arguments: dict[str, Any]) -> Callable[[Scored], float]:
    if function := _function_of(metric):
        return partial(_of_function, function, arguments)
    return partial(_of_name, str(metric), arguments)


def rescorer(metric: Named, arguments: dict[str, Any], scored: Scored) -> Rescorer:
    """Return what scores resamples of the rows. A function of the user's gets one at a time."""
    if (function := _function_of(metric)) is None:
        return find(str(metric)).rescorer(scored, **_prepared(str(metric), arguments, scored))
    true, output = true_values(scored), model_output(scored)

    def or_undefined(rows: Any) -> float:
        with contextlib.suppress(ValueError, ZeroDivisionError):
            return float(function(true[rows], output[rows], **arguments))
        return math.nan

    def score(block: Block) -> Floats:
        with warnings.catch_warnings(action="ignore"):
            return np.array(list(map(or_undefined, block.each())))

    return score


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
    named = (*ours, *theirs) if isinstance(metric, str) else ()
    if len({with_place(str(metric), arguments, x).get("label") for x in named}) > 1:
        raise InputError("These predictions order their classes differently. Give them one order.")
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
    """Return the metric's name for a reader."""
    if not isinstance(metric, str) or is_own(metric):
        name = metric.rpartition(":")[2] if isinstance(metric, str) else metric.__name__
        return name.replace("_", " ").strip().capitalize()
    words = find(metric).title
    return (words if "label" in arguments else words.partition(" for class")[0]).format(**arguments)


def title_for(metric: Named, arguments: dict[str, Any], scored: Scored) -> str:
    """Return the title, in which a class that the library gave by its place has its name."""
    if isinstance(label := arguments.get("label"), Position) and isinstance(scored, Predictions):
        arguments = arguments | {"label": scored.label_names[label]}
    return title(metric, **arguments)
