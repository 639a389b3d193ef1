"""Word and LaTeX, read back by python-docx, LibreOffice and pdfLaTeX."""

import re
import shutil
import zipfile

import docx
import pytest
from pypdf import PdfReader

from helpers import call, edit_cell, edit_text, ledgerbook, toy_project
from reading import squeezed

AWKWARD = ["a_b & 5% #1", '\\input{x} "~^" <|>', "-- [$x$] {{< value x >}}"]
QUOTES = " ".join(f"({{{{< value toy.text_{n} >}}}})" for n in range(len(AWKWARD)))
RECORD = f"""import matplotlib.pyplot as plt, pandas as pd
from ledgerbook.evaluation.figures import canvas
from ledgerbook.tables import table
step.record("toy.gain", -0.125, "Gain, for α ≥ 1")
for n, text in enumerate({AWKWARD!r}):
    step.record(f"toy.text_{{n}}", text, text.replace("5%", "%"))"""
PROSE = f"""## A {{#sec-a}}

It gains {{{{< value toy.gain >}}}}.[^1]
See @fig-line, @tbl-names and @sec-ledger, as in [@guo2017].
{QUOTES} <b>Bold</b> END

[^1]: Again {{{{< value toy.gain >}}}}."""
CELLS = {
    "md": PROSE,
    "record": RECORD,
    "pixels": "#| label: fig-pixels\n#| fig-cap: Pixels.\nplt.plot([2, 1]);",
    "line": "#| label: fig-line\n#| fig-cap: Of {{< value toy.gain >}}.\ncanvas().plot([1, 2]);",
    "more": "#| label: fig-more\n#| supplement: true\ncanvas().plot([1, 3]);",
    "table": f"#| label: tbl-names\n#| tbl-cap: Names.\ntable(pd.DataFrame({{'Name': {AWKWARD}}}))",
}
OUTPUT = "report/_output/laptop"
SHOWN = ["It gains −0.125", "See Figure 2, Table 1", "Guo et al. 2017", "Of −0.125", "Bold END"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = toy_project(tmp_path_factory.mktemp("toy"), {"a": ({}, CELLS)})
    edit_text(root / "report/ledger.md", " .unnumbered", "")
    ledgerbook(root, "run")
    ledgerbook(root, "render", "--to", "docx")
    ledgerbook(root, "render", "--to", "latex", "--no-ledger")
    return root


@pytest.fixture
def root(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def test_the_word_file_has_its_values_references_figures_and_ledger(finished):
    document = docx.Document(finished / OUTPUT / "report.docx")
    text = "".join(document.element.xpath("//w:t/text()")).replace("\xa0", " ")
    assert [words for words in SHOWN if words not in text] == []
    assert "On Calibration of Modern Neural Networks" in text
    assert [text.count(words) for words in AWKWARD] == [3, 4, 4]
    assert [part.content_type for part in document.part.package.image_parts] == ["image/png"] * 2
    assert [cell.text for cell in document.tables[-1].rows[1].cells][:2] == ["toy.gain", "−0.125"]


def test_the_latex_can_leave_the_ledger_out(finished):
    body = (finished / OUTPUT / "report.tex").read_text().partition(r"\begin{document}")[2]
    assert body.count(r"\ledgervalue{toy.gain}{−0.125}") == 3
    assert "ledger.csv" in body
    assert not re.search(r"ledgerrow|value ledger|\\input", body)
    assert re.findall(r"figures/\S+pdf", body) == [
        f"figures/fig-{x}.pdf" for x in ("pixels", "line")
    ]


def test_figures_are_exported_by_label_and_drawings_stay_drawings(finished):
    folder = finished / OUTPUT / "figures"
    names = ["fig-line.pdf", "fig-line.svg", "fig-pixels.pdf", "fig-pixels.png"]
    assert {path.name for path in folder.iterdir()} == {*names, "fig-more.pdf", "fig-more.svg"}
    [line], [pixels] = (PdfReader(folder / name).pages for name in names[::2])
    assert (len(line.images), len(pixels.images)) == (0, 1)
    assert 6 < line.mediabox.width / 72 < 7


def test_check_counts_both_and_says_when_they_are_behind(root, cli):
    assert "6 quotations agree with the DOCX and the TEX" in cli(root, "check")
    (root / OUTPUT / "figures/fig-line.pdf").unlink()
    assert "fig-line.pdf, which report.tex shows, is missing" in cli(root, "check", status=1)
    edit_cell(root / "notebooks/a.ipynb", "md", "END", "Later.")
    said = cli(root, "check", status=1)
    assert "or the results. Use `ledgerbook render --to latex --no-ledger`" in said
    assert "goes with --to docx" in cli(root, "render", "--no-ledger", status=2)


def edit_word(path, old, new):
    with zipfile.ZipFile(path) as file:
        parts = {name: file.read(name) for name in file.namelist()}
    assert old.encode() in parts["word/document.xml"]
    parts["word/document.xml"] = parts["word/document.xml"].replace(old.encode(), new.encode(), 1)
    with zipfile.ZipFile(path, "w") as file:
        for name, content in parts.items():
            file.writestr(name, content)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("report.docx", "−0.125", "−0.126", "toy.gain is shown as '−0.126'"),
        ("report.docx", 'w:name="row_', 'w:name="gone_', "the ledger row of toy.gain is missing"),
        ("report.docx", 'w:name="ref-guo2017"', 'w:name="x"', "link to ref-guo2017 leads nowhere"),
        ("report.docx", "<w:body>", "<w:body", "cannot be read as a Word file"),
        ("report.tex", "{−0.125}", "{0.125}", "toy.gain is shown as '0.125'"),
        ("report.tex", r"\ledgervalue{toy.gain}", r"%\ledgervalue{toy.gain}", "does not read"),
        ("report.tex", r"\label{fig-line}", "", "link to fig-line leads nowhere"),
    ],
)
def test_the_audit_reads_a_manuscript_back(root, cli, name, old, new, message):
    (edit_word if name.endswith("docx") else edit_text)(root / OUTPUT / name, old, new)
    assert message in cli(root, "check", status=1)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program} on PATH")


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        pytest.param("latexmk -pdf -halt-on-error report.tex", marks=needs("latexmk")),
        pytest.param("latexmk -lualatex -halt-on-error report.tex", marks=needs("latexmk")),
        pytest.param("soffice --headless --convert-to pdf report.docx", marks=needs("soffice")),
    ],
)
def test_other_programs_set_its_pages(root, cli, command):
    cli(root, "render", "--to", "latex")
    call(command.split(), root / OUTPUT)
    [pdf] = (root / OUTPUT).glob("report*.pdf")
    text = squeezed("".join(page.extract_text() for page in PdfReader(pdf).pages))
    assert [x for x in [*SHOWN, "toy.gain", "5% #1", "[$x$]"] if squeezed(x) not in text] == []
    assert "??" not in text


@pytest.mark.slow
@needs("latexmk")
def test_a_project_can_leave_its_citations_to_bibtex(root, cli):
    edit_text(root / "_quarto.yml", "format:\n", "format:\n  latex: {cite-method: natbib}\n")
    cli(root, "render", "--to", "latex")
    assert r"\citep{guo2017}" in (root / OUTPUT / "report.tex").read_text()
    call(["latexmk", "-pdf", "-halt-on-error", "report.tex"], root / OUTPUT)
    assert "Guo" in (root / OUTPUT / "report-latex.bbl").read_text()
