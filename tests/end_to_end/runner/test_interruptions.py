"""Ctrl-C, killed processes and commands that overlap."""

import random
import shutil
import signal
import time
from contextlib import suppress

import psutil
import pytest

from helpers import (
    REPOSITORY,
    copy_project,
    executed,
    is_alive,
    ledgerbook,
    started,
    stored_fits,
    toy_project,
    values,
    wait_for,
)

# Two quick fits, then two that never end for as long as the file `hold` exists.
WORK = """
from pathlib import Path
from topics.fits import Trial, fit_all
from topics.sample import generate_corpus
from topics.training import Settings

rows, _ = generate_corpus(100, 3, 60, 0)
def fit(epochs):
    shared = dict(hidden=[4], vocabulary_size=60, batch_size=50, max_epochs=epochs)
    return fit_all(step, [Trial(Settings(seed=s, **shared), rows, None) for s in (0, 1)], "toy")

step.record("toy.first", fit(2)[0].training_accuracy, "First")
step.record("toy.second", fit(10**8 if Path("../hold").exists() else 3)[0].best_epoch, "Second")
"""


def project(root, **cells):
    toy_project(root, {"a": ({}, {"work": WORK, **cells})})
    shutil.copytree(REPOSITORY / "notebooks/topics", root / "src/topics")
    return root


@pytest.fixture
def root(tmp_path):
    return project(tmp_path)


def test_a_kernel_with_workers_ends_in_order_and_leaves_no_process(tmp_path):
    loose_ends = """
import subprocess
unclosed = open(step.output("note.txt"), "w")
unclosed.write("all of it")
step.record("toy.child", subprocess.Popen(["sleep", "600"]).pid, "A process left running")
"""
    root = project(tmp_path, loose=loose_ends)
    ledgerbook(root, "run", "--jobs", "2")
    assert (root / "runs/laptop/toy.a/note.txt").read_text() == "all of it"
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(values(root)["toy.child"]["value"])
        wait_for(lambda: not is_alive(child))


def kernel_of(family):
    return next(process for process in family if "ipykernel_launcher" in process.cmdline())


@pytest.mark.parametrize(
    ("victim", "sign", "status", "message"),
    [
        ("command", signal.SIGINT, 130, "Stopped in toy.a"),
        ("kernel", signal.SIGKILL, 1, "cell 4 (work):\n  The kernel died"),
        pytest.param("worker", signal.SIGKILL, 1, "A worker died", marks=pytest.mark.slow),
        pytest.param("command", signal.SIGKILL, -signal.SIGKILL, "", marks=pytest.mark.slow),
    ],
)
def test_an_interruption_leaves_no_worker_and_loses_no_fit(root, victim, sign, status, message):
    (root / "hold").touch()
    with started(root, "run", "--jobs", "2") as command:
        wait_for(lambda: len(stored_fits(root)) == 2)
        wait_for(lambda: len(list(root.glob("runs/_store/_drafts/*.resume"))) == 2)
        family = command.children(recursive=True)
        workers = [p for p in family if "LokyProcess" in " ".join(p.cmdline())]
        assert len(workers) == 2
        target = {"command": command, "kernel": kernel_of(family), "worker": workers[0]}[victim]
        target.send_signal(sign)
        output = command.communicate(timeout=60)[0]
        assert (command.returncode, message in output) == (status, True), output
        assert "Traceback" not in output
    wait_for(lambda: not any(map(is_alive, family)), seconds=20)
    assert not (root / "runs/laptop/toy.a").exists()
    finished = stored_fits(root)
    assert len(finished) == 2

    (root / "hold").unlink()
    assert "2 of 2 fits (2 reused)" in ledgerbook(root, "run", "--jobs", "1")
    assert finished.items() < stored_fits(root).items()
    assert values(root)["toy.second"]["value"] == 3


@pytest.mark.slow
def test_overlapping_commands_share_the_work_and_agree(root):
    with (
        started(root, "run", "--jobs", "1") as first,
        started(root, "run", "--jobs", "1") as twin,
        started(root, "run", "--run", "other", "--jobs", "2") as other,
    ):
        outputs = [process.communicate(timeout=120)[0] for process in (first, twin, other)]
        assert [process.returncode for process in (first, twin, other)] == [0, 0, 0], outputs
    assert executed(outputs[0]) + executed(outputs[1]) == ["toy.a"]
    assert len(stored_fits(root)) == 4
    assert values(root) == values(root, "--run", "other")


@pytest.mark.slow
def test_a_run_killed_again_and_again_ends_with_the_same_ledger(smoke_report, tmp_path):
    root, moments = copy_project(tmp_path), random.Random(0)
    for _ in range(10):
        finished = stored_fits(root)
        with started(root, "run", "-p", "smoke") as command:
            time.sleep(moments.uniform(1, 9))
            family = command.children(recursive=True) if command.poll() is None else []
        wait_for(lambda family=family: not any(map(is_alive, family)), seconds=30)
        assert finished.items() <= stored_fits(root).items()
    ledgerbook(root, "run", "-p", "smoke", "--jobs", "1")
    ours, theirs = (values(project, "-p", "smoke") for project in (root, smoke_report[0]))
    assert ours.keys() == theirs.keys()
    assert not [key for key in ours if ours[key] != theirs[key] and ".latency." not in key]
