"""Remembers how each score was computed, so that a table can store the evidence for its cells."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ledgerbook.errors import InputError
from ledgerbook.files import file_digest
from ledgerbook.project.ledger import Bounds, Draws, Evidence, Metric, Score, TableCell

if TYPE_CHECKING:
    from ledgerbook.evaluation.estimates import Scored
    from ledgerbook.evaluation.functions import OwnMetrics
    from ledgerbook.evaluation.intervals import Interval
    from ledgerbook.evaluation.metrics import Named

# A loop may score every epoch. Beyond this many bytes of predictions, the oldest are forgotten.
_MOST_BYTES = 2**29
# The running step's `output`. Without a step nothing is remembered.
_output: Callable[[str], Path] | None = None
_own_metrics: "OwnMetrics | None" = None


@dataclass(frozen=True)
class Derivation:
    """The metric's mean over `ours`, less that over `theirs`; or its standard deviation."""

    metric: "Named"
    arguments: dict[str, Any]
    ours: "Sequence[Scored]"
    theirs: "Sequence[Scored]" = ()
    is_deviation: bool = False


_remembered: dict[object, Derivation] = {}
# By the identity of each set of predictions that is held: its bytes, and how often it is used.
_held: dict[int, tuple[int, int]] = {}


def remember_for(output: Callable[[str], Path] | None) -> None:
    global _output
    _output = output
    _remembered.clear()
    _held.clear()


def find_metrics_with(own_metrics: "OwnMetrics") -> None:
    global _own_metrics
    _own_metrics = own_metrics


def _key(shown: object) -> object:
    return tuple(shown[:2]) if isinstance(shown, tuple) else shown


def _hold(derivation: Derivation, change: int) -> None:
    for each in (*derivation.ours, *derivation.theirs):
        size, uses = _held.pop(id(each), (8 * len(each) * getattr(each, "n_classes", 2), 0))
        if uses + change:
            _held[id(each)] = max(size, 2**18), uses + change


def remember(shown: "float | Interval", derivation: Derivation) -> None:
    if _output is None:
        return
    if earlier := _remembered.pop(_key(shown), None):
        _hold(earlier, -1)
    _remembered[_key(shown)] = derivation
    _hold(derivation, +1)
    while sum(size for size, _ in _held.values()) > _MOST_BYTES:
        _hold(_remembered.pop(next(iter(_remembered))), -1)


def evidence(predictions: "Scored", metric: "Named", output: Callable[[str], Path]) -> Evidence:
    """Save what the metric needs of the predictions among a step's files, unless it is there."""
    from ledgerbook.evaluation.answers import is_enough, save_answers

    is_short = is_enough(predictions, metric)
    file = f"predictions/{predictions.digest[:16]}{'-answers' if is_short else ''}.parquet"
    if not output(file).exists():
        save: Callable[..., None] = save_answers if is_short else type(predictions).save
        save(predictions, output(file))
    return Evidence(file=file, sha256=file_digest(output(file)))


def draws_of(interval: "Interval", output: Callable[[str], Path]) -> Draws | None:
    """How the interval's resamples were drawn, if the library drew them."""
    from ledgerbook.arrays import array_digest
    from ledgerbook.parquet import write_table

    if (drawn := getattr(interval, "drawn", None)) is None:
        return None
    draws = Draws(
        n_resamples=int(drawn.n_resamples),
        seed=int(drawn.seed),
        stratified=bool(drawn.stratified),
        are_alike=drawn.are_alike,
        with_seeds=drawn.with_seeds,
    )
    if drawn.clusters is not None:
        file = f"predictions/clusters-{array_digest(drawn.clusters)[:16]}.parquet"
        if not output(file).exists():
            write_table(output(file), {"cluster": drawn.clusters}, {})
        draws.clusters = Evidence(file=file, sha256=file_digest(output(file)))
    return draws


def own_metric(name: str) -> Callable[..., Any]:
    """The function that an earlier step recorded under this name."""
    if _own_metrics is None:
        raise InputError(f"The metric {name} is known only within a step. Give the function.")
    return _own_metrics.load(name)


def recorded_metric(metric: "Named", arguments: dict[str, Any], sample: "Scored") -> Metric:
    """As the ledger names it. A function is first tried in the way that `check` will call it."""
    from ledgerbook.evaluation.metrics import with_place

    plain = {k: x.tolist() if hasattr(x, "tolist") else x for k, x in arguments.items()}
    if isinstance(metric, str):
        if isinstance(label := with_place(metric, arguments, sample).get("label"), int):
            plain["label"] = int(label)
        return Metric(name=metric, arguments=plain)
    assert _own_metrics
    return Metric(name=_own_metrics.name(metric, plain, sample), arguments=plain)


def table_cells(shown: Iterable[Any]) -> list[dict[str, Any]]:
    """For each of a table's values that is a remembered score or interval, how to redo it."""
    cells = []
    numbers = {_key(x): x for x in shown if isinstance(x, float) or hasattr(x, "method")}
    for key, value in numbers.items():
        if _output and (derivation := _remembered.get(key)):
            try:
                metric = recorded_metric(
                    derivation.metric, derivation.arguments, derivation.ours[0]
                )
            except InputError:
                continue  # `check` counts it among the cells that it could not recompute.
            score = Score(
                metric=metric,
                ours=[evidence(each, derivation.metric, _output) for each in derivation.ours],
                minus=[evidence(each, derivation.metric, _output) for each in derivation.theirs],
                is_deviation=derivation.is_deviation,
            )
            if not isinstance(value, float):
                draws = draws_of(value, _output)
                value = Bounds(**value._asdict(), text="", draws=draws)
                value.overlap = getattr(numbers[key], "overlap", None)
            cells.append(TableCell(shown=value, score=score).model_dump(mode="json"))
    return cells
