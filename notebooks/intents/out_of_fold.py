"""Predicts each row's intent with models that never saw its label."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from ledgerbook.arrays import Floats
from ledgerbook.evaluation.calibration import fit_temperature
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.suspects import deal_folds

from intents.refits import AllRows

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["predict_out_of_fold"]


def predict_out_of_fold(step: "Step", everything: AllRows, n_folds: int, seed: int) -> Predictions:
    """Return the calibrated mean of the baseline and the frozen encoder, fitted on other folds."""
    rows = everything.rows
    fold = deal_folds(rows.labels, n_folds, seed, rows.groups)
    parts = [(np.flatnonzero(fold != n), np.flatnonzero(fold == n)) for n in np.unique(fold)]
    refits = everything.refit(step, parts, "out of fold")

    def calibrated(logits: Floats) -> Floats:
        return logits / fit_temperature(logits, rows.labels)

    in_order = np.hstack([asked for _, asked in parts]).argsort()
    baseline, frozen = (
        calibrated(np.vstack([each[name] for each in refits])[in_order])
        for name in ("baseline", "frozen")
    )
    probabilities = softmax(calibrated(baseline + frozen), axis=1)
    return Predictions("out of fold", rows.row_ids, rows.labels, probabilities, rows.label_names)
