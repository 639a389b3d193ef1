"""Declining to answer: a row is accepted when its confidence reaches a threshold."""

import numpy as np
import pandas as pd

from ledgerbook.arrays import Floats
from ledgerbook.errors import InputError
from ledgerbook.evaluation.predictions import Predictions

__all__ = ["choose_threshold", "detection", "risk_coverage"]


def risk_coverage(predictions: Predictions) -> pd.DataFrame:
    """Return, for each distinct confidence as a threshold: the share accepted, and their error
    rate.
    """
    falling, level_of, sizes = np.unique(
        -predictions.confidence, return_inverse=True, return_counts=True
    )
    accepted = np.cumsum(sizes)
    errors = np.cumsum(np.bincount(level_of, ~predictions.right))
    coverage = accepted / len(predictions)
    return pd.DataFrame({"threshold": -falling, "coverage": coverage, "risk": errors / accepted})


def _reaching(predictions: Predictions, coverage: float) -> pd.DataFrame:
    if not 0 < coverage <= 1:
        raise InputError(f"A coverage lies above 0 and at most at 1, which {coverage} does not.")
    curve = risk_coverage(predictions)
    return curve[curve["coverage"] >= coverage]


def choose_threshold(predictions: Predictions, min_coverage: float) -> float:
    """Return the threshold of lowest risk among those that reach the coverage.

    Ties go to the higher coverage, then to the lower threshold. The candidates are the rows'
    confidences and 0, so a model that does best by accepting every row gets 0.
    """
    if predictions.split.startswith("test"):
        raise InputError("A threshold may not be chosen on test rows. Pass validation rows.")
    curve = _reaching(predictions, min_coverage)
    best = curve[curve["risk"] == curve["risk"].min()].iloc[-1]
    return 0.0 if best["coverage"] == 1 else float(best["threshold"])


def selective_risk(predictions: Predictions, threshold: float) -> float:
    accepted = predictions.confidence >= threshold
    if not accepted.any():
        raise InputError(f"No row reaches the threshold {threshold:g}, so there is no risk.")
    return float((~predictions.right[accepted]).mean())


def risk_at_coverage(predictions: Predictions, coverage: float) -> float:
    """Return the risk of the fewest most confident rows that reach the coverage.

    Ties stay together.
    """
    return float(_reaching(predictions, coverage)["risk"].iloc[0])


def area_under_risk(predictions: Predictions) -> float:
    """Return the mean over rows of the risk when that row's confidence is the threshold."""
    curve = risk_coverage(predictions)
    return float(np.diff(curve["coverage"], prepend=0) @ curve["risk"])


def detection(in_scope: Floats, out_of_scope: Floats) -> Predictions:
    """Return two sets of confidences as predictions of being in scope, for the metric `auroc`."""
    confidence = np.concatenate([out_of_scope, in_scope])
    labels = np.repeat([0, 1], [len(out_of_scope), len(in_scope)])
    ids = [f"out-{row}" for row in range(len(out_of_scope))]
    ids += [f"in-{row}" for row in range(len(in_scope))]
    probabilities = np.column_stack([1 - confidence, confidence])
    names = ["out of scope", "in scope"]
    return Predictions("test and out of scope", ids, labels, probabilities, names)
