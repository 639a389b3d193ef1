"""Runs what `ledgerbook kaggle` writes as Kaggle would: through papermill, on read-only inputs."""

import os
from pathlib import Path

from helpers import call, ledgerbook
from ledgerbook.files import folder_digests

SLUG = "hms-harmful-brain-activity-classification"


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
