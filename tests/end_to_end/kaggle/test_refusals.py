"""How `--on kaggle` ends when Kaggle, the quota or the user says no. No notebook is executed."""

import json
import sys

import pytest

from helpers import REPOSITORY, call, copy_project, edit_cell
from loopback_only import guarded, is_here
from remote import answering, hanging_up, job_of, study

ON = "run", "--on", "kaggle"


@pytest.fixture
def root(tmp_path):
    return study(tmp_path / "laptop")


@pytest.fixture
def waits(monkeypatch):
    """The seconds that the client would have slept."""
    monkeypatch.setattr("ledgerbook.kaggle.client.sleep", (waits := []).append)
    return waits


@pytest.fixture
def run(kaggle, root, cli, waits):
    kaggle.executes = False
    return lambda *arguments, status: cli(root, *ON, *arguments, status=status)


def ending(kaggle, status, failure="", log=()):
    def end():
        for session in kaggle.sessions.values():
            session.lines += log
            kaggle.end(session, status, failure)

    return [end]


def test_nothing_is_pushed_or_uploaded_without_agreement(kaggle, root, run, monkeypatch):
    said = run(status=2)
    assert all(x in said for x in ("notebooks/arm.ipynb", "30.0 h of GPU quota", "Add --yes"))
    monkeypatch.setattr("ledgerbook.terminal.ask", lambda _: False)
    assert "Nothing was pushed." in run(status=2)
    assert set(kaggle.calls) == {"GetAcceleratorQuotaStatistics"}
    assert list(root.glob("runs/_kaggle/*")) == []


@pytest.mark.parametrize("by_status", [False, True])
def test_a_refused_push_is_not_repeated(kaggle, root, run, by_status):
    kaggle.refuses_pushes = cause = "Your account needs a verified phone number."
    kaggle.before["SaveKernel"] = [answering(403, cause)] * by_status
    said = run("--yes", status=1)
    assert f"Kaggle refused to start the notebook: {cause}" in said
    assert "Then repeat the command." in said
    assert kaggle.calls.count("SaveKernel") == 1
    assert json.loads((root / "runs/laptop/_kaggle.json").read_text())["all"] == []


def test_each_dropped_source_is_named_with_its_fix(kaggle, run):
    kaggle.competitions.clear()
    sources = "--dataset", "them/gone", "--model", "them/net/pytorch/small/1"
    said = run("--yes", *sources, status=1)
    assert "accept its rules at https://www.kaggle.com/competitions/toy-rows/rules" in said
    assert all(f"{name}: check its name" in said for name in sources[1::2])
    assert len(kaggle.pushes) == 1


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ("CANCEL_ACKNOWLEDGED", ["was cancelled", "repeat the command"]),
        ("ERROR", ["failed on Kaggle: Out of disk", "Its log ends:\n  last words"]),
    ],
)
def test_a_run_that_leaves_no_output_ends_the_command(kaggle, run, status, expected):
    kaggle.before["GetKernelSessionStatus"] = ending(kaggle, status, "Out of disk", ["last words"])
    said = run("--yes", status=1)
    assert [text for text in expected if text not in said] == []
    assert len(kaggle.pushes) == 1
    assert "Add --yes" in run(status=2)


def test_a_run_that_was_deleted_or_has_no_archive_is_said(kaggle, run):
    kaggle.before["GetKernelSessionStatus"] = ending(kaggle, "COMPLETE")
    assert "damaged or absent in 3 downloads" in run("--yes", status=1)
    kaggle.sessions.clear()
    assert "is no longer on Kaggle" in run("--yes", status=1)
    assert len(kaggle.pushes) == 1


@pytest.mark.parametrize(
    ("key", "message"), [(None, "No valid Kaggle credentials"), ("wrong", "rejects your credent")]
)
def test_missing_or_wrong_credentials_are_said(kaggle, run, monkeypatch, key, message):
    monkeypatch.setenv("KAGGLE_KEY", key) if key else monkeypatch.delenv("KAGGLE_KEY")
    monkeypatch.setattr(sys, "stdin", None)  # The client closes it.
    said = run("--yes", status=2)
    assert (message in said, "kaggle auth login" in said, kaggle.pushes) == (True, True, [])


def test_a_short_quota_counts_what_is_reserved_and_says_when_it_returns(kaggle, run):
    kaggle.hours |= {"time_used": 18, "time_reserved": 11.5}
    said = run("--yes", status=75)
    assert "0.5 h of GPU quota is left, beside 11.5 h" in said
    assert ("2031-05-1" in said, kaggle.pushes) == (True, [])
    assert "One run on a CPU, for at most 11.0 h" in run("--no-gpu", "--dry-run", status=0)
    kaggle.hours["time_reserved"] = 9
    assert "One run on two GPUs, for at most 2.8 h" in run("--dry-run", status=0)


def test_passing_errors_are_waited_out_and_a_lost_answer_is_no_second_push(kaggle, run, waits):
    kaggle.before["GetAcceleratorQuotaStatistics"] = [answering(429), answering(502), hanging_up]
    kaggle.before["SaveKernel"] = [answering(429)]
    kaggle.after["SaveKernel"] = [answering(504)]
    kaggle.before["GetKernelSessionStatus"] = [
        *[lambda: None] * 5,
        *[hanging_up] * 9,  # The laptop is off the network for longer than one call is tried.
        *ending(kaggle, "CANCEL_ACKNOWLEDGED"),
    ]
    said = run("--yes", status=1)
    assert all(text in said for text in ("it answered 429", "so does the waiting", "cancelled"))
    assert (waits[:3], len(kaggle.pushes)) == ([1, 2, 4], 1)


def test_without_a_network_it_gives_up_and_pushes_nothing(kaggle, run):
    kaggle.before["GetAcceleratorQuotaStatistics"] = [hanging_up] * 8
    assert "in 8 tries: the connection failed" in run("--yes", status=1)


def test_what_would_fail_there_is_refused_here(kaggle, root, run):
    notebook = root / "notebooks/arm.ipynb"
    edit_cell(notebook, "parameters", "epochs", "api_key: str = 'CANARY_0123456789'\nepochs")
    said = run("--yes", status=2)
    assert ("cannot attach one" in said, "CANARY" in said) == (True, False)
    edit_cell(notebook, "work", "import os, time", "import os time")
    assert "SyntaxError" in run("--yes", status=2)
    assert kaggle.pushes == []


def test_folds_that_cannot_be_joined_are_not_shared(kaggle, root, run):
    assert "Two runs at once (folds 0, 1 and folds 5)" in run("--folds", "0,1,5", status=2)
    edit_cell(root / "notebooks/arm.ipynb", "work", ' part="fold",', "")
    assert "One run on" in run(status=2)


def test_the_strong_eeg_study_is_shared_by_fold_with_its_arms_together(kaggle, cli, tmp_path):
    root = copy_project(tmp_path / "studies")
    kaggle.executes = False
    kaggle.competitions["hms-harmful-brain-activity-classification"] = tmp_path / "rows"
    kaggle.before["GetKernelSessionStatus"] = ending(kaggle, "CANCEL_ACKNOWLEDGED")
    cli(root, "report", "hms", "-p", "hms-strong", "--on", "kaggle", "--yes", status=1)
    arms = ["hms.spectrogram", "hms.eeg", "hms.multimodal"]
    for job, folds in zip(map(job_of, kaggle.pushes), ([0, 1, 2], [3, 4]), strict=True):
        assert job["targets"] == ["hms.data", *arms]
        assert job["settings"] == [f"{arm}.folds={folds}" for arm in arms]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--on colab", "--on takes kaggle"),
        ("--trial", "Add --on kaggle"),
        ("--pip einops", "--pip is for runs on Kaggle"),
        ("--on kaggle --scheduler tcp://127.0.0.1:1", "Give --on or --scheduler"),
        ("--on kaggle --time-budget 12h", "at most 11h30m"),
        ("toy --on kaggle --trial --submit", "Give --trial or --submit"),
        ("toy --on kaggle --submit", "Give toy a `predictor`"),
    ],
)
def test_options_that_do_not_fit_are_refused(kaggle, root, cli, arguments, message):
    assert message in cli(root, "run", *arguments.split(), status=2)
    assert kaggle.calls == []


def test_every_process_of_the_tests_is_kept_to_this_machine():
    hosts = ["127.0.0.1", "::1", "localhost", "192.0.2.1", "host.invalid"]
    assert list(map(is_here, hosts)) == [True, True, True, False, False]
    with pytest.raises(PermissionError):
        guarded(str, str)("host.invalid")
    script = "import socket as s; print(s.getaddrinfo.__module__, s.socket.connect.__module__)"
    assert call([sys.executable, "-c", script], REPOSITORY).split() == ["loopback_only"] * 2
