"""The manual's torch example, as it stands there, through a kill and through two archives."""

import re
import shlex
import shutil

import pytest

from helpers import (
    edit_cell,
    follow_the_manual,
    is_alive,
    ledgerbook,
    manual_section,
    started,
    toy_project,
    values,
    wait_for,
)

TITLE = "Training that is stored, resumed and shared"
# With HOLD set, a fold stops in its 41st epoch, however fast the machine is. No key covers this.
HOLD = """import os, time
def hold(text, *_, mark=os.environ.get("HOLD")):
    if text == "fold 1, epoch 41":
        open(mark, "w").close()
        time.sleep(600)
if os.environ.get("HOLD"):
    step._cache.reporter = lambda _: hold
images, labels ="""


@pytest.fixture
def root(tmp_path):
    root = toy_project(tmp_path / "laptop", {"a": ({}, {})})
    follow_the_manual(root, TITLE)
    return root


def accuracy(root):
    return values(root)["digits.network.accuracy"]


def probabilities(root):
    return {x.parent.name: x.read_bytes() for x in root.glob("runs/_store/folds/*/*.npy")}


@pytest.mark.slow
def test_a_killed_run_and_two_merged_ones_give_the_same_folds(root, tmp_path, monkeypatch):
    def follow(line, where):
        commands = [shlex.split(command)[1:] for command in line.split("&&")]
        return "".join(ledgerbook(where, *command) for command in commands)

    killed = shutil.copytree(root, tmp_path / "killed")
    edit_cell(killed / "notebooks/digits/02-network.ipynb", "cell-4", "images, labels =", HOLD)
    command = "run", "digits.network", "--jobs", "1"
    monkeypatch.setenv("HOLD", str(tmp_path / "held"))
    with started(killed, *command) as process:
        wait_for((tmp_path / "held").exists)
        family = process.children(recursive=True)
        for each in [process, *family]:
            each.kill()
    wait_for(lambda: not any(map(is_alive, family)))
    monkeypatch.delenv("HOLD")
    output = ledgerbook(killed, *command)
    assert all(text in output for text in ("4 of 4 folds (1 reused)", "fold 1, epoch 41\n"))
    assert "fold 1, epoch 1\n" not in output

    *shares, joining = re.search(r"(?s)```sh\n(.*?)\n```", manual_section(TITLE))[1].splitlines()
    machines = [shutil.copytree(root, tmp_path / name) for name in "ab"]
    for line, machine in zip(shares, machines, strict=True):
        follow(line.replace("--folds", "--jobs 1 --folds"), machine)
        assert accuracy(machine)["status"] == ["partial"]
        shutil.copy(next(machine.glob("*.ledgerbook")), root)
    assert "4 of 4 folds (4 reused)" in follow(joining, root)
    assert probabilities(root) == probabilities(killed)
    assert accuracy(root) == accuracy(killed)
    assert (accuracy(root)["n"], accuracy(root)["status"]) == (1797, [])
    assert accuracy(root)["value"] > 0.9
