"""The manual's first command for Kaggle, at a small size, from a laptop that has no torch."""

import shutil

import numpy as np
import pandas as pd
import pytest

from helpers import ledgerbook, values, without
from stand_in import SLUG, small_strong_project


@pytest.mark.slow
def test_the_strong_study_is_reported_and_submitted(kaggle, recordings, tmp_path):
    kaggle.competitions[SLUG] = recordings
    laptop = small_strong_project(tmp_path / "laptop")
    bare = without(tmp_path, "torch", "timm") | {"LEDGERBOOK_DATA": "", "LEDGERBOOK_RUN": "small"}
    command = "hms", "-p", "small", "--on", "kaggle", "--yes"
    said = ledgerbook(laptop, "report", *command, **bare)
    assert ("Check passed" in said, kaggle.most_seen_at_once) == (True, 2)

    here = small_strong_project(tmp_path / "here")
    ledgerbook(here, "run", "hms", "-p", "small", "--set", f"hms.data.folder={recordings}")
    scores = [
        {key: x["value"] for key, x in values(root, "--run", "small").items() if ".kl" in key}
        for root in (laptop, here)
    ]
    assert (scores[0], len(scores[0]) > 5) == (scores[1], True)

    said = ledgerbook(laptop, "run", *command, "--submit", status=2, **bare)
    assert "always asked first" in said
    submission = pd.read_csv([*kaggle.sessions.values()][-1].folder / "working/submission.csv")
    folder = shutil.copytree(recordings, tmp_path / "test")
    ledgerbook(here, "predict", "hms", folder, "--run", "small")
    np.testing.assert_array_equal(submission, pd.read_csv(here / "submission.csv"))
