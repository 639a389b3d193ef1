"""Folds for out-of-fold probabilities, and the labels that those call into doubt."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.suspects import deal_folds, suspect_labels

ROWS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), min_size=1, max_size=80)


@given(ROWS, st.integers(2, 5))
def test_folds_part_no_group_and_share_each_class_evenly(rows, n_folds):
    labels, groups = np.array(rows).T
    by_group = pd.Series(deal_folds(labels, n_folds, 0, groups.tolist())).groupby(groups)
    assert by_group.nunique().max() == 1
    folds = deal_folds(labels, n_folds, 0)
    for label in set(labels):
        assert np.ptp(np.bincount(folds[labels == label], minlength=n_folds)) <= 1


def test_a_mere_error_is_no_suspect_and_the_least_likely_label_comes_first():
    probabilities = [[0.3, 0.7, 0], [0.05, 0.15, 0.8], [0.9, 0.1, 0], [0.01, 0.99, 0]]
    suspects = suspect_labels(Predictions("out of fold", "abcd", [0] * 4, probabilities, "xyz"), 10)
    assert list(suspects.itertuples()) == [(3, 1, 0.01), (1, 2, 0.05)]
