"""Saves, among a step's files, what `check` needs to compute its scores again."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ledgerbook.errors import InputError
from ledgerbook.evaluation.derivations import Named, derivation_of, key_of, name_of_own, step_output
from ledgerbook.files import file_digest
from ledgerbook.project.ledger import Bounds, Draws, Evidence, Metric, Score, TableCell

if TYPE_CHECKING:
    from ledgerbook.evaluation.estimates import Scored
    from ledgerbook.evaluation.intervals import Interval


def evidence(predictions: "Scored", metric: Named, output: Callable[[str], Path]) -> Evidence:
    """Save what the metric needs of the predictions among a step's files, unless it is there."""
    from ledgerbook.evaluation.answers import is_enough, save_answers

    is_short = is_enough(predictions, metric)
    file = f"predictions/{predictions.digest[:16]}{'-answers' if is_short else ''}.parquet"
    if not output(file).exists():
        save: Callable[..., None] = save_answers if is_short else type(predictions).save
        save(predictions, output(file))
    return Evidence(file=file, sha256=file_digest(output(file)))


def draws_of(interval: "Interval", output: Callable[[str], Path]) -> Draws | None:
    """Return how the interval's resamples were drawn, if the library drew them."""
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


def recorded_metric(metric: Named, arguments: dict[str, Any], sample: "Scored") -> Metric:
    """Return the metric as the ledger names it. A function is first tried as `check` calls it."""
    from ledgerbook.evaluation.metrics import with_place

    plain = {k: x.tolist() if hasattr(x, "tolist") else x for k, x in arguments.items()}
    if isinstance(metric, str):
        if isinstance(label := with_place(metric, arguments, sample).get("label"), int):
            plain["label"] = int(label)
        return Metric(name=metric, arguments=plain)
    return Metric(name=name_of_own(metric, plain, sample), arguments=plain)


def table_cells(shown: Iterable[Any]) -> list[dict[str, Any]]:
    """Return how to redo each of a table's values that is a remembered score or interval."""
    cells = []
    output = step_output()
    numbers = {key_of(x): x for x in shown if isinstance(x, float) or hasattr(x, "method")}
    for key, value in numbers.items():
        if output and (derivation := derivation_of(value)):
            try:
                metric = recorded_metric(
                    derivation.metric, derivation.arguments, derivation.ours[0]
                )
            except InputError:
                continue  # `check` counts it among the cells that it could not recompute.
            score = Score(
                metric=metric,
                ours=[evidence(each, derivation.metric, output) for each in derivation.ours],
                minus=[evidence(each, derivation.metric, output) for each in derivation.theirs],
                is_deviation=derivation.is_deviation,
            )
            if not isinstance(value, float):
                draws = draws_of(value, output)
                value = Bounds(**value._asdict(), text="", draws=draws)
                value.overlap = getattr(numbers[key], "overlap", None)
            cells.append(TableCell(shown=value, score=score).model_dump(mode="json"))
    return cells
