"""A result that is not complete says so wherever it goes, and a user's text stays text."""

import csv
import io
import shutil

import pytest
import yaml
from PIL import Image
from pypdf import PdfReader

from helpers import call, edit_cell, edit_text, ledgerbook, toy_project, write_files
from reading import Report, manuscript_text

CELLS = {
    "parameters": "epochs: Budget[Count] = 5",
    "work": """import matplotlib.pyplot as plt, pandas as pd
from ledgerbook.evaluation.figures import canvas
from ledgerbook.evaluation.intervals import Interval
from ledgerbook.tables import table
step.record("toy.size", 0.5, "Loss", interval=Interval(0.25, 0.75, "guessed"))""",
    "table": "#| label: tbl-a\n#| tbl-cap: A.\ntable(pd.DataFrame({'Loss': [0.5]}))",
    "pixels": "#| label: fig-pixels\n#| fig-cap: P.\nplt.plot([1, 2]);",
    "lines": "#| label: fig-lines\n#| fig-cap: L.\ncanvas().plot([1, 2]);",
}


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """The output folders of a complete run and of a reduced one, and the latter's last line."""
    root = toy_project(tmp_path_factory.mktemp("toy"), {"a": ({}, CELLS)})
    assert ledgerbook(root, "report").splitlines()[-1].startswith("PDF:")
    said = ledgerbook(root, "report", "--run", "cut", "--set", "epochs=1")
    ledgerbook(root, "render", "--run", "cut", "--to", "latex")
    return root / "report/_output/laptop", root / "report/_output/cut", said.splitlines()[-1]


def test_every_export_of_a_reduced_result_has_its_mark(both):
    whole, cut, last_line = both
    assert last_line == "Not complete: results are reduced in toy."
    tables = [list(csv.reader((x / "tables/tbl-a.csv").open())) for x in (whole, cut)]
    assert tables == [[["Loss"], ["0.5"]], [["Loss", "status"], ["0.5", "reduced"]]]
    for name in ("ledger.tex", "ledger.csv", "figures/fig-lines.svg", "figures/fig-pixels.png"):
        assert [b"reduced" in (x / name).read_bytes() for x in (whole, cut)] == [False, True], name
    assert "[reduced]" in PdfReader(cut / "figures/fig-lines.pdf").pages[0].extract_text()
    plain, marked = (Image.open(x / "figures/fig-pixels.png").convert("RGB") for x in (whole, cut))
    band = marked.crop((0, 0, marked.width, marked.height - plain.height))
    assert len(band.getcolors(10_000)) > 2
    assert "0.5,reduced" in Report(cut.parents[2], run="cut").page.select_one("#downloads").string


def test_latex_prints_the_mark_in_text_and_in_mathematics(both, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex on PATH")
    shutil.copy(both[1] / "ledger.tex", tmp_path)
    body = r"\ledger{toy.size} and $x=\ledgerinterval{toy.size}$"
    paper = rf"\documentclass{{article}}\input{{ledger}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(paper)
    call(["pdflatex", "-halt-on-error", "paper.tex"], tmp_path)
    assert PdfReader(tmp_path / "paper.pdf").pages[0].extract_text().count("[reduced]") == 2


@pytest.mark.parametrize(
    ("prose", "status"),
    [
        ("It is {{< value toy.later >}}.", 1),
        ('[It is large.]{.claim if="toy.n > 1"}', 1),
        ("Nothing is quoted.", 0),
    ],
)
def test_quoting_a_stale_value_fails_though_its_step_cannot_run(tmp_path, cli, prose, status):
    read = 'step.record("toy.n", int(step.file(source).read_text()) * k, "N")'
    first = {"parameters": "source: str = 'rows.txt'\nk: int = 1", "read": read}
    second = {"md": f"## B\n\n{prose}", "work": 'step.record("toy.later", 1, "N")'}
    root = toy_project(
        tmp_path, {"a": ({"files": ["source"]}, first), "b": ({"needs": ["a"]}, second)}
    )
    write_files(root, {"rows.txt": 5})
    ledgerbook(root, "run")
    (root / "rows.txt").unlink()
    edit_cell(root / "notebooks/a.ipynb", "parameters", "= 1", "= 2")
    cli(root, "render", "--to", "pdf")
    said = cli(root, "check", status=status)
    assert ("quotes the stale toy." in said and "toy.a needs the file" in said) == bool(status)
    assert r"{\ledgermark{stale}}{{}{5}" in (root / "report/_output/laptop/ledger.tex").read_text()


def test_a_release_needs_a_title_and_an_author(tmp_path, cli):
    cli(tmp_path, "init", "paper", "--blank")
    root = tmp_path / "paper"
    toy_project(tmp_path / "toy", {"a": ({}, {"md": "## A"})})
    shutil.copy(root / "_quarto.yml", root := tmp_path / "toy")
    (root / "report/references.bib").write_text("")
    ledgerbook(root, "report")
    said = cli(root, "check", "--release", status=1)
    assert all(f"the template's {field}" in said for field in ("title", "author"))
    for old in ("The title of your paper", "Your name", "Your institution"):
        edit_text(root / "_quarto.yml", old, "Something else")
    cli(root, "render")
    cli(root, "check", "--release")


@pytest.mark.parametrize("code", ["", "open('../rows.csv')"])
def test_own_data_gets_no_untrained_model_but_in_a_trial(tmp_path, cli, code):
    cells = {"parameters": 'encoder: str = "lab/absent"\nfile: str = "rows.csv"', "work": code}
    entry = {"models": ["encoder"], "files": [] if code else ["file"]}
    root = toy_project(tmp_path, {"a": (entry, cells)})
    write_files(root, {"rows.csv": "text"})
    said = cli(root, "run", status=2)
    assert "toy.a needs the model lab/absent" in said
    assert "stands in" not in said
    assert "1 executed" in ledgerbook(root, "run", "-p", "smoke")


def test_a_project_from_init_stops_before_any_step_if_it_lacks_its_encoder(tmp_path, cli):
    rows = io.StringIO()
    csv.writer(rows).writerows([("text", "label"), *((f"text {n}", n % 2) for n in range(60))])
    write_files(tmp_path, {"in.csv": rows.getvalue()})
    cli(tmp_path, "init", "mine", "--data", "in.csv", "--studies", "intents")
    said = cli(tmp_path / "mine", "run", "--set", "encoder=lab/absent", status=2)
    assert "intents.transformer needs the model lab/absent" in said
    assert "[1/" not in said


TEXTS = [
    "<b>bold</b>",
    "$x$ a*b*c __init__",
    r"\input{x} \w+\d `q`",
    '#read("x"): 0.25',
    "{{< value x >}} @me %short%",
    "[a](b) 1. | &amp;",
]


def test_an_arms_text_and_a_title_print_as_typed(tmp_path):
    cells = {
        "parameters": 'text: str = ""',
        "md": "## Arm %short% {#sec-%arm%}\n\nBefore %text% after.\n\nIn `%text%` code.",
        "table": "#| label: tbl-%arm%\n#| tbl-cap: %text% opens it.\n"
        "import pandas as pd\nfrom ledgerbook.tables import table\ntable(pd.DataFrame({'A': [1]}))",
    }
    root = toy_project(tmp_path, {"a": ({}, cells)})
    edit_cell(root / "notebooks/a.ipynb", "start", "toy.a", "a.ipynb")
    suite = yaml.safe_load((root / "params/suite.yml").read_text())
    arms = {f"a{n}": {"notebook": "a.ipynb", "arm": {"text": x}} for n, x in enumerate(TEXTS)}
    suite["studies"]["toy"] = {"title": " ".join(TEXTS), "steps": arms}
    (root / "params/suite.yml").write_text(yaml.safe_dump(suite))
    edit_text(root / "_quarto.yml", '"What is a good score worth?"', r"'On \input{x} and *more*'")
    assert "Check passed" in ledgerbook(root, "report")
    ledgerbook(root, "render", "--to", "docx")
    ledgerbook(root, "render", "--to", "latex")
    report, word = Report(root), manuscript_text(root, "docx")
    for text in TEXTS:
        for sentence in (f"Before {text} after.", f"In {text} code.", f"{text} opens it."):
            assert report.shows(sentence) == (True, True), sentence
            assert sentence in word
    assert report.shows(" ".join(TEXTS)) == (True, True)
    assert report.shows(r"On \input{x} and more") == (True, True)
    assert r"\input{x}" not in (report.folder / "report.tex").read_text()


def test_a_huge_grid_is_refused_at_once(tmp_path, cli):
    grid = {name: list(range(1000)) for name in "xyz"}
    root = toy_project(tmp_path, {"a": ({"grid": grid}, {"parameters": "x = 1\ny = 1\nz = 1"})})
    assert "has 1,000,000,000 arms, and at most 2,000" in cli(root, "run", "--dry-run", status=2)
