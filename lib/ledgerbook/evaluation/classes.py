"""Where a classifier goes wrong, class by class."""

import numpy as np
import pandas as pd

from ledgerbook.arrays import Integers
from ledgerbook.errors import InputError
from ledgerbook.evaluation.intervals import bootstrap, percentile_interval, wilson_interval
from ledgerbook.evaluation.labelling import Position
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions

__all__ = ["class_scores", "confusion_shares", "confusions"]


def _matrix(predictions: Predictions) -> Integers:
    if predictions.is_multilabel:
        raise InputError("A confusion matrix needs one label a row. Use class_scores.")
    k = predictions.n_classes
    return np.bincount(predictions.labels * k + predictions.predicted, minlength=k * k).reshape(
        k, k
    )


def class_scores(
    predictions: Predictions, n_resamples: int, seed: int, groups: Integers | None = None
) -> pd.DataFrame:
    """Return support, precision, recall and F1 by class name, largest class first.

    Recall has a Wilson interval, since the bootstrap's collapses for a tiny class. Given the group
    of each row, both intervals come from resampling whole groups.
    """
    counts = predictions.counts
    resampled = bootstrap(predictions, n_resamples, seed, not predictions.is_multilabel, groups)
    recall = resampled.recall()
    f1 = resampled.f1()
    rows = []
    for place, support in enumerate(counts.support):
        label = Position(place)
        of_recall = of_f1 = None
        if support:
            of_recall = wilson_interval(counts.right[label], support)
            if groups is not None:
                of_recall = percentile_interval(recall[:, label])
            of_f1 = percentile_interval(f1[:, label], "stratified bootstrap")
        rows.append(
            {
                "Support": support,
                "Precision": compute("precision", predictions, label=label),
                "Recall": compute("recall", predictions, label=label, interval=of_recall),
                "Recall interval": of_recall,
                "F1": compute("f1", predictions, label=label, interval=of_f1),
                "F1 interval": of_f1,
            }
        )
    frame = pd.DataFrame(rows, index=pd.Index(predictions.label_names, name="Class"))
    return frame.sort_values("Support", ascending=False, kind="stable")


def confusions(predictions: Predictions) -> pd.DataFrame:
    """Return every pair of true and wrongly predicted class, commonest first."""
    matrix = _matrix(predictions)
    names = np.array(predictions.label_names)
    true, predicted = np.nonzero(matrix - np.diag(matrix.diagonal()))
    frame = pd.DataFrame(
        {
            "True class": names[true],
            "Predicted as": names[predicted],
            "Cases": matrix[true, predicted],
            "Share of the true class": matrix[true, predicted] / matrix.sum(axis=1)[true],
        }
    )
    return frame.sort_values("Cases", ascending=False, kind="stable", ignore_index=True)


def confusion_shares(predictions: Predictions, n_largest: int) -> pd.DataFrame:
    """Return the largest classes' rows of the confusion matrix, each summing to 1.

    Predictions of any class that is not shown go in a last column, "other".
    """
    matrix = _matrix(predictions)
    support = matrix.sum(axis=1)
    shown = np.argsort(-support, kind="stable")[: min(n_largest, np.count_nonzero(support))]
    names = [predictions.label_names[label] for label in shown]
    frame = pd.DataFrame(matrix[np.ix_(shown, shown)], index=names, columns=names)
    if len(shown) < predictions.n_classes:
        rest = support[shown] - frame.sum(axis=1)
        frame.insert(len(shown), "other", rest, allow_duplicates=True)
    return frame.div(support[shown], axis=0)
