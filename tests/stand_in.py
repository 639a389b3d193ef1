"""Runs what `ledgerbook kaggle` writes as Kaggle would: through papermill, on read-only inputs."""

import os
from pathlib import Path

import yaml

from helpers import REPOSITORY, call, copy_project, ledgerbook
from ledgerbook.files import folder_digests

SLUG = "hms-harmful-brain-activity-classification"
TINY = {
    "hms.device": "cpu",
    "hms.data.n_folds": 2,
    "hms.backbone": "test_resnet",
    "hms.weights": None,
    "hms.region_rows": 16,
    "hms.image_columns": 32,
    "hms.eeg_backbone": "test_resnet",
    "hms.eeg.eeg_weights": None,
    "hms.constant_seconds": 2,
    "hms.epochs": 1,
    "hms.second_epochs": 2,
    "hms.n_resamples": 200,
}


def small_strong_project(root, **changes):
    """Its profile `small` is `hms-strong`, with the sizes cut."""
    profile = yaml.safe_load((REPOSITORY / "params/hms-strong.yml").read_text())
    profile["set"] |= TINY | changes
    profile["protocol"] = False
    (copy_project(root) / "params/small.yml").write_text(yaml.safe_dump(profile))
    return root


def set_writable(folder, writable):
    for path in [folder, *folder.rglob("*")]:
        path.chmod((0o555 if path.is_dir() else 0o444) | 0o200 * writable)


def run_notebook(laptop, inputs, python, name, status=0, **variables):
    """Returns its folder of outputs, and its log."""
    (outputs := laptop.parent / name / "working").mkdir(parents=True)
    command = [python, "-m", "papermill", f"runs/_kaggle/{name}/launcher.ipynb"]
    command += [outputs.with_name("log.ipynb"), "--cwd", outputs]
    for key, place in {"inputs": inputs, "outputs": outputs, "scratch": outputs.parent}.items():
        command += ["-p", key, place]
    set_writable(inputs, False)
    before = folder_digests(inputs)  # The modes do not bind root.
    path = os.pathsep.join([str(Path(python).parent), os.environ["PATH"]])
    call(command, laptop, status, LEDGERBOOK_DATA="", PATH=path, **variables)
    assert folder_digests(inputs) == before
    set_writable(inputs, True)
    return outputs, outputs.with_name("log.ipynb").read_text()


def launch(laptop, inputs, python, name, *arguments, **variables):
    """Write a launcher and run it. Returns its archive and its log."""
    ledgerbook(laptop, "kaggle", "--kernel", f"me/{name}", *arguments)
    outputs, log = run_notebook(laptop, inputs, python, name, **variables)
    saved = {file.name for file in outputs.iterdir() if file.suffix != ".html"}
    assert saved == {f"{name}.ledgerbook", f"{name}.verdict.txt"}
    return outputs / f"{name}.ledgerbook", log
