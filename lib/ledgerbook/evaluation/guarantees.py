"""Promises about answers to new rows, from calibration rows that decided nothing else."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ledgerbook.arrays import Floats
from ledgerbook.errors import InputError
from ledgerbook.evaluation.predictions import Predictions

__all__ = ["fewest_answers", "guaranteed_threshold", "prediction_sets", "set_threshold"]

_DOUBT = 0.05
_N_CANDIDATES = 100


def _check(max_risk: float, *rows: Predictions) -> None:
    if not 0 < max_risk < 1:
        raise InputError(f"A risk lies between 0 and 1, which {max_risk:g} does not. 3% is 0.03.")
    if any(each.split.startswith("test") for each in rows):
        raise InputError("A threshold may not be chosen on test rows. Pass calibration rows.")


def fewest_answers(max_risk: float) -> int:
    """Return how many calibration rows must be answered, with no error, to promise that risk."""
    _check(max_risk)
    return math.ceil(math.log(_DOUBT) / math.log1p(-max_risk))


def candidates(confidence: Floats, n_calibration: int, max_risk: float) -> Floats:
    """Return falling thresholds, from the one that other rows' confidences make
    likeliest to pass.
    """
    coverages = np.arange(1, _N_CANDIDATES + 1) / _N_CANDIDATES
    thresholds = np.append(np.quantile(confidence, 1 - coverages[:-1]), 0)
    risks = np.array([1 - confidence[confidence >= x].mean() for x in thresholds])
    n_answers = coverages * n_calibration
    # The calibration rows may give fewer answers than planned, by chance.
    could_pass = (n_answers - 3 * np.sqrt(n_answers) > fewest_answers(max_risk)) | (coverages == 1)
    margins = np.where(could_pass, (max_risk - risks) * np.sqrt(n_answers), -np.inf)
    return thresholds[margins.argmax() :]


def guaranteed_threshold(
    calibration: Predictions, max_risk: float, planning: Predictions
) -> float | None:
    """Return the threshold of greatest coverage whose risk is at most `max_risk`, or None.

    This holds with 95% confidence, for new rows that are drawn as the calibration rows were. Ever
    lower thresholds get an exact binomial test until one fails, which needs no correction for
    their number (Learn then Test, Angelopoulos et al. 2021).

    Args:
        calibration: Independent rows that played no part in making or choosing the model.
        max_risk: The error rate among the accepted rows.
        planning: Other rows, whose confidences fix the thresholds that are tried.

    >>> threshold = guaranteed_threshold(calibration, 0.03, planning=validation)
    """
    _check(max_risk, calibration, planning)
    confidence, is_wrong = calibration.confidence, ~calibration.right
    passed = None
    for threshold in candidates(planning.confidence, len(calibration), max_risk):
        errors = is_wrong[confidence >= threshold]
        if special.bdtr(int(errors.sum()), len(errors), max_risk) > _DOUBT:
            break
        passed = float(threshold)
    return passed


def set_threshold(calibration: Predictions, max_risk: float) -> float:
    """Return the probability that a class needs to enter a split conformal set.

    On average, such sets miss the true class of at most `max_risk` of new rows. With too few
    calibration rows it is 0, and a set holds every class.
    """
    _check(max_risk, calibration)
    of_truth = calibration.probabilities[np.arange(len(calibration)), calibration.labels]
    rank = math.floor(max_risk * (len(calibration) + 1))
    return float(np.sort(of_truth)[rank - 1]) if rank else 0.0


def prediction_sets(probabilities: Floats, threshold: float) -> NDArray[np.bool_]:
    """Return which classes are in each row's set. The likeliest always is."""
    return np.asarray(probabilities >= probabilities.max(axis=1, keepdims=True).clip(max=threshold))
