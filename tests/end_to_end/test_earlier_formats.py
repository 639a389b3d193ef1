"""Runs, archives and snapshots of format 1 open, and are then held to today's rules."""

import json
import os
import shutil
import zipfile

import pandas as pd
import pytest

from earlier_formats import FIXTURES
from helpers import edit_text, executed, numbers, stored_fits, values

STORED = {"b36d64a": {"table": 6}, "cafe494": {"table": 6, "fits": 33, "missed": 1}}


def unpacked(commit, root):
    with zipfile.ZipFile(FIXTURES / f"{commit}.zip") as archive:
        archive.extractall(root)
    for path in root.glob("data/*"):
        os.utime(path, (0, 0))
    return root


def statuses(root):
    return {tuple(entry["status"]) for entry in values(root).values()}


def add_a_row(root):
    pd.DataFrame({"x": range(4)}).to_parquet(root / "data/rows.parquet")


@pytest.mark.parametrize("commit", STORED)
@pytest.mark.parametrize("source", ["run", "archive"])
def test_a_step_runs_once_more_and_then_follows_what_it_reads(tmp_path, cli, commit, source):
    root = unpacked(commit, tmp_path)
    if source == "archive":
        shutil.rmtree(root / "runs")
        cli(root, "merge", "laptop.ledgerbook")
    assert (numbers(root), statuses(root)) == (STORED[commit], {()})
    fits = stored_fits(root)
    said = cli(root, "run")
    assert len(executed(said)) == len(STORED[commit])
    assert "k=4" in said
    assert executed(cli(root, "run")) == []
    assert json.loads((root / "runs/laptop/toy.table/manifest.json").read_text())["format"] == 2
    if commit == "cafe494":
        assert "toy.fits · fit: 2 of 2 fits (2 reused)" in said
        assert fits.items() <= stored_fits(root).items()
        assert numbers(root)["missed"] == 20
    add_a_row(root)
    cli(root, "run")
    assert numbers(root).items() <= {"table": 8, "fits": 44, "missed": 20}.items()


@pytest.mark.parametrize("commit", STORED)
def test_an_edit_shows_before_the_step_has_run_again(tmp_path, cli, commit):
    root = unpacked(commit, tmp_path / "module")
    edit_text(root / "notebooks/beside.py", "2", "3")
    assert values(root)["toy.table"]["status"] == ["stale"]
    root = unpacked(commit, tmp_path / "data")
    add_a_row(root)
    assert values(root)["toy.table"]["status"] == ["stale"]


@pytest.mark.parametrize("commit", STORED)
def test_a_step_that_cannot_run_stays_as_it_was(tmp_path, cli, commit):
    root = unpacked(commit, tmp_path)
    shutil.rmtree(root / "data")
    assert "toy.table cannot run here, and stays as it was" in cli(root, "run", "toy.table")
    assert (numbers(root), statuses(root)) == (STORED[commit], {()})


def test_a_snapshot_opens_and_follows_its_code(tmp_path):
    root = unpacked("cafe494", tmp_path)
    for name in ("runs", "data"):
        shutil.rmtree(root / name)
    assert (numbers(root), statuses(root)) == (STORED["cafe494"], {()})
    edit_text(root / "notebooks/beside.py", "2", "3")
    assert values(root)["toy.table"]["status"] == ["stale"]


def test_accept_spares_a_step_its_run_and_then_assumes_its_reads(tmp_path, cli):
    root = unpacked("cafe494", tmp_path)
    cli(root, "accept", "toy", "--why", "Nothing has changed")
    assert executed(cli(root, "run")) == []
    add_a_row(root)
    assert values(root)["toy.table"]["status"] == ["stale"]
