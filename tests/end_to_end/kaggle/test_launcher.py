"""The launcher notebook, through papermill, against a stand-in for Kaggle's folders."""

import json
import random
import re
import shutil
import sys
from collections import Counter

import nbformat
import pytest

from folded import project
from helpers import call, edit_cell, edit_text, executed, values

# Every process of the launcher notes each of the data's files that it asks about or opens.
SPY = """import os, sys
def note(path):
    if "/parts/" in str(path):
        print(sys.argv[1:2], path, file=log, flush=True)
log, stat = open(os.environ["SPY"], "a"), os.stat
os.stat = lambda path, **options: note(path) or stat(path, **options)
sys.addaudithook(lambda event, x: event == "open" and note(f"{x[0]} opened"))
"""


@pytest.fixture
def laptop(tmp_path):
    return project(tmp_path / "laptop")


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGERBOOK_CACHE", str(tmp_path / "cache"))
    (folder := tmp_path / "input/competitions/toy-rows/parts").mkdir(parents=True)
    for name in ("../train.csv", "1", "2", "3"):
        (folder / name).write_text("a")
    return folder.parent


@pytest.fixture
def on_kaggle(laptop, rows, tmp_path, cli):
    """Returns the folder of outputs and the log. Whatever happens, the notebook must end well."""

    def run(name, *arguments, **variables):
        cli(laptop, "kaggle", "--kernel", f"me/{name}", *arguments)
        outputs = tmp_path / "input/notebooks/me" / name
        command = [sys.executable, "-m", "papermill", f"runs/_kaggle/{name}/launcher.ipynb"]
        command.append(tmp_path / "log.ipynb")
        for key, place in {"inputs": "input", "outputs": outputs, "scratch": ""}.items():
            command += ["-p", key, tmp_path / place]
        call(command, laptop, **variables)
        printed = nbformat.read(tmp_path / "log.ipynb", 4).cells[-1].outputs
        log = "".join(output.text for output in printed)
        assert log.endswith((outputs / f"{name}.verdict.txt").read_text())
        return outputs, log

    return run


def names(folder):
    return {path.name for path in folder.iterdir()}


def test_a_first_step_that_fails_leaves_its_cause_and_its_notebook(on_kaggle, rows, laptop, cli):
    (rows / "train.csv").write_text("")
    outputs, log = on_kaggle("first")
    assert names(outputs) == {"first.ledgerbook", "first.verdict.txt", "toy.data.failed.html"}
    assert log.splitlines()[-1].startswith("FAILED")
    refusal = cli(laptop, "merge", str(outputs / "first.ledgerbook"), status=1)
    assert "FAILED: toy.data failed in notebooks/data.ipynb" in refusal
    for text in (refusal, *(file.read_text() for file in outputs.glob("*.[th]*"))):
        assert "the table is empty" in text
    assert not (laptop / "runs/full").exists()


def test_a_failure_before_any_step_is_said_too(on_kaggle, laptop, cli):
    outputs, log = on_kaggle("second", "--resume", "me/first")
    cause = "first.ledgerbook is not among the inputs"
    assert cause in log
    assert cause in cli(laptop, "merge", str(outputs / "second.ledgerbook"), status=1)


def test_a_failed_installation_is_said_too(on_kaggle, laptop, cli, monkeypatch):
    monkeypatch.setattr("ledgerbook.kaggle.push_folder._packages", lambda _: (["absent-one"], []))
    outputs, _ = on_kaggle("first", PIP_NO_INDEX="1")
    refusal = cli(laptop, "merge", str(outputs / "first.ledgerbook"), status=1)
    assert all(text in refusal for text in ("pip failed", "absent-one"))


def test_a_failed_run_is_resumed_with_one_look_at_the_data(on_kaggle, laptop, tmp_path, cli):
    (laptop / "src").mkdir()
    (laptop / "src/wording.py").write_text("TOTAL = 'Carried along'")
    helper = "import sys; sys.path.append('../src')\nfrom wording import TOTAL\nimport os"
    edit_cell(laptop / "notebooks/arm.ipynb", "work", "import os", helper)
    edit_cell(laptop / "notebooks/arm.ipynb", "work", '"Total"', "TOTAL")
    failed, log = on_kaggle("first", FAIL="2")
    assert "--resume me/first" in log.splitlines()[-1]
    assert "the loss exploded" in (failed / "toy.arm.failed.html").read_text()
    output = cli(laptop, "merge", str(failed / "first.ledgerbook"))
    assert all(text in output for text in ("FAILED", "the loss exploded", "folds 2"))

    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "spy").mkdir()
    (tmp_path / "spy/sitecustomize.py").write_text(SPY)
    spy = {"PYTHONPATH": str(tmp_path / "spy"), "SPY": str(tmp_path / "looks")}
    outputs, log = on_kaggle("second", "--resume", "me/first", "--folds", "1-2", **spy)
    assert "2 of 2 folds (1 reused)" in log
    assert log.endswith("FINISHED.\n")
    looks = Counter(re.sub(r"/.*/", "", x) for x in (tmp_path / "looks").read_text().splitlines())
    assert looks == {f"['work'] {name}{how}": 1 for name in "123" for how in ("", " opened")}
    assert {"toy.data.html", "toy.arm.html"} < names(outputs)

    folder = laptop / "runs/_kaggle/second"
    about = json.loads((folder / "kernel-metadata.json").read_text())
    assert (about["id"], about["title"], about["is_private"]) == ("me/second", "second", True)
    assert (about["machine_shape"], about["enable_gpu"]) == ("NvidiaTeslaT4", True)
    assert (about["competition_sources"], about["kernel_sources"]) == (["toy-rows"], ["me/first"])
    nbformat.validate(notebook := nbformat.read(folder / about["code_file"], 4))
    assert notebook.metadata.kernelspec.name == "python3"

    assert "FAILED" not in cli(laptop, "merge", str(outputs / "second.ledgerbook"))
    assert executed(cli(laptop, "run", "--run", "full")) == ["toy.arm"]
    total = values(laptop, "--run", "full")["toy.total"]
    assert (total["value"], total["description"], total["status"]) == (6, "Carried along", [])


@pytest.mark.slow
def test_a_trial_ends_with_a_forecast(on_kaggle, laptop):
    edit_text(
        laptop / "notebooks/arm.ipynb", "import os, time", "import os, time; assert epochs == 1"
    )
    _, log = on_kaggle("trial", "--trial")
    assert "2 of 2 folds" in log
    assert re.fullmatch(
        r"Forecast for the whole job: 0\.\d\d hours, in one run of 11.0 h\.", log.splitlines()[-1]
    )


@pytest.mark.slow
def test_a_study_gets_a_data_set_and_its_own_large_files(on_kaggle, laptop, tmp_path, cli):
    (laptop / "data").mkdir()
    (laptop / "data/noise.bin").write_bytes(random.Random(0).randbytes(1_200_000))
    reads = """import pathlib
size = len((pathlib.Path("../data") / "noise.bin").read_bytes())
step.record("toy.read", f"{size} {step.file(prices).read_text()}", "What it read")
"""
    notebook = laptop / "notebooks/data.ipynb"
    edit_cell(notebook, "work", "assert", f"{reads}assert")
    edit_cell(notebook, "parameters", "folder", "prices = '/kaggle/input/shops/a.csv'\nfolder")
    edit_text(laptop / "params/suite.yml", "data.ipynb", "data.ipynb\n        files: [prices]")
    options = "toy.data", "--dataset", "them/shops"

    _, log = on_kaggle("first", *options)
    [upload] = laptop.glob("runs/_kaggle/ledgerbook-files-*")
    assert f"The data set {upload.name} is not among the inputs" in log
    shutil.copytree(upload, tmp_path / "input/datasets/me" / upload.name)
    assert "them/shops is not among the notebook's inputs" in on_kaggle("second", *options)[1]
    (tmp_path / "input/shops").mkdir()
    (tmp_path / "input/shops/a.csv").write_text("dear")
    outputs, log = on_kaggle("third", *options)
    assert log.endswith("FINISHED.\n")

    cli(laptop, "merge", str(outputs / "third.ledgerbook"))
    read = values(laptop, "--run", "full")["toy.read"]
    assert (read["value"], read["status"]) == ("1200000 dear", [])
