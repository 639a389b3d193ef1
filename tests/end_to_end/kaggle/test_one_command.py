"""`--on kaggle` through Kaggle's own client, against a stand-in that executes what is pushed."""

import random
import re
import shutil
import signal

import numpy as np
import pandas as pd
import pytest

from helpers import (
    edit_cell,
    edit_text,
    executed,
    ledgerbook,
    started,
    values,
    wait_for,
    write_files,
)
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project
from ledgerbook.report.live_curves import running_curves
from remote import answering, carried_by, hanging_up, job_of, study
from strangers import notebook as as_left

ON = "--on", "kaggle", "--yes"
READS_AND_WRITES = """from pathlib import Path
noise = Path("../data/noise.bin").read_bytes()
Path("../data/head.bin").write_bytes(noise[:9])
assert step"""


@pytest.fixture
def root(tmp_path):
    return study(tmp_path / "laptop")


def results(root):
    folder = root / "runs/laptop/toy.arm"
    return [(folder / name).read_bytes() for name in ("predictions.npy", "curves.csv")]


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """The study after one run here, of four folds."""
    root = study(tmp_path_factory.mktemp("local"))
    write_files(root, {"rows/train.csv": "a", "rows/parts/1": "b"})
    ledgerbook(root, "run", "--set", "folder=rows", "--set", "n_folds=4")
    return root


@pytest.fixture
def large(root):
    """It has a file that is too large for a notebook, and it cannot tell that it has four folds."""
    (root / "data").mkdir()
    (root / "data/noise.bin").write_bytes(random.Random(0).randbytes(1_200_000))
    (root / "data/unread.txt").write_text("private")
    edit_cell(root / "notebooks/data.ipynb", "work", "assert step", READS_AND_WRITES)
    edit_cell(root / "notebooks/arm.ipynb", "work", "n_folds or 2", "4")
    return root


def test_a_study_of_three_runs_is_reported_as_if_it_had_run_here(kaggle, large, local):
    kaggle.variables["SLOW"] = "2"
    kaggle.hours["time_used"] = 28.5
    kaggle.before = {"GetDatasetStatus": [answering(503)], "download": [answering(429)]}
    kaggle.after = {"SaveKernel": [hanging_up]}
    kaggle.damages = ["changed", None, "cut"]
    said = ledgerbook(large, "report", *ON)
    assert results(large) == results(local)
    assert "Check passed" in said
    assert (large / "data/head.bin").read_bytes() == (large / "data/noise.bin").read_bytes()[:9]

    first, second, third = kaggle.pushes
    assert [x.kernel_data_sources for x in kaggle.pushes] == [[], [first.slug], [second.slug]]
    assert [job_of(x)["targets"] for x in kaggle.pushes] == [
        ["toy.data", "toy.arm"],
        *[["toy.arm"]] * 2,
    ]
    assert "runs/_carried.ledgerbook" not in carried_by(third)
    assert (first.machine_shape, len(kaggle.uploads)) == ("NvidiaTeslaT4", 1)
    assert executed(kaggle.sessions[third.slug].log) == ["toy.arm"]
    before_the_push = said.partition("Pushed")[0]
    assert all(x in before_the_push for x in ("1.2 MB  data/noise.bin", "1.5 h of GPU quota"))
    assert "  data/unread.txt" not in said
    assert "OUT OF TIME. Left to do: toy.arm (folds 3 from its checkpoint)." in said
    assert re.search(r"train \(fold 0\): epoch 4, loss 0\.\d+", said)
    assert "ledgerbook-rows" not in said

    assert "after no run on Kaggle" in ledgerbook(large, "run", "--on", "kaggle")


def test_killed_at_each_stage_it_goes_on_with_no_extra_push(kaggle, large, local):
    kaggle.variables["SLOW"] = "2"
    stages = [
        (kaggle.before, "upload", signal.SIGKILL),
        (kaggle.after, "CreateDataset", signal.SIGKILL),
        (kaggle.before, "SaveKernel", signal.SIGKILL),
        (kaggle.after, "SaveKernel", signal.SIGKILL),
        (kaggle.before, "download", signal.SIGKILL),
        (kaggle.before, "GetAcceleratorQuotaStatistics", signal.SIGKILL),
        (kaggle.before, "stream", signal.SIGINT),
    ]
    for effects, call, sign in stages:
        with started(large, "run", *ON) as command:

            def stop(command=command, sign=sign):
                command.send_signal(sign)
                hanging_up()

            effects[call] = [stop]
            said = command.communicate(timeout=200)[0]
            assert command.returncode in (-sign, 130), said
    assert "goes on. The same command attaches to it." in said
    assert len(kaggle.pushes) == 2

    # This is as if it was killed between a merge and its record of that.
    kaggle.before["GetAcceleratorQuotaStatistics"] = [answering(400, "Stop here")]
    unmerged = (record := large / "runs/laptop/_kaggle.json").read_bytes()
    ledgerbook(large, "run", *ON, status=1)
    record.write_bytes(unmerged)
    said = ledgerbook(large, "run", *ON)
    assert all(text in said for text in ("Attached to", "nothing is new", "all steps are fresh"))
    assert (len(kaggle.pushes), len(kaggle.uploads)) == (3, 1)
    assert results(large) == results(local)


def test_two_runs_share_the_folds_and_a_change_meanwhile_loses_none(kaggle, root, local):
    notebook = root / "notebooks/arm.ipynb"
    kaggle.before["stream"] = [lambda: edit_cell(notebook, "work", '"Total"', '"Sum"')]
    said = ledgerbook(root, "run", "--set", "n_folds=4", *ON)
    assert "Two runs at once (folds 0, 1 and folds 2, 3)" in said
    assert "toy.arm changed since" in said
    assert (len(kaggle.pushes), kaggle.most_seen_at_once) == (2, 2)
    assert all("2 of 2 folds\n" in session.log for session in kaggle.sessions.values())
    assert "4 of 4 folds (4 reused)" in said
    assert results(root) == results(local)
    total = values(root)["toy.total"]
    assert (total["description"], total["status"]) == ("Sum", [])


@pytest.fixture
def begun(local, tmp_path):
    """A copy of the study that has run here, on a machine that has lost the data since."""
    root = shutil.copytree(local, tmp_path / "begun")
    shutil.rmtree(root / "rows")
    return root


def test_only_stale_steps_run_and_a_failure_gives_its_cell_and_traceback(kaggle, begun, local):
    with started(begun, "run", "--set", "n_folds=5", *ON) as command:
        said = command.communicate(timeout=200)[0]
    message = said.rpartition("Error: someone/")[2]
    assert command.returncode == 1
    assert "toy.arm failed in notebooks/arm.ipynb, cell 4 (work)" in message
    assert re.search(r"-> 21 made = step.cached.*11, in train.*the loss exploded", message, re.S)
    assert "lib/ledgerbook" not in message
    assert "the loss exploded" in next(begun.glob("runs/_kaggle/*/output/*.html")).read_text()
    assert "The work should take about" in said
    [session] = kaggle.sessions.values()
    assert (executed(session.log), "4 of 5 folds (4 reused)" in session.log) == (["toy.arm"], True)


def test_an_edited_trainer_is_trained_again_and_replaces_the_old_folds(kaggle, begun, local):
    edit_cell(
        begun / "notebooks/arm.ipynb", "work", '"predictions.npy", w', '"predictions.npy", -w'
    )
    kaggle.most_at_once = 1
    said = ledgerbook(begun, "run", *ON)
    assert "session count of 1 reached.\nGoing on with one run at a time." in said
    assert len(kaggle.pushes) == 2
    new, old = (np.load(x / "runs/laptop/toy.arm/predictions.npy") for x in (begun, local))
    np.testing.assert_array_equal(new, -old)
    assert values(begun)["toy.total"]["status"] == []


def test_curves_come_home_live_and_a_run_without_progress_is_the_last(kaggle, begun):
    kaggle.variables |= {"SLOW": "0", "STUCK": "still busy"}
    with started(begun, "run", "--set", "epochs=3", "--folds", "3", *ON) as command:
        run = open_run(Project(begun))
        curves = wait_for(lambda: running_curves(run))
        kaggle.spend_the_time(*kaggle.sessions.values())
        said = command.communicate(timeout=200)[0]
    [(job, [row])] = curves.items()
    assert (job, list(row)) == ("toy.arm: train (fold 3), on Kaggle", ["epoch", "loss"])
    assert (command.returncode, len(kaggle.pushes), running_curves(run)) == (1, 1, {})
    assert "made no progress in its time, so no other run is pushed. Left to do: toy.arm" in said


def test_a_trial_gives_the_hours_that_the_whole_is_then_expected_to_take(kaggle, root, cli):
    said = cli(root, "report", "--trial", *ON)
    assert re.search(r"FINISHED.*Forecast for the whole job: 0\.\d\d hours", said, re.DOTALL)
    assert (len(kaggle.pushes), list(root.glob("runs/*/toy.*"))) == (1, [])
    assert "as the trial forecast" in cli(root, "run", "--on", "kaggle", "--dry-run")
    assert len(kaggle.pushes) == 1


PREDICTOR = """import numpy as np
def submit(outputs, source, step, target):
    [file] = outputs.files("toy.arm", "predictions.npy")
    np.savetxt(target, np.load(file), delimiter=",")
"""


def test_a_submission_is_entered_only_after_a_question(kaggle, begun, cli, monkeypatch):
    write_files(begun, {"src/answering.py": PREDICTOR})
    edit_text(begun / "params/suite.yml", "title: Toy", "title: Toy\n    predictor: answering")
    command = "run", "toy", "--submit", *ON
    assert "always asked first, even with --yes" in cli(begun, *command, status=2)
    [session] = kaggle.sessions.values()
    written = pd.read_csv(session.folder / "working/submission.csv", header=None)
    np.testing.assert_allclose(written, np.load(begun / "runs/laptop/toy.arm/predictions.npy"))
    assert not session.request.enable_internet

    monkeypatch.setattr("ledgerbook.terminal.ask", lambda _: False)
    assert "It was not entered." in cli(begun, *command)
    assert kaggle.entries == []
    monkeypatch.setattr("ledgerbook.terminal.ask", lambda _: True)
    assert "Entered it in toy-rows. It is being scored." in cli(begun, *command)
    [entry] = kaggle.entries
    assert f"{entry.kernel_owner}/{entry.kernel_slug}" == session.request.slug
    assert (entry.kernel_version, entry.file_name, len(kaggle.pushes)) == (1, "submission.csv", 1)


def test_adopted_notebooks_are_reported_though_one_fails_there(kaggle, tmp_path, cli, stitched):
    files = {"a.ipynb": as_left("print(open('out.txt', 'w').write('new'))"), "out.txt": "mine"}
    write_files(root := tmp_path / "theirs", files | {"b.py": "# %%\n{}['label']"})
    cli(root, "init", ".", "--adopt")
    said = cli(root, "report", *ON, status=1)
    assert ("report.pdf" in said, len(kaggle.pushes)) == (True, 1)
    assert "on Kaggle in cell 1 (code-1): KeyError: 'label'" in stitched(root).replace("\\", "")
    texts = [(root / name).read_text() for name in ("out.txt", "runs/_kept/originals/out.txt")]
    assert texts == ["new", "mine"]
