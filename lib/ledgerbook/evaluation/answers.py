"""Large predictions, stored as no more than each row's answer and its confidence."""

from pathlib import Path

import numpy as np

from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.parquet import read_table, write_table

_MOST_PROBABILITIES = 250_000
_MOST_CLASSES = 10
# The metrics that need only each row's likeliest class, and those that need its probability too.
OF_ANSWERS = {
    "accuracy",
    "error_rate",
    "balanced_accuracy",
    "kappa",
    "matthews",
    "hamming_loss",
    *(
        f"{average}{name}"
        for average in ("", "macro_", "weighted_", "micro_")
        for name in ("precision", "recall", "f1")
    ),
}
OF_CONFIDENCE = {
    "ece",
    "mean_confidence",
    "coverage",
    "abstention",
    "selective_risk",
    "risk_at_coverage",
    "aurc",
}


def is_enough(predictions: object, metric: object) -> bool:
    """Return whether the answers serve the metric, and save enough to be worth it."""
    return (
        isinstance(predictions, Predictions)
        and metric in [*OF_ANSWERS, *OF_CONFIDENCE]
        and predictions.targets is None
        and not (predictions.is_hard or predictions.is_multilabel)
        and predictions.n_classes > _MOST_CLASSES
        and predictions.probabilities.size > _MOST_PROBABILITIES
    )


def save_answers(predictions: Predictions, path: Path) -> None:
    columns = {"row_id": list(predictions.row_ids), "label": predictions.labels}
    columns |= {"answer": predictions.predicted, "confidence": predictions.confidence}
    columns |= {} if predictions.groups is None else {"group": predictions.groups}
    about = {"split": predictions.split, "label_names": list(predictions.label_names)}
    write_table(path, columns, about)


def load_answers(path: Path) -> Predictions:
    """Return the other classes share what is left, which suits only the metrics that are served."""
    table, about = read_table(path)
    names, confidence = about["label_names"], table["confidence"].to_numpy()
    rest = np.minimum((1 - confidence) / (len(names) - 1), np.nextafter(confidence, 0))
    probabilities = np.repeat(rest[:, None], len(names), axis=1)
    probabilities[np.arange(len(rest)), table["answer"].to_numpy()] = confidence
    groups = table["group"].to_numpy() if "group" in table.column_names else None
    rows = table["row_id"].to_pylist(), table["label"].to_numpy()
    return Predictions(about["split"], *rows, probabilities, names, groups=groups, by_position=True)
