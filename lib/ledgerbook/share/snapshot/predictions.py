"""Cuts a step's stored predictions down to what `check` needs to compute its scores again."""

from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ledgerbook.evaluation.answers import OF_ANSWERS, OF_CONFIDENCE
from ledgerbook.parquet import described_table, read_table
from ledgerbook.project.ledger import Bounds, Score, TableCell
from ledgerbook.project.notebooks import SCORES, Notebook
from ledgerbook.project.records import Values

_OF_THREE_NUMBERS = {*OF_ANSWERS, *OF_CONFIDENCE, "cross_entropy"}


def _scores(values: Values, notebook: Notebook) -> Iterator[tuple[Score, Bounds | None]]:
    for entry in values.entries.values():
        if entry.score:
            yield entry.score, entry.interval
    for output in (output for cell in notebook.cells for output in cell.outputs):
        for cell in map(TableCell.model_validate, output.get("metadata", {}).get(SCORES, ())):
            yield cell.score, cell.shown if isinstance(cell.shown, Bounds) else None


def metrics_by_file(values: Values, notebook: Notebook) -> dict[str, set[str]]:
    """Return the metrics of each file that the check reads.

    One that only gives a bootstrap's clusters has none.
    """
    metrics: dict[str, set[str]] = {}
    for score, bounds in _scores(values, notebook):
        for evidence in (*score.ours, *score.minus):
            metrics.setdefault(evidence.file, set()).add(score.metric.name)
        if bounds and bounds.draws and bounds.draws.clusters:
            metrics.setdefault(bounds.draws.clusters.file, set())
    return dict(sorted(metrics.items()))


def _needed_columns(table: pa.Table, n_classes: int, metrics: Set[str]) -> dict[str, Any]:
    columns = {name: table[name].to_numpy() for name in table.column_names}
    if "group" in columns:
        columns["group"] = np.unique(columns["group"], return_inverse=True)[1]
    if not ("label" in columns and metrics <= _OF_THREE_NUMBERS):
        return columns
    if "answer" not in columns:
        probabilities = np.column_stack([columns[f"p{label}"] for label in range(n_classes)])
        columns["answer"] = probabilities.argmax(axis=1)
        columns["confidence"] = probabilities.max(axis=1)
        columns["likelihood"] = probabilities[np.arange(len(probabilities)), columns["label"]]
    names = ["row_id", "label", "answer"]
    if metrics & OF_CONFIDENCE:
        names.append("confidence")
    if "cross_entropy" in metrics:
        names.append("likelihood")
    return {name: columns[name] for name in names}


def _write_compactly(table: pa.Table, path: Path) -> None:
    encodings = {
        field.name: "DELTA_BINARY_PACKED" if field.name == "row_id" else "BYTE_STREAM_SPLIT"
        for field in table.schema
        if field.name == "row_id" or pa.types.is_floating(field.type)
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(
        table,
        path,
        compression="zstd",
        column_encoding=encodings,
        use_dictionary=[name for name in table.column_names if name not in encodings],
        write_statistics=False,
    )


def write_reduced(source: Path, metrics: Mapping[str, Set[str]], target: Path) -> None:
    """Write the predictions with numbers for the names of rows, groups and classes, which are the
    user's text.

    A row has one number in all of the step's files, so a pairing can still be checked.
    """
    numbers: dict[object, int] = {}
    for file, names in metrics.items():
        table, about = read_table(source / file)
        n_classes = len(about.get("label_names", ()))
        columns = _needed_columns(table, n_classes, names)
        if "row_id" in columns:
            columns["row_id"] = [numbers.setdefault(x, len(numbers)) for x in columns["row_id"]]
        kept = {"split": about.get("split"), "label_names": list(map(str, range(n_classes)))}
        kept |= {"is_hard": True} if about.get("is_hard") else {}
        _write_compactly(described_table(columns, kept), target / file)


def is_same_table(first: Path, second: Path) -> bool:
    """Return whether the tables are equal.

    Another version of pyarrow writes other bytes for one table.
    """
    try:
        tables = [pq.ParquetFile(path).read() for path in (first, second)]
    except (OSError, pa.ArrowInvalid):
        return False
    return bool(tables[0].equals(tables[1], check_metadata=True))
