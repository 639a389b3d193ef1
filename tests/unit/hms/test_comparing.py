"""Labels, folds for patients who are never scored, and the weight of a late fusion."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy

from hms.cohort import extend_folds, middle_windows
from hms.comparing import fusion_weights
from hms.layout import VOTES


def test_a_label_is_a_recording_with_one_count_of_votes():
    windows = pd.DataFrame(0, range(7), VOTES).assign(
        label_id=range(7),
        eeg_id=[1, 1, 1, 1, 1, 2, 2],
        eeg_label_offset_seconds=[90, 0, 2, 4, 6, 0, 8],
        lpd_vote=[10, 10, 10, 20, 20, 10, 10],
    )
    assert middle_windows(windows)["label_id"].tolist() == [2, 4, 6]


def test_every_patient_gets_one_fold_and_a_scored_one_keeps_theirs():
    scored = pd.DataFrame({"patient_id": [7, 7, 3], "fold": [0, 0, 1]})
    assert extend_folds(scored, pd.Series([3, 9, 7, 1, 9, 2])).tolist() == [1, 0, 0, 0, 0, 1]


def test_a_folds_fusion_weight_is_the_best_on_the_other_folds_and_blind_to_its_own():
    random = np.random.default_rng(0)
    first, second = random.dirichlet(np.ones(6), (2, 90))
    folds = np.arange(90) % 3
    share = np.array([0.1, 0.6, 0.9])[folds, None]
    votes = random.multinomial(15, share * first + (1 - share) * second)
    windows = pd.DataFrame(votes, columns=VOTES).assign(fold=folds)
    weights = fusion_weights(windows, first, second)
    grid = np.linspace(0, 1, 201)
    for fold, weight in weights.items():
        kl = [
            entropy(votes, x * first + (1 - x) * second, axis=1)[folds != fold].sum() for x in grid
        ]
        assert weight == pytest.approx(grid[np.argmin(kl)], abs=0.005)

    windows.loc[folds == 0, "other_vote"] = 100
    again = fusion_weights(windows, np.where(folds[:, None] == 0, second, first), second)
    assert [again[fold] == weights[fold] for fold in range(3)] == [True, False, False]
    assert fusion_weights(windows[folds == 0], first[::3], second[::3]) == {0: 0.5}
