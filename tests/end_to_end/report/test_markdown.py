"""Markdown that JupyterLab shows in one way is not shown in another, or lost."""

import json
import re
import shutil

import nbformat
import pytest
from PIL import Image

from helpers import edit_cell, edit_text, has_chinese_font, ledgerbook, toy_project
from reading import Report, manuscript_text

FIRST = {
    "md": "---\ntitle: Usurper\n---\n## First {#sec-first}\nGo to [the end](#Results-&-Notes).",
    "md-math": r"""The loss is
\begin{equation}
  \lambda = \mu \label{eq:loss}  % a remark
\end{equation}
as \eqref{eq:loss} says, and $ \zeta + \eta $ or \\(\kappa\\) costs $5 and $6, or 7 $ at most.

$\newcommand{\R}{\mathbb{R}} \def\mine#1{\Gamma^{#1}}$
$$ {\rm total} \over \mine{n} $$

\begin{align}
    \rho &\in \R \nonumber \\
    \tau &= 2 \tag{A}
\end{align}""",
    "md-rules": "---\nBetween two rules.\n\n---\n### Part\nNote: one: another\n\n---\nAfterwards.",
    "md-blocks": """Steps:
- rinse
- dry
> Quoted:
> 1. inner

Heading in two lines
===
| Fruit | Count |
|---|---|
| Quince | 7 |

A path C:\\temp\\new and a token <unk>, in `{{< other >}}`.

    indented @code

```python title
unclosed = True""",
    "md-html": """An area in m<sup>2</sup>,<br><b>bold *and* {{< value toy.name >}}</b>,
<kbd>Ctrl</kbd>.

<table>
    <tr><th>Nut</th><th>Mass</th></tr>
    <tr><td>Pecan</td><td>$\\nu$</td></tr>
</table>

<details><summary>Folded</summary>

Within the fold.

</details>

<div class="alert alert-info"><font color="red">Never closed""",
    "md-pictures": """![One](<a b.png>) ![Two](a%20b.png "A title") ![Three](été (1).bmp)
![Four](attachment:pasted.png) <img src="a b.png" width="200"> ![Five][named]

[named]: misnamed.png""",
    "md-links": """Thanks to [@someone](https://example.org/s), [a friend][1] and
https://example.org/@handle_x. A note.[^1] <a name="spot"></a>[Back](#spot),
[on](b.ipynb#Results-&-Notes).

[1]: https://example.org/first
[2]: A. Writer, Some Book

[^1]: The first footnote.""",
    "md-end": "### Results & Notes\n\nAt {{< parameter level .0% >}}, "
    "by {{< parameter toy.a.seed >}}, *p* < 0.05. END",
    "parameters": "level: Share = 0.5\nseed: Seed = 12345",
    "record": """import pandas as pd
from ledgerbook.tables import table
names = ["سلام 12", "שלום", "नमस्ते", "?@fig-none", "/usr/share/x", "(guo2017?)"]
names += ["\ufb01nance", "m² ✓"]
for number, name in enumerate(names):
    step.record(f"toy.name_{number}", name, name)
step.record("toy.name", "plain", "A name")
table(pd.DataFrame({"Class": names}))""",
    "md-names": " and ".join(f"{{{{< value toy.name_{n} >}}}}" for n in range(8)),
}
SECOND = {
    "md": r"""## Second {#sec-second}

See [here](#results--notes), [the other][1] and a note.[^1] $\newcommand{\mine}{\Omega} \mine$
$$ \chi \label{eq:loss} $$

### Results & Notes

[1]: https://example.org/second
[^1]: The second footnote.""",
    "md-signs": r"""| Arm | Change |
|---|---|
| + dropout | = same |
| / none | - less |
| 1. first | **init**.py |

Pass --epochs to a 2$\times$3 grid, *f*(x), with $\|w\|$.
$$\begin{array}{cc} left & right \end{array}$$""",
    "md-titles": """### <center><font color="red">Centred title

Its text.

<h3 id="tagged">Tagged title</h3>

### The `fit` method

### Tagged title

To [the tag](#tagged), [the method](#The-`fit`-method) and [the twin](#tagged-title-1).""",
    "md-tables": """<table><caption>Captioned nuts</caption>
<tr><th>Kind<th>Weight
<tr><td>Almond<td>light
</table>

Drawn <svg width="20" height="10"><rect width="20" height="10" fill="teal"/></svg> inline.""",
}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = toy_project(tmp_path_factory.mktemp("toy"), {"a": ({}, FIRST), "b": ({}, SECOND)})
    folder = root / "notebooks"
    picture = Image.new("RGB", (30, 20), "teal")
    for name, kind in {"a b.png": "PNG", "été (1).bmp": "BMP", "misnamed.png": "JPEG"}.items():
        picture.save(folder / name, kind)
    notebook = nbformat.read(folder / "a.ipynb", 4)
    pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGNgaGgAAAGEAQFWjyAjAAAAAElFTkSuQmCC"  # noqa: E501
    notebook.cells[8].attachments = {"pasted.png": {"image/png": pixel}}
    notebook.cells.append(nbformat.v4.new_raw_cell("Raw words."))
    notebook.cells.append(nbformat.v4.new_raw_cell(r"\vfill", metadata={"format": "text/latex"}))
    nbformat.write(notebook, folder / "a.ipynb")
    # As Colab saves a notebook.
    old = json.loads((folder / "b.ipynb").read_text()) | {"nbformat_minor": 0}
    old["cells"] = [{k: x for k, x in cell.items() if k != "id"} for cell in old["cells"]]
    (folder / "b.ipynb").write_text(json.dumps(old))
    return Report(root, ledgerbook(root, "report"))


@pytest.fixture
def root(report, tmp_path):
    return shutil.copytree(report.root, tmp_path / "copy")


def write(root, prose):
    edit_cell(root / "notebooks/a.ipynb", "md-end", "END", f"\n\n{prose}\n")


@pytest.mark.parametrize(
    "text",
    [
        "as (1) says",
        "costs $5 and $6, or 7 $ at most",
        "Between two rules.",
        "Note: one: another",
        "Afterwards.",
        "Quince 7",
        "C:\\temp\\new and a token <unk>, in {{< other >}}",
        "indented @code",
        "bold and plain",
        "Nut Mass Pecan",
        "Folded Within the fold.",
        "Never closed",
        "Thanks to @someone, a friend and https://example.org/@handle_x.",
        "[2]: A. Writer, Some Book",
        "The first footnote.",
        "The second footnote.",
        "At 50%, by 12345",
        "?@fig-none",
        "/usr/share/x",
        "Raw words.",
        "\\vfill",
        "+ dropout = same / none - less 1. first init.py",
        "Pass --epochs to a 2",
        "3 grid, f(x)",
        "Captioned nuts Kind Weight Almond light",
    ],
)
def test_this_is_in_both_files(report, text):
    assert report.shows(text) == (True, True)


@pytest.mark.slow
@pytest.mark.parametrize("to", ["docx", "latex"])
def test_jupyters_markdown_goes_into_a_manuscript(root, cli, to):
    cli(root, "render", "--to", to)
    text = manuscript_text(root, to)
    wanted = ["Between two rules", "rinse", "Quince", "An area in m", "Ctrl", "indented @code"]
    assert [words for words in wanted if words not in text] == []


def test_every_formula_is_typeset(report):
    formulas = "".join(x.text for x in report.page.select("math mi"))
    assert set("λμζηκρτΓΩνχℝ") <= set(formulas)
    assert set("𝜆𝜇𝜁𝜂𝜅𝜌𝜏ΓΩ𝜈𝜒ℝ") <= set(report.pdf)
    assert report.page.select_one("mfrac").text == "totalΓn"
    assert report.shows("remark") == report.shows("Usurper") == (False, False)


def test_blocks_keep_their_kind(report):
    page = report.page
    assert [item.text for item in page.select("main ul li")] == ["rinse", "dry"]
    assert page.select_one("blockquote ol li").text == "inner"
    assert len(page.select("main section hr")) >= 3
    assert "Pecan" in [cell.text.strip() for cell in page.select("td")]
    assert not page.select(".alert #sec-second, font img")
    assert "•rinse" in report.pdf


def test_a_heading_with_html_is_a_heading(report):
    headings = {x.text.split(maxsplit=1)[-1]: x for x in reversed(report.page.select("main h3"))}
    assert {"Centred title", "Tagged title"} <= headings.keys()
    assert re.search(r"\d\.\d\.\dCentredtitleItstext", report.pdf)
    assert not report.page.find(string=re.compile("Its text")).find_parent(["font", "h3"])
    links = (report.page.find("a", string=f"the {x}")["href"] for x in ("tag", "method", "twin"))
    tag, method, twin = (report.page.select_one(link).h3 for link in links)
    assert (tag, method) == (headings["Tagged title"], headings["The fit method"])
    assert twin is method.find_next("h3")


def test_pictures_under_any_name_are_in_both_files(report):
    assert [image["src"][:10] for image in report.page.select("main img")] == ["data:image"] * 6
    assert sum(page.get_contents().get_data().count(b" Do") for page in report.pages) == 6


def test_names_are_each_notebooks_own(report):
    def target(words):
        return report.page.find("a", string=words)["href"]

    first, second = (report.page.select_one(target(x)) for x in ("the end", "here"))
    assert first.find_next(string="The second footnote.") and first is not second
    assert second.find_parent(id="sec-second")
    assert target("on") == target("here")
    assert (target("a friend")[-5:], target("the other")[-6:]) == ("first", "second")
    assert report.page.select_one(target("Back"))


@pytest.mark.parametrize(
    ("prose", "message"),
    [
        ("[Lost](#Resluts)", "the link to #Resluts leads to no heading"),
        ("![Badge](https://example.invalid/b.svg)", "it loads https://example.invalid/b.svg"),
        ('<img src="absent.png">', "absent.png is not a file"),
        ("![Text](a.ipynb)", "is no picture that can be read"),
        ("Ask @someone.", "For the sign itself, write \\@."),
        (r"\eqref{eq:none}", "names no \\label"),
        ("{{< parameter levle >}}", "The nearest valid name is 'level'"),
    ],
)
def test_what_cannot_be_shown_is_named_with_its_cell(root, cli, prose, message):
    write(root, prose)
    [line] = [line for line in cli(root, "check", status=1).splitlines() if message in line]
    assert "notebooks/a.ipynb, cell 11 (md-end)" in line


def test_an_error_of_typsts_is_traced_to_its_cell_and_the_html_is_kept(root, cli):
    before = (root / "report/_output/laptop/report.pdf").read_bytes()
    write(root, "Newly written, $\\nosuchcommand x$.\n\n```{=typst}\n#no-such-function()\n```")
    said = cli(root, "render", status=1)
    assert "could not render the PDF. Mend notebooks/a.ipynb, cell 11 (md-end)" in said
    assert "unknown variable: no-such-function" in said
    assert "Newlywritten" in Report(root).html
    assert (root / "report/_output/laptop/report.pdf").read_bytes() == before
    fault = "(md-end): the formula `\\nosuchcommand x` cannot be typeset"
    assert fault in said
    assert fault in cli(root, "check", status=1)


@pytest.mark.slow
def test_an_error_of_quartos_that_names_no_line_is_traced_too(root, cli):
    (root / "report/own.lua").write_text('function Strikeout() error("struck") end')
    edit_text(root / "_quarto.yml", "toc: true", "toc: true\nfilters: [report/own.lua]")
    write(root, "~~Gone~~")
    assert "Mend notebooks/a.ipynb, cell 11 (md-end)" in cli(
        root, "render", "--to", "html", status=1
    )


def test_a_missing_font_is_said_to_be_one(root, cli):
    # No common font has Tangut.
    write(root, "\U00017000 and 中")
    said = cli(root, "render", "--to", "pdf")
    [line] = [line for line in said.splitlines() if "(md-end): no font on this machine" in line]
    assert ("\U00017000" in line, "中" in line) == (True, not has_chinese_font())
    assert "The HTML is out of date" in cli(root, "check")
    assert "no font on this machine" in cli(root, "check", "--release", status=1)
