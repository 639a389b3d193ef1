"""The one bootstrap, intervals over seeds, and the corrections, against SciPy and known truths."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from ledgerbook.evaluation import bootstrapping
from ledgerbook.evaluation.bootstrapping import bootstrap_interval, draws_for, repeats_of
from ledgerbook.evaluation.catalogue import OF_ESTIMATES, OF_PREDICTIONS, OF_SEVERAL_LABELS
from ledgerbook.evaluation.comparison import Arm, Comparison
from ledgerbook.evaluation.estimates import Estimates, taken
from ledgerbook.evaluation.intervals import t_interval, verdict
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.multiplicity import holm_signs
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.resamples import blocks
from ledgerbook.evaluation.summaries import Standing
from ledgerbook.project.ledger import Metric
from simulated import EQUAL, UNEQUAL

ARGUMENTS = {
    "top_k_accuracy": {"k": 1},
    "ece": {"bins": 5, "closed": "left"},
    "risk_at_coverage": {"coverage": 0.5},
    **{name: {"label": 1} for name in ("precision", "recall", "f1", "average_precision")},
    **{x: {"threshold": 0.6} for x in ("coverage", "abstention", "declined", "selective_risk")},
}


def samples(metric, groups):
    random = np.random.default_rng(0)
    if metric in OF_ESTIMATES:
        yield Estimates.of(*random.normal(size=(2, 60)), groups=groups)
        yield Estimates.of(*random.normal(size=(2, 60, 2)), groups=groups)
        return
    with_ties = random.integers(1, 10, 60) / 10
    rows = Predictions.of(random.integers(2, size=60), with_ties, groups=groups)
    yield replace(rows, targets=random.dirichlet([1, 1], 60))
    if metric in OF_SEVERAL_LABELS:
        yield Predictions.of(
            random.integers(2, size=(60, 3)), random.random((60, 3)), groups=groups
        )


@pytest.mark.parametrize("groups", [None, np.arange(60) // 4])
@pytest.mark.parametrize("metric", sorted({*OF_PREDICTIONS, *OF_ESTIMATES} - {"kl_by_group"}))
def test_a_metric_from_weights_is_that_of_the_resampled_rows(metric, groups):
    arguments = ARGUMENTS.get(metric, {})
    for rows in samples(metric, groups):
        drawn = draws_for(metric, [rows], 8, 3)
        [repeats] = repeats_of(metric, arguments, [[rows]], drawn)
        resamples = [taken(rows, at) for block in blocks(60, drawn) for at in block.each()]
        expected = [compute(metric, each, **arguments) for each in resamples]
        assert repeats.resampled[0] == pytest.approx(expected)


def test_counting_rows_of_one_kind_gives_the_interval_of_drawing_them(monkeypatch):
    random = np.random.default_rng(0)
    true, first, second = random.integers(3, size=(3, 2000))
    ours, theirs = Predictions.of(true, first), Predictions.of(true, second)
    drawn = bootstrap_interval("macro_f1", ours, minus=theirs)
    monkeypatch.setattr(bootstrapping, "_MANY_ROWS", 2000)
    counted = bootstrap_interval("macro_f1", ours, minus=theirs)
    assert counted.drawn.are_alike
    assert counted[:2] == pytest.approx(drawn[:2], abs=0.07 * (drawn.high - drawn.low))


def with_accuracies(shares, seed, n_rows=3000):
    random = np.random.default_rng(seed)
    answers = [random.permutation(n_rows) < share * n_rows for share in shares]
    return [Predictions.of(np.ones(n_rows, bool), each) for each in answers]


def test_where_the_seeds_vary_far_more_than_the_rows_the_interval_is_welchs():
    low, high = [0.76, 0.80, 0.84], [0.78, 0.82, 0.86, 0.9]
    interval = bootstrap_interval(
        "accuracy", with_accuracies(high, 0), minus=with_accuracies(low, 1)
    )
    welch = stats.ttest_ind(high, low, equal_var=False).confidence_interval()
    assert interval[:2] == pytest.approx(welch, abs=1e-3)
    assert interval.method == "95% seeds and paired bootstrap"
    assert verdict(interval) == "cannot be told apart from"


def test_seeds_that_agree_leave_the_interval_of_the_rows():
    [once] = with_accuracies([0.8], 0)
    wilson = stats.binomtest(2400, 3000).proportion_ci(method="wilson")
    assert bootstrap_interval("accuracy", [once] * 5)[:2] == pytest.approx(wilson, abs=1e-3)


def comparison_of(shares, metric="accuracy"):
    scored = Metric(name=metric, arguments={})
    sets = (with_accuracies([share], seed) for seed, share in enumerate(shares))
    return Comparison([Arm(str(n), {}, scored, x, False) for n, x in enumerate(sets)], 2000, 0)


def test_a_verdict_needs_more_among_many_arms_than_its_own_interval_does():
    alone = comparison_of([0.8, 0.825]).against("0")["1"]
    among_many = comparison_of([0.8, 0.825, 0.9, *[0.8] * 17]).against("0")
    assert among_many["1"] == alone
    assert verdict(alone) == verdict(among_many["2"]) == "scores above"
    assert verdict(among_many["1"]) == "cannot be told apart from"


def test_the_best_follows_the_metrics_direction_and_equal_ones_share_it():
    expected = [Standing.WORSE, Standing.BEST, Standing.TIED, Standing.BEST]
    for metric, better in {"accuracy": 1, "error_rate": -1}.items():
        standings = comparison_of([0.7, 0.81, 0.8, 0.81], metric).standings(better)
        assert list(standings.values()) == expected


@pytest.mark.parametrize("name", EQUAL)
def test_equal_arms_seldom_have_a_finding(name):
    # At a true rate of 5%, 60 trials have more than 8 findings with a chance of 0.3%.
    assert max(EQUAL[name].findings(60, 200)) <= 8 / 60


@pytest.mark.parametrize("name", UNEQUAL)
def test_a_real_gap_is_mostly_found(name):
    assert min(UNEQUAL[name].findings(60, 200)) >= 0.75


def test_the_corrected_variance_on_worked_values():
    # The mean is 0.025, the variance 0.0005 / 3, and its factor 1/4 + 1/4 in place of 1/4.
    gains = [0.01, 0.02, 0.03, 0.04]
    half = 3.182446 * (0.0005 / 6) ** 0.5
    assert t_interval(gains, overlap=0.25)[:2] == pytest.approx((0.025 - half, 0.025 + half))
    assert holm_signs({"gain": gains}) == {"gain": 1}
    assert holm_signs({"gain": gains}, overlap=0.25) == {"gain": 0}
