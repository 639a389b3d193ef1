"""Numbered lines of formulas in every format, and Word's pictures and schema."""

import shutil

import docx
import pytest
from docx.oxml.text.parfmt import CT_PPr
from docx.shared import Inches

from helpers import edit_cell, edit_text, ledgerbook, toy_project
from reading import Report, manuscript_text, squeezed
from typesetting import typeset

PROSE = r"""## Sums

$\newcommand{\half}{\frac{1}{2}}$
\begin{align}
p &= \begin{cases} q & x \\ \half & y \end{cases} \label{gain} \\[2pt]
  &= u \nonumber \\ % \label{old}
s + s + s &= t - \half \label{loss}
\end{align}

\begin{equation}\begin{aligned} n &= p \\ &= s \end{aligned}\label{net}\end{equation}

\begin{gather} a = b \label{first} \\ c = d \label{last} \end{gather}

They are \eqref{gain}, \eqref{loss}, \eqref{net}, \eqref{first} and \eqref{last}.

::: {.callout-note}
## Its title
A remark.
:::

| Name | Kind |
|---|--:|
| oak | tree |

: Some trees. {#tbl-trees}"""
CELLS = {
    "md": PROSE,
    "tall": "#| label: fig-tall\n#| fig-cap: Tall.\nimport matplotlib.pyplot as plt\n"
    "plt.subplots(8, 1, figsize=(6, 20));",
    "pair": "#| label: fig-pair\n#| fig-cap: Two.\n#| fig-subcap: [Up, Down]\n#| layout-ncol: 2\n"
    "plt.plot([1, 2]); plt.show(); plt.plot([2, 1]); plt.show()",
}
NUMBERS = "They are (1), (2), (3), (4) and (5)."


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = toy_project(tmp_path_factory.mktemp("toy"), {"a": ({}, CELLS)})
    ledgerbook(root, "report")
    ledgerbook(root, "render", "--to", "docx")
    return Report(root)


def test_each_labelled_line_has_its_own_number_in_the_html_the_pdf_and_word(report):
    assert report.shows(NUMBERS) == (True, True)
    assert squeezed(NUMBERS) in squeezed(manuscript_text(report.root, "docx"))
    word = "".join(docx.Document(report.folder / "report.docx").element.xpath("//m:t/text()"))
    for text in (report.html.partition("Theyare")[0], report.pdf.partition("Theyare")[0], word):
        assert [text.count(f"({number})") for number in range(1, 7)] == [1, 1, 1, 1, 1, 0]


def test_the_numbers_of_an_align_stand_in_one_column_of_the_html(report):
    rows = report.page.select_one("math mtable").find_all("mtr", recursive=False)
    cells = [[squeezed(x.text) for x in row.find_all("mtd", recursive=False)] for row in rows]
    assert [row[2] for row in cells] == ["(1)", "", "(2)"]


def test_the_lines_of_an_align_stay_aligned_in_the_pdf(report):
    import pypdfium2

    text = pypdfium2.PdfDocument(report.folder / "report.pdf")[0].get_textpage()
    signs = (n for n in range(text.count_chars()) if text.get_text_range(n, 1) == "=")
    lefts = [text.get_charbox(n)[0] for n in signs][:3]
    assert max(lefts) - min(lefts) < 1


def test_latex_gets_an_align_and_a_tall_figure_that_fits(report, tmp_path):
    report = Report(shutil.copytree(report.root, tmp_path / "copy"))
    # A callout's icon takes a gigabyte of TeX's fonts.
    edit_cell(report.root / "notebooks/a.ipynb", "md", ".callout-note", ".remark")
    ledgerbook(report.root, "render", "--to", "latex")
    assert (report.folder / "report.tex").read_text().count(r"\begin{align}") == 1
    assert squeezed(NUMBERS) in squeezed(typeset(report.folder, "report"))
    assert "Overfull" not in (report.folder / "report-latex.log").read_text(errors="replace")


def test_word_has_one_set_of_properties_a_paragraph_in_the_order_of_its_schema(report):
    body = docx.Document(report.folder / "report.docx").element
    assert body.xpath("//w:p[count(w:pPr) > 1] | //w:tbl[not(w:tblGrid)]") == []
    # python-docx keeps each setting's successors, as it took them from the schema.
    for properties in body.xpath("//w:pPr[w:jc]"):
        assert isinstance(properties, CT_PPr)
        [alignment] = properties.xpath("w:jc")
        place = properties.index(alignment)
        properties.remove(alignment)
        properties._insert_jc(alignment)
        assert properties.index(alignment) == place
    assert body.xpath("//w:pPr/*[position() > 1][self::w:pStyle]") == []


def sizes(path):
    return [(x.width.inches, x.height.inches) for x in docx.Document(path).inline_shapes][-3:]


def test_words_pictures_fit_their_page_and_their_column(report):
    tall, *pair = sizes(path := report.folder / "report.docx")
    assert tall[1] <= 8
    assert tall[1] / tall[0] == pytest.approx(3, abs=0.2)
    assert all(2 < width <= 3880 / 1440 for width, _ in pair)

    small = docx.Document(path)
    [section] = small.sections
    section.page_width, section.page_height = Inches(5), Inches(7)
    small.save(report.root / "report/small.docx")
    setting = "format:\n  docx: {reference-doc: report/small.docx}\n"
    edit_text(report.root / "_quarto.yml", "format:\n", setting)
    ledgerbook(report.root, "render", "--to", "docx")
    tall, *pair = sizes(path)
    assert (tall[1] <= 4, sum(width for width, _ in pair) <= 3) == (True, True)
