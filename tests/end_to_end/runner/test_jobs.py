"""A job sees only what its key covers, for any number of workers."""

import re
import shutil

import pandas as pd
import pytest

from helpers import numbers, recording_project, stored_fits, toy_project, values, write_files

RESULT = """
import functools, os, random, sys
import numpy as np
import pandas as pd

def result(name, function, **job):
    folder = step.cached(function, [job], parallel=parallel)[0]
    step.record(f"toy.{name}", int((folder / "n").read_text()), "What the job saw")

def saving(compute):
    def fit(work, **job):
        (work.folder / "n").write_text(str(int(compute(**job))))
    return fit
"""
# Each gives the parameter k, by a way that a key could miss.
WAYS = {
    "module": "import training\ntraining.EPOCHS = k\nresult('module', training.fit)",
    "in_place": "training.OPTIONS['rate'] = k\nresult('in_place', saving(training.rate))",
    "derived": "import derived\nresult('derived', saving(derived.epochs))",
    "imported_class": "from training import Config\nConfig.depth = k\n"
    "result('imported_class', saving(lambda: Config.depth))",
    "tuple": "class CFG:\n    size = (8, 8)\nCFG.size = (k, k)\n"
    "result('tuple', saving(lambda: CFG.size[0]))",
    "method": "class Model:\n    pass\ndef depth(self):\n    return k\nModel.depth = depth\n"
    "result('method', saving(lambda: Model().depth()))",
    "attribute": "def rate():\n    return rate.value\nrate.value = k\n"
    "result('attribute', saving(rate))",
    "variable": "os.environ['TOY_DEPTH'] = str(k)\n"
    "result('variable', saving(lambda: os.environ['TOY_' + 'DEPTH']))",
    "environ": "from os import environ\nresult('environ', saving(lambda: environ['TOY_DEPTH']))",
    "seed": "random.seed(k)\nresult('seed', saving(lambda: 1 + (random.randrange(100) == 7)))",
    "numpy_seed": "from numpy.random import randint\nnp.random.seed(k)\n"
    "result('numpy_seed', saving(lambda: 1 + (randint(100) == 40)))",
    "query": "result('query', saving(lambda rows: len(rows.query('age <= @k'))), "
    "rows=pd.DataFrame({'age': [1, 2, 3]}))",
    "by_name": "def small():\n    return k\n"
    "result('by_name', saving(lambda model: globals()[model]()), model='small')",
    "dispatch": "@functools.singledispatch\ndef encode(x):\n    return 0\n"
    "@encode.register\ndef _(x: str):\n    return k\n"
    "result('dispatch', saving(lambda: encode('a')))",
    "cached": "@functools.cache\ndef count(n):\n    return count(n - 1) if n else k\n"
    "result('cached', saving(lambda: count(2)))",
    "same_name": "import cmath, math\nlog = [math.log, cmath.log][k - 1]\n"
    "result('same_name', saving(lambda f: 1 + isinstance(f(1), complex)), f=log)",
    "configuration": "import sklearn\nsklearn.set_config(working_memory=k)\n"
    "result('configuration', saving(lambda: sklearn.get_config()['working_memory']))",
    "patched": "import string\nstring.digits = 'x' * k\n"
    "result('patched', saving(lambda: len(string.digits)))",
    "array_like": "class Scaled:\n    def __array__(self, *_, **__):\n        return np.ones(2)\n"
    "x = Scaled()\nx.scale = k\nresult('array_like', saving(lambda x: x.scale), x=x)",
    "lambdas": "pair = [lambda: 1, lambda: 2]\n"
    "result('lambdas', saving(lambda f: f()), f=pair[k - 1])",
    "module_lambdas": "result('module_lambdas', saving(lambda f: f()), f=training.PAIR[k - 1])",
    "pickled": "import pickle\nclass Net:\n    width = k\n"
    "result('pickled', saving(lambda: pickle.loads(pickle.dumps(Net())).width))",
}
MODULES = {
    "src/training.py": """
EPOCHS = 0
OPTIONS = {"rate": 0}
PAIR = [lambda: 1, lambda: 2]

class Config:
    depth = 0

def fit(work):
    (work.folder / "n").write_text(str(EPOCHS))

def rate(options=OPTIONS):
    return options["rate"]
""",
    "src/derived.py": "from training import EPOCHS\ndef epochs():\n    return EPOCHS\n",
}


@pytest.mark.parametrize("parallel", [True, False])
def test_what_the_notebook_sets_is_sent_and_keyed(tmp_path, cli, parallel):
    cells = {"parameters": f"k: int = 1\nparallel: bool = {parallel}", "result": RESULT, **WAYS}
    root = toy_project(tmp_path, {"a": ({}, cells)})
    write_files(root, MODULES)
    cli(root, "run", "--jobs", "1")
    assert numbers(root) == dict.fromkeys(WAYS, 1)
    cli(root, "run", "--set", "k=2", "--jobs", "2")
    assert numbers(root) == dict.fromkeys(WAYS, 2)
    fits = stored_fits(root)
    cli(root, "run", "--reset")
    assert numbers(root) == dict.fromkeys(WAYS, 1)
    assert stored_fits(root) == fits


MEDDLING = """
import random
import numpy as np
import counter

seen = []
rows = np.zeros(100_000)

class Model:
    def depth(self):
        return depth

depth = 1

def fit(work, rows, fold):
    seen.append(fold)
    counter.N += 1
    rows += 1
    os.environ["TOY_LEFT"] = os.environ.get("TOY_LEFT", "") + "x"
    state = len(seen) + counter.N + rows[0] + len(os.environ["TOY_LEFT"]) + Model().depth()
    (work.folder / "n").write_text(f"{state:.0f} {random.randrange(10**6)}")

random.seed(0)
folders = step.cached(fit, [dict(rows=rows, fold=x) for x in range(3)], parallel=k == 1)
states, draws = zip(*(map(int, (x / "n").read_text().split()) for x in folders))
depth = 2
assert states == (5, 5, 5) and len(set(draws)) == 3
assert (seen, counter.N, rows[0], Model().depth()) == ([], 0, 0, 2)
n = sum(draws) + random.randrange(10**6)
"""


def test_a_job_leaves_nothing_for_the_next_or_for_the_notebook(tmp_path, cli):
    root = recording_project(tmp_path, {"a": MEDDLING})
    write_files(root, {"src/counter.py": "N = 0\n"})
    found = set()
    for options in (["--jobs", "1"], ["--jobs", "2"], ["--set", "k=2"]):
        shutil.rmtree(root / "runs", ignore_errors=True)
        cli(root, "run", *options)
        found.add(numbers(root)["a"])
    cli(root, "run", "--force")
    assert found == {numbers(root)["a"]}


READING = """
import subprocess
import pyarrow.parquet as pq
import configured

def fit(work, way):
    n = {
        "parquet": lambda: pq.ParquetFile(str(DATA) + "/rows.parquet").read()["x"][0].as_py(),
        "child": lambda: subprocess.check_output("cat ../data/" + "n.txt", shell=True),
        "variable": lambda: os.environ["TOY" + "_EPOCHS"],
        "import": lambda: configured.N,
    }[way]()
    (work.folder / "n").write_text(str(int(n)))

DATA = "../da" + "ta"
folders = step.cached(fit, [dict(way=x) for x in ("parquet", "child", "variable", "import")])
n = "".join((folder / "n").read_text() for folder in folders)
"""


@pytest.mark.parametrize("observe", ["1", "0"], ids=["seen", "unseen"])
def test_a_job_follows_what_its_processes_read(tmp_path, cli, monkeypatch, observe):
    monkeypatch.setenv("LEDGERBOOK_OBSERVE", observe)
    monkeypatch.setenv("TOY_EPOCHS", "1")
    root = recording_project(tmp_path, {"a": READING})
    module = "N = int(open('../data/setting.txt').read())\n"
    write_files(root, {"data/n.txt": 1, "data/setting.txt": 1, "src/configured.py": module})
    pd.DataFrame({"x": [1]}).to_parquet(root / "data/rows.parquet")
    cli(root, "run")
    pd.DataFrame({"x": [2]}).to_parquet(root / "data/rows.parquet")
    monkeypatch.setenv("TOY_EPOCHS", "3")
    said = cli(root, "run")
    assert numbers(root) == {"a": 2131}
    assert ("(2 reused)" in said) == (observe == "1")
    write_files(root, {"data/n.txt": 4, "data/setting.txt": 5})
    cli(root, "run")
    assert numbers(root) == {"a": 2435}


def test_a_path_among_the_arguments_makes_the_step_follow_it(tmp_path, cli):
    code = (
        "def fit(work, folder):\n    (work.folder / 'n').write_text(str(len(os.listdir(folder))))\n"
    )
    code += "n = (step.cached(fit, [dict(folder=DATA)])[0] / 'n').read_text()"
    root = recording_project(tmp_path, {"a": code})
    write_files(root, {"data/a": 1})
    cli(root, "run")
    write_files(root, {"data/.DS_Store": "x"})
    assert "(1 reused)" in cli(root, "run", "--force")
    (root / "data/.DS_Store").unlink()
    write_files(root, {"data/b": 1})
    assert values(root)["toy.a"]["status"] == ["stale"]
    cli(root, "run")
    assert numbers(root) == {"a": 2}


FIT = "def fit(work, **job):\n    (work.folder / 'n').write_text(str({}))\n".format


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (FIT(1) + "step.cached(fit, [dict(rate=0.1)] * 5)", "are equal.*add a seed"),
        (
            FIT("globals()['wid' + 'th']") + "width = 1\nstep.cached(fit, [{}])",
            "looked for the notebook's `width`",
        ),
        (
            "import gc\ngc.set_threshold(9)\n"
            + FIT("gc.get_threshold()")
            + "step.cached(fit, [{}])",
            r"call of gc.set_threshold\(\) does not reach a job",
        ),
    ],
    ids=["equal jobs", "a computed name", "a library's setting"],
)
def test_what_cannot_be_sent_is_refused_by_name(tmp_path, cli, code, message):
    root = recording_project(tmp_path, {"a": code + "\nn = 1"})
    assert re.search(message, cli(root, "run", status=2))
    assert stored_fits(root) == {}


TORCH = """
import torch
from torch.optim.swa_utils import get_ema_avg_fn

def fit(work, weights, average, fold):
    loader = torch.utils.data.DataLoader([1, 2, 3], num_workers=1)
    seen = [
        sum(map(int, loader)),
        int(weights.sum()),
        round(average(10.0, 0.0, 1)),
        torch.zeros(1).element_size(),
        torch.initial_seed() if fold == 0 else 0,
    ]
    torch.rand(1)
    (work.folder / "n").write_text("".join(map(str, seen)))

torch.manual_seed(k)
torch.set_default_dtype(torch.float64 if k == 2 else torch.float32)
shared = dict(weights=torch.ones(3 * k, dtype=torch.bfloat16), average=get_ema_avg_fn(k / 10))
n = (step.cached(fit, [dict(shared, fold=0), dict(shared, fold=1)])[0] / "n").read_text()
"""


def test_torchs_loaders_tensors_and_settings_work_in_a_job(tmp_path, cli):
    root = recording_project(tmp_path, {"a": TORCH})
    cli(root, "run", "--jobs", "2")
    assert numbers(root) == {"a": 63141}
    cli(root, "run", "--jobs", "1", "--set", "k=2")
    assert numbers(root) == {"a": 66282}


IN_THE_PROJECT = """
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

def fit(work):
    cross_val_score(Ridge(), [[1], [2], [3], [4]], [1, 2, 3, 4], cv=2, n_jobs=2)
    (work.folder / "done").touch()
    (DATA / "left.txt").write_text(str(k * int((DATA / "in.txt").read_text())))

step.cached(fit, [{}])
n = (DATA / "left.txt").read_text()
(DATA / "later.txt").write_text(str(os.getpid()))
"""


def test_a_job_depends_on_the_files_that_it_reads_and_leaves_and_on_no_others(tmp_path, cli):
    root = recording_project(tmp_path, {"a": IN_THE_PROJECT})
    write_files(root, {"data/in.txt": 5, "src/helpers.py": ""})
    cli(root, "run")
    write_files(root, dict.fromkeys(["data/other.txt", "notebooks/notes.txt", "src/plots.py"], ""))
    assert values(root)["toy.a"]["status"] == []
    assert "(1 reused)" in cli(root, "run", "--force")
    for k in (2, 1):
        cli(root, "run", "--set", f"k={k}")
        assert numbers(root) == {"a": 5 * k}
