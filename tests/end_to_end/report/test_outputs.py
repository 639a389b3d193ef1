"""What a code cell shows in JupyterLab is in both files, under the options that it has."""

import re
import shutil

import nbformat
import pypdfium2
import pytest

from helpers import edit_cell, edit_text, ledgerbook, toy_project, with_only_the_snapshot
from ledgerbook.project.runs import open_results
from ledgerbook.project.suite import Project
from ledgerbook.report.stitch import stitch
from ledgerbook.runner.results import read_results
from reading import Report, manuscript_text

OUTPUTS = {
    "md": "## Outputs {#sec-outputs}",
    "setup": """import sys
import altair as alt, matplotlib.pyplot as plt, numpy as np, pandas as pd, seaborn as sns
import plotly.graph_objects as go
from IPython.display import HTML, JSON, SVG, Latex, Markdown, Math, display
stamps = pd.date_range("2031-05-04 08:00", periods=2, freq="h")
states = pd.DataFrame({"state": ["SHUT", "<i>{{< x >}}"], "load": [0.25, 0.75]}, index=stamps)""",
    "frame": "states",
    "styler": "#| label: tbl-styled\n#| tbl-cap: Styled.\n"
    "pd.DataFrame({'depth': [31, 47]}).style.highlight_max(color='lime')",
    "wide": "pd.DataFrame(np.arange(9000, 9040).reshape(2, 20) + 0.125).add_prefix('measure')",
    "nested": "keys = pd.MultiIndex.from_product([['north', 'south'], range(7)])\n"
    "pd.DataFrame(np.arange(7000, 7196).reshape(14, 14) + 0.5, keys, keys)",
    "html": "HTML('<div><b>Heavy</b> water is H<sub>2</sub>O<ul><li>listed</li></ul>')",
    "math": r"display(Math(r'\frac{\psi}{\omega}'), Latex(r'Hence $\xi^2$ follows.'))",
    "svg": """SVG('<svg xmlns="http://www.w3.org/2000/svg" width="40" height="20">'
    '<rect width="40" height="20" fill="teal"/></svg>')""",
    "json": "JSON({'kernel': ['rbf']})",
    "markdown": "Markdown('Written **by code**:\\n- of {{< value toy.accuracy >}}')",
    "estimator": "from sklearn.svm import SVC\nSVC(kernel='poly')",
    "grid": "#| label: fig-grid\n#| fig-cap: A grid.\nsns.relplot(states, x='load', y='load', "
    "col='state', height=1.5)",
    "tall": "#| label: fig-tall\n#| fig-cap: Tall.\nplt.figure(figsize=(2, 30)).add_subplot();",
    "retina": "%config InlineBackend.figure_format = 'retina'\n"
    "plt.figure(figsize=(24, 2)).add_subplot().plot([1, 2])",
    "plotly": "#| label: fig-plotly\n#| fig-cap: Bars.\ngo.Figure(go.Bar(x=['</script>'], y=[3]))",
    "old-plotly": "go.Figure(go.Bar(y=[3])).show(renderer='notebook_connected')",
    "altair": "alt.Chart(pd.DataFrame({'rainfall': [1]})).mark_point().encode(x='rainfall')",
    "printed": r"""print("ERROR: 12 tickets\n2031-05-04 08:00:00 OPEN\n/api/v1/users 40")
print("\x1b[31mred\x1b[0m", "1%\r100% done\n---\ntitle: [\n---\n```{python}\n{{< include x >}}")
print("muttered", file=sys.stderr)""",
    "long": "for n in range(100_000):\n    print(f'line{n}.')",
    "unbroken": "print('start' + 'x' * 3_000_000 + 'finish')",
    "score": """from ledgerbook.evaluation.predictions import Predictions
rows = Predictions("test", "abc", [0, 0, 1], [[1, 0]] * 3, "xy")
step.score("toy.accuracy", rows, "accuracy", "the toy")""",
    "ratio": "rows.right.mean() / 2",
    "two-tables": "HTML(f'{states.to_html()}<p>Amid tables</p>{states.to_html()}')",
    "captioned": "states.style.set_caption('Styled caption').format(escape='html')",
    "labelled": "from ledgerbook.tables import table\ntable(pd.DataFrame({'n': [3]}, ['cedar']))",
    "databricks": """display({"application/vnd.other+json": {"x": []}, "text/plain": ""}, raw=True)
HTML('<style>.o {white-space: pre-wrap}</style><div class="o">| ash|  3|\\n| elm| 17|</div>')""",
    "sound": "from IPython.display import Audio\nAudio([0, 1, 0], rate=8000)",
}
PAIR = "for y in (1, 2):\n    plt.figure(figsize=(2, 1)).add_subplot().plot([0, y])\n    plt.show()"
OPTIONS = {
    "md": "## Options {#sec-options}\n\nSee @fig-pair-2, @fig-parts-1 and @lst-kept.",
    "setup": "import sys\nimport matplotlib.pyplot as plt",
    "include": "#| include: false\nprint('excluded'.upper())",
    "output": "#| output: false\nprint('silenced'.upper())",
    "eval": "#| eval: false\nraise SystemExit('unrun')",
    "echo": "# | echo: false\nprint('codeless'.upper())",
    "shown": "#| echo: true\n#| code-fold: false\nin_both = 1",
    "summary": "#| code-summary: Open me\nsummarised = 1",
    "listing": "#| echo: true\n#| lst-label: lst-kept\n#| lst-cap: A listing\nlisted = 1",
    "remove-cell": "print('removed'.upper())",
    "remove-input": "print('inputless'.upper())",
    "hide_output": "print('hidden'.upper())",
    "md-remove": "PRIVATE remark.",
    "error": "#| error: true\n{}['missing'.upper()]",
    "deep-error": "#| error: true\nplt.figure(figsize='wide')",
    "warning": "#| warning: true\nprint('warned'.upper(), file=sys.stderr)",
    "asis": "#| output: asis\nprint('### Printed heading')",
    "timed": '#| fig-cap: Unlabelled.\n#| fig-alt: A "line".\n%%time\nplt.plot([1, 2]);',
    "pair": f"#| label: fig-pair\n#| fig-cap: [Gentle, Steep]\n#| layout-ncol: 2\n{PAIR}",
    "parts": "#| label: fig-parts\n#| fig-cap: Whole\n#| fig-subcap: [Lefthand, Righthand]\n"
    f"#| layout-ncol: 2\n{PAIR}",
    "last": "'final'.upper()",
    "narrow": "#| out-width: 20%\n#| fig-align: right\n#| column: margin\n#| fig-cap: Narrow.\n"
    "plt.figure(figsize=(6, 1.5)).add_subplot().plot([0, 1]);",
    "between": f"#| label: fig-between\n#| fig-cap: Both.\n{PAIR}\n    print(f'after{{y}}')",
}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = toy_project(tmp_path_factory.mktemp("toy"), {"a": ({}, OUTPUTS), "b": ({}, OPTIONS)})
    notebook = nbformat.read(root / "notebooks/b.ipynb", 4)
    for cell in notebook.cells:
        if cell.id.startswith(("remove", "hide", "md-remove")):
            cell.metadata.tags = [cell.id.replace("md-remove", "remove-cell")]
    nbformat.write(notebook, root / "notebooks/b.ipynb")
    return Report(root, ledgerbook(root, "report"))


@pytest.fixture
def root(report, tmp_path):
    return shutil.copytree(report.root, tmp_path / "copy")


@pytest.mark.parametrize(
    "text",
    [
        "2031-05-04 08:00:00 SHUT 0.25",
        "<i>{{< x >}}",
        "depth 0 31 1 47",
        "measure19",
        "9039.125",
        "7195.5",
        "Heavy water is H2O",
        "listed",
        "Hence",
        '"rbf"',
        "Written by code",
        "SVC(kernel='poly')",
        "ERROR: 12 tickets 2031-05-04 08:00:00 OPEN /api/v1/users 40",
        "100% done --- title: [ --- ```{python} {{< include x >}}",
        "line0.",
        "99,920 of 100,000 lines left out",
        "line99999.",
        "characters left out",
        "xfinish",
        "0.333333",
        "CODELESS",
        "INPUTLESS",
        "KeyError: 'MISSING'",
        "WARNED",
        "Printed heading",
        "Unlabelled.",
        "Gentle",
        "Steep",
        "(a) Lefthand",
        "A listing",
        "Amid tables",
        "Styled caption",
        "cedar 3",
    ],
)
def test_this_is_in_both_files(report, text):
    assert report.shows(text) == (True, True)


@pytest.mark.parametrize(
    "text",
    [
        *["EXCLUDED", "SILENCED", "REMOVED", "HIDDEN", "PRIVATE", "muttered", "line500."],
        *["0.666666", "object at", "object>", "Styler", "Line2D", "FacetGrid", "[31m", "alt.Chart"],
    ],
)
def test_this_is_in_neither(report, text):
    assert report.shows(text) == (False, False)


def test_a_snapshot_gives_the_same_report(root, cli, tmp_path):
    cli(root, "snapshot")
    roots = root, with_only_the_snapshot(root, tmp_path / "clone")
    sides = [stitch(read_results(open_results(Project(each)))) for each in roots]
    for suffix in ("html", "pdf"):
        # A snapshot renames what Matplotlib names at random.
        whole, cut = (
            re.sub(r'"image/svg\+xml": \[.*?"\]', "", x.source(suffix).decode()) for x in sides
        )
        assert whole.split("cell_type") == cut.split("cell_type")


@pytest.mark.slow
@pytest.mark.parametrize("to", ["docx", "latex"])
def test_every_kind_of_output_goes_into_a_manuscript(root, cli, to):
    cli(root, "render", "--to", to)
    text = manuscript_text(root, to)
    wanted = ["SHUT", "9039.125", "Heavy", "Amid tables", "Styled caption", "cedar", "finish"]
    assert [words for words in wanted if words not in text] == []


def test_code_is_shown_where_its_options_say(report):
    for word in ("excluded", "codeless", "'removed", "inputless"):
        assert word not in report.code
    for word in ("silenced", "unrun", "'hidden", "in_both"):
        assert word in report.code
    assert ("in_both=1" in report.pdf, "summarised" in report.pdf) == (True, False)
    folds = {fold.summary.text: fold.text for fold in report.page.select("details.code-fold")}
    assert "summarised" in folds["Open me"]
    assert not any("in_both" in text for text in folds.values())


def test_tables_and_formulas_are_set_as_such(report):
    assert report.page.find("td", string="SHUT")
    assert report.page.select("#tbl-styled table td")
    assert report.page.select_one("math mfrac").text == "ψω"
    assert "𝜓" in report.pdf
    assert report.pdf.count("north") > 2 * report.html.count("north")
    assert report.page.select_one("img[alt*='line']")["alt"] == 'A "line".'


def test_what_is_left_out_is_named_with_its_cell(report):
    [line] = [line for line in report.said.splitlines() if "standard error" in line]
    assert "notebooks/a.ipynb, cell 22 (printed)" in line
    assert report.pdf.count("Thischartisinteractive") == 2
    assert "rainfall" in report.pdf
    assert ("Asoundis" in report.pdf, "Yourbrowser" in report.pdf) == (True, False)


def test_everything_in_the_pdf_is_on_its_page_and_in_proportion(report):
    ratios = []
    for page in pypdfium2.PdfDocument(report.folder / "report.pdf"):
        for piece in page.get_objects(max_depth=1):
            left, bottom, right, top = piece.get_bounds()
            assert 45 < left <= right < 550
            assert 20 < bottom <= top < 800
            if isinstance(piece, pypdfium2.PdfImage):
                width, height = piece.get_px_size()
                assert (right - left) / (top - bottom) == pytest.approx(width / height, rel=0.02)
                ratios.append((width / height, right - left))
    assert min(ratios)[0] < 0.15 < 8 < max(ratios)[0]
    assert any(1.5 < ratio < 2.5 and width < 200 for ratio, width in ratios)


def test_text_between_a_cells_figures_stays_between_them(report):
    first, second = report.page.select("#fig-between img")
    assert first.find_next("pre").text.strip() == second.find_previous("pre").text.strip()
    assert report.pdf.index("after1") < report.pdf.index("Both.") < report.pdf.index("after2")


def test_a_figure_has_the_width_and_the_side_that_its_options_give(report):
    assert report.page.select_one(".column-margin img[style*='20']")
    pictures = [
        piece.get_bounds()
        for page in pypdfium2.PdfDocument(report.folder / "report.pdf")
        for piece in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])
    ]
    left, _, right, _ = max(pictures)
    assert (right - left, right) == pytest.approx((93, 530), abs=6)


def test_charts_are_interactive_with_no_network(report, browser):
    page = browser.new_context(offline=True).new_page()
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.goto((report.folder / "report.html").as_uri())
    page.wait_for_selector(".vega-embed .marks")
    page.wait_for_function("document.querySelectorAll('.js-plotly-plot .bars').length == 2")
    page.locator("#fig-plotly .nsewdrag").hover(force=True)
    assert "3" in page.wait_for_selector("#fig-plotly .hovertext").text_content()
    assert ([url for url in requests if re.match("http", url)], errors) == ([], [])
    sizes = "[...document.images].map(x => [x.width / x.height, x.naturalWidth / x.naturalHeight])"
    for shown, natural in page.evaluate(sizes):
        assert shown == pytest.approx(natural, rel=0.05)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("fig-width: 3", "`fig-width` cannot work here. Set that in the code"),
        ("inculde: false", "The nearest valid name is 'include'"),
        ("echo: never", "`echo: never` cannot work"),
        ("fig-cap: Nothing drawn.", "needs the output of plt.show()"),
    ],
)
def test_an_option_that_cannot_work_is_a_fault(root, cli, option, message):
    edit_cell(root / "notebooks/b.ipynb", "last", "'final'", f"#| {option}\n'final'")
    [line] = [line for line in cli(root, "check", status=1).splitlines() if message in line]
    assert "notebooks/b.ipynb, cell 24 (last)" in line


def test_defaults_for_all_cells_come_from_quartos_settings(root, stitched):
    assert "summarised = 1" in stitched(root)
    edit_text(root / "_quarto.yml", "toc: true", "toc: true\nexecute: {echo: false}")
    assert ("summarised = 1" in stitched(root), "in_both" in stitched(root)) == (False, True)


@pytest.mark.parametrize(
    ("cell", "old", "new", "reason"),
    [
        ("last", "()", "();", "what cell last displays changed"),
        ("eval", "false", "true", "code changed in cell eval"),
        ("last", "'final'", "#| eval: false\n'final'", "code changed in cell last"),
    ],
)
def test_an_edit_that_changes_what_runs_or_shows_is_noticed(root, cli, cell, old, new, reason):
    edit_cell(root / "notebooks/b.ipynb", cell, old, new)
    assert reason in cli(root, "run", "--dry-run")


def test_what_cannot_be_shown_is_a_fault_that_names_its_cell(tmp_path, cli):
    raw = "display({{'{}': {{}}, 'text/plain': 'Thing(3)'}}, raw=True)".format
    cells = {
        "widget": (raw("application/vnd.jupyter.widget-view+json"), "needs a running kernel"),
        "script": ("Javascript('alert(1)')", "application/javascript cannot be shown"),
        "frame": ("IFrame('https://example.invalid/a', 9, 9)", "loads https://example.invalid/a"),
        "typed": ("Markdown(f'It scores *{0.9 + 0.03:.2f}*.')", "0.93 is typed"),
        "claim": ("""Markdown('[Big]{.claim if="toy.n > 9"}')""", "the claim “Big” is false"),
        "markup": ("step.record('toy.m', 3, 'Of {{< value toy.n >}}')", "printed as it is"),
        "record": ("step.record('toy.n', 3, f'Of {2 * 64}, above 0.75')", "0.75 is typed in the"),
    }
    sources = {"display": "from IPython.display import *"} | {k: x[0] for k, x in cells.items()}
    ledgerbook(root := toy_project(tmp_path, {"a": ({}, sources)}), "run")
    lines = cli(root, "check", status=1).splitlines()
    for name, (_, message) in cells.items():
        [line] = [line for line in lines if f"({name})" in line]
        assert message in line


@pytest.mark.parametrize("code", ["%no_such_magic", "x = 1\n%%time"])
def test_a_failed_magic_gives_its_own_error(tmp_path, code):
    said = ledgerbook(toy_project(tmp_path, {"a": ({}, {"magic": code})}), "run", status=1)
    assert ("UsageError" in said, "(magic)" in said, "memory" in said) == (True, True, False)


def test_lines_that_a_style_keeps_apart_stay_apart_in_the_pdf(report):
    lines = [" ".join(x.split()) for page in report.pages for x in page.extract_text().split("\n")]
    assert {"| ash| 3|", "| elm| 17|"} <= set(lines)
    assert report.shows("could not be shown") == (False, False)


def test_a_traceback_names_no_folder_of_this_machine(report):
    assert report.shows("site-packages") == (False, False)
    assert report.shows("pyplot.py") == (True, True)
