"""The chosen model, its guaranteed threshold and the suspect labels."""

import io
import json
import subprocess

import numpy as np
import pandas as pd
import pytest

from helpers import COMMAND, REPOSITORY, copy_project, edit_cell, ledgerbook, values
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.files import folder_digests
from ledgerbook.inputs import pretrained
from reading import Report

from intents.corpus import Texts

TRANSFORMER = "runs/smoke/intents.transformer"
SPOIL = """train, validation = labelled.split(validation_share, split_seed)
from intents.recommended import set_apart
held = set_apart(validation, 0.5, 42)[1]
validation.labels[held] = (validation.labels[held] + 1) % validation.n_classes"""


def plain_values(root, run="smoke"):
    return {key: x["value"] for key, x in values(root, "intents", "--run", run).items()}


def test_predict_keeps_to_the_reports_threshold_and_sets(smoke_report):
    root, ledger = smoke_report[0], plain_values(smoke_report[0])
    test = Texts.load(root / "runs/smoke/intents.data/test.parquet")
    arguments = "predict", "intents", "-", "--max-risk", str(ledger["intents.offer.max_risk"])
    arguments += "--model", ledger["intents.chosen"]
    given = "\n".join([*test.texts, " "])
    command = [*COMMAND, *arguments, "--run", "smoke"]
    done = subprocess.run(command, cwd=root, input=given, text=True, capture_output=True)
    rows = pd.read_csv(io.StringIO(done.stdout), keep_default_na=False)
    assert list(rows) == ["text", "intent", "confidence", "accepted", "candidates"]
    assert rows.iloc[-1].tolist() == [" ", "", "", False, ""]

    rows = rows[:-1].assign(label=np.array(test.label_names)[test.labels])
    sets = rows["candidates"].str.split(" | ", regex=False)
    assert (sets.str[0] == rows["intent"]).all()
    found = {
        "chosen.test.error": (rows["intent"] != rows["label"]).mean(),
        "offer.test.coverage": rows["accepted"].mean(),
        "offer.test.risk": (rows["intent"] != rows["label"])[rows["accepted"]].mean(),
        "sets.test.mean_size": sets.str.len().mean(),
        "sets.test.hit_rate": np.mean([x in y for x, y in zip(rows["label"], sets, strict=True)]),
    }
    assert found == pytest.approx({key: ledger[f"intents.{key}"] for key in found})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("intents --max-risk 0.001", "calibration rows are too few, since it takes at least 2,995"),
        ("intents --max-risk 3", "3% is 0.03"),
        ("intents --max-risk 0", "between 0 and 1"),
        ("intents --max-risk 0.1 --model reference_transformer", "no other can promise a risk"),
        ("topics --max-risk 0.1", "--max-risk does not apply to topics"),
    ],
)
def test_predict_promises_nothing_that_it_cannot_keep(
    smoke_report, tmp_path, cli, arguments, message
):
    (texts := tmp_path / "in.txt").write_text("hello\n")
    command = "predict", *arguments.split(), str(texts), "--run", "smoke"
    said = cli(smoke_report[0], *command, status=2)
    assert message in said
    assert "hello" not in said


def test_the_suspects_lie_beside_the_report_and_are_counted_in_it(smoke_report):
    root, ledger = smoke_report[0], plain_values(smoke_report[0])
    suspects = pd.read_csv(root / "report/_output/smoke/suspect-labels.csv")
    assert list(suspects) == ["row", "text", "label", "suggested", "file", "probability"]
    assert len(suspects) == ledger["intents.suspects.n"]
    test = Texts.load(root / "runs/smoke/intents.data/test.parquet")
    ids = suspects["file"] + "-" + (suspects["row"] - 1).astype(str)
    assert ids.isin(test.row_ids).sum() == ledger["intents.suspects.n_test"]
    assert (suspects["label"] != suspects["suggested"]).all()


@pytest.mark.slow
def test_wrong_calibration_labels_change_the_promise_and_not_the_model(smoke_report, tmp_path):
    root, first = copy_project(tmp_path), smoke_report[0]
    edit_cell(root / "notebooks/intents/01-data.ipynb", "load", SPOIL.splitlines()[0], SPOIL)
    ledgerbook(root, "run", "intents.guarantee", "-p", "smoke", "--jobs", "1")

    ours, theirs = (x / TRANSFORMER / "bundles/recommended" for x in (root, first))
    assert folder_digests(ours) == folder_digests(theirs)
    assert json.loads((ours / "provenance.json").read_text())["temperature"] > 0
    ours, theirs = (
        Predictions.load(x / TRANSFORMER / "calibration.parquet") for x in (root, first)
    )
    assert (ours.labels != theirs.labels).all()
    assert [plain_values(x)["intents.offer.exists"] for x in (root, first)] == [False, True]


@pytest.mark.slow
def test_wrong_labels_of_real_requests_head_the_suspects(real_data, tmp_path, cli):
    if not pretrained.find("sentence-transformers/all-MiniLM-L6-v2", REPOSITORY):
        pytest.skip("needs all-MiniLM-L6-v2 in the hub's cache")
    rows = pd.read_csv(real_data("banking77")["train.csv"])
    names = rows["category"].unique()[::6]
    rows = rows[rows["category"].isin(names)].sample(1500, random_state=0).reset_index(drop=True)
    random = np.random.default_rng(0)
    wrong = random.choice(len(rows), 45, replace=False)
    rows.loc[wrong, "category"] = [
        random.choice(names[names != x]) for x in rows["category"][wrong]
    ]
    rows["Ticket"] = [f"T{number:04}" for number in rows.index]
    rows.to_csv(tmp_path / "in.csv", index=False)
    cli(tmp_path, "init", "mine", "--data", "in.csv", "--id", "ticket", "--studies", "intents")
    assert "Check passed" in ledgerbook(tmp_path / "mine", "report")

    suspects = pd.read_csv(tmp_path / "mine/report/_output/laptop/suspect-labels.csv")
    assert suspects["row"][:45].isin(wrong + 2).sum() >= 0.85 * 45
    assert suspects["ticket"].tolist() == rows["Ticket"][suspects["row"] - 2].tolist()
    report = Report(tmp_path / "mine", run="laptop")
    assert report.shows(f"Check {len(suspects)} of your labels") == (True, True)
