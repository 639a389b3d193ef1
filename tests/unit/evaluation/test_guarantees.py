"""Promised thresholds and conformal sets, against MAPIE and against known risks."""

import numpy as np
import pytest
from mapie.classification import SplitConformalClassifier
from mapie.risk_control.fwer_control import control_fwer
from mapie.risk_control.methods import compute_hoeffding_bentkus_p_value
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from ledgerbook.errors import InputError
from ledgerbook.evaluation.guarantees import (
    candidates,
    fewest_answers,
    guaranteed_threshold,
    prediction_sets,
    set_threshold,
)
from ledgerbook.evaluation.predictions import Predictions


def answers(confidence, is_right, split="calibration"):
    probabilities = np.column_stack([1 - confidence, confidence])
    return Predictions(split, range(len(confidence)), is_right.astype(int), probabilities, "ab")


def simulated(random, n, worst, power):
    """Confidence is uniform over 0.5 to 1, and the chance of an error falls from `worst` to 0."""
    doubt = random.random(n)
    return answers(1 - doubt / 2, random.random(n) >= worst * doubt**power)


def true_risk(threshold, worst, power):
    return worst * min(1, 2 * (1 - threshold)) ** power / (power + 1)


@pytest.mark.parametrize(
    ("n", "worst", "power", "least_promised"),
    [(750, 0.5, 4, 0.9), (1500, 0.15, 1, 0.3), (750, 0.032, 0, 0)],
    ids=["a good model", "a poor ranking", "just too many wrong labels"],
)
def test_the_promise_fails_in_at_most_one_data_set_in_twenty(n, worst, power, least_promised):
    random = np.random.default_rng(0)
    risks = []
    for _ in range(1000):
        calibration, planning = (simulated(random, n, worst, power) for _ in range(2))
        if (threshold := guaranteed_threshold(calibration, 0.03, planning)) is not None:
            risks.append(true_risk(threshold, worst, power))
    assert sum(risk > 0.03 for risk in risks) <= 50
    assert len(risks) >= 1000 * least_promised


@pytest.mark.parametrize("seed", range(10))
def test_the_threshold_is_the_lowest_that_mapie_accepts(seed):
    random = np.random.default_rng(seed)
    calibration, planning = (simulated(random, 750, 0.5, 4) for _ in range(2))
    tried = candidates(planning.confidence, 750, 0.03)
    accepted = calibration.confidence >= tried[:, None]
    n = accepted.sum(axis=1)
    # MAPIE rounds n times the risk up, so a last digit would count as one more error.
    risks = ((accepted & ~calibration.right).sum(axis=1) / n - 1e-12).clip(0)
    p_values = compute_hoeffding_bentkus_p_value(risks, n, 0.03, binary=True)[:, 0]
    valid = tried[control_fwer(p_values, 0.05, "fixed_sequence")]
    assert guaranteed_threshold(calibration, 0.03, planning) == min(valid, default=None)


@pytest.mark.parametrize(("risk", "n"), [(0.01, 299), (0.03, 99), (0.05, 59)])
def test_faultless_rows_promise_nothing_until_they_are_enough(risk, n):
    enough, too_few = (answers(np.full(x, 0.9), np.ones(x, bool)) for x in (n, n - 1))
    assert fewest_answers(risk) == n
    assert guaranteed_threshold(enough, risk, enough) == 0
    assert guaranteed_threshold(too_few, risk, enough) is None


def test_test_rows_and_percentages_are_refused():
    rows, test = (answers(np.full(9, 0.9), np.ones(9, bool), x) for x in ("validation", "test"))
    for calibration, planning in ((test, rows), (rows, test)):
        with pytest.raises(InputError, match="may not be chosen on test rows"):
            guaranteed_threshold(calibration, 0.03, planning)
    with pytest.raises(InputError, match=r"3% is 0\.03"):
        guaranteed_threshold(rows, 3, rows)


def test_the_sets_are_mapies_with_the_likeliest_class_added():
    random = np.random.default_rng(0)
    features = random.normal(size=(1999, 5))
    labels = np.array([random.choice(5, p=row) for row in softmax(4 * features, axis=1)])
    model = LogisticRegression().fit(features[:500], labels[:500])
    held, new = slice(500, 999), slice(999, None)
    oracle = SplitConformalClassifier(model, confidence_level=0.95, conformity_score="lac")
    best, expected = oracle.conformalize(features[held], labels[held]).predict_set(features[new])
    expected[np.arange(1000), best] = True

    probabilities = model.predict_proba(features)
    calibration = Predictions("calibration", range(499), labels[held], probabilities[held], "abcde")
    found = prediction_sets(probabilities[new], set_threshold(calibration, 0.05))
    assert np.array_equal(found, expected[:, :, 0])
    assert {1, 2} <= set(found.sum(axis=1))
    assert prediction_sets(probabilities[new], set_threshold(calibration, 0.001)).all()
