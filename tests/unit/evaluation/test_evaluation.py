import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from ledgerbook.evaluation import figures
from ledgerbook.evaluation.calibration import reliability
from ledgerbook.evaluation.classes import class_scores, confusion_shares, confusions
from ledgerbook.evaluation.intervals import Interval, bootstrap, t_interval, verdict
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions
from reference.resampling import bootstrap_scores


def predictions_of(labels, probabilities):
    names = [f"c{index}" for index in range(len(probabilities[0]))]
    return Predictions("test", list(map(str, range(len(labels)))), labels, probabilities, names)


@st.composite
def samples(draw):
    """Imbalanced, often with classes that never occur or are never predicted."""
    k, n = draw(st.integers(2, 9)), draw(st.integers(2, 80))
    random = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    labels = np.r_[0, 1, random.choice(k, n - 2, p=random.dirichlet(np.full(k, 0.5)))]
    scores = np.exp(2 * random.normal(size=(n, k)) + draw(st.integers(0, 4)) * np.eye(k)[labels])
    return predictions_of(labels, scores / scores.sum(axis=1, keepdims=True))


@given(samples())
def test_metrics_agree_with_scikit_learn(p):
    every, pair = list(range(p.n_classes)), (p.labels, p.predicted)
    with warnings.catch_warnings(action="ignore"):
        expected = {
            "accuracy": sk.accuracy_score(*pair),
            "balanced_accuracy": sk.balanced_accuracy_score(*pair),
            "cross_entropy": sk.log_loss(p.labels, p.probabilities, labels=every),
            "kappa": sk.cohen_kappa_score(*pair, labels=every),
            "matthews": sk.matthews_corrcoef(*pair),
        }
        present = np.unique(p.labels)
        one_hot = np.eye(p.n_classes)[p.labels]
        expected["macro_auc"] = sk.roc_auc_score(one_hot[:, present], p.probabilities[:, present])
    for average in ("macro", "weighted"):
        scores = sk.precision_recall_fscore_support(
            *pair, labels=every, average=average, zero_division=0
        )
        for name, score in zip(("precision", "recall", "f1"), scores[:3], strict=True):
            expected[f"{average}_{name}"] = score
    assert {name: compute(name, p) for name in expected} == pytest.approx(expected)
    for k in range(1, p.n_classes) if p.n_classes > 2 else ():
        top_k = sk.top_k_accuracy_score(p.labels, p.probabilities, k=k, labels=every)
        assert compute("top_k_accuracy", p, k=k) == pytest.approx(top_k)


@given(samples(), st.integers(1, 15))
def test_reliability_agrees_with_scikit_learn(p, bins):
    accuracy, confidence = calibration_curve(p.right, p.confidence, n_bins=bins, pos_label=True)
    filled = reliability(p, bins, "right").dropna()
    np.testing.assert_allclose(filled["accuracy"], accuracy)
    np.testing.assert_allclose(filled["confidence"], confidence)
    sizes = np.histogram(p.confidence, bins, (0, 1))[0]
    expected = np.average(np.abs(accuracy - confidence), weights=sizes[sizes > 0])
    assert compute("ece", p, bins=bins, closed="right") == pytest.approx(expected)


def test_a_confidence_on_an_edge_goes_to_the_closed_side():
    p = predictions_of([0, 1, 0], [[0.7, 0.3], [0.75, 0.25], [1, 0]])
    assert compute("ece", p, bins=10, closed="right") == pytest.approx((0.3 + 0.75) / 3)
    assert compute("ece", p, bins=10, closed="left") == pytest.approx(2 * (0.725 - 0.5) / 3)


@given(samples(), st.booleans(), st.integers(0, 100))
def test_bootstrap_agrees_with_a_loop_of_scikit_learn_calls(p, stratified, seed):
    counts = bootstrap(p, 4, seed, stratified)
    scores = np.column_stack([counts.accuracy(), counts.macro_f1(), counts.balanced_accuracy()])
    expected = bootstrap_scores(p.labels, p.predicted, p.n_classes, 4, seed, stratified)
    np.testing.assert_allclose(scores, expected)
    assert not stratified or (counts.support == p.counts.support).all()


@pytest.mark.parametrize("stratified", [False, True])
def test_bootstrap_draws_do_not_depend_on_the_block_size(stratified, monkeypatch):
    p = predictions_of(np.arange(7) % 3, np.eye(3)[np.arange(7) % 2])
    whole = bootstrap(p, 11, 0, stratified)
    monkeypatch.setattr("ledgerbook.evaluation.resamples._BLOCK_ROWS", 21)
    np.testing.assert_array_equal(bootstrap(p, 11, 0, stratified).right, whole.right)


@given(samples(), st.integers(1, 10))
def test_confusions_agree_with_scikit_learn(p, n_largest):
    matrix = sk.confusion_matrix(p.labels, p.predicted, labels=range(p.n_classes))
    listed = confusions(p)
    assert listed["Cases"].sum() == matrix.sum() - matrix.trace()
    assert listed["Cases"].is_monotonic_decreasing
    for true, predicted, cases, _ in listed.itertuples(index=False):
        assert cases == matrix[int(true[1:]), int(predicted[1:])]
    shares = confusion_shares(p, n_largest)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    for name in shares.index:
        assert shares.at[name, name] == pytest.approx(p.counts.recall()[int(name[1:])])


def test_a_tiny_class_has_a_wilson_interval_where_the_bootstrap_collapses():
    p = predictions_of([0, 0, 0, 1], np.eye(3)[[0, 0, 0, 1]])
    scores = class_scores(p, 50, 0)
    assert scores.at["c1", "F1 interval"][:2] == (1, 1)
    assert scores.at["c1", "Recall interval"][:2] == pytest.approx((1 / (1 + 1.959964**2), 1))
    assert scores.at["c2", "Recall interval"] is None


@given(st.lists(st.integers(-99, 99), min_size=2, max_size=9, unique=True))
def test_t_interval_agrees_with_scipy(sample):
    expected = stats.ttest_1samp(sample, 0).confidence_interval()
    assert t_interval(sample)[:2] == pytest.approx(tuple(expected))


@pytest.mark.parametrize(
    ("low", "high", "word"), [(0.1, 2, "up"), (-2, -0.1, "down"), (-1, 1, "tie"), (0, 0, "tie")]
)
def test_a_verdict_needs_an_interval_clear_of_zero(low, high, word):
    assert verdict(Interval(low, high, ""), "up", "down", "tie") == word


def test_figures_take_any_class_name_and_label_counts_plainly(monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: plt.gcf().canvas.draw())
    monkeypatch.setattr(figures, "set_matplotlib_formats", lambda _: None)
    plt.switch_backend("agg")
    p = Predictions("test", "ab", [0, 1], np.eye(2), ["$5 ^ $6", "other"])
    figures.plot_confusion(confusion_shares(p, 1))
    assert [label.get_text() for label in plt.gca().get_yticklabels()] == ["$5 ^ $6"]

    axes = figures.canvas()
    axes.plot([200, 1500], [0, 1])
    figures.log_counts(axes.xaxis)
    labels = {label.get_text() for label in axes.get_xticklabels(which="both")}
    assert {"300", "1,000"} <= labels
    assert not any("$" in label for label in labels)
    plt.close("all")


def test_predictions_survive_a_file_exactly(tmp_path):
    p = predictions_of([0, 1], np.float32([[0.1, 0.9], [0.3, 0.7]]))
    p.save(tmp_path / "p.parquet")
    assert Predictions.load(tmp_path / "p.parquet").digest == p.digest


@pytest.mark.parametrize(
    ("labels", "probabilities"),
    [([0], [[2.0, 1.0]]), ([0], [[np.nan, 1.0]]), ([2], [[0.5, 0.5]]), ([0, 1], [[0.5, 0.5]])],
)
def test_bad_predictions_are_refused(labels, probabilities):
    with pytest.raises(ValueError, match=r"sum to 1|no finite|is no class|do not fit"):
        predictions_of(labels, probabilities)
