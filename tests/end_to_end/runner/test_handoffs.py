"""A file that one step writes and another reads puts them in order."""

import shutil

import pytest

from helpers import (
    edit_cell,
    executed,
    numbers,
    recording_project,
    values,
    with_only_the_snapshot,
    write_files,
)

WRITE = "n = k\nDATA.mkdir(exist_ok=True)\n(DATA / 'clean.txt').write_text('row\\n' * k)"
READ = "n = len((DATA / 'clean.txt').read_text().splitlines())"
SAVE = """
import time
n = {n}
Path('model.pt').write_text(str(n))
time.sleep(1.5)
n = Path('model.pt').read_text()
"""


@pytest.fixture(params=["1", "0"], ids=["seen", "unseen"])
def either_way(request, monkeypatch):
    monkeypatch.setenv("LEDGERBOOK_OBSERVE", request.param)


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_reader_that_comes_first_is_run_again(tmp_path, cli, either_way, jobs):
    optional = "n = (DATA / 'clean.txt').exists()"
    root = recording_project(tmp_path, {"model": READ, "optional": optional, "clean": WRITE})
    cli(root, "run", "--jobs", jobs)
    assert numbers(root) == {"model": 1, "optional": 1, "clean": 1}
    said = cli(root, "run", "toy.model", "--set", "toy.clean.k=4", "--jobs", jobs)
    assert executed(said) == ["toy.clean", "toy.model"]
    assert numbers(root)["model"] == 4


def test_a_file_from_another_run_is_made_again_first(tmp_path, cli, either_way):
    root = recording_project(tmp_path, {"clean": WRITE, "model": READ})
    cli(root, "run", "--set", "toy.clean.k=10")
    cli(root, "run", "toy.model", "--run", "small", "--set", "toy.clean.k=3")
    assert values(root, "--run", "small")["toy.model"]["value"] == 3
    assert values(root)["toy.clean"]["status"] == ["stale"]
    assert executed(cli(root, "run")) == ["toy.clean"]
    assert numbers(root) == {"clean": 10, "model": 10}
    (root / "data/clean.txt").unlink()
    assert "data/clean.txt, which it wrote, is missing" in cli(root, "run", "toy.model")
    assert executed(cli(root, "run")) == []


def test_two_writers_take_turns_and_stay_fresh_until_a_third_reads(tmp_path, cli, either_way):
    steps = {"one": SAVE.format(n=1), "two": SAVE.format(n=2), "last": "n = 0"}
    root = recording_project(tmp_path, steps)
    cli(root, "run", "--jobs", "2")
    assert numbers(root) == {"one": 1, "two": 2, "last": 0}
    assert executed(cli(root, "run")) == []
    assert executed(cli(root, "run", "--force", "toy.one", "toy.two")) == ["toy.one", "toy.two"]
    edit_cell(root / "notebooks/last.ipynb", "work", "n = 0", "n = open('model.pt').read()")
    for _ in range(2):
        said = cli(root, "run", status=2)
        assert "it reads notebooks/model.pt, which toy.one and toy.two each write" in said
    assert values(root)["toy.last"]["status"] == ["stale"]
    edit_cell(root / "notebooks/last.ipynb", "work", "open('model.pt').read()", "3")
    assert executed(cli(root, "run")) == ["toy.last"]


def test_a_cycle_is_an_error(tmp_path, cli):
    code = "n = 1 + int(open('{}').read())\nPath('{}').write_text(str(n))".format
    root = recording_project(tmp_path, {"a": code("b.txt", "a.txt"), "b": code("a.txt", "b.txt")})
    write_files(root, {"notebooks/b.txt": 0})
    assert "form a cycle" in cli(root, "run", "--jobs", "1", status=2)
    assert [entry["status"] for entry in values(root).values()] == [["stale"]] * 2


OWN_FILES = {
    "log": "log = open('run.log', 'a+')\nlog.seek(0)\nlog.read()\nprint('ran', file=log)\nn = 1",
    "cache": "if not Path('download').exists():\n    Path('download').write_text('5')\n"
    "n = Path('download').read_text()",
    "versions": "os.makedirs('logs', exist_ok=True)\nn = 1\n"
    "Path('logs', f'version_{len(os.listdir(\"logs\"))}_{os.getpid()}').write_text('x')",
    "scratch": "import tempfile\nn = 1\nPath(tempfile.mkdtemp(), 'x').write_text('x')",
}


def test_steps_that_read_and_write_their_own_files_settle(tmp_path, cli, either_way):
    twins = {f"{name}_too": OWN_FILES[name] for name in ("cache", "versions")}
    root = recording_project(tmp_path, dict(sorted((OWN_FILES | twins).items())))
    cli(root, "run", "--jobs", "2")
    assert executed(cli(root, "run")) == []
    cli(root, "run", "--force", "--jobs", "2")
    assert executed(cli(root, "run")) == []
    assert numbers(root)["cache_too"] == 5


def test_a_step_that_updates_a_database_follows_the_one_that_fills_it(tmp_path, cli):
    start = "import sqlite3\nrows = sqlite3.connect('rows.db')\n"
    fill = "n = k\nrows.executescript(f'drop table if exists t; create table t as select {k}')"
    add = "[n] = rows.execute('select * from t').fetchone()\n"
    add += "rows.executescript(f'drop table if exists u; create table u as select {n}')"
    root = recording_project(tmp_path, {"fill": start + fill, "add": start + add})
    cli(root, "run", "--jobs", "1")
    assert executed(cli(root, "run")) == []
    cli(root, "run", "--set", "toy.fill.k=4")
    assert numbers(root) == {"fill": 4, "add": 4}


def test_a_result_that_is_opened_by_its_path_counts_as_an_input(tmp_path, cli):
    steps = {
        "reader": "n = open('../runs/laptop/toy.writer/n.txt').read()",
        "writer": "n = k\nstep.output('n.txt').write_text(str(k))",
    }
    root = recording_project(tmp_path, steps)
    cli(root, "run", "--jobs", "1")
    cli(root, "run", "toy.reader", "--set", "toy.writer.k=6")
    assert numbers(root) == {"reader": 6, "writer": 6}


def test_merged_steps_are_fresh_without_their_files_until_one_is_needed(tmp_path, cli):
    root = recording_project(tmp_path / "there", {"clean": WRITE, "model": READ})
    here = shutil.copytree(root, tmp_path / "here")
    cli(root, "run", "--jobs", "1")
    cli(root, "pack")
    cli(here, "merge", str(root / "laptop.ledgerbook"))
    assert executed(cli(here, "run")) == []
    edit_cell(here / "notebooks/model.ipynb", "work", "n = len", "n = 7 * len")
    cli(here, "run")
    assert numbers(here) == {"clean": 1, "model": 7}


def test_a_failure_that_no_file_mends_is_reported_once(tmp_path, cli):
    root = recording_project(tmp_path, {"model": READ, "other": "n = 1\nopen('x', 'w').close()"})
    said = cli(root, "run", "--jobs", "1", status=1)
    assert executed(said) == ["toy.model", "toy.other"]
    assert "FileNotFoundError" in said


def test_a_chain_that_the_suite_lists_backwards_is_put_in_order(tmp_path, cli):
    code = "n = 1 + int(open('{}.txt').read())\nPath('{}.txt').write_text(str(n))".format
    root = recording_project(
        tmp_path, {"c": code("b", "c"), "b": code("a", "b"), "a": code("0", "a")}
    )
    write_files(root, {"notebooks/0.txt": 0})
    cli(root, "run", "--jobs", "1")
    assert numbers(root) == {"a": 1, "b": 2, "c": 3}


def test_a_snapshot_keeps_the_order_without_naming_the_file(tmp_path, cli):
    root = recording_project(tmp_path / "project", {"model": READ, "clean": WRITE})
    cli(root, "run", "--set", "toy.clean.k=2")
    cli(root, "snapshot")
    clone = with_only_the_snapshot(root, tmp_path / "clone")
    assert values(clone)["toy.model"]["status"] == []
    edit_cell(clone / "notebooks/clean.ipynb", "work", "* k", "* 3")
    assert values(clone)["toy.model"]["status"] == ["stale"]
    said = cli(clone, "run")
    assert executed(said) == ["toy.clean", "toy.model"]
    assert "The snapshot was made with toy.clean.k=2" in said
