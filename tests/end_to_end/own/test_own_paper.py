"""A blank project, grown by notebooks from elsewhere, a sweep and metrics of its own."""

import json
import shutil
from pathlib import Path

import nbformat
import numpy as np
import pytest
from PIL import Image

from helpers import PUBLISHED, edit_cell, edit_text, executed, ledgerbook, values, without
from reading import Report
from written import as_colab_saves, write_notebook

ARM = {
    "md": "## Widths %widths% at %slope% {#sec-%arm%}\n\n"
    "It errs by {{< value %step%.rmse >}} %slop%.",
    "parameters": "slope: float = 0\nwidths: list = [1]\nspare = 1",
    "fit": """import numpy as np
from ledgerbook.evaluation.estimates import Estimates
from ledgerbook.step import start
from helpers.measures import worst
step = start("sweep.fit")
x = np.linspace(0, 1, 60)
order = np.random.default_rng(len(widths)).permutation(60)
line = Estimates("test", order, 2 * x[order], slope * x[order], [f"g{n // 3}" for n in order])
step.score(f"{step.name}.rmse", line, "rmse", "the line")
step.record(f"{step.name}.slope", "straight", "Its kind")
step.score(f"{step.name}.worst", line, worst, "the line", power=2)""",
}
COMPARISON = {
    "md": "## Arms {#sec-arms}\n\nIt {{< value sweep.all.1_5_8x4.rmse.verdict >}} the first.",
    "table": """from ledgerbook.step import start
from ledgerbook.tables import table
step = start("sweep.all")
step.arms("sweep.fit").to_json(step.output("arms.json"), orient="index")
table(step.compare("sweep.fit", "rmse", n_resamples=50))
table(step.compare("sweep.fit", "worst", baseline="1_5_8x4", n_resamples=50))""",
    "own": """import numpy as np
from sklearn.metrics import median_absolute_error
from ledgerbook.evaluation.bootstrapping import bootstrap_interval
from ledgerbook.evaluation.estimates import Estimates
LIMIT = 2
def near(true, predicted):
    return np.mean(abs(true - predicted) < LIMIT)
rows = Estimates("test", "abcd", [0, 1, 2, 3], [0, 0, 0, 0])
interval = bootstrap_interval(near, rows, n_resamples=50)
step.score("sweep.near", rows, near, "zero", interval=interval)
step.score("sweep.median", rows, median_absolute_error, "zero")""",
}
SWEEP = """  sweep:
    title: A sweep
    steps:
      fit: {notebook: fit.ipynb, grid: {slope: [-1, 1.5], widths: [[8, 4]]}}
      all: {notebook: all.ipynb, needs: [fit]}
"""
FOREIGN = [
    "md:# Rainfall\n\n![Map](images/map.png)\n\nMethod\n---",
    "!pip install -q tqdm\nimport tidy\nprint(tidy.shout(open(f'days/{1}.txt').read()))",
    "#| error: true\n!exit 3",
]


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    ledgerbook(folder, "init", "mine", "--blank")
    root = folder / "mine"
    files = filter(Path.is_file, root.rglob("*.*"))
    assert not [x for x in files if PUBLISHED.search(x.read_text().replace("atient", ""))]
    write_notebook(root / "notebooks/fit.ipynb", ARM)
    write_notebook(root / "notebooks/all.ipynb", COMPARISON)
    measure = (
        "def worst(true, predicted, power):\n    return abs(true - predicted).max() ** power\n"
    )
    (root / "src/helpers/measures.py").write_text(measure)
    edit_text(root / "params/suite.yml", "\n\n# Files", f"\n{SWEEP}\n# Files")

    (folder / "images").mkdir()
    Image.new("RGB", (9, 9)).save(folder / "images/map.png")
    (folder / "tidy.py").write_text("shout = str.upper")
    (folder / "days").mkdir()
    (folder / "days/1.txt").write_text("drizzle")
    as_colab_saves(folder / "rain.ipynb", FOREIGN)
    as_colab_saves(folder / "old results.ipynb", ["import absent; fit()"], printed="kept as stored")
    as_colab_saves(folder / "words.ipynb", ["md:Only words."])
    ledgerbook(root, "add", "../rain.ipynb", "--as", "weather.rain")
    ledgerbook(root, "add", "../old results.ipynb", "--as", "weather.old", "--executed")
    ledgerbook(root, "add", "../words.ipynb", "--as", "weather.words")
    core = without(folder, "torch", "tensorflow", "keras", "timm", "transformers")
    return Report(root, ledgerbook(root, "report", "--set", "sweep.fit.spare=2", **core))


@pytest.fixture
def root(paper, tmp_path):
    return shutil.copytree(paper.root, tmp_path / "copy")


@pytest.mark.parametrize(
    "text",
    [
        *[
            "The title of your paper",
            "Your name",
            "Appendix A: environment",
            "Appendix B: the value",
        ],
        *["Widths 8, 4 at -1", "It is lower than the first", "4.1 Rainfall", "4.1.1 Method"],
        *["DRIZZLE", "4.2 Old results Not reproduced.", "kept as stored", "4.3 Words Only words."],
    ],
)
def test_this_is_in_both_files(paper, text):
    assert paper.shows(text)[0] and paper.shows(text.replace("-1", "−1"))[1]


def test_the_report_says_nothing_of_the_published_studies(paper):
    assert not PUBLISHED.search(paper.page.select_one("main").text.replace("atient", ""))


def test_a_sweeps_arms_are_one_frame_and_one_table(paper):
    arms = json.loads((paper.root / "runs/laptop/sweep.all/arms.json").read_text())
    spread = np.sqrt(np.mean(np.linspace(0, 1, 60) ** 2))
    assert arms == {
        f"sweep.fit_{name}_8x4": {
            "slope": slope,
            "slope (recorded)": "straight",
            "widths": [8, 4],
            "rmse": pytest.approx((2 - slope) * spread),
            "worst": (2 - slope) ** 2,
        }
        for name, slope in {"minus_1": -1, "1_5": 1.5}.items()
    }
    gain = values(paper.root)["sweep.all.1_5_8x4.rmse.difference"]
    assert gain["value"] == pytest.approx(-2.5 * spread)
    assert gain["interval"]["method"] == "95% paired bootstrap by group"
    heads = [x.text for x in paper.page.select("#sec-arms table")[0].select("th")]
    assert heads == ["Slope", "RMSE", "Interval", "Difference", "Paired interval"]


def test_check_recomputes_every_kind_of_metric(paper):
    assert "13 scores equal their recomputation" in paper.said
    assert "8 intervals were recomputed too, and 0 could not be" in paper.said
    assert "12 table cells are scores that were recomputed, and 0 could not be" in paper.said
    assert "The outputs of weather.old are as stored" in paper.said
    assert [values(paper.root)[f"sweep.{x}"]["value"] for x in ("near", "median")] == [0.5, 1.5]


def test_a_setting_that_is_never_used_is_said_to_be_so(paper):
    [line] = [line for line in paper.said.splitlines() if "never uses" in line]
    assert "sweep.fit never uses its parameter 'spare'" in line


def test_an_unfilled_name_is_said(paper):
    assert "%slop% is no parameter of this arm" in paper.said


def test_arms_whose_own_metric_reads_what_differs_are_not_compared(root):
    own = "def worst(true, predicted, power):\n    return slope\nstep = start"
    edit_cell(root / "notebooks/fit.ipynb", "fit", "step = start", own)
    assert "its metric depends on the arm" in ledgerbook(root, "run", status=2)


def test_one_more_arm_makes_the_comparison_stale_and_leaves_the_other_arms(root, cli):
    edit_text(root / "params/suite.yml", "1.5]", "1.5, 3]")
    assert executed(cli(root, "run")) == ["sweep.fit_3_8x4", "sweep.all"]
    assert len(json.loads((root / "runs/laptop/sweep.all/arms.json").read_text())) == 3


def test_an_edited_metric_no_longer_gives_the_stored_score(root):
    edit_text(root / "src/helpers/measures.py", ".max()", ".mean()")
    said = ledgerbook(root, "check", "--release", status=1)
    assert "sweep.fit_1_5_8x4.worst is 0.25, and its stored predictions give 0.0625" in said
    assert "sweep.fit_1_5_8x4 is stale: src/helpers/measures.py changed" in said


def test_a_metric_that_check_could_not_call_is_refused_where_it_is_used(root):
    edit_cell(root / "notebooks/all.ipynb", "own", "LIMIT = 2", "LIMIT = len(step.needs)")
    said = ledgerbook(root, "run", status=2)
    assert "could not call the metric near again (NameError: name 'LIMIT'" in said


def test_stored_outputs_outlive_strip_and_an_edit_to_them_shows(root, cli, stitched):
    assert "No notebook has outputs" in cli(root, "strip")
    edit_text(root / "notebooks/weather/old.ipynb", "kept as stored", "saved anew")
    assert executed(cli(root, "run")) == ["weather.old"]
    assert "saved anew" in stitched(root)


def test_prose_alone_starts_no_kernel(root, cli, monkeypatch):
    monkeypatch.setattr("ledgerbook.runner.kernel.Kernel.run", pytest.fail)
    assert executed(cli(root, "run", "weather.words", "--force")) == ["weather.words"]
    nbformat.validate(nbformat.read(root / "runs/laptop/weather.words/notebook.ipynb", 4))


def test_the_abstract_and_any_appendix_can_be_left_out(root):
    edit_text(root / "params/suite.yml", "  abstract: abstract.md\n", "")
    edit_text(root / "params/suite.yml", "environment.md, ledger.md", "notes.md")
    (root / "report/notes.md").write_text("# Appendix C: notes {.unnumbered}\n")
    report = Report(root, ledgerbook(root, "report"))
    assert report.shows("Appendix A: notes") == report.shows("the 442 patients") == (True, True)
    assert report.shows("To be replaced") == report.shows("Meaning") == (False, False)
    edit_text(report.folder / "report.html", ">442<", ">443<")
    assert "is shown as '443'" in ledgerbook(root, "check", status=1)
