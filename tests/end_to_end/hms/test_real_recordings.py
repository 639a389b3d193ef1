"""Real EEGs go through the whole study. There are too few to learn from, so no score is tested."""

import shutil

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import competition
from helpers import copy_project, edit_cell, executed, ledgerbook, values, without

ARMS = ["hms.spectrogram", "hms.eeg", "hms.multimodal"]


@pytest.fixture(scope="module")
def files(eeg_sample, tmp_path_factory):
    """The sample, and one more row, whose EEG is cut short."""
    folder = shutil.copytree(
        eeg_sample, tmp_path_factory.mktemp("data") / "hms", copy_function=shutil.copyfile
    )
    for path in [folder, *folder.glob("*/")]:
        path.chmod(0o755)
    table = pd.read_csv(folder / "train.csv")
    odd = table[:1].assign(eeg_id=1, label_id=1, other_vote=10)
    pd.concat([table, odd]).to_csv(folder / "train.csv", index=False)
    (folder / "train_eegs/1.parquet").write_bytes(b"PAR1")
    return folder


@pytest.fixture(scope="module")
def trained(files, tmp_path_factory):
    root = copy_project(tmp_path_factory.mktemp("real"))
    command = "report", "hms", "-p", "smoke", "--set", f"hms.data.folder={files}", "--jobs", "1"
    assert "--set hms.data.skip_unusable=true" in ledgerbook(root, *command, status=2)
    return root, ledgerbook(root, *command, "--set", "hms.data.skip_unusable=true")


def test_all_three_arms_are_trained_and_the_report_passes_its_check(trained, eeg_sample):
    root, output = trained
    assert executed(output) == ["hms.data", *ARMS, "hms.comparison"]
    assert "Check passed" in output
    assert "generated" not in output
    ledger = values(root, "--run", "smoke")
    votes = pd.read_csv(eeg_sample / "train.csv").filter(like="_vote").sum(axis=1)
    assert [ledger[f"{arm}.kl"]["n"] for arm in ARMS] == [(votes >= 8).sum()] * 3
    assert {tuple(x["status"]) for x in ledger.values() if not x["source"]} == {("reduced",)}
    page = BeautifulSoup((root / "report/_output/smoke/report.html").read_text(), "html.parser")
    assert page.select_one("#sec-hms-data a[href='#value-hms.data.n_unusable']").text == "1"


def test_a_submission_is_valid_and_an_unusable_file_gets_the_prior_when_asked(
    trained, files, tmp_path
):
    folder = shutil.copytree(files, tmp_path / "test", ignore=shutil.ignore_patterns("train*"))
    target = tmp_path / "submission.csv"
    command = (
        "predict",
        "hms",
        folder,
        "--run",
        "smoke",
        "--model",
        "multimodal",
        "--output",
        target,
    )
    test = pd.read_csv(folder / "test.csv")
    pd.concat([test, test.assign(eeg_id=404)]).to_csv(folder / "test.csv", index=False)
    assert "add --skip-unusable" in ledgerbook(trained[0], *command, status=2)
    assert not target.exists()
    output = ledgerbook(trained[0], *command, "--skip-unusable")
    assert all(
        text in output for text in ("Warning: 1 of 2 rows", "test_eegs/404.parquet is missing")
    )

    assert target.read_text().splitlines()[0] == competition.SUBMISSION_HEADER
    submission = pd.read_csv(target, index_col="eeg_id")
    assert list(submission.index) == [*test["eeg_id"], 404]
    np.testing.assert_allclose(submission.sum(axis=1), 1, atol=1e-9)
    votes = pd.read_csv(files / "train.csv")[:-1].filter(like="_vote")
    votes = votes[votes.sum(axis=1) >= 8]
    np.testing.assert_allclose(submission.loc[404], votes.div(votes.sum(axis=1), axis=0).mean())
    assert not np.allclose(submission.iloc[0], submission.loc[404])


def test_after_a_merge_every_figure_can_be_edited_without_the_recordings(trained, tmp_path):
    ledgerbook(trained[0], "pack", "--run", "smoke", "--output", tmp_path / "archive")
    laptop = copy_project(tmp_path / "laptop")
    bare = without(tmp_path, "torch", "timm") | {"LEDGERBOOK_DATA": "", "LEDGERBOOK_RUN": "smoke"}
    ledgerbook(laptop, "merge", tmp_path / "archive", **bare)
    edit_cell(laptop / "notebooks/hms/01-data.ipynb", "example", "linewidth=0.4", "linewidth=0.6")
    edit_cell(laptop / "notebooks/hms/02-arm.ipynb", "curves", "linewidth=0.8", "linewidth=1.2")
    assert executed(ledgerbook(laptop, "run", "hms", **bare)) == ["hms.data", *ARMS]
    assert values(laptop, **bare) == values(trained[0], "--run", "smoke")
