"""A toy study whose one arm has three quick folds, on a folder that the user supplies."""

from helpers import edit_cell, edit_text, ledgerbook, toy_project

DATA = """
assert step.data("rows")["folder"].joinpath("train.csv").read_text(), "the table is empty"
step.record("toy.n", 7, "Rows")
"""
ARM = """
import os, time

def score(work, size, fold):
    if os.environ.get("FAIL") == str(fold):
        raise RuntimeError("the loss exploded")
    time.sleep(600 * (os.environ.get("HOLD") == str(fold)))
    (work.folder / "score").write_text(f"{size * fold}{os.environ.get('NOISE', '')}")

jobs = [dict(size=size, fold=fold) for fold in range(3)]
about = {"size": size, "folds": "by patient"}
made = step.cached(score, jobs, part="fold", parallel=False, about=about)
step.record("toy.total", sum(float((x / "score").read_text()) for x in made if x), "Total")
"""
STEPS = {
    "data": ({"data": ["rows"]}, {"work": DATA}),
    "arm": (
        {"needs": ["data"], "data": ["rows"], "from_store": True},
        {"parameters": "size: Count = 2\nepochs: Count = 4\nfolds: Part = None", "work": ARM},
    ),
}
ROWS = """folders:
  rows:
    source: https://www.kaggle.com/competitions/toy-rows
    files: [train.csv, parts/*]
    parameter: toy.data.folder
    mounts: [/kaggle/input/toy-rows, /kaggle/input/competitions/toy-rows]
"""


def project(root, rows=None):
    toy_project(root, STEPS)
    edit_cell(root / "notebooks/data.ipynb", "parameters", "", "folder: Local[str | None] = None")
    edit_text(root / "params/suite.yml", "report:", f"{ROWS}report:")
    if rows:
        (root / "rows").mkdir()
        (root / "rows/train.csv").write_text(rows)
    return root


def packed(root, *arguments, status=0, **variables):
    command = "run", "-p", "full", "--set", "folder=rows", *arguments
    ledgerbook(root, *command, status=status, **variables)
    ledgerbook(root, "pack", "--run", "full")
    return str(root / "full.ledgerbook")
