"""The profile `hms-strong` at a small size: from one run on Kaggle to a report and a submission."""

import json
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import competition
from helpers import executed, ledgerbook, values, without
from stand_in import SLUG, launch, run_notebook, small_strong_project

from hms.generator import generate
from hms.layout import VOTES

ARMS = ["spectrogram", "eeg", "multimodal"]
# Every process of the notebook refuses the network, pip, and any sight of the training files.
GUARD = """
import os, sys
def guard(event, arguments):
    is_remote = event == "socket.connect" and "127.0.0.1" not in str(arguments[1])
    is_lookup = event == "socket.getaddrinfo" and arguments[0] not in ("localhost", "127.0.0.1")
    is_pip = event == "subprocess.Popen" and "pip" in arguments[1]
    is_read = event in ("open", "os.listdir", "os.scandir")
    looks = is_read and "classification/train" in str(arguments[0])
    if is_remote or is_lookup or is_pip or looks:
        print(event, arguments, file=open(os.environ["BREACHES"], "a"), flush=True)
        raise PermissionError(event)
sys.addaudithook(guard)
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory, recordings):
    """One run on Kaggle, whose output is attached beside the competition."""
    laptop = small_strong_project(tmp_path_factory.mktemp("strong") / "laptop")
    inputs = laptop.parent / "input"
    folder = shutil.copytree(recordings, inputs / "competitions" / SLUG)
    archive, log = launch(laptop, inputs, sys.executable, "strong-1", "hms", "-p", "small")
    assert "FINISHED." in log
    shutil.copytree(archive.parent, inputs / "notebooks/me/strong-1")
    return SimpleNamespace(laptop=laptop, inputs=inputs, folder=folder, archive=archive)


def submitted(trained, tmp_path, python, *arguments, inputs=None, status=0):
    """What the command said, the notebook's folder of outputs, and its log."""
    name = f"entry-{len(list(trained.laptop.parent.glob('entry-*')))}"
    options = "--submit", "--resume", "me/strong-1", "--kernel", f"me/{name}"
    said = ledgerbook(trained.laptop, "kaggle", *arguments, *options)
    variables = without(tmp_path, "ruamel", "rattler", "pypdfium2")
    with (tmp_path / "hidden/sitecustomize.py").open("a") as startup:
        startup.write(GUARD)
    variables["BREACHES"] = str(breaches := tmp_path / "breaches")
    outputs, log = run_notebook(
        trained.laptop, inputs or trained.inputs, python, name, status, **variables
    )
    assert not breaches.exists(), breaches.read_text()
    return said, outputs, log


def test_one_run_trains_all_three_arms_which_report_without_torch(trained, tmp_path, recordings):
    bare = without(tmp_path, "torch", "timm") | {"LEDGERBOOK_DATA": "", "LEDGERBOOK_RUN": "small"}
    laptop = small_strong_project(tmp_path / "laptop")
    ledgerbook(laptop, "merge", trained.archive, **bare)
    assert executed(ledgerbook(laptop, "run", "hms.multimodal", "--force", **bare)) == [
        "hms.multimodal"
    ]
    assert "Check passed" in ledgerbook(laptop, "report", "hms", **bare)
    ledger = values(laptop, **bare)
    table = pd.read_csv(recordings / "train.csv")
    labels = table[table[VOTES].sum(axis=1) >= 10].drop_duplicates(["eeg_id", *VOTES])
    assert [ledger[f"hms.{arm}.kl"]["n"] for arm in ARMS] == [len(labels)] * 3
    assert [ledger[f"hms.{arm}.epochs"]["value"] for arm in ARMS] == [3, 3, 2]
    assert ledger["hms.late_fusion.eeg_weight"]["value"] != 0.5
    page = BeautifulSoup((laptop / "report/_output/small/report.html").read_text(), "html.parser")
    text = " ".join(page.select_one("main").text.split())
    assert "It starts from the spectrogram arm and the eeg arm" in text
    assert "rerun of it reports 0.222 by label" in text
    assert "reference recipe" not in text


def test_the_submission_needs_no_network_and_equals_what_predict_writes(trained, tmp_path, cli):
    inputs = shutil.copytree(trained.inputs, tmp_path / "input")
    folder = inputs / "competitions" / SLUG
    test = pd.read_csv(folder / "test.csv")
    pd.concat([test, test[:1].assign(eeg_id=404)]).to_csv(folder / "test.csv", index=False)
    said, outputs, log = submitted(
        trained, tmp_path, sys.executable, "hms.multimodal", inputs=inputs
    )
    name = outputs.parent.name
    assert f"kaggle competitions submit {SLUG} -k me/{name} -v VERSION -f submission.csv -m" in said
    about = json.loads((trained.laptop / f"runs/_kaggle/{name}/kernel-metadata.json").read_text())
    assert (about["enable_internet"], about["competition_sources"], about["kernel_sources"]) == (
        False,
        [SLUG],
        ["me/strong-1"],
    )
    assert all(text in log for text in ("404.parquet is missing", "2 folds of hms.multimodal"))
    assert [path.name for path in outputs.iterdir()] == ["submission.csv"]

    laptop = small_strong_project(tmp_path / "laptop")
    cli(laptop, "merge", str(trained.archive))
    options = "--run", "small", "--model", "multimodal", "--skip-unusable"
    ledgerbook(laptop, "predict", "hms", folder, *options)
    assert (outputs / "submission.csv").read_text() == (laptop / "submission.csv").read_text()


def test_a_submission_without_its_checkpoints_fails_and_says_why(trained, tmp_path):
    (tmp_path / "input" / SLUG).mkdir(parents=True)
    _, outputs, log = submitted(
        trained, tmp_path, sys.executable, "hms", inputs=tmp_path / "input", status=1
    )
    assert "strong-1.ledgerbook is not among the inputs" in log
    assert not list(outputs.iterdir())


@pytest.mark.slow
def test_on_kaggles_versions_a_submission_has_all_2640_rows(trained, tmp_path, kaggles_python):
    inputs = shutil.copytree(trained.inputs, tmp_path / "input")
    folder = inputs / "competitions" / SLUG
    given = pd.read_csv(folder / "test.csv")
    test = given.iloc[np.arange(2640) % len(given)].reset_index(drop=True)
    for kind in ("eeg", "spectrogram"):
        for number, source in enumerate(test[f"{kind}_id"]):
            files = folder / f"test_{kind}s"
            (files / f"{number}.parquet").hardlink_to(files / f"{source}.parquet")
        test[f"{kind}_id"] = test.index
    test.to_csv(folder / "test.csv", index=False)
    _, outputs, log = submitted(trained, tmp_path, kaggles_python, "hms", inputs=inputs)
    assert "cannot be used" not in log
    assert (outputs / "submission.csv").read_text().split()[0] == competition.SUBMISSION_HEADER
    submission = pd.read_csv(outputs / "submission.csv", index_col="eeg_id")
    assert list(submission.index) == list(range(2640))
    np.testing.assert_allclose(submission.sum(axis=1), 1, atol=1e-9)
    np.testing.assert_allclose(submission[len(given) :], submission[: -len(given)], atol=1e-5)
    assert len(submission.round(4).drop_duplicates()) > 1


@pytest.mark.slow
def test_it_runs_on_real_recordings(eeg_sample, tmp_path):
    sizes = {"hms.data.folder": str(eeg_sample), "hms.constant_seconds": 50}
    output = ledgerbook(
        root := small_strong_project(tmp_path, **sizes), "report", "hms", "-p", "small"
    )
    assert ("Check passed" in output, "generated" in output) == (True, False)
    assert "Wrote" in ledgerbook(
        root, "predict", "hms", eeg_sample, "--run", "small", "--model", "eeg"
    )


@pytest.mark.slow
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_each_arm_beats_the_prior_unless_the_votes_are_shuffled(tmp_path, is_shuffled):
    generate(folder := tmp_path / "files", n_patients=64, seed=113)
    if is_shuffled:
        table = pd.read_csv(folder / "train.csv")
        ballots = table.groupby("eeg_id")[VOTES].first()
        ballots.index = np.random.default_rng(0).permutation(ballots.index)
        table[VOTES] = ballots.loc[table["eeg_id"]].to_numpy()
        table.to_csv(folder / "train.csv", index=False)
    sizes = {"hms.data.folder": str(folder), "hms.data.n_folds": 4, "hms.constant_seconds": 4}
    sizes |= {"hms.epochs": 8, "hms.warm_up": 2, "hms.second_epochs": 3}
    sizes |= {"hms.learning_rate": 3e-3, "hms.second_learning_rate": 1e-3}
    ledgerbook(
        root := small_strong_project(tmp_path / "project", **sizes), "run", "hms", "-p", "small"
    )
    ledger = values(root, "--run", "small")
    print({arm: ledger[f"hms.{arm}_vs_prior.kl"]["interval"]["text"] for arm in ARMS})
    beats = [ledger[f"hms.{arm}_vs_prior.verdict"]["value"] == "beats" for arm in ARMS]
    assert beats == [not is_shuffled] * 3
