"""`work.log` and `step.curves`: the rows of a job, through kills and resumes."""

import json
import os

import numpy as np
import pytest
from safetensors.numpy import save_file

from helpers import scratch_step
from ledgerbook.cache import Work
from ledgerbook.errors import InputError
from ledgerbook.project import migrate
from ledgerbook.report.live_curves import panel, running_curves
from ledgerbook.store.curves import RUNNING

N_EPOCHS = 5
# Each yields the rows of an epoch. No two attempts log the same `noise`, as on a GPU.
STYLES = {
    "by epoch": lambda epoch, noise: [{"epoch": epoch, "loss": noise}],
    "measure first": lambda epoch, noise: [{"loss": noise, "epoch": epoch}],
    "by batch": lambda epoch, noise: [
        {"epoch": epoch, "batch": n, "loss": noise} for n in range(3)
    ],
    "two splits": lambda epoch, noise: [{"epoch": epoch, "split": x, "loss": noise} for x in "tv"],
    "two kinds": lambda epoch, noise: [
        {"epoch": epoch, "loss": noise},
        {"epoch": epoch, "f1": noise},
    ],
    "parts of epochs": lambda epoch, noise: [
        {"epoch": epoch + x, "loss": noise} for x in (0.5, 1.0)
    ],
    "a count": lambda epoch, noise: [{"epoch": epoch, "loss": noise, "skipped": int(noise)}],
    "no counter": lambda _, noise: [{"loss": noise}],
    "a constant": lambda _, noise: [{"fold": 0, "loss": noise}],
}


def attempt(folder, rows_of, every, noise, dies_in=None, logs_first=True):
    work = Work(folder, folder / "checkpoint", False, print)
    done = int(work.checkpoint.read_text()) if work.checkpoint.exists() else 0
    for epoch in range(done, N_EPOCHS):
        for row in rows_of(epoch, noise) if logs_first else ():
            work.log(**row)
        if epoch == dies_in:
            return None
        if (epoch + 1) % every == 0:
            work.checkpoint.write_text(str(epoch + 1))
            os.utime(work.checkpoint, (epoch + 1, epoch + 1))  # These epochs take no time.
        for row in () if logs_first else rows_of(epoch, noise):
            work.log(**row)
    return work.rows


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("every", "dies_in"), [(1, 0), (1, 3), (2, 2), (2, 3), (9, 4)])
def test_a_resumed_job_has_each_row_once(tmp_path, style, every, dies_in):
    attempt(tmp_path, STYLES[style], every, 1.5, dies_in)
    with (tmp_path / RUNNING).open("a") as file:
        file.write('{"row": {"ep')
    saved = dies_in // every * every
    expected = [x for n in range(N_EPOCHS) for x in STYLES[style](n, 1.5 if n < saved else 2.5)]
    assert attempt(tmp_path, STYLES[style], every, 2.5) == expected


@pytest.mark.parametrize("style", ["by epoch", "by batch", "two kinds"])
def test_a_row_that_is_logged_after_its_checkpoint_stays(tmp_path, style):
    attempt(tmp_path, STYLES[style], 1, 1.5, dies_in=3, logs_first=False)
    rows = attempt(tmp_path, STYLES[style], 1, 1.5, logs_first=False)
    assert rows == [row for epoch in range(N_EPOCHS) for row in STYLES[style](epoch, 1.5)]


def test_a_job_that_cannot_use_its_checkpoint_starts_its_rows_anew(tmp_path):
    attempt(tmp_path, STYLES["by epoch"], 1, 1.5, dies_in=3)
    (tmp_path / "checkpoint").write_text("0")
    assert [row["loss"] for row in attempt(tmp_path, STYLES["by epoch"], 1, 2.5)] == [2.5] * 5


@pytest.fixture
def step(tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGERBOOK_CACHE", str(tmp_path / "cache"))
    return scratch_step(tmp_path / "project", "topics.data")


def train(work, fold, rate, name):
    for epoch in np.arange(2):
        work.log(epoch=epoch, loss=np.float32(rate) / (epoch + 1), f1=float("nan"))


def test_curves_have_the_arguments_in_which_the_jobs_differ(step):
    jobs = [{"fold": fold, "rate": 2**fold, "name": "same"} for fold in range(3)]
    folders = step.cached(train, jobs, part="fold", only=[0, 2], parallel=False)
    curves = step.curves(folders)
    assert curves["f1"].isna().all()
    assert curves.drop(columns="f1").to_dict("list") == {
        "job": [0, 0, 2, 2],
        "fold": [0, 0, 2, 2],
        "rate": [1, 1, 4, 4],
        "epoch": [0, 1, 0, 1],
        "loss": [1, 0.5, 4, 2],
    }
    assert len(step.curves(folders[2])) == 2
    with pytest.raises(InputError, match="holds no job"):
        step.curves([folders[0].parent])


@pytest.mark.parametrize("values", [{}, {"losses": [1, 2]}, {"loss": np.ones(2)}])
def test_what_is_no_row_is_refused(tmp_path, values):
    with pytest.raises(InputError, match=r"work\.log"):
        Work(tmp_path, tmp_path / "checkpoint", False, print).log(**values)


def test_only_a_running_job_is_drawn_and_its_names_stay_text(step):
    run, store = step._run, step._cache.store
    (resume := store.resume_folder("fits", "a")).mkdir(parents=True)
    seen = []

    def job(folder):
        work = Work(folder, resume / "checkpoint", False, print, "<b>toy</b>")
        work.log(**{"epoch": 1, r"$\loss$": 0.25})
        seen.append(panel(run))
        raise KeyError

    with pytest.raises(KeyError):
        store.make("fits", "a", job)
    assert r"&lt;b&gt;toy&lt;/b&gt;: epoch 1, $\loss$ 0.25" in seen[0]
    assert "data:image/svg+xml" in seen[0]
    assert ((resume / RUNNING).exists(), running_curves(run)) == (True, {})


@pytest.mark.parametrize("wrap", [list, lambda rows: {"history": rows, "scaler": {}}])
def test_the_history_in_a_checkpoint_of_format_1_becomes_its_rows(tmp_path, wrap):
    rows = [{"epoch": 1, "training_loss": 0.5}]
    notes = {"epoch": "1", "notes": json.dumps(wrap(rows))}
    save_file({"now/weight": np.ones(1)}, tmp_path / "checkpoint", notes)
    migrate.take_history_from_checkpoint(tmp_path, "toy")
    work = Work(tmp_path, tmp_path / "checkpoint", False, print)
    work.log(epoch=2, training_loss=0.25)
    assert [row["epoch"] for row in work.rows] == [1, 2]
