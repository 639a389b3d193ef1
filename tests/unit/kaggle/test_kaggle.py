"""What `ledgerbook kaggle` writes, and what it refuses to."""

import base64
import io
import json
import random
import tarfile

import pytest

from folded import project
from helpers import REPOSITORY, edit_cell, edit_text
from ledgerbook.files import write_record
from ledgerbook.kaggle.job import Job
from ledgerbook.kaggle.launch import pip_arguments
from ledgerbook.kaggle.trial import as_trial, forecast
from ledgerbook.project.journal import Journal, Series
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project
from ledgerbook.store.entries import Provenance

MODEL = "timm/tf-efficientnet/pytorch/tf-efficientnet-b0/1"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--kernel lonely", "Write USER/NAME"),
        ("--kernel me/first --resume me/first", "would replace the output"),
        ("--kernel me/first --folds 9-10", "Choose some from 0 to 9"),
        ("--kernel me/first --folds a", "as in 0-4"),
        ("topics --kernel me/first --folds 1", "None of these steps has folds"),
        ("topics --kernel me/first --trial", "None of these steps has folds"),
        ("--kernel me/second --resume me/first --trial", "Leave --resume out"),
        ("--kernel me/first --time-budget 12h", "at most 11h30m"),
        ("--kernel me/first --set hms.weights=../w.pth", "not in the project"),
        ("--kernel me/first --set hms.weights=/kaggle/input/b0/w.pth", "Attach it with --dataset"),
        ("--kernel me/first --model timm/b0", "OWNER/MODEL/FRAMEWORK/VARIATION/VERSION"),
        ("--kernel me/first --model a/b/pytorch/c/latest", "OWNER/MODEL/FRAMEWORK/VARIATION/VERS"),
        ("--kernel me/first --pip ./local", "give one package"),
        ("hms", "with --kernel USER/NAME"),
        ("hms --submit", "with --resume USER/NAME"),
        ("--submit --resume me/first", "Name the one study"),
        ("hms.egg --submit --resume me/first", "nearest valid name is 'hms.eeg'"),
        ("topics --submit --resume me/first", "there is none to enter"),
        ("hms --submit --resume me/first --pip einops", "Leave --pip out"),
    ],
)
def test_a_kernel_that_would_fail_on_kaggle_is_not_written(tmp_path, cli, arguments, message):
    arguments = "kaggle", *arguments.split(), "--output", str(tmp_path / "kernel")
    assert message in cli(REPOSITORY, *arguments, status=2)
    assert not (tmp_path / "kernel").exists()


@pytest.mark.parametrize(
    ("arguments", "datasets", "models"),
    [
        (f"--set hms.weights=/kaggle/input/models/{MODEL}", [], [MODEL]),
        ("--set hms.weights=/kaggle/input/b0/w.pth --dataset me/b0", ["me/b0"], []),
        ("--set hms.weights=/kaggle/input/datasets/organizations/lab/b0/w.pth", ["lab/b0"], []),
    ],
)
def test_the_source_of_the_weights_is_attached(tmp_path, cli, arguments, datasets, models):
    cli(
        REPOSITORY,
        "kaggle",
        "hms",
        "--kernel",
        "me/first",
        "--output",
        str(tmp_path),
        *arguments.split(),
    )
    about = json.loads((tmp_path / "kernel-metadata.json").read_text())
    assert (about["dataset_sources"], about["model_sources"]) == (datasets, models)


def written(cli, root, *arguments):
    """The notebook's metadata, and the files that it carries."""
    cli(root, "kaggle", "--kernel", "me/first", *arguments)
    launcher = (root / "runs/_kaggle/first/launcher.ipynb").read_text()
    assert len(launcher) < 1_000_000
    packed = base64.b64decode("".join(json.loads(launcher)["cells"][2]["source"][1:-1]))
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        files = {x.name: archive.extractfile(x).read() for x in archive}
    return json.loads((root / "runs/_kaggle/first/kernel-metadata.json").read_text()), files


def test_the_suite_and_the_flags_both_name_sources(tmp_path, cli):
    root = project(tmp_path)
    declared = f"kaggle: {{datasets: [a/one], models: [{MODEL}], pip: [lightgbm>=4]}}"
    edit_text(root / "params/suite.yml", "title: Toy", f"title: Toy\n    {declared}")
    edit_text(root / "params/suite.yml", "competitions/toy-rows\n", "datasets/b/toy-rows/data\n")
    about, files = written(cli, root, "--dataset", "c/two", "--pip", "einops", "--competition", "d")
    assert about["dataset_sources"] == ["a/one", "b/toy-rows", "c/two"]
    assert (about["model_sources"], about["competition_sources"]) == ([MODEL], ["d"])
    assert json.loads(files["job.json"])["requirements"][-2:] == ["einops", "lightgbm>=4"]


def test_data_that_kaggle_cannot_attach_is_refused_unless_it_can_travel(tmp_path, cli):
    root = project(tmp_path, rows="a")
    edit_text(root / "params/suite.yml", "www.kaggle.com/competitions", "example.org")
    edit_cell(
        root / "notebooks/arm.ipynb", "work", "import os", "'/kaggle/input/x/a', x; import os"
    )
    said = cli(root, "kaggle", "--kernel", "me/first", status=2)
    assert "example.org/toy-rows, which Kaggle cannot attach" in said
    assert "arm.ipynb reads /kaggle/input/x/a" in said
    _, files = written(cli, root, "--set", f"folder={root}/rows", "--dataset", "me/x")
    assert files["rows/train.csv"] == b"a"
    assert json.loads(files["runs/full/run.json"])["overrides"] == {"toy.data.folder": "rows"}


def test_a_folder_travels_if_the_code_computes_a_path_in_it(tmp_path, cli):
    root = project(tmp_path, rows="a")
    edit_cell(root / "notebooks/arm.ipynb", "work", "import os", "f'../rows/t{x}'; import os")
    assert written(cli, root)[1]["rows/train.csv"] == b"a"


def test_a_large_project_travels_as_a_data_set_that_kaggles_cli_would_take(tmp_path, cli):
    root = project(tmp_path)
    (root / "table.py").write_text(f"TABLE = '{random.Random(0).randbytes(900_000).hex()}'")
    edit_cell(root / "notebooks/arm.ipynb", "work", "import os", "import table, os")
    about, files = written(cli, root)
    [folder] = root.glob("runs/_kaggle/ledgerbook-*")
    dataset = json.loads((folder / "dataset-metadata.json").read_text())
    assert about["dataset_sources"] == [dataset["id"]] == [f"me/{folder.name}"]
    # The rules of dataset_create_new and upload_files, in version 2.2.5 of Kaggle's CLI.
    assert 6 <= len(folder.name) == len(dataset["title"]) <= 50
    assert [licence.keys() for licence in dataset["licenses"]] == [{"name"}]
    assert all(path.is_file() for path in folder.iterdir())
    with tarfile.open(folder / json.loads(files["job.json"])["files"][0]) as archive:
        assert "table.py" in {*archive.getnames()} - files.keys()


def test_the_launcher_installs_only_what_is_lacking_and_pins_the_frameworks(tmp_path):
    pins = tmp_path / "pins"
    assert pip_arguments(["numpy>=1", "pooch>=1"], ["torch>=999"], pins) == []
    arguments = pip_arguments(["numpy>=1", "pooch>=999", "absent-one"], ["absent-two>=1"], pins)
    assert arguments[4:] == ["absent-two>=1", "pooch>=999", "absent-one"]
    assert {"torch", "tensorflow", "numpy"} < {x.split("==")[0] for x in pins.read_text().split()}


def test_a_trial_is_one_epoch_of_two_folds_in_a_run_of_its_own():
    run = open_run(Project(REPOSITORY), "full")
    steps = run.project.with_needs(["hms.eeg"])
    trial, sizes = as_trial(run.with_parts(steps, "4-7"), steps)
    settings = trial.parameters(steps[-1])
    assert (trial.name, settings["epochs"], settings["folds"]) == ("full-trial", 1, [4, 5])
    assert sizes["hms.eeg"].model_dump() == {
        "epochs": {"epochs": 15, "second_epochs": 5},
        "parts": [4, 5, 6, 7],
    }


@pytest.mark.parametrize(
    ("n_gpus", "expected"), [(2, "8.25 hours, in one run"), (1, "12.35 hours, in at least 2 runs")]
)
def test_the_forecast_counts_epochs_and_turns_on_the_gpus(tmp_path, n_gpus, expected):
    run = open_run(Project(project(tmp_path)), "full")
    run, sizes = as_trial(run, run.project.with_needs())
    series = Series(kind="folds", fields={}, keys={0: ["a"], 1: ["b"], 2: ["c"]})
    write_record(run.journal_file("toy.arm"), Journal(series=[series]))
    for key in "ab":
        run.project.store.make(
            "folds", key, lambda _: Provenance(seconds=3960, startup_seconds=360)
        )
    lists = {name: [] for name in ("targets", "settings", "earlier", "requirements", "frameworks")}
    job = Job(run=run.name, kernel="me/trial", slug="trial", trial=sizes, **lists)
    # A fold takes 0.1 h and then 4 epochs of 1 h. Beside its folds, the trial took 0.05 h.
    took = 180 + 3960 * 2 / n_gpus
    assert (
        f"Forecast for the whole job: {expected}" in forecast(run, job, n_gpus, took, 11 * 3600)[1]
    )


def test_the_forecast_scales_each_stage_by_its_own_epochs(tmp_path):
    run = open_run(Project(project(tmp_path)), "full")
    write_record(
        run.journal_file("toy.arm"),
        Journal(series=[Series(kind="folds", fields={}, keys={0: ["a"]})]),
    )
    timed = Provenance(seconds=4320, stage_seconds={"epochs": 3600, "second_epochs": 360})
    run.project.store.make("folds", "a", lambda _: timed)
    sizes = {"toy.arm": {"epochs": {"epochs": 3, "second_epochs": 6}, "parts": None}}
    lists = {name: [] for name in ("targets", "settings", "earlier", "requirements", "frameworks")}
    job = Job(run=run.name, kernel="me/trial", slug="trial", trial=sizes, **lists)
    assert "whole job: 3.70 hours" in forecast(run, job, 1, 4320, 11 * 3600)[1]
