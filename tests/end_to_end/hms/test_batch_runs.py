"""The EEG study, cut short and moved about, against one uninterrupted run of it."""

import json
import random
import re
import shutil
import sys
import time
from functools import partial

import psutil
import pytest
from bs4 import BeautifulSoup

from helpers import (
    cluster,
    copy_project,
    edit_cell,
    edit_text,
    executed,
    is_alive,
    ledgerbook,
    scratch_step,
    started,
    values,
    wait_for,
    windows_in,
    without,
)
from ledgerbook.evaluation.predictions import Predictions
from stand_in import SLUG, launch

ARMS = ["spectrogram", "eeg", "multimodal"]
MARKS = {"generated", "quoted", "reduced"}
# With HOLD set, the budget's alarm rings at the start of one epoch, however slow the machine is.
HOLD = """import os, psutil, signal, time
runner = next(x for x in psutil.Process().parents() if "ipykernel_launcher" not in x.cmdline())
def progress(text, *_, runner=runner.pid, stored=step._cache.store.keys):
    if text.startswith("fold 1, epoch 3"):
        while not stored("folds"):
            time.sleep(0.1)
        os.kill(runner, signal.SIGALRM)
        time.sleep(900)
if os.environ.get("HOLD"):
    step._cache.reporter = lambda _: progress
outcome = cross_validate("""


def project(root):
    """Its profile `full` is tiny, and reads recordings from a folder."""
    copy_project(root)
    shutil.copy(root / "params/smoke.yml", root / "params/full.yml")
    edit_text(root / "params/full.yml", "data: generated", "data: real")
    edit_text(root / "params/full.yml", "hms.epochs: 2", "hms.epochs: 6")
    edit_cell(root / "notebooks/hms/02-arm.ipynb", "train", "outcome = cross_validate(", HOLD)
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


@pytest.mark.slow
def test_stored_folds_are_reported_where_there_is_no_torch(smoke, tmp_path, cli):
    for arm in ARMS[1:]:  # As if the time had run out before their last cells.
        shutil.rmtree(smoke / f"runs/smoke/hms.{arm}")
    series = json.loads((smoke / "runs/smoke/_journals/hms.eeg.json").read_text())["series"][0]
    shutil.rmtree(smoke / "runs/_store/folds" / series["keys"]["0"][0])
    cli(smoke, "pack", "hms", "--run", "smoke")

    laptop, bare = copy_project(tmp_path / "laptop"), without(tmp_path, "torch", "timm")
    output = ledgerbook(laptop, "merge", smoke / "smoke.ledgerbook", **bare)
    assert "hms.eeg lacks folds 0" in output
    output = ledgerbook(laptop, "run", "hms", "--run", "smoke", **bare)
    assert executed(output) == ["hms.eeg", "hms.multimodal", "hms.comparison"]
    assert {path.name for path in laptop.glob("runs/_store/[a-z]*")} == {
        "cohorts",
        "examples",
        "folds",
    }
    ledger = values(laptop, "--run", "smoke", **bare)
    assert ledger["hms.comparison.missing"]["value"] == "0"
    assert ledger["hms.chosen.kl"]["status"] == ["generated", "partial", "reduced"]
    assert ledger["hms.multimodal.kl"]["status"] == ["generated", "reduced"]


@pytest.mark.slow
def test_on_kaggles_versions_a_failure_a_time_out_and_a_resume_end_in_a_report(
    tmp_path, recordings, kaggles_python
):
    laptop, inputs = project(tmp_path / "laptop"), tmp_path / "input"
    on_kaggle = partial(launch, laptop, inputs, kaggles_python)
    folder = shutil.copytree(recordings, inputs / SLUG)
    eeg_id = windows_in(scratch_step(tmp_path / "step", "hms.data"), folder)["eeg_id"][0]
    (folder / f"train_eegs/{eeg_id}.parquet").write_bytes(b"cut")
    cause = f"{eeg_id}.parquet is unreadable"

    failed, log = on_kaggle("first", "hms")
    assert all(text in log for text in ("Installing", cause, "FAILED"))
    assert cause in (failed.parent / "hms.data.failed.html").read_text()
    assert cause in ledgerbook(laptop, "merge", failed, status=1)

    skip = "--set", "skip_unusable=true"
    cut, log = on_kaggle("second", "hms", *skip, "--time-budget", "20m", HOLD="1")
    assert all(text in log for text in ("checkpoints 1", "OUT OF TIME"))
    shutil.copytree(cut.parent, inputs / "second")
    resumed, log = on_kaggle("third", "hms", *skip, "--resume", "me/second")
    assert "FINISHED." in log
    # The arms train side by side, so the time may have run out in either.
    first_lines = {arm: re.search(rf"hms.{arm} · fold 1, epoch (\d)", log) for arm in ARMS[:2]}
    assert "3" in [found[1] for found in first_lines.values() if found]

    bare = without(tmp_path, "torch", "timm") | {"LEDGERBOOK_DATA": ""}
    assert "OUT OF TIME" in ledgerbook(laptop, "merge", cut, resumed, **bare)
    output = ledgerbook(laptop, "report", "hms", "--run", "full", **bare)
    assert (executed(output), "Check passed" in output) == ([], True)
    manifest = json.loads((laptop / "runs/full/hms.eeg/manifest.json").read_text())
    assert manifest["trace"]["environment"]["numpy"] == "2.1.3"
    # Keys and stored work mean the same under this machine's versions.
    edit_cell(laptop / "notebooks/hms/01-data.ipynb", "example", "=0.4", "=0.6")
    edit_cell(laptop / "notebooks/hms/02-arm.ipynb", "curves", "=0.8", "=1.2")
    ledgerbook(laptop, "run", "hms", "--run", "full", **bare)
    ledger = values(laptop, "--run", "full", **bare)
    assert {mark for x in ledger.values() for mark in x["status"]} == MARKS


@pytest.mark.slow
@pytest.mark.parametrize(("data", "earlier"), [("", ""), ("competitions", "notebooks/me")])
def test_kaggle_runs_merge_into_the_uninterrupted_result(
    tmp_path, recordings, uninterrupted, data, earlier
):
    laptop, inputs = project(tmp_path / "laptop"), tmp_path / "input"
    shutil.copytree(recordings, inputs / data / SLUG)

    on_kaggle = partial(launch, laptop, inputs, sys.executable)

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
    assert marks == MARKS
    page = BeautifulSoup((laptop / "report/_output/full/report.html").read_text(), "html.parser")
    assert page.select_one("#tbl-hms-scores")
    assert str(tmp_path) not in page.text


@pytest.mark.slow
def test_ten_kills_change_no_prediction(tmp_path, run, uninterrupted):
    def states():
        return {(x, x.stat().st_mtime_ns) for x in root.glob("runs/_store/_drafts/*/checkpoint")}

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
        return any(root.glob("runs/_store/_drafts/*/checkpoint")) and next(locked, None)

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
