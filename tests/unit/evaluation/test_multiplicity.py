"""Corrections for many comparisons, against SciPy's tests and worked values."""

import numpy as np
import pytest
from scipy import stats

from ledgerbook.evaluation.multiplicity import bonferroni_interval, holm_signs


def sample_with(p_value):
    noise = np.array([-1.0, 1, -1, 1, 0])
    sample = noise + stats.t.isf(p_value / 2, 4) * stats.sem(noise)
    assert stats.ttest_1samp(sample, 0).pvalue == pytest.approx(p_value)
    return sample


def test_holm_steps_down_and_stops_at_the_first_failure():
    # The bars are 0.05 over 4, 3, 2 and 1. The last would pass its own, but comes after a failure.
    samples = {"d": sample_with(0.04), "a": sample_with(0.012), "c": sample_with(0.03)}
    assert holm_signs(samples | {"b": -sample_with(0.016)}) == {"a": 1, "b": -1, "c": 0, "d": 0}


def test_samples_without_spread_or_size_are_no_error():
    assert holm_signs({"a": [0, 0], "b": [2, 2], "c": [1]}) == {"a": 0, "b": 1, "c": 0}


def test_five_comparisons_leave_half_a_per_cent_in_each_tail():
    assert bonferroni_interval(np.arange(1001), 5)[:2] == (5, 995)
