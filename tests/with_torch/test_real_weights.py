"""The reference network with its published weights, on real recordings."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from helpers import REPOSITORY, protocol_arm, scratch_step, windows_in
from ledgerbook.inputs import pretrained

from hms.cohort import assign_folds
from hms.folds import cross_validate
from hms.settings import Preprocessing


def test_a_fold_trains_from_efficientnet_b0(eeg_sample, tmp_path, in_process):
    step = scratch_step(tmp_path, "hms.multimodal")
    name = step._spec.defaults()["weights"]
    folder = pretrained.find(name, REPOSITORY) or pytest.skip(f"needs {name} in the hub's cache")
    assert folder.name == pretrained.REVISIONS[name]
    windows = windows_in(step, eeg_sample)
    windows["fold"] = assign_folds(windows["patient_id"], 2)
    arm = protocol_arm(epochs=2, batch_size=4, region_rows=24, image_columns=64)
    weights = pretrained.Pretrained(name, folder)
    preprocessing = Preprocessing(eeg_seconds=10, band_pass=None)
    outcome = cross_validate(step, eeg_sample, windows, preprocessing, arm, weights, [0], "cpu")

    assert outcome.history["epoch"].tolist() == [1, 2]
    assert np.isfinite(outcome.history[["training_loss", "validation_kl"]]).all(axis=None)
    np.testing.assert_allclose(outcome.last.probabilities.sum(axis=1), 1, atol=1e-5)
    trained = load_file(
        step.stored_folder("folds", outcome.about["folds"]["0"]) / "last.safetensors"
    )
    published = load_file(folder / "model.safetensors")["conv_head.weight"].flatten()
    [ours] = [x.flatten() for key, x in trained.items() if key.endswith("conv_head.weight")]
    assert not torch.equal(ours, published)
    assert torch.cosine_similarity(ours, published, dim=0) > 0.99
