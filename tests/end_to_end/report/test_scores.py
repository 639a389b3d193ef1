"""Scores, intervals and table cells that `check` computes again, and the mistakes that it finds."""

import pytest

from helpers import ledgerbook, toy_project

ROWS = """import numpy as np
import pandas as pd
from ledgerbook.evaluation.intervals import *
from ledgerbook.evaluation.metrics import compute, standard_deviation
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.shares import bootstrap_clusters
from ledgerbook.tables import table
random = np.random.default_rng(0)
labels, ids = random.integers(3, size=90), [str(n) for n in range(90)]
targets, groups = np.eye(3)[labels], np.arange(90) // 4
a, b, c = (
    Predictions("test", ids, labels, random.dirichlet([1] * 3, 90) * 0.8 + targets * 0.2, "xyz",
                targets, groups)
    for _ in range(3)
)
f1 = [compute("macro_f1", x) for x in (a, b, c)]
def draw(x, **how):
    return bootstrap(x, 200, np.int64(4), **how)"""
SOUND = """def score(key, x, metric, interval, **more):
    return step.score(f"toy.{key}", x, metric, "it", interval=interval, **more)
score("plain", a, "error_rate", percentile_interval(1 - draw(a).accuracy()))
gains = draw(a, stratified=True).macro_f1() - draw(b, stratified=True).macro_f1()
score("gain", a, "macro_f1", percentile_interval(gains, "paired bootstrap"), minus=b)
by_cluster = bootstrap_clusters(a, groups // 2, 200, 1)
score("kl_per_group", a, "kl_by_group", percentile_interval(by_cluster["kl_by_group"]))
score("mean", [a, b, c], "macro_f1", t_interval(f1))
score("test.accuracy", a, "accuracy", wilson_interval(a.right.sum(), 90))
score("gap", a, "accuracy", None, minus=b.where(labels > 0, "validation"))
score("own", a, "kappa", Interval(-1, 1, "95% made-up"))
step.record("toy.tiny", 3e-4, "Tiny", interval=Interval(1e-4, 2e-7 + 4e-4, "95% normal"))"""
TABLE = """interval = percentile_interval(draw(b).f1()[:, 2])
table(pd.DataFrame({
    "F1": [compute("f1", b, label=np.int64(2), interval=interval)],
    "Interval": [interval],
    "Spread": [standard_deviation("macro_f1", [a, b, c])],
    "By hand": [a.right.mean() * 0.9],
    "Count": [90],
}))"""
MISTAKES = {
    "reversed": ("interval=Interval(0.9, 0.1, '95% bootstrap')", "is reversed"),
    "outside": ("interval=wilson_interval(1, 900)", "outside its 95% Wilson interval"),
    "trials": ("interval=wilson_interval(2 * a.right.sum(), 180)", "stored predictions give"),
    "model": ("interval=percentile_interval(draw(b).accuracy())", "stored predictions give"),
    "measure": ("interval=percentile_interval(draw(a).macro_f1())", "stored predictions give"),
    "rows": ("minus=b.where(labels > 0, 'test')", "takes off a score on other rows"),
    "pair": (
        "minus=b.where(labels > 0, 'part'), interval=Interval(-1, 1, '95% paired bootstrap')",
        "takes off a score on other rows",
    ),
    "macro_f1": ("", "names the metric macro_f1, and accuracy was scored"),
    "validation": ("", "names the split validation, and its predictions are of 'test'"),
}


def test_sound_scores_are_recomputed_and_counted(tmp_path, cli):
    cells = {"md": "## A {#sec-a}", "rows": ROWS, "sound": SOUND, "table": TABLE}
    ledgerbook(root := toy_project(tmp_path, {"a": ({}, cells)}), "run")
    cli(root, "render", "--to", "html")
    for said in (cli(root, "check"), cli(root, "check")):
        assert "7 scores equal their recomputation" in said
        assert "5 intervals were recomputed too, and 2 could not be" in said
        assert "3 table cells are scores that were recomputed, and 1 could not be" in said
    assert "0.0003 (0.0001 to 0.0004)" in cli(root, "values", "toy.tiny")


@pytest.fixture(scope="module")
def refusal(tmp_path_factory):
    cells = {"rows_made": ROWS}
    for name, (options, _) in MISTAKES.items():
        cells[name] = f"step.score('toy.{name}', a, 'accuracy', 'it', {options})"
    cells["table"] = TABLE.replace("draw(b)", "draw(c)")
    root = toy_project(tmp_path_factory.mktemp("toy"), {"a": ({}, cells)})
    ledgerbook(root, "run")
    return ledgerbook(root, "check", status=1).splitlines()


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named_with_its_cell(refusal, name):
    assert any(f"({name}): " in line and MISTAKES[name][1] in line for line in refusal)


def test_a_tables_interval_of_another_model_is_found(refusal):
    assert any("(table): the interval of a table's f1 is" in line for line in refusal)
