"""Weights from a model or a data set that is attached to a Kaggle notebook."""

import pytest

from ledgerbook.inputs.kaggle import MOUNT_VARIABLE
from ledgerbook.inputs.pretrained import find

MODEL = "/kaggle/input/models/timm/tf-efficientnet/pytorch/tf-efficientnet-b0/1"


@pytest.mark.parametrize(
    ("name", "mounted"),
    [
        (MODEL, "models/timm/tf-efficientnet/pytorch/tf-efficientnet-b0/1"),
        (MODEL, "tf-efficientnet/pytorch/tf-efficientnet-b0/1"),
        ("/kaggle/input/datasets/me/weights", "weights"),
        ("/kaggle/input/weights", "datasets/me/weights"),
        ("/kaggle/input/weights", "datasets/organizations/lab/weights"),
        ("/kaggle/input/datasets/lab/weights", "datasets/organizations/lab/weights"),
        ("/kaggle/input/datasets/organizations/lab/weights", "datasets/organizations/lab/weights"),
        ("/kaggle/input/datasets/organizations/lab/weights", "weights"),
        ("/kaggle/input/weights/b0.pth", "weights"),
    ],
)
def test_weights_are_found_under_either_of_kaggles_layouts(tmp_path, monkeypatch, name, mounted):
    monkeypatch.setenv(MOUNT_VARIABLE, str(tmp_path))
    assert find(name, tmp_path) is None
    (tmp_path / mounted).mkdir(parents=True)
    (tmp_path / mounted / "b0.pth").write_bytes(b"weights")
    (tmp_path / mounted / "README.md").write_text("About")
    assert find(name, tmp_path) == tmp_path / mounted / "b0.pth"
