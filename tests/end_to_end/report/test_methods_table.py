"""The table of methods over seeds, in every format, in the ledger and in a snapshot."""

import csv
import re
import shutil
import statistics

import docx
import pytest

from helpers import edit_cell, ledgerbook, toy_project, values, with_only_the_snapshot
from reading import Report, manuscript_text

PERCENT_RIGHT = {"poor": [50, 51, 52], "close": [78, 80, 82], "good": [79, 81, 83]}
FIT = f"""
import numpy as np
from ledgerbook.evaluation.predictions import Predictions
true = np.resize(["no", "yes"], 400)
is_right = np.random.default_rng([seed, len(method)]).permutation(400) < (
    4 * {PERCENT_RIGHT}[method][seed]
)
predictions = Predictions.of(true, np.where(is_right, true, true[::-1]))
for metric in ("accuracy", "error_rate"):
    step.score(f"{{step.name}}.{{metric}}", predictions, metric, step.name)
"""
TABLE = """#| label: tbl-methods
#| tbl-cap: Methods.
from ledgerbook.tables import table
frame = step.compare("toy.fit", ["accuracy", "error_rate"], over="seed", n_resamples=200)
table(frame)
step.record("toy.val_loss", 0.5, "Loss of the last epoch")
"""
OTHER_FORMS = """
import numpy as np
from ledgerbook.evaluation.bootstrapping import bootstrap_interval
from ledgerbook.evaluation.estimates import Estimates
from ledgerbook.evaluation.intervals import t_interval
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions
random = np.random.default_rng(0)
tags = Predictions.of(random.integers(2, size=(50, 3)), random.random((50, 3)))
many = Predictions.of(*random.integers(1, 4, size=(2, 20_000)))
for name, rows, metric, given in [
    ("tags", tags, "macro_f1", {}),
    ("tags", tags, "micro_f1", {}),
    ("tags", tags, "macro_auc", {}),
    ("tags", tags, "recall", {"label": 2}),
    ("many", many, "f1", {"label": 3}),
    ("many", many, "kappa", {}),
    ("column", Predictions.of(np.resize([-1, 1], 50), random.random(50).round(1)), "auroc", {}),
    ("outputs", Estimates.of(*random.normal(size=(2, 50, 2))), "r2", {}),
]:
    interval = bootstrap_interval(metric, rows, n_resamples=40, **given)
    step.score(f"toy.{name}.{metric}", rows, metric, name, interval=interval, **given)
splits = [Predictions.of(*random.integers(2, size=(2, 20))) for _ in range(3)]
interval = t_interval([compute("accuracy", each) for each in splits], overlap=0.25)
step.score("toy.splits.accuracy", splits, "accuracy", "splits", interval=interval)
"""
BOLD = ["0.810 ± 0.020", "0.190 ± 0.020"]
NOTE = (
    "Mean ± standard deviation over 3 seeds. The best of a column is in bold. † cannot be told "
    "apart from it at the 5% level, by a test that covers the variation between the seeds, and 200 "
    "resamples of the 400 rows, with Holm"
)
COUNTS = "19 intervals were recomputed too, and 0 could not be"


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    fit = {"parameters": "method: str = 'poor'\nseed: int = 0", "fit": FIT}
    table = {
        "md": "{{< value toy.table.close.accuracy.sd >}} and {{< value toy.val_loss >}}.",
        "table": TABLE,
        "figure": "from ledgerbook.evaluation.figures import *\nplot_comparison(frame)",
        "forms": OTHER_FORMS,
    }
    grid = {"method": list(PERCENT_RIGHT), "seed": [0, 1, 2]}
    steps = {"fit": ({"grid": grid}, fit), "table": ({"needs": ["fit"]}, table)}
    root = toy_project(tmp_path_factory.mktemp("methods") / "project", steps)
    return Report(root, ledgerbook(root, "report"))


@pytest.fixture
def root(paper, tmp_path):
    return shutil.copytree(paper.root, tmp_path / "copy")


def test_the_page_has_a_row_for_each_setting_and_the_best_by_each_metrics_direction(paper):
    table = paper.page.select_one("#tbl-methods table")
    assert [[cell.text for cell in row.select("th, td")] for row in table.select("tr")] == [
        ["Method", "Accuracy", "Error rate"],
        ["poor", "0.510 ± 0.010", "0.490 ± 0.010"],
        ["close", "0.800 ± 0.020†", "0.200 ± 0.020†"],
        ["good", *BOLD],
    ]
    assert [cell.text for cell in table.select("td strong")] == BOLD
    assert paper.shows(NOTE) == paper.shows("0.800 ± 0.020†") == (True, True)
    assert "Code of toy.fit_poor_0" in [fold.text for fold in paper.page.select("summary")]
    assert len(paper.page.select("main img, main svg.figure-img")) == 1


def test_the_pdf_has_the_best_in_bold(paper):
    bold = []

    def collect(text, _matrix, _place, font, _size):
        bold.append(text if font and "Bold" in font["/BaseFont"] else "")

    for page in paper.pages:
        page.extract_text(visitor_text=collect)
    assert re.findall(r"\d\.\d{3} ± \d\.\d{3}", "".join(bold)) == BOLD


def test_word_and_latex_have_the_bold_the_mark_and_the_note(root):
    folder = root / "report/_output/laptop"
    for to in ("docx", "latex"):
        ledgerbook(root, "render", "--to", to)
    word = docx.Document(folder / "report.docx").element
    assert [x for x in word.xpath("//w:r[w:rPr/w:b]/w:t/text()") if "±" in x] == BOLD
    latex = " ".join((folder / "report.tex").read_text().split())
    assert re.findall(r"\\textbf\{(\S+ ± \S+)\}", latex) == BOLD
    for text in (manuscript_text(root, "docx"), latex.replace("\\%", "%")):
        assert "0.800 ± 0.020†" in text and NOTE in text


def test_every_cell_is_in_the_ledger_and_is_recomputed(paper):
    ledger = values(paper.root)
    for method, percents in PERCENT_RIGHT.items():
        key = f"toy.table.{method}.accuracy"
        assert ledger[key]["value"] == pytest.approx(statistics.mean(percents) / 100)
        assert ledger[f"{key}.sd"]["value"] == pytest.approx(statistics.stdev(percents) / 100)
    assert ledger["toy.table.error_rate.winner"]["value"] == "good"
    assert "12 table cells are scores that were recomputed, and 0 could not be" in paper.said
    assert COUNTS in paper.said


def test_each_row_of_the_ledger_says_whether_it_was_recomputed(paper):
    with (paper.folder / "ledger.csv").open(encoding="utf-8-sig") as file:
        basis = {row["key"]: row["basis"] for row in csv.DictReader(file)}
    assert basis["toy.val_loss"] == "recorded only"
    assert basis["toy.table.good.accuracy.sd"] == "recomputed"
    assert paper.shows("Loss of the last epoch (recorded only)") == (True, True)
    assert paper.shows("(test; n = 3; recomputed)") == (True, True)


def test_a_snapshot_recomputes_as_much(root, tmp_path):
    ledgerbook(root, "snapshot")
    clone = with_only_the_snapshot(root, tmp_path / "clone")
    assert COUNTS in ledgerbook(clone, "render") + ledgerbook(clone, "check")


def test_a_typed_cell_that_equals_a_score_is_not_counted_as_recomputed(root):
    typed = """
import pandas as pd
exact = Predictions.of([0, 1, 1, 1], [0, 1, 1, 0])
table(pd.DataFrame({"Ours": [compute("accuracy", exact)], "Theirs": [0.75]}))
splits = ["""
    edit_cell(root / "notebooks/table.ipynb", "forms", "\nsplits = [", typed)
    said = ledgerbook(root, "report")
    assert "13 table cells are scores that were recomputed, and 1 could not be" in said
