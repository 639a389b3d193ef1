"""The EEG study, cut short and moved about, against one uninterrupted run of it."""

import json
import random
import shutil
import sys
import time

import psutil
import pytest
from bs4 import BeautifulSoup

from helpers import (
    call,
    cluster,
    copy_project,
    edit_cell,
    edit_text,
    executed,
    is_alive,
    ledgerbook,
    started,
    values,
    wait_for,
    without,
)
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.files import folder_digests

ARMS = ["spectrogram", "eeg", "multimodal"]
SLUG = "hms-harmful-brain-activity-classification"
# With HOLD set, the budget's alarm rings at the start of one epoch, however slow the machine is.
HOLD = """import os, signal, time
def progress(text, *_, runner=os.getppid(), folds=step._store):
    if text.startswith("fold 1, epoch 3"):
        while not folds.keys("folds"):
            time.sleep(0.1)
        os.kill(runner, signal.SIGALRM)
        time.sleep(900)
if os.environ.get("HOLD"):
    step._ticker = lambda: progress
arm = Arm("""


def project(root):
    """Its profile `full` is tiny, and reads recordings from a folder."""
    copy_project(root)
    shutil.copy(root / "params/smoke.yml", root / "params/full.yml")
    edit_text(root / "params/full.yml", "data: generated", "data: real")
    edit_text(root / "params/full.yml", "hms.epochs: 2", "hms.epochs: 6")
    edit_cell(root / "notebooks/hms/02-arm.ipynb", "train", "arm = Arm(", HOLD)
    return root


def predictions(root):
    files = [f"hms.{arm}/{name}.parquet" for arm in ARMS for name in ("out-of-fold", "optimistic")]
    return {file: Predictions.load(root / "runs/full" / file).digest for file in files}


def folds(root):
    return {path: path.stat().st_mtime_ns for path in root.glob("runs/_store/folds/*/entry.json")}


@pytest.fixture(scope="module")
def run(recordings):
    return "run", "hms", "-p", "full", "--set", f"hms.data.folder={recordings}"


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory, run):
    ledgerbook(root := project(tmp_path_factory.mktemp("whole")), *run)
    return predictions(root)


def test_stored_folds_are_reported_where_there_is_no_torch(smoke, tmp_path, cli):
    for arm in ARMS[1:]:  # As if the time had run out before their last cells.
        shutil.rmtree(smoke / f"runs/smoke/hms.{arm}")
    keys = json.loads((smoke / "runs/smoke/_journals/hms.eeg.json").read_text())["series"]["keys"]
    shutil.rmtree(smoke / "runs/_store/folds" / keys["0"])
    cli(smoke, "pack", "hms", "--run", "smoke")

    laptop, bare = copy_project(tmp_path / "laptop"), without(tmp_path, "torch", "timm")
    output = ledgerbook(laptop, "merge", smoke / "smoke.ledgerbook", **bare)
    assert "hms.eeg lacks folds 0" in output
    output = ledgerbook(laptop, "run", "hms", "--run", "smoke", **bare)
    assert executed(output) == ["hms.eeg", "hms.multimodal", "hms.comparison"]
    assert {path.name for path in laptop.glob("runs/_store/[a-z]*")} == {"folds"}
    ledger = values(laptop, "--run", "smoke", **bare)
    assert ledger["hms.comparison.missing"]["value"] == "0"
    assert ledger["hms.chosen.kl"]["status"] == ["generated", "partial", "reduced"]
    assert ledger["hms.multimodal.kl"]["status"] == ["generated", "reduced"]


def set_writable(folder, writable):
    for path in [folder, *folder.rglob("*")]:
        path.chmod((0o555 if path.is_dir() else 0o444) | 0o200 * writable)


@pytest.mark.slow
@pytest.mark.parametrize(("data", "earlier"), [("", ""), ("competitions", "notebooks/me")])
def test_kaggle_runs_merge_into_the_uninterrupted_result(
    tmp_path, recordings, uninterrupted, data, earlier
):
    laptop, inputs = project(tmp_path / "laptop"), tmp_path / "input"
    shutil.copytree(recordings, inputs / data / SLUG)

    def on_kaggle(name, *arguments, **variables):
        ledgerbook(laptop, "kaggle", "--kernel", f"me/{name}", *arguments)
        (outputs := tmp_path / name / "working").mkdir(parents=True)
        command = [sys.executable, "-m", "papermill", f"runs/_kaggle/{name}/launcher.ipynb"]
        command += [outputs.with_name("log.ipynb"), "--cwd", outputs]
        for key, place in {"inputs": inputs, "outputs": outputs, "scratch": outputs.parent}.items():
            command += ["-p", key, place]
        set_writable(inputs, False)
        before = folder_digests(inputs)  # The modes do not bind root.
        call(command, laptop, LEDGERBOOK_DATA="", **variables)
        assert folder_digests(inputs) == before
        set_writable(inputs, True)
        assert [x.name for x in outputs.iterdir() if x.suffix != ".html"] == [f"{name}.ledgerbook"]
        return outputs / f"{name}.ledgerbook", outputs.with_name("log.ipynb").read_text()

    cut, log = on_kaggle("eeg-1", "hms.eeg", "--time-budget", "20m", HOLD="1")
    assert all(text in log for text in ("Working GPUs", "checkpoints 1", "OUT OF TIME"))
    shutil.copytree(cut.parent, inputs / earlier / "eeg-1")
    resumed, log = on_kaggle("eeg-2", "hms.eeg", "--resume", "me/eeg-1")
    assert all(text in log for text in ("fold 1, epoch 3 of 6", "FINISHED."))
    assert "epoch 1 of 6" not in log
    assert {x.name for x in resumed.parent.glob("*.html")} == {"hms.data.html", "hms.eeg.html"}
    shutil.rmtree(inputs / earlier / "eeg-1")
    archives = [cut, resumed, on_kaggle("spectrogram", "hms.spectrogram")[0]]
    archives += [on_kaggle(f"both-{x}", "hms.multimodal", "--folds", x)[0] for x in "01"]

    bare = without(tmp_path, "torch", "timm") | {"LEDGERBOOK_DATA": ""}
    ledgerbook(laptop, "merge", *archives, **bare)
    output = ledgerbook(laptop, "report", "hms", "--run", "full", **bare)
    assert executed(output) == ["hms.multimodal", "hms.comparison"]
    assert "Check passed" in output
    assert predictions(laptop) == uninterrupted
    marks = {mark for x in values(laptop, "--run", "full", **bare).values() for mark in x["status"]}
    assert marks == {"generated", "reduced"}
    page = BeautifulSoup((laptop / "report/_output/full/report.html").read_text(), "html.parser")
    assert page.select_one("#tbl-hms-scores")
    assert str(tmp_path) not in page.text


@pytest.mark.slow
def test_ten_kills_change_no_prediction(tmp_path, run, uninterrupted):
    def states():
        return {(x, x.stat().st_mtime_ns) for x in root.glob("runs/_store/_drafts/*/state.safe*")}

    root, moments = project(tmp_path), random.Random(0)
    for kill in range(10):
        finished, before = folds(root), states()
        with started(root, *run) as command:
            if kill % 2:  # Every other kill falls just after an epoch, in the midst of training.
                wait_for(lambda before=before: states() - before)
            time.sleep(moments.uniform(0, 0.1) if kill % 2 else moments.uniform(1, 6))
            assert command.poll() is None
            family = command.children(recursive=True)
            for process in filter(is_alive, [command, *family]):
                process.kill()
        wait_for(lambda family=family: not any(map(is_alive, family)))
        assert finished.items() <= folds(root).items()
    ledgerbook(root, *run)
    assert predictions(root) == uninterrupted


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_changes_no_prediction(tmp_path, run, uninterrupted):
    def training():
        locked = (x for x in workers if any(f.path.endswith(".lock") for f in x.open_files()))
        return any(root.glob("runs/_store/_drafts/*/state.safe*")) and next(locked, None)

    root = project(tmp_path)
    with (
        cluster(tmp_path) as (address, workers),
        started(root, *run, "--scheduler", address) as own,
    ):
        wait_for(training).kill()
        output = own.communicate(timeout=600)[0]
        assert own.returncode == 0, output
    assert predictions(root) == uninterrupted


@pytest.mark.slow
def test_a_full_disk_loses_no_finished_fold(tmp_path, run, uninterrupted):
    root = project(tmp_path)
    with started(root, *run, "--jobs", "1") as command:
        finished = wait_for(lambda: folds(root))
        # From here, as on a full disk, no file can grow.
        for process in [command, *command.children(recursive=True)]:
            process.rlimit(psutil.RLIMIT_FSIZE, (0, 0))
        output = command.communicate(timeout=120)[0]
    assert (command.returncode, "Traceback" in output) == (1, False), output
    assert "File too large" in output
    assert "(1 reused)" in ledgerbook(root, *run)
    assert finished.items() <= folds(root).items()
    assert predictions(root) == uninterrupted
