"""Calibration and abstention, on rows that were worked out on paper."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from ledgerbook.errors import InputError
from ledgerbook.evaluation.abstention import choose_threshold, detection, risk_coverage
from ledgerbook.evaluation.calibration import fit_temperature
from ledgerbook.evaluation.catalogue import OF_PREDICTIONS
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions

from intents import evidence


def answered(rows, split="validation"):
    """Predictions over three classes from rows of label, answer and confidence."""
    labels, answers, confidence = map(np.array, zip(*rows, strict=True))
    probabilities = np.repeat((1 - confidence[:, None]) / 2, 3, axis=1)
    probabilities[np.arange(len(rows)), answers] = confidence
    return Predictions(split, [str(row) for row in range(len(rows))], labels, probabilities, "abc")


# Six rows of a, three of b and one of c. F1 is 10/12 for a, 4/7 for b and 0 for c.
PAPER = answered(
    [
        *[(0, 0, 1.0), (0, 0, 0.95), (1, 0, 0.95), (0, 0, 0.9), (0, 1, 0.9)],
        *[(0, 0, 0.6), (1, 1, 0.6), (0, 0, 0.5), (1, 1, 0.5), (2, 1, 0.4)],
    ]
)


def assert_the_scores_are_those_on_paper():
    assert evidence.scores(PAPER) == pytest.approx(
        {"accuracy": 0.7, "macro_f1": 59 / 126, "weighted_f1": 47 / 70}
    )


def test_scores_on_an_imbalanced_fixture():
    assert_the_scores_are_those_on_paper()


def test_swapping_macro_and_weighted_f1_fails(monkeypatch):
    macro, weighted = OF_PREDICTIONS["macro_f1"], OF_PREDICTIONS["weighted_f1"]
    monkeypatch.setitem(OF_PREDICTIONS, "macro_f1", weighted)
    monkeypatch.setitem(OF_PREDICTIONS, "weighted_f1", macro)
    with pytest.raises(AssertionError):
        assert_the_scores_are_those_on_paper()


def test_ece_is_not_the_overall_gap_and_keeps_empty_bins():
    found = evidence.calibration(PAPER, 15)
    # Confidence less hits, by bin: 2.9 - 2, 1.8 - 1, 1.2 - 2, 1.0 - 2 and 0.4 - 0.
    assert found["ece"] == pytest.approx((0.9 + 0.8 + 0.8 + 1.0 + 0.4) / 10)
    assert found["confidence_minus_accuracy"] == pytest.approx(0.03)
    assert found["direction"] == "overconfident"
    # 0.4 and 0.6 lie on edges and go up. The last bin takes 1.0.
    shares = {index: each["share"] for index, each in enumerate(found["bins"]) if each["share"]}
    assert shares == {6: 0.1, 7: 0.2, 9: 0.2, 13: 0.2, 14: 0.3}
    assert (len(found["bins"]), found["bins"][0]["accuracy"]) == (15, None)
    assert evidence.calibration(answered([(0, 0, 0.5)]), 15)["direction"] == "underconfident"


def test_the_curve_keeps_tied_confidences_together():
    curve = risk_coverage(PAPER)
    assert list(curve["coverage"]) == [0.1, 0.3, 0.5, 0.7, 0.9, 1]
    assert list(curve["risk"]) == pytest.approx([0, 1 / 3, 2 / 5, 2 / 7, 2 / 9, 3 / 10])
    area = 0.2 * (1 / 3 + 2 / 5 + 2 / 7 + 2 / 9) + 0.1 * 3 / 10
    assert compute("aurc", PAPER) == pytest.approx(area)
    assert compute("risk_at_coverage", PAPER, coverage=0.6) == pytest.approx(2 / 7)
    assert compute("coverage", PAPER, threshold=0.6) == 0.7
    assert compute("abstention", PAPER, threshold=0.6) == 0.3
    assert compute("selective_risk", PAPER, threshold=0.6) == pytest.approx(2 / 7)
    assert choose_threshold(PAPER, 0.7) == 0.5


@given(
    st.lists(st.tuples(st.booleans(), st.sampled_from([0.5, 0.625, 0.75, 1.0])), min_size=1),
    st.sampled_from([0.1, 0.5, 0.7, 1]),
)
def test_the_threshold_is_what_a_search_of_every_candidate_finds(rows, floor):
    ranked = []
    for threshold in {0.0, *(confidence for _, confidence in rows)}:
        kept = [right for right, confidence in rows if confidence >= threshold]
        if len(kept) / len(rows) >= floor:
            ranked.append((kept.count(False) / len(kept), -len(kept), threshold))
    predictions = answered([(0 if right else 1, 0, confidence) for right, confidence in rows])
    assert choose_threshold(predictions, floor) == min(ranked)[2]


def test_what_has_no_answer_is_refused():
    with pytest.raises(InputError, match="may not be chosen on test rows"):
        choose_threshold(answered([(0, 0, 0.5)], "test"), 0.7)
    with pytest.raises(InputError, match="No row reaches"):
        compute("selective_risk", answered([(0, 0, 0.5)]), threshold=0.9)
    with pytest.raises(InputError, match="exactly two classes"):
        compute("auroc", PAPER)


def test_auroc_counts_the_pairs_that_confidence_orders_rightly():
    told_apart = detection(np.array([0.9, 0.5, 0.3]), np.array([0.5, 0.1]))
    assert compute("auroc", told_apart) == pytest.approx(4.5 / 6)


@pytest.mark.parametrize("true", [0.2, 3])
def test_the_temperature_that_made_the_labels_is_found(true):
    random = np.random.default_rng(0)
    logits = random.normal(size=(20_000, 4)) * 2
    labels = random.multinomial(1, softmax(logits, axis=1)).argmax(axis=1)
    assert fit_temperature(logits * true, labels) == pytest.approx(true, rel=0.03)
    assert 0.02 <= fit_temperature(logits, logits.argmax(axis=1)) < 0.03
