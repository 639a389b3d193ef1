"""The EEG study as a user runs it."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from helpers import REPOSITORY, copy_project, edit_cell, edit_text, executed, ledgerbook, values
from ledgerbook.errors import InputError
from ledgerbook.evaluation.intervals import percentile_interval
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.shares import bootstrap_clusters
from ledgerbook.predicting import SavedRun
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project
from ledgerbook.runner.plan import plan_step

from hms.cohort import as_predictions, load_windows
from hms.comparing import shared_folds
from hms.folds import prior
from hms.generator import generate
from hms.layout import VOTES

ARMS = ["spectrogram", "eeg", "multimodal"]


def saved_arms(root):
    run = SavedRun(open_run(Project(root), name="smoke"))
    return {name: run.saved(f"hms.{name}", "arm") for name in ARMS}


def test_the_arms_recorded_settings_differ_in_modality_alone(smoke_report, cli):
    root = smoke_report[0]
    manifests = {
        x: json.loads((root / f"runs/smoke/hms.{x}/manifest.json").read_text()) for x in ARMS
    }
    recorded = {name: manifest["recipe"]["parameters"] for name, manifest in manifests.items()}
    assert [each.pop("modality") for each in recorded.values()] == ARMS
    assert recorded["spectrogram"] == recorded["eeg"] == recorded["multimodal"]
    used = [set(manifest["trace"]["stored"]["features"]) for manifest in manifests.values()]
    assert ([len(each) for each in used], used[0] | used[1]) == ([1, 1, 2], used[2])
    refusal = cli(root, "run", "--run", "smoke", "--dry-run", "--set", "modality=eeg", status=2)
    assert "is what makes hms.spectrogram an arm" in refusal


def test_arms_are_compared_on_the_folds_that_they_share(smoke_report):
    arms = saved_arms(smoke_report[0])
    del arms["eeg"]["folds"]["0"]
    assert shared_folds(arms) == [1]
    del arms["multimodal"]["folds"]["1"]
    with pytest.raises(InputError, match="share no fold"):
        shared_folds(arms)


def test_the_report_shows_each_arm_says_generated_and_names_no_patient(smoke_report):
    root = smoke_report[0]
    page = BeautifulSoup((root / "report/_output/smoke/report.html").read_text(), "html.parser")
    for place in (".abstract", "#sec-hms-data", "#tbl-hms-scores"):
        assert re.search(r"evidence about\s+patients", page.select_one(place).text)
    ledger = values(root, "hms", "--run", "smoke")
    assert all("generated" in entry["status"] for entry in ledger.values() if not entry["source"])
    for arm in ARMS:
        text = page.select_one(f"#sec-hms-{arm}").text
        for key in ("kl", "parameters", "context"):
            assert ledger[f"hms.{arm}.{key}"]["text"] in text
        assert "trained from scratch" in text
    patients = load_windows(root / "runs/smoke/hms.data/windows.parquet")["patient_id"].unique()
    shown = set(re.findall(r"\d[\d,]*\d", page.select_one("main").text))
    assert not shown & {format(patient, style) for patient in patients for style in ("", ",")}


def test_late_fusion_and_the_arms_scores_follow_from_the_stored_rows(smoke_report):
    folder, ledger = smoke_report[0] / "runs/smoke", values(smoke_report[0], "--run", "smoke")
    windows = load_windows(folder / "hms.data/windows.parquet")
    shares = windows[VOTES].div(windows[VOTES].sum(axis=1), axis=0)
    said = {
        x: Predictions.load(folder / f"hms.{x}/out-of-fold.parquet").probabilities for x in ARMS
    }
    said["late_fusion"], said["uniform"] = (said["spectrogram"] + said["eeg"]) / 2, 1 / 6
    for name, probabilities in said.items():
        kl = (shares * np.log(shares[shares > 0] / probabilities)).sum(axis=1)
        by_recording = kl.groupby(windows["eeg_id"]).mean().mean()
        assert ledger[f"hms.{name}.kl"]["value"] == pytest.approx(kl.mean())
        assert ledger[f"hms.{name}.kl_per_recording"]["value"] == pytest.approx(by_recording)

    recordings = shares.groupby([windows["fold"], windows["eeg_id"]]).mean()
    said = np.array([recordings.drop(fold).mean() for fold in windows["fold"]])
    kl = (shares * np.log(shares[shares > 0] / said)).sum(axis=1)
    by_recording = kl.groupby(windows["eeg_id"]).mean().mean()
    assert ledger["hms.prior.kl_per_recording"]["value"] == pytest.approx(by_recording)


def test_some_folds_train_nothing_new_and_are_marked_partial(smoke, cli):
    output = cli(smoke, "run", "hms", "--run", "smoke", "--set", "hms.eeg.folds=[1]")
    assert executed(output) == ["hms.eeg", "hms.comparison"]
    assert "1 of 1 folds (1 reused)" in output
    ledger = values(smoke, "--run", "smoke")
    partial = {entry["step"] for entry in ledger.values() if "partial" in entry["status"]}
    assert partial == {"hms.eeg", "hms.comparison"}
    assert (
        ledger["hms.prior.kl"]["n"] == ledger["hms.eeg.kl"]["n"] < ledger["hms.multimodal.kl"]["n"]
    )


def test_predict_writes_a_valid_submission_from_the_last_checkpoints(smoke, cli):
    [source] = smoke.glob("runs/_store/recordings/*")
    folder = shutil.copytree(source, smoke / "new", ignore=shutil.ignore_patterns("train*"))
    output = ledgerbook(smoke, "predict", "hms", "new", "--run", "smoke")
    assert f"from 2 folds of hms.{values(smoke, '--run', 'smoke')['hms.chosen']['value']}" in output
    assert "knows nothing of patients" in output
    submission, test = pd.read_csv(smoke / "submission.csv"), pd.read_csv(folder / "test.csv")
    assert list(submission) == ["eeg_id", *VOTES]
    assert list(submission["eeg_id"]) == list(test["eeg_id"])
    np.testing.assert_allclose(submission[VOTES].sum(axis=1), 1, atol=1e-12)

    def refusal(*arguments):
        return cli(smoke, "predict", "hms", *arguments, "--run", "smoke", status=2)

    assert "has no test.csv" in refusal(".")
    assert "--lines does not apply to hms" in refusal("new", "--lines")
    assert "nearest valid name is 'eeg'" in refusal("new", "--model", "egg")
    (folder / f"test_eegs/{test['eeg_id'][1]}.parquet").unlink()
    assert "is missing: row 3" in refusal("new", "--model", "multimodal")
    key = saved_arms(smoke)["eeg"]["folds"]["1"]
    (smoke / f"runs/_store/folds/{key}/last.safetensors").write_bytes(b"cut")
    assert "checkpoints of fold 1 are damaged" in refusal("new", "--model", "eeg")
    assert pd.read_csv(smoke / "submission.csv").equals(submission)


def test_the_folder_is_found_in_each_place_and_known_by_its_content(
    tmp_path, recordings, monkeypatch, cli
):
    root = copy_project(tmp_path / "project")
    monkeypatch.setenv("LEDGERBOOK_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("LEDGERBOOK_CACHE", str(tmp_path / "cache"))
    suite = root / "params/suite.yml"
    suite.write_text(suite.read_text().replace("- /kaggle", f"- {tmp_path}/kaggle"))

    def plan(*assignments):
        run = open_run(Project(root), "laptop", assignments=assignments)
        return plan_step(run, run.project.steps["hms.data"])

    assert plan().recipe.data == {"hms": "generated"}
    assert "--set hms.data.folder=FOLDER" in cli(root, "run", "hms", "-p", "full", status=2)
    assert "which is not in" in plan("folder=nowhere").missing_requirement
    folder = shutil.copytree(recordings, root / "mine")
    assert "generated" in plan("folder=mine").recipe.status
    (folder / "GENERATED.txt").unlink()
    first = plan("folder=mine").recipe
    assert "generated" not in first.status

    slug = "hms-harmful-brain-activity-classification"
    for place in ("data/hms", f"kaggle/input/{slug}", f"kaggle/input/competitions/{slug}"):
        (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        folder = folder.rename(tmp_path / place)
        assert (plan().inputs.data["hms"], plan().recipe.data) == ({"folder": folder}, first.data)
    path = next(folder.glob("train_eegs/*"))
    path.write_bytes(path.read_bytes()[::-1])
    assert plan().recipe.data != first.data
    (folder / "train_eegs").rename(folder / "elsewhere")
    assert "is missing: row" in cli(root, "run", "hms", status=2)


def test_full_is_the_protocol_and_hms_fast_departs_in_three_ways():
    project = Project(REPOSITORY)

    def settings(profile):
        run = open_run(project, profile)
        return run.parameters(project.steps["hms.data"]) | run.parameters(project.steps["hms.eeg"])

    protocol = {
        **{"min_votes": 8, "n_folds": 10, "max_windows": None, "folds": None, "device": "gpu"},
        **{"backbone": "tf_efficientnet_b0.ns_jft_in1k", "region_rows": 96, "image_columns": 256},
        **{"epochs": 15, "batch_size": 32, "learning_rate": 5e-4, "sampler_power": 0.5},
        **{"eeg_seconds": 10, "band_pass": None, "one_window_per_recording": False},
    }
    assert {name: settings("full")[name] for name in protocol} == protocol
    fast = {"eeg_seconds": 50, "band_pass": [0.5, 40], "one_window_per_recording": True}
    assert settings("hms-fast") == settings("full") | fast


def test_hms_strong_is_a_protocol_of_its_own_and_laptop_adds_an_optional_arm(cli):
    project = Project(REPOSITORY)
    strong = open_run(project, "hms-strong")
    steps = strong.project.with_needs(["hms.multimodal"])
    assert [step.name for step in steps] == ["hms.data", *(f"hms.{arm}" for arm in ARMS)]
    assert strong.parameters(steps[0])["n_folds"] == 5
    for folds in (4, 5):
        run = strong.with_assignments([f"n_folds={folds}"])
        assert ("reduced" in plan_step(run, steps[0], "nothing").recipe.status) == (folds < 5)

    needs = {
        x: open_run(project, x).project.steps["hms.comparison"].needs for x in ("full", "laptop")
    }
    assert needs["laptop"] == [*needs["full"], "hms.strong_eeg"]
    refusal = cli(REPOSITORY, "run", "hms.strong_eeg", "-p", "smoke", "--dry-run", status=2)
    assert "Add `include: [hms.strong_eeg]` to the profile" in refusal


def laptop_on(tmp_path, relabel):
    """A project whose laptop profile reads generated files with other votes."""
    root = copy_project(tmp_path / "project")
    defaults = Project(root).steps["hms.data"].defaults()
    generate(root / "files", defaults["generated_patients"], defaults["data_seed"])
    table = pd.read_csv(root / "files/train.csv")
    table[VOTES] = relabel(table, np.random.default_rng(0))
    table.to_csv(root / "files/train.csv", index=False)
    edit_text(root / "params/laptop.yml", "set:\n", "set:\n  hms.data.folder: files\n")
    return root


@pytest.mark.slow
def test_every_arm_beats_the_prior(tmp_path):
    ledgerbook(root := laptop_on(tmp_path, lambda table, _: table[VOTES]), "run", "hms")
    ledger = values(root)
    assert (
        max(ledger[f"hms.{arm}.kl"]["value"] for arm in ARMS)
        < 0.75 * ledger["hms.prior.kl"]["value"]
    )
    assert ledger["hms.strong_eeg_vs_prior.verdict"]["value"] == "beats"


@pytest.mark.slow
def test_no_arm_beats_the_prior_on_votes_shuffled_between_recordings(tmp_path):
    def shuffle(table, random):
        ballots = table.groupby("eeg_id")[VOTES].first()
        return ballots.set_axis(random.permutation(ballots.index)).loc[table["eeg_id"]].to_numpy()

    ledgerbook(root := laptop_on(tmp_path, shuffle), "run", "hms")
    intervals = {
        arm: values(root)[f"hms.{arm}_vs_prior.kl"]["interval"] for arm in [*ARMS, "strong_eeg"]
    }
    print(intervals)
    assert min(interval["high"] for interval in intervals.values()) > 0


@pytest.mark.slow
def test_labels_of_the_patient_alone_are_learnt_only_through_a_leaky_split(tmp_path):
    def by_patient(table, random):
        patient_of = table["patient_id"].factorize()[0]
        return 1 + 14 * np.eye(6, dtype=int)[random.integers(6, size=len(table))[patient_of]]

    def against_the_prior():
        ledgerbook(root, "run", "hms.multimodal", "--set", "hms.epochs=8")
        windows = load_windows(root / "runs/laptop/hms.data/windows.parquet")
        patients = pd.read_csv(root / "files/train.csv", index_col="label_id")["patient_id"]
        arm = Predictions.load(root / "runs/laptop/hms.multimodal/out-of-fold.parquet")
        ours, theirs = (
            bootstrap_clusters(rows, patients[windows["label_id"]], 2000, 0)["kl"]
            for rows in (arm, as_predictions(windows, prior(windows)))
        )
        print(interval := percentile_interval(ours - theirs))
        return interval

    root = laptop_on(tmp_path, by_patient)
    assert against_the_prior().high > 0
    # Every window poses as a patient of its own, which gets it past the guard.
    leak = 'windows["patient_id"] = windows["label_id"]\nwindows["fold"] ='
    edit_cell(root / "notebooks/hms/01-data.ipynb", "load", 'windows["fold"] =', leak)
    assert against_the_prior().high < 0
