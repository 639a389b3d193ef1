"""`import ledgerbook as lb`, `lb.start()` and keys without their step's name."""

import ast
import json
import sys

import pytest

import ledgerbook as lb
from helpers import (
    REPOSITORY,
    call,
    edit_cell,
    edit_text,
    ledgerbook,
    numbers,
    recording_project,
    stored_fits,
    toy_project,
    values,
    write_files,
)
from written import write_notebook

CELLS = {
    "imports": "import ledgerbook as lb\nimport shared_code",
    "parameters": "size: lb.Budget[lb.Count] = 2\nn_folds: lb.Count = 3\nfolds: lb.Part = None",
    "work": """step = lb.start()
def fit(work, size):
    (work.folder / "n").write_text(str(len(lb.Predictions.of([0] * size, [0] * size))))
    return range(1).step
[folder] = step.cached(fit, [dict(size=size)])
step.record("n", int((folder / "n").read_text()), "Rows")
step.score("test.accuracy", lb.Predictions.of([0, 1], [0, 0]), "accuracy", "it", companion="n")
step.record(f"toy.whole_{size}", 1, "One")""",
}


@pytest.fixture
def root(tmp_path):
    toy_project(tmp_path, {"a": ({"grid": {"size": [2, 3]}}, {}), "b": ({}, {})})
    write_notebook(tmp_path / "notebooks/a.ipynb", CELLS)
    write_files(tmp_path, {"src/shared_code.py": ""})
    return tmp_path


def test_importing_the_package_loads_nothing_and_editors_know_each_name():
    script = "import sys; old = set(sys.modules); import ledgerbook; print(*set(sys.modules) - old)"
    loaded = set(call([sys.executable, "-c", script], REPOSITORY).split())
    assert loaded - sys.stdlib_module_names - {"importlib._bootstrap"} <= {
        "ledgerbook",
        "importlib._bootstrap_external",
    }
    stub = ast.parse((REPOSITORY / "lib/ledgerbook/__init__.pyi").read_text())
    declared = {x.names[0].name: x.module for x in stub.body if isinstance(x, ast.ImportFrom)}
    assert sorted(declared) == dir(lb)
    assert all(getattr(lb, x) is getattr(sys.modules[home], x) for x, home in declared.items())


def test_each_arm_records_under_its_name_and_later_imports_redo_no_fit(root, cli):
    ledgerbook(root, "run", "toy.a")
    ledger = values(root)
    assert {key: entry["value"] for key, entry in ledger.items()} == {
        **{"toy.a_2.n": 2, "toy.a_2.test.accuracy": 0.5, "toy.whole_2": 1},
        **{"toy.a_3.n": 3, "toy.a_3.test.accuracy": 0.5, "toy.whole_3": 1},
    }
    assert ledger["toy.a_3.test.accuracy"]["companion"]["key"] == "toy.a_3.n"
    fits = stored_fits(root)
    edit_cell(root / "notebooks/a.ipynb", "work", "def fit", "lb.table, lb.canvas\ndef fit")
    ledgerbook(root, "run", "toy.a")
    assert (len(fits), stored_fits(root)) == (2, fits)


def test_its_types_are_checked_and_another_studys_folds_are_no_limit(root, cli):
    assert "n_folds cannot be 0" in cli(root, "run", "--set", "n_folds=0", status=2)
    write_notebook(root / "notebooks/c.ipynb", {"parameters": "n_folds: int = 2"})
    other = "  other:\n    title: Other\n    steps: {c: {notebook: c.ipynb}}\ndata:"
    edit_text(root / "params/suite.yml", "data:", other)
    assert "would run" in cli(root, "run", "--folds", "2", "--dry-run")
    assert "toy.a_2 has 3 folds" in cli(root, "run", "--folds", "3", "--dry-run", status=2)


@pytest.mark.parametrize("session", [None, "RTC:notebooks/a.ipynb", "notebooks/renamed.ipynb"])
def test_by_hand_the_notebook_is_known_by_its_path_or_by_its_cell(root, session):
    command = [sys.executable, "-m", "papermill", "a.ipynb", "../out.ipynb", "-k", "python3"]
    command += ["-p", "size", "3", "-l", "python"]
    editor = {"JPY_SESSION_NAME": session} if session else {}
    if session and "renamed" in session:
        assert "restart its kernel" in call(command, root / "notebooks", status=1, **editor)
        return
    call(command, root / "notebooks", **editor)
    recorded = json.loads((root / "runs/_scratch/laptop/toy.a_3/values.json").read_text())
    assert recorded["entries"]["toy.a_3.n"]["value"] == 3


@pytest.mark.parametrize("folder", ["src", "notebooks"])
def test_a_projects_own_predictor_is_imported(root, folder):
    edit_text(root / "params/suite.yml", "title: Toy", "title: Toy\n    predictor: answering")
    assert "There is no module 'answering'" in ledgerbook(root, "predict", "toy", "x", status=2)
    code = "def predict(run, source):\n    import shared_code\n    print(source.upper())"
    write_files(root, {f"{folder}/answering.py": code})
    assert ledgerbook(root, "predict", "toy", "rows.csv").strip() == "ROWS.CSV"


KINDS = """
from typing import NamedTuple

class Wide(NamedTuple):
    n: int

def fit(work, layer):
    (work.folder / "n").write_text(str(layer.n * isinstance(layer, Wide)))
"""
FITS = """
from nets.kinds import Wide, fit
folders = step.cached(fit, [dict(layer=Wide(2)), dict(layer=Wide(3))], parallel=k == 1)
n = sum(int((x / "n").read_text()) for x in folders)
"""


@pytest.mark.parametrize("k", [1, 2], ids=["in workers", "in the notebook"])
def test_a_job_gets_a_studys_own_classes(tmp_path, k):
    root = recording_project(tmp_path, {"a": FITS})
    write_files(root, {"notebooks/nets/kinds.py": KINDS})
    ledgerbook(root, "run", "--set", f"k={k}")
    assert numbers(root) == {"a": 5}
