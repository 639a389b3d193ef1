"""How well confidence matches accuracy."""

from typing import Literal

import numpy as np
import pandas as pd

from ledgerbook.arrays import Floats, Integers
from ledgerbook.evaluation.predictions import Predictions

__all__ = ["fit_temperature", "reliability"]

Side = Literal["left", "right"]
_TEMPERATURES = (0.02, 50)


def fit_temperature(logits: Floats, labels: Integers) -> float:
    """Return the divisor of the logits that minimises cross-entropy, between 0.02 and 50.

    The bounds matter when every row is right, where the loss falls without end.
    """
    from scipy import optimize, special

    scores = np.asarray(logits, np.float64)
    of_truth = scores[np.arange(len(labels)), labels]

    def loss(log_temperature: float) -> float:
        scale = np.exp(-log_temperature)
        return float((special.logsumexp(scale * scores, axis=1) - scale * of_truth).mean())

    best = optimize.minimize_scalar(loss, bounds=np.log(_TEMPERATURES), method="bounded")
    return float(np.exp(best.x))


def bin_of(predictions: Predictions, bins: int, closed: Side) -> Integers:
    if bins < 1 or closed not in ("left", "right"):
        raise ValueError('Give at least one bin, and closed="left" or closed="right".')
    # Dividing gives 0.3 exactly where linspace gives 0.30000000000000004.
    return np.digitize(predictions.confidence, np.arange(1, bins) / bins, right=closed == "right")


def reliability(predictions: Predictions, bins: int, closed: Side) -> pd.DataFrame:
    """Return, for each equal-width bin: its edges, share of rows, mean confidence and accuracy.

    A confidence on an edge goes to the bin that is `closed` there. Empty bins keep their row.
    """
    places = bin_of(predictions, bins, closed)
    edges = np.arange(bins + 1) / bins
    rows = pd.DataFrame({"confidence": predictions.confidence, "accuracy": predictions.right})
    share = np.bincount(places, minlength=bins) / len(places)
    frame = pd.DataFrame({"low": edges[:-1], "high": edges[1:], "share": share})
    return frame.join(rows.groupby(places).mean())


def calibration_error(predictions: Predictions, bins: int, closed: Side) -> float:
    frame = reliability(predictions, bins, closed)
    return float((frame["share"] * (frame["confidence"] - frame["accuracy"]).abs()).sum())
