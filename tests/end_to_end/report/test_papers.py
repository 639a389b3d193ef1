"""An author's own LaTeX paper, and the report in a venue's class, set by a real LaTeX."""

import re
import shutil
import unicodedata

import pytest
from pypdf import PdfReader

from helpers import (
    call,
    edit_cell,
    edit_text,
    executed,
    git,
    ledgerbook,
    toy_project,
    values,
    with_only_the_snapshot,
    write_files,
)
from reading import squeezed
from typesetting import typeset
from written import write_notebook

AWKWARD = '[a_b] & 5% #1 \\input{x} "~^" α'
RECORD = f"""import matplotlib.pyplot as plt, pandas as pd
import ledgerbook as lb
answers = lb.Predictions.of([0, 1] * 20, [0, 1] * (20 - n_wrong) + [0, 0] * n_wrong)
interval = lb.bootstrap_interval("accuracy", answers, n_resamples=200, seed=0)
step.score("toy.test.accuracy", answers, "accuracy", "the model", interval=interval)
step.record("toy.gain", -0.265, "Gain")
step.record("toy.n_rows", 8982, "Rows")
step.record("toy.name", {AWKWARD!r}, "Name")
rate = 0.00125
frame = pd.DataFrame({{"Model": [{AWKWARD!r}, "*"], "Wrong": [n_wrong + 0.5, -1.25]}})
frame.attrs["note"] = "Lower is better."
"""
CELLS = {
    "parameters": "n_wrong: int = 3",
    "md": "## A {#sec-a}\n\n| Tree | Gain |\n|---|--:|\n| *oak* $x^2$ | {{< value toy.gain >}} |\n"
    "\n: Trees. {#tbl-trees}\n\n| Other |\n|---|\n| hornbeam |",
    "record": RECORD,
    "line": "#| label: fig-line\n#| fig-cap: Of {{< value toy.gain >}}.\nlb.canvas().plot([1, 2]);",
    "bars": "#| label: fig-bars\n#| fig-cap: Bars.\n"
    "plt.figure(figsize=(3, 2))\nplt.bar(1, n_wrong);",
    "own": "#| label: tbl-own\n#| tbl-cap: Models.\nlb.table(frame)",
    "wide": "#| label: tbl-wide\n#| tbl-cap: Wide.\n"
    "pd.DataFrame({(f'Group {n // 2}', f'Measurement{n}'): [n * 1.5] for n in range(6)})",
    "styled": "#| label: tbl-styled\n#| tbl-cap: Styled.\n#| supplement: true\n"
    "frame[1:].style.set_caption('Its own words')",
}
BODY = r"""\section{We reach \ledger[.1\%]{toy.test.accuracy} on \ledger{toy.n_rows} rows}
So $a = \ledger{toy.test.accuracy}$, $\ledgerinterval[.2f]{toy.test.accuracy}$,
$n = \ledger{toy.n_rows}$, a gain of \ledger[.2f]{toy.gain} at \ledger[.1e]{toy.a.rate}.
\ledgerclaim{toy.test.accuracy >
  0.9}{It is good.} We call it \ledger{toy.name}, and cut at \literal{0.5}. END
\begin{table}\caption{A gain of \ledger{toy.gain}.}\centering\input{results/tables/tbl-own}
\end{table}
\begin{table*}\centering\input{results/tables/tbl-wide}\input{results/tables/tbl-trees}
\input{results/tables/tbl-styled}\end{table*}
\begin{figure}\includegraphics[width=0.9\linewidth]{results/figures/fig-line}
\caption{Of \ledger{toy.n_rows} rows.}\end{figure}
"""
MAIN = r"""\documentclass[OPTIONS]{CLASS}
\usepackage{hyperref}\hypersetup{bookmarksdepth=2}
\input{results/ledger}
\begin{document}
\title{A toy}\author{The author}\maketitle
\input{sections/body}
\end{document}
"""
# The first runs in CI.
CLASSES = [
    ("IEEEtran", "conference"),
    pytest.param("acmart", "sigconf", marks=pytest.mark.slow),
    pytest.param("llncs", "runningheads", marks=pytest.mark.slow),
]
OUTPUT = "report/_output/laptop"


def main(name="IEEEtran", options="conference"):
    return MAIN.replace("CLASS", name).replace("OPTIONS", options)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = toy_project(tmp_path_factory.mktemp("toy"), {"a": ({}, CELLS)})
    write_files(root, {"paper/main.tex": main(), "paper/sections/body.tex": BODY})
    ledgerbook(root, "run")
    ledgerbook(root, "export", "paper/results")
    return root


@pytest.fixture
def root(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def contents(folder):
    return {x.relative_to(folder).as_posix(): x.read_bytes() for x in folder.rglob("*.*")}


def lacking(text, *expected):
    def plain(words):
        return squeezed(unicodedata.normalize("NFKC", words)).lower()

    return [words for words in expected if plain(words) not in plain(text)]


def list_the_paper(root):
    edit_text(root / "params/suite.yml", "report:\n", "report:\n  papers: [paper/main.tex]\n")


@pytest.mark.parametrize(("name", "options"), CLASSES)
def test_the_folder_compiles_anywhere_and_prints_the_results(finished, tmp_path, name, options):
    folder = shutil.copytree(finished / "paper", tmp_path / "overleaf")
    (folder / "main.tex").write_text(main(name, options))
    text = typeset(folder, "main")
    assert not lacking(
        text,
        "We reach 92.5% on 8,982 rows",
        "= 0.925, 0.85 to 1.00",
        "= 8,982, a gain of −0.27 at 1.3e-03. It is good. We call it [a",
        "& 5% #1",
        "cut at 0.5. END",
        "A gain of −0.265",
        "α 3.500 * −1.250 Lower is better.",
        "Group 0 Group 1 Group 2 Measurement0",
        "oak x2 −0.265",
        "Its own words",
        "Of 8,982 rows",
    )
    assert "hornbeam" not in text
    pdf = PdfReader(folder / "main.pdf")
    assert "We reach 92.5% on 8,982 rows" in str(pdf.outline)
    assert any("/XObject" in page["/Resources"] for page in pdf.pages)


def test_an_unchanged_result_keeps_its_bytes_though_it_ran_again(root, cli):
    before = contents(root / "paper/results")
    tables = {f"tables/tbl-{name}.tex" for name in ("trees", "own", "wide", "styled")}
    figures = {"figures/fig-line.pdf", "figures/fig-bars.pdf"}
    assert before.keys() == {"ledger.tex", "ledger-export.json", *tables, *figures}
    ledgerbook(root, "run", "--force")
    assert "Files changed: 0" in cli(root, "export", "paper/results")
    shutil.rmtree(root / "paper/results")
    cli(root, "export", "paper/results")
    assert contents(root / "paper/results") == before


def test_after_a_result_changes_check_fails_until_the_paper_is_exported_again(root, cli):
    assert "It quotes 10 values, and 1 claims hold" in cli(root, "check", "paper/main.tex")
    before = contents(root / "paper/results")
    ledgerbook(root, "run", "--set", "n_wrong=9")
    said = cli(root, "check", "paper/main.tex", status=1)
    assert "paper/main.tex:3: the export is older than the results" in said
    assert "Use `ledgerbook export paper/results`" in said
    assert "body.tex:4: the claim `toy.test.accuracy > 0.9` is false, as" in said
    cli(root, "export", "paper/results")
    changed = {name for name, x in contents(root / "paper/results").items() if x != before[name]}
    assert changed == {
        "ledger.tex",
        "ledger-export.json",
        "tables/tbl-own.tex",
        "figures/fig-bars.pdf",
    }
    text = typeset(root / "paper", "main")
    assert not lacking(text, "We reach 77.5%", "9.500", "It is good. [not true of these results]")
    edit_text(root / "paper/sections/body.tex", "0.9}", "0.7}")
    cli(root, "export", "paper/results")
    assert "Check passed" in cli(root, "check", "paper/main.tex")


def test_what_is_not_complete_is_marked_and_what_is_stale_fails(root, cli):
    edit_cell(root / "notebooks/a.ipynb", "record", "rate =", "_ = 1\nrate =")
    assert "results are stale" in cli(root, "export", "paper/results")
    assert "body.tex:1: toy.n_rows is stale" in cli(root, "check", "paper/main.tex", status=1)
    text = typeset(root / "paper", "main")
    assert not lacking(
        text, "92.5% [stale]", "1.00 [stale]", "better. [stale]", "x2 −0.265 [stale]"
    )
    assert (
        "[stale]" in PdfReader(root / "paper/results/figures/fig-line.pdf").pages[0].extract_text()
    )


FAULTS = {
    r"It is 92.5\%.": r"92.5% is typed. Quote \ledger[.1\%]{toy.test.accuracy}",
    "It is 0.333.": r"0.333 is typed. No value matches it, so record it. If it is no result, write",
    r"\ledger{toy.gian}": "the ledger has no key 'toy.gian'. The nearest valid name is 'toy.gain'",
    r"\ledger[.1z]{toy.gain}": "'.1z' is no style for toy.gain",
    r"\ledger[.1f]{toy.name}": "toy.name is no number",
    r"\ledgerinterval{toy.gain}": "toy.gain has no interval",
    r"\ledgerclaim{1 < 2}{So.}": "the claim `1 < 2` rests on no value",
    r"\ledgerclaim{toy.gain >}{So.}": "cannot read the condition",
    r"\input{results/tables/tbl-gone}": "paper/results/tables/tbl-gone.tex is not there",
    r"\includegraphics{results/figures/fig-lien}": "paper/results/figures/fig-lien.pdf is not "
    "there. The nearest valid name is 'fig-line'",
    r"\includegraphics{fig-line}": "fig-line.pdf is named as a result, but lies in no export",
    r"\input{tbl-own}": "tbl-own.tex is named as a result, but lies in no export",
    r"\input{\unknown/ledger}": r"\unknown/ledger.tex cannot be found",
    r"\SI{92.5}{\percent}": r"92.5% is typed. Quote \ledger[.1p]{toy.test.accuracy}, outside",
}


def test_each_fault_has_its_file_and_its_line(root, cli):
    (root / "paper/sections/body.tex").write_text("\n".join(FAULTS))
    for name in ("figures/fig-line.pdf", "tables/tbl-own.tex"):
        shutil.copy(root / "paper/results" / name, root / "paper")
    said = cli(root / "paper", "check", "main.tex", status=1).replace("results/", "paper/results/")
    for line, fault in enumerate(FAULTS.values(), start=1):
        assert f"sections/body.tex:{line}: {fault}" in said
    assert "There is no .tex file paper" in cli(root, "check", "paper", status=2)


def test_fix_quotes_what_one_value_fits_and_leaves_a_paper_that_compiles(root, cli):
    text = "It is 92.5\\% on 8982 rows, $-0.265$.\r\n% 0.925\r\nAnd \\literal{0.925}, 0.333.\r\n"
    plain = main().replace("\\input{results/ledger}\n", "")
    write_files(root, {"new/main.tex": plain, "new/sections/body.tex": text})
    said = cli(root, "check", "--fix", "new/main.tex", status=1)
    assert re.findall(r"\S+ is typed", said) == ["0.333 is typed"]
    assert (root / "new/sections/body.tex").read_bytes().decode() == text.replace(
        "92.5\\% on 8982 rows, $-0.265",
        r"\ledger[.1\%]{toy.test.accuracy} on \ledger[d]{toy.n_rows} rows, $\ledger{toy.gain}",
    )
    assert not lacking(typeset(root / "new", "main"), "It is 92.5% on 8982 rows, −0.265. And 0.925")


def test_an_edit_to_an_export_fails_the_check_and_is_not_lost(root, cli):
    folder = root / "paper/results"
    macros = folder / "ledger.tex"
    macros.write_bytes(macros.read_bytes().replace(b"\n", b"\r\n"))
    assert "Check passed" in cli(root, "check", "paper/main.tex")
    edit_text(folder / "tables/tbl-own.tex", "3.500", "0.001")
    write_files(folder, {"figures/mine.pdf": "mine", "figures/fig-line.pdf": "retouched"})
    edit_cell(root / "notebooks/a.ipynb", "bars", "fig-bars", "fig-columns")
    assert "tbl-own.tex, figures/fig-line.pdf" in cli(root, "check", "paper/main.tex", status=1)
    cli(root, "export", "paper/results")
    names = {path.name for path in (folder / "figures").iterdir()}
    assert names == {"mine.pdf", "fig-line.pdf", "fig-columns.pdf"}
    kept = {path.name: path.read_text() for path in root.glob("runs/_kept/*/paper/*/*/*")}
    assert (kept["fig-line.pdf"], "0.001" in kept["tbl-own.tex"]) == ("retouched", True)


def test_a_listed_paper_is_exported_by_report_and_checked_from_a_snapshot(root, tmp_path, cli):
    assert "Name a folder" in cli(root, "export", status=2)
    assert "a folder of your paper" in cli(root, "export", OUTPUT, status=2)
    list_the_paper(root)
    shutil.rmtree(root / "paper/results")
    assert "paper/main.tex types no result" in ledgerbook(root, "report")
    cli(root, "snapshot")
    clone = with_only_the_snapshot(root, tmp_path / "clone")
    assert "Check passed" in cli(clone, "check", "paper/main.tex")
    shutil.rmtree(clone / "paper/results")
    cli(clone, "export")
    assert contents(clone / "paper/results") == contents(root / "paper/results")
    shutil.rmtree(clone / "paper")
    assert "there is no such .tex file" in cli(clone, "export", status=2)
    git(clone, "init", "--quiet")
    write_files(clone, {".gitignore": "/paper/"})
    assert "paper/main.tex is not in this clone" in cli(clone, "export")
    edit_text(root / "paper/sections/body.tex", "END", "0.925")
    assert "paper/sections/body.tex:5: 0.925 is typed" in cli(root, "check", status=1)


def test_writing_the_paper_makes_no_step_stale_where_reads_cannot_be_observed(root, cli):
    ledgerbook(root, "run", "--force", LEDGERBOOK_OBSERVE="0")
    cli(root, "export", "paper")
    write_files(
        root,
        {
            "paper/sections/body.tex": "New",
            "paper/main.pdf": "",
            "paper/venue.cls": "",
            "paper/main.log": "",
        },
    )
    assert executed(ledgerbook(root, "run", LEDGERBOOK_OBSERVE="0")) == []
    for name in ("paper/data.log", "labels.cls"):
        write_files(root, {name: "1"})
        assert executed(ledgerbook(root, "run", LEDGERBOOK_OBSERVE="0")) == ["toy.a"]


def test_a_score_that_a_new_call_renumbers_fails_the_check_and_fix_takes_its_variable(
    tmp_path, cli
):
    code = "from sklearn.metrics import accuracy_score as a\nfirst = a([1] * 8, [1] * 7 + [0])\n"
    write_notebook(
        notebook := tmp_path / "fit.ipynb", {"fit": f"{code}second = a([1] * 8, [1, 0, 0, 0] * 2)"}
    )
    ledgerbook(tmp_path, "init", ".", "--adopt")
    ledgerbook(tmp_path, "run")
    [key] = [key for key in values(tmp_path) if key.endswith("accuracy_2")]
    write_files(
        tmp_path, {"paper/main.tex": main(), "paper/sections/body.tex": rf"\ledger{{{key}}} 0.875"}
    )
    cli(tmp_path, "check", "--fix", "paper/main.tex")
    assert (tmp_path / "paper/sections/body.tex").read_text().endswith(".first}")
    edit_cell(notebook, "fit", "first =", "new = a([1, 1], [1, 0])\nfirst =")
    ledgerbook(tmp_path, "run")
    cli(tmp_path, "export", "paper/results")
    assert f"body.tex:1: {key} was 0.250 when" in cli(tmp_path, "check", "paper/main.tex", status=1)
    edit_text(tmp_path / "paper/sections/body.tex", "accuracy_2", "accuracy_3")
    cli(tmp_path, "check", "paper/main.tex")


TEXT = """# Results

We reach {{< value toy.test.accuracy >}} [@guo2017], as @tbl-own and @fig-line show.

{{< embed tbl-own >}}

{{< embed fig-line >}}

{{< embed tbl-wide >}}

{{< embed fig-bars >}}
"""


def write_in_markdown(root, chapters):
    (root / "report/text.md").write_text(TEXT)
    outline = f"  chapters: {chapters}\n  before: [text.md]\n  after:\n  - references.md\n"
    edit_text(root / "params/suite.yml", "  before: []\n  after:\n", outline)


@pytest.mark.parametrize(("name", "options"), [*CLASSES, ("article", "twocolumn")])
def test_markdown_becomes_a_paper_in_a_venues_class(root, cli, name, options):
    write_in_markdown(root, "none")
    latex = f"  latex: {{documentclass: {name}, classoption: [{options}]}}\n"
    edit_text(root / "_quarto.yml", "format:\n", f"format:\n{latex}")
    cli(root, "render", "--to", "latex")
    (ours := root / OUTPUT / "report.pdf").write_text("ours")
    text = typeset(root / OUTPUT, "report")
    assert not lacking(text, "We reach 0.925", "3.500 * −1.250 Lower is", "Of −0.265", "Guo")
    assert "Overfull" not in (root / OUTPUT / "report-latex.log").read_text(errors="replace")
    source = (root / OUTPUT / "report.tex").read_text()
    floats = re.findall(r"\\begin\{((?:table|figure)\*?)\}", source)
    assert floats == ["table", "figure*", "table*", "figure"]
    said = call(["pdflatex", "-interaction=nonstopmode", "report.tex"], root / OUTPUT, status=1)
    assert ("This would overwrite report.pdf" in said, ours.read_text()) == (True, "ours")
