"""Long work is not redone by surprise, `accept` keeps it, and `reproduce` tests it."""

import json
import shutil

import pytest

from helpers import (
    edit_cell,
    executed,
    ledgerbook,
    numbers,
    recording_project,
    stored_fits,
    values,
    write_files,
)
from ledgerbook import terminal
from ledgerbook.files import folder_digests

TRAINING = """
def fit(work, rate, fold):
    (work.folder / "n").write_text(str(rate * int(open("../data/rows.txt").read())))

rate = int(open("../data/rate.txt").read())
folders = step.cached(fit, [dict(rate=rate, fold=fold) for fold in range(2)])
n = sum(int((folder / "n").read_text()) for folder in folders)
width = 1
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = recording_project(tmp_path_factory.mktemp("trained"), {"a": TRAINING})
    write_files(root, {"data/rows.txt": 1, "data/rate.txt": 1})
    ledgerbook(root, "run")
    return root


@pytest.fixture
def root(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "project")


def took_an_hour(root, pattern):
    for path in root.glob(pattern):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"seconds": 3600}))


LONG = {"cells": "runs/laptop/*/manifest.json", "fits": "runs/_store/fits/*/entry.json"}


@pytest.mark.parametrize("pattern", LONG.values(), ids=LONG)
def test_long_work_waits_for_a_yes(root, cli, pattern):
    took_an_hour(root, pattern)
    write_files(root, {"data/rows.txt": 2})
    said = cli(root, "run", status=2)
    assert all(x in said for x in ("data/rows.txt changed", "ledgerbook accept toy.a", "--yes"))
    assert (numbers(root), len(stored_fits(root))) == ({"a": 2}, 2)
    cli(root, "run", "--yes")
    assert numbers(root) == {"a": 4}


@pytest.mark.parametrize("pattern", LONG.values(), ids=LONG)
def test_at_a_terminal_it_asks_once(root, cli, monkeypatch, pattern):
    took_an_hour(root, pattern)
    write_files(root, {"data/rows.txt": 2})
    answers = [True]
    monkeypatch.setattr(terminal, "ask", lambda _: answers.pop())
    cli(root, "run")
    assert (numbers(root), answers) == ({"a": 4}, [])


def test_nothing_is_asked_after_an_edit_or_if_the_long_fits_are_reused(root, cli):
    took_an_hour(root, LONG["fits"])
    write_files(root, {"data/rate.txt": "1\n"})
    assert "(2 reused)" in cli(root, "run")
    took_an_hour(root, LONG["cells"])
    edit_cell(root / "notebooks/a.ipynb", "work", "rate * ", "3 * rate * ")
    cli(root, "run")
    assert numbers(root) == {"a": 6}


@pytest.mark.parametrize("file", ["data/rows.txt", "data/rate.txt"])
def test_accepted_results_and_fits_stand_until_the_next_change(root, cli, stitched, file):
    (root / "report/abstract.md").write_text("{{< environment >}}\n")
    fits = stored_fits(root)
    write_files(root, {file: 2})
    cli(root, "accept", "toy.a", "--why", "A *comment* was added")
    assert values(root)["toy.a"]["status"] == []
    assert executed(cli(root, "run")) == []
    for width in (1, 2):
        edit_cell(root / "notebooks/a.ipynb", "work", f"width = {width}", f"width = {width + 1}")
        assert executed(cli(root, "run")) == ["toy.a"]
    assert (numbers(root), stored_fits(root)) == ({"a": 2}, fits)
    text = stitched(root)
    assert r"A \*comment\* was added" in text
    assert f"though {file} changed" in text.replace("\\", "")
    assert "toy.a: 2 is stored, and 4 came out" in cli(root, "reproduce", status=1)
    write_files(root, {file: 3})
    cli(root, "run")
    assert numbers(root) == {"a": 6}


def test_an_acceptance_does_not_cover_a_later_edit_to_the_training(root, cli):
    write_files(root, {"data/rows.txt": 2})
    cli(root, "accept", "toy.a", "--why", "The same rows")
    edit_cell(root / "notebooks/a.ipynb", "work", "rate * ", "5 * rate * ")
    cli(root, "run")
    assert numbers(root) == {"a": 20}


def test_accept_needs_a_reason_and_a_result(root, cli):
    assert "Say with --why" in cli(root, "accept", "toy.a", "--why", " ", status=2)
    assert "no changes" in cli(root, "accept", "toy.a", "--why", "None")
    shutil.rmtree(root / "runs")
    assert "no results" in cli(root, "accept", "toy.a", "--why", "None", status=2)


def test_reproduce_leaves_timings_out_and_the_project_as_it_is(tmp_path, cli):
    steps = {
        "clean": "n = int(open('../../beside.txt').read())\nPath('clean.txt').write_text(str(n))",
        "model": "import time\nn = open('clean.txt').read()\n"
        "step.record('toy.fit_seconds', time.time(), 'A time')\n"
        f"Path({str(tmp_path / 'project/stamp')!r}).write_text(str(time.time()))",
        "chance": "import secrets\nn = secrets.randbits(40)",
    }
    root = recording_project(tmp_path / "project", steps)
    write_files(root, {"../beside.txt": 5})
    cli(root, "run", "--jobs", "1")
    before = folder_digests(root)
    said = cli(root, "reproduce", "toy.model")
    assert "Left out as timings: toy.fit_seconds" in said
    assert "All 2 values were reproduced" in said
    assert "1 of 3 values were not reproduced:\n  toy.chance" in cli(root, "reproduce", status=1)
    assert folder_digests(root) == before


def test_reproduce_does_without_a_file_that_an_earlier_execution_made(tmp_path, cli):
    code = "kept = Path('kept')\nif not kept.exists():\n    kept.write_text(str(k))\n"
    root = recording_project(tmp_path, {"a": code + "n = kept.read_text()"})
    cli(root, "run")
    assert "notebooks/kept, which it wrote before your edit" in cli(root, "run", "--set", "k=2")
    assert "toy.a: 1 is stored, and 2 came out" in cli(root, "reproduce", status=1)
