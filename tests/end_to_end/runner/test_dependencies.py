"""A result follows every project file that its kernel or its workers imported, ran or opened."""

import re
import shutil

import pandas as pd
import pytest

from helpers import edit_cell, edit_text, executed, ledgerbook, stored_fits, toy_project, values

WORKERS = """
import sys
sys.path.append("../src")
import model

line_width = 1

def train(work, name):
    rows = open(f"../data/{name}.txt").read()
    (work.folder / "k").write_text(str(model.K * int(rows)))

folders = step.cached(train, [{"name": "one"}, {"name": "two"}])
K = int((folders[0] / "k").read_text())
"""
TABLES = """
from pathlib import Path
import pandas as pd
import pyarrow.parquet as pq

K = int(pd.read_csv(Path("..") / "data" / ("k" + ".csv"))["k"][0])
pq.read_table("../data/k.parquet")
sorted(Path("../data/listed").glob("*.txt"))
"""
CODE = {
    "script": "%run script.py",
    "src": "import sys\nsys.path.append('../src')\nfrom shared import K",
    "shell": "from beside import K\nnames = !ls",
    "tables": TABLES,
    "workers": WORKERS,
}
FILES = {
    **dict.fromkeys(["notebooks/script.py", "notebooks/beside.py"], "K = 1\n"),
    **dict.fromkeys(["src/shared.py", "src/model.py", "src/unused.py"], "K = 1\n"),
    **dict.fromkeys(["data/one.txt", "data/two.txt", "data/listed/a.txt"], "1"),
    "data/k.csv": "k\n1\n",
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    record = "step.record('toy.{}', K, 'A constant')".format
    steps = {name: ({}, {"work": code, "record": record(name)}) for name, code in CODE.items()}
    root = toy_project(tmp_path_factory.mktemp("toy"), steps)
    for name, text in FILES.items():
        (root / name).parent.mkdir(exist_ok=True, parents=True)
        (root / name).write_text(text)
    pd.DataFrame({"k": [1]}).to_parquet(root / "data/k.parquet")
    assert "Warning" not in ledgerbook(root, "run", "--jobs", "2")
    return root


@pytest.fixture
def root(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved", copy_function=shutil.copy)


@pytest.mark.parametrize(
    ("file", "stale"),
    [
        ("notebooks/script.py", ["script"]),
        ("src/shared.py", ["src"]),
        ("notebooks/beside.py", ["shell"]),
        ("data/k.csv", ["tables"]),
        ("data/k.parquet", ["tables"]),
        ("data/listed/new.txt", ["tables"]),
        ("src/model.py", ["workers"]),
        ("data/two.txt", ["workers"]),
        ("src/unused.py", []),
        ("data/new.txt", []),
        ("notebooks/new.py", ["shell"]),
    ],
)
def test_an_edit_reaches_exactly_the_steps_that_used_the_file(root, cli, file, stale):
    with (root / file).open("a") as edited:
        edited.write("K = 22\n")
    assert re.findall(r"(?m)^toy\.(\w+) +would run", cli(root, "run", "--dry-run")) == stale


def test_the_new_values_arrive_and_only_the_jobs_that_read_the_file_are_redone(root, cli):
    for name in ("notebooks/script.py", "notebooks/beside.py", "src/shared.py", "data/k.csv"):
        edit_text(root / name, "1", "22")
    edit_text(root / "data/one.txt", "1", "22")
    assert "2 of 2 fits (1 reused)" in cli(root, "run")
    assert [entry["value"] for entry in values(root).values()] == [22] * 5


def test_a_plot_trains_nothing_and_a_workers_module_trains_all(root, cli):
    before = stored_fits(root)
    edit_cell(root / "notebooks/workers.ipynb", "work", "line_width = 1", "line_width = 2")
    assert executed(cli(root, "run")) == ["toy.workers"]
    assert stored_fits(root) == before
    edit_text(root / "src/model.py", "1", "22")
    assert "reused" not in cli(root, "run", "--jobs", "2")
    assert values(root)["toy.workers"]["value"] == 22


# Another process changes the file after the step was planned and before it is read.
MEANWHILE = """
import os, subprocess
subprocess.run(os.environ.get("MEANWHILE", "true"), shell=True)
value = step.file(table).read_text().strip()
subprocess.run(os.environ.get("AFTERWARDS", "true"), shell=True)
step.record("toy.value", value, "The content")
"""


@pytest.mark.parametrize(
    "afterwards", ["true", "echo right > ../rows.txt"], ids=["later", "at once"]
)
def test_an_input_that_changes_during_the_step_and_is_put_back_leaves_it_stale(
    tmp_path, cli, afterwards
):
    cells = {"parameters": "table: str = 'rows.txt'", "work": MEANWHILE}
    root = toy_project(tmp_path, {"a": ({"files": ["table"]}, cells)})
    (root / "rows.txt").write_text("right\n")
    output = ledgerbook(root, "run", MEANWHILE="echo wrong > ../rows.txt", AFTERWARDS=afterwards)
    assert "rows.txt changed while toy.a ran" in output
    (root / "rows.txt").write_text("right\n")
    assert cli(root, "values").split() == ["toy.value", "wrong", "[stale]"]
    cli(root, "run")
    assert cli(root, "values").split() == ["toy.value", "right"]
