"""Arms that are made of a project's modules."""

import shutil
import sys

import pytest
import torch
from safetensors.torch import load_file

from helpers import REPOSITORY, edit_text, tiny_arm
from ledgerbook.errors import InputError

from hms.design import design_of, trained_design
from hms.fold_keys import Inputs, what_decides
from hms.folds import cross_validate
from hms.settings import Preprocessing
from hms.training import Start, Trainer

PROTOCOL = Preprocessing(eeg_seconds=10, band_pass=None)
PARAMETERS = tiny_arm(epochs=1).parameters
BRANCHES = {"spectrogram": "branch_image", "eeg": "branch_convolutions"}


def design(modality="multimodal", **changes):
    branches = {kind: x for kind, x in BRANCHES.items() if modality in (kind, "multimodal")}
    return design_of(PARAMETERS | changes, branches, "head", "recipe_reference")


@pytest.fixture
def own(tmp_path, monkeypatch):
    """A copy of the modules, to edit."""
    for path in REPOSITORY.glob("notebooks/hms/*.py"):
        shutil.copy(path, tmp_path)
        monkeypatch.setitem(sys.modules, path.stem, None)  # So that it is forgotten afterwards.
        del sys.modules[path.stem]
    monkeypatch.syspath_prepend(tmp_path)
    sys.path.remove(str(REPOSITORY / "notebooks/hms"))
    return tmp_path


def test_a_key_covers_only_the_branches_that_the_arm_has(own, windows):
    inputs = Inputs(windows.assign(is_scored=True), PROTOCOL, {}, {})

    def changed(edit=None, **changes):
        before = {x: what_decides(design(x), inputs) for x in (*BRANCHES, "multimodal")}
        if edit:
            edit_text(own / edit[0], *edit[1:])
        return [x for x in before if what_decides(design(x, **changes), inputs) != before[x]]

    assert changed(eeg_widths=[4]) == ["eeg", "multimodal"]
    assert changed(backbone_dropout=0.1) == ["spectrogram", "multimodal"]
    assert changed(("head.py", "import torch", "import torch  # A remark.")) == []
    assert len(changed(("head.py", "nn.ReLU()", "nn.Sequential(nn.ReLU())"))) == 3
    assert changed(("branch_convolutions.py", "size=7", "size=5")) == ["eeg", "multimodal"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("settings.eeg_widths]", "settings.eeg_width]"), "reads settings.eeg_width. Add that"),
        (("def branch(", "def branch(("), r"branch_convolutions.py, line \d+"),
        (("def branch(", "def network("), "branch_convolutions.py has no function `branch`"),
    ],
)
def test_a_faulty_module_is_named(own, data, edit, message):
    edit_text(own / "branch_convolutions.py", *edit)
    with pytest.raises(InputError, match=message):
        Trainer(design(), data, 0, Start(), "cpu", mixed=False)
    with pytest.raises(InputError, match=r"There is no branch_gru\.py"):
        design_of({}, {"eeg": "branch_gru"}, "head", "recipe_reference")


def test_an_arm_starts_from_the_same_fold_of_others(own, step, recordings, windows, in_process):
    def run(arm, folds=None, table=windows, **options):
        return cross_validate(
            step, recordings, table, PROTOCOL, arm, None, folds, "cpu", **options
        ).about

    def weights(about, fold):
        return load_file(step.stored_folder("folds", about["folds"][fold]) / "last.safetensors")

    singles = [run(design("spectrogram"), [0, 1]), run(design("eeg"), [1, 2])]
    joined = run(design(learning_rate=0), starts_from=singles)
    assert list(joined["folds"]) == ["1"]
    for about, name in zip(singles, ["spectrogram.conv1.0.weight", "eeg.0.weight"], strict=True):
        first = f"branches.{name}"
        assert torch.equal(weights(joined, "1")[first], weights(about, "1")[first])

    with pytest.raises(InputError, match="have none of its folds"):
        run(design(), [0], starts_from=singles)
    with pytest.raises(InputError, match=r"has eeg_widths .* here"):
        run(design(eeg_widths=[4]), starts_from=singles)
    with pytest.raises(InputError, match="the same windows and folds"):
        run(design(), table=windows.assign(fold=(windows["fold"] + 1) % 3), starts_from=singles)

    for path in own.glob("*.py"):  # As in the new process of `predict`.
        sys.modules.pop(path.stem, None)
    (own / "recipe_reference.py").unlink()
    assert trained_design(joined).kinds == ("spectrogram", "eeg")
    (own / "head.py").unlink()
    with pytest.raises(InputError, match=r"head\.py is gone or has changed"):
        trained_design(joined)
