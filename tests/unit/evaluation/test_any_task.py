"""Regression, more metrics and the bootstrap of any metric, against scikit-learn and SciPy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from ledgerbook.errors import InputError
from ledgerbook.evaluation.bootstrapping import bootstrap_interval
from ledgerbook.evaluation.comparison import Arm, compare
from ledgerbook.evaluation.estimates import Estimates, load_scored
from ledgerbook.evaluation.intervals import bootstrap, percentile_interval
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.shares import bootstrap_clusters
from ledgerbook.project.ledger import Metric

RANDOM = np.random.default_rng(0)
TRUE = RANDOM.normal(size=200)
LINE = Estimates("test", range(200), TRUE, TRUE + RANDOM.normal(size=200))


def classified(k):
    # Rounded, so that many tie.
    shares = RANDOM.integers(1, 4, (90, k))
    labels = RANDOM.integers(k, size=90)
    return Predictions("test", range(90), labels, shares / shares.sum(1, keepdims=True), "abc"[:k])


@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("mse", metrics.mean_squared_error),
        ("rmse", metrics.root_mean_squared_error),
        ("mae", metrics.mean_absolute_error),
        ("r2", metrics.r2_score),
    ],
)
def test_a_regressions_metric_is_scikit_learns(name, oracle):
    assert compute(name, LINE) == pytest.approx(oracle(LINE.true, LINE.predicted))


@pytest.mark.parametrize("k", [2, 3])
def test_brier_and_average_precision_are_scikit_learns(k):
    x = classified(k)
    scores = x.probabilities[:, 1] if k == 2 else x.probabilities
    assert compute("brier", x) == pytest.approx(metrics.brier_score_loss(x.labels, scores))
    name = "average_precision" if k == 2 else "macro_average_precision"
    assert compute(name, x) == pytest.approx(metrics.average_precision_score(x.labels, scores))


def test_estimates_take_a_frames_columns_and_come_back_from_a_file(tmp_path):
    frame = pd.DataFrame({"y": [1, 2, 4], "shop": ["b", "a", "b"]}, index=[7, 8, 9])
    saved = Estimates("test", frame.index, frame["y"], np.ones((3, 1)), frame["shop"])
    saved.save(tmp_path / "a")
    again = load_scored(tmp_path / "a")
    assert (again.digest, again.row_ids, list(again.errors)) == (
        saved.digest,
        [*"789"],
        [0, -1, -3],
    )
    assert again.groups[0] == again.groups[2] != again.groups[1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Estimates("test", "ab", [1, 2], [1, np.nan]), "not finite, the first in row b"),
        (lambda: Estimates("test", "ab", [1, 2], [1]), "do not fit predicted"),
        (lambda: compute("accuracy", LINE), "a metric of Predictions"),
        (lambda: compute("rmse", classified(2)), "a metric of Estimates"),
        (lambda: compute("average_precision", classified(3)), "give average_precision a label"),
        (lambda: compute(metrics.f1_score, classified(2)), "gets the labels and the matrix"),
        (lambda: compute("f1", classified(2)), "missing a required argument: 'label'"),
        (lambda: bootstrap_interval("mae", replace(LINE, groups=[1] * 200)), "in one group"),
        (lambda: compute(np.subtract, LINE), "must return one number"),
        (lambda: bootstrap_interval("mae", LINE, minus=LINE.where(TRUE > 0, "test")), "same rows"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_interval_is_scipys_up_to_chance():
    other = replace(LINE, predicted=TRUE * 0.5)
    ours = bootstrap_interval("mae", LINE, minus=other, n_resamples=5000)
    differences = abs(LINE.errors) - abs(other.errors)
    theirs = stats.bootstrap([differences], np.mean, method="percentile", rng=1)
    assert ours[:2] == pytest.approx(theirs.confidence_interval, abs=0.01)


def test_copies_within_a_group_narrow_no_interval():
    rows = np.repeat(np.arange(200), 9)
    copies = Estimates("test", range(1800), TRUE[rows], LINE.predicted[rows], rows)
    plain = bootstrap_interval("rmse", LINE)
    assert bootstrap_interval("rmse", copies)[:2] == pytest.approx(plain[:2], abs=0.015)
    assert (
        np.ptp(bootstrap_interval("rmse", replace(copies, groups=None))[:2]) < np.ptp(plain[:2]) / 2
    )


def test_the_three_bootstraps_agree_by_group():
    x = classified(3)
    x = replace(x, targets=np.eye(3)[x.labels], groups=RANDOM.integers(20, size=90))
    clustered = bootstrap_clusters(x, x.groups, 100, 3)
    for name in ("kl_by_group", "macro_f1"):
        general = bootstrap_interval(name, x, n_resamples=100, seed=3)
        assert general[:2] == pytest.approx(percentile_interval(clustered[name])[:2])
    counted = bootstrap(x, 100, 3, stratified=True, groups=x.groups).macro_f1()
    assert percentile_interval(counted, "stratified bootstrap") == pytest.approx(general)


def test_resamples_without_a_score_are_counted():
    rare = Predictions("test", "abc", [0, 0, 1], [[0.6, 0.4]] * 3, "xy")
    method = bootstrap_interval("auroc", rare, n_resamples=90).method
    assert 20 < int(method.split()[4]) < 40
    assert method.endswith("of 90 resamples)")


def test_arms_are_paired_by_row_id_and_only_partial_ones_may_differ_in_rows():
    def arms(rows, is_partial):
        shuffled = Estimates("test", rows, TRUE[rows], LINE.predicted[rows])
        metric = Metric(name="mae", arguments={})
        return [Arm("a", {}, metric, [LINE], False), Arm("b", {}, metric, [shuffled], is_partial)]

    assert compare(arms(np.arange(200)[::-1], False), "a", 20, 0)["b"].paired[:2] == (0, 0)
    assert len(compare(arms(np.arange(50), True), "a", 20, 0)["a"].predictions[0]) == 50
    with pytest.raises(InputError, match="the arms share only 50"):
        compare(arms(np.arange(50), False), "a", 20, 0)
