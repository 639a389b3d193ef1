"""Stitching, rendering and checking, on a small project with awkward content."""

import re
import shutil
import sys

import pytest
from bs4 import BeautifulSoup
from pypdf import PdfReader

from helpers import call, edit_cell, edit_text, has_chinese_font, ledgerbook, toy_project
from ledgerbook.files import folder_digests
from ledgerbook.project.ledger import format_value
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project
from ledgerbook.report.audit import audit
from ledgerbook.report.quarto import get_quarto
from ledgerbook.report.stitch import stitch
from ledgerbook.runner.results import read_results

AWKWARD = [
    "<script>",
    "a|b",
    "$5 and $6",
    "@name",
    "{{< value x >}}",
    '*a* \\ "b" #c',
    "-- // ~",
    "é 中文 سلام" if has_chinese_font() else "é",
]
QUOTES = " ".join(f"({{{{< value toy.text_{index} >}}}})" for index in range(len(AWKWARD)))
TABLE = f"""#| label: tbl-long
#| tbl-cap: "A long table of {{{{< value toy.score >}}}}. {QUOTES}"
import pandas as pd
from ledgerbook.tables import table
table(pd.DataFrame({{"Name": {AWKWARD!r} + [f"row{{n}}" for n in range(120)], "Value": 0.5}}))"""
RECORD = f"""import sys
step.record("toy.score", 0.81, "A score")
for index, text in enumerate({AWKWARD!r}):
    step.record(f"toy.text_{{index}}", text, text)
print("printed {{{{< value x >}}}}")
print("a warning", file=sys.stderr)
print("WARNING: a log line")
print(__import__("os").getcwd() + "/file")"""
STEPS = {
    "a": (
        {},
        {
            "md": f"## First {{#sec-first}}\n\nIt is {{{{< value toy.score >}}}}(!). {QUOTES}",
            "record": RECORD,
            "table": TABLE,
            "md-end": "See @tbl-long and @sec-second, as before [@guo2017]. END",
        },
    ),
    "b": ({"needs": ["a"]}, {"md": "## Second {#sec-second}\n\nLater."}),
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = toy_project(tmp_path_factory.mktemp("toy"), STEPS)
    (root / "report/abstract.md").write_text(QUOTES)
    ledgerbook(root, "report")
    return root


@pytest.fixture
def root(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def stitched(root):
    return stitch(read_results(open_run(Project(root))))


def source(root):
    return "\n\n".join(part.text for part in stitched(root).parts)


def write(root, prose):
    edit_cell(root / "notebooks/a.ipynb", "md-end", "END", f"\n\n{prose}\n")


def output(root, suffix):
    return root / f"report/_output/laptop/report.{suffix}"


def test_any_text_stays_text_in_both_formats(finished):
    page = BeautifulSoup(output(finished, "html").read_text(), "html.parser")
    for place in (".abstract", "#sec-first > p", "#tbl-long figcaption"):
        links = page.select(f"{place} a.ledger-value")[-len(AWKWARD) :]
        assert [link.text for link in links] == [link["title"] for link in links] == AWKWARD
    assert [cell.text for cell in page.select("#tbl-long td:first-child")][
        : len(AWKWARD)
    ] == AWKWARD
    assert page.select_one(".cell-output pre").text == (
        "printed {{< value x >}}\nWARNING: a log line\nnotebooks/file"
    )
    assert len(page.find_all(string=re.compile("a warning"))) == 1  # in the code alone
    pdf = "".join(page.extract_text() for page in PdfReader(output(finished, "pdf")).pages)
    for text in AWKWARD:
        assert "".join(pdf.split()).count("".join(text.split())) >= 6, text
    if not has_chinese_font():
        pytest.skip("the rest passed, but other scripts need a Chinese font")


def test_plain_quarto_shows_a_prose_edit_and_executes_nothing(root, cli):
    notebook, before = root / "notebooks/a.ipynb", folder_digests(root / "runs")
    write(root, "Newly {{< value toy.score >}} written.")
    edit_cell(notebook, "table", "A long table", "A new caption")
    assert "older than the prose" in cli(root, "check", status=1)
    assert "0 executed" in cli(root, "run")

    quarto = [get_quarto().path, "render"]
    call(quarto, root, QUARTO_PYTHON=sys.executable)
    html = BeautifulSoup(output(root, "html").read_text(), "html.parser").text
    pdf = "".join(page.extract_text() for page in PdfReader(output(root, "pdf")).pages)
    for text in ("".join(html.split()), "".join(pdf.split())):
        assert "Newly0.810written." in text
        assert "Anewcaption" in text
    after = folder_digests(root / "runs")
    assert {name: x for name, x in after.items() if not name.startswith("_written")} == before
    assert "Check passed" in cli(root, "check")

    edit_cell(notebook, "md", "toy.score", "toy.scores")
    assert "no key 'toy.scores'" in call(quarto, root, 1, QUARTO_PYTHON=sys.executable)


def test_a_table_longer_than_a_page_is_not_overprinted(finished):
    places = {}
    for number, page in enumerate(PdfReader(output(finished, "pdf")).pages):

        def note(text, matrix, line, *_, number=number):
            if re.fullmatch(r"row\d+", text.strip()):
                places[text.strip()] = number, round(line[5] * matrix[3] + matrix[5])

        page.extract_text(visitor_text=note)
    assert len(set(places.values())) == 120
    assert all(50 < height < 800 for _, height in places.values())


@pytest.mark.parametrize(
    ("prose", "message"),
    [
        ("{{< value toy.scor >}}", "no key 'toy.scor'. The nearest valid name is 'toy.score'"),
        ("{{< valeu toy.score >}}", "no shortcode 'valeu'. The nearest valid name is 'value'"),
        ("{{< value toy.score interval >}}", "has no interval"),
        ("{{< value >}}", "write {{< value KEY >}}"),
        ("{{< value toy.score }}", "malformed"),
        ("{{ value toy.score }}", "malformed"),
        ("$x = {{< value toy.score >}}$", "in code or mathematics"),
        ("See @tbl-lng.", "@tbl-lng is no label or citation. The nearest valid name is 'tbl-long'"),
        ("As in [@nobody].", "@nobody is no label or citation"),
        ("See @sec-first [@guo2017].", "drops a citation"),
        ("## Again {#sec-first}", "the label sec-first is also in"),
        ("![A picture](absent.png)", "absent.png is not a file"),
        ('::: {.when if="toy.scor > 0"}\nx\n:::', "no key 'toy.scor'"),
        ('::: {.when if="toy.score > 0"}\nx', "not closed"),
        ("::: {.when}\nx\n:::", "needs a condition"),
        ('[x]{.when if="print(1)"}', "cannot hold `print(1)`"),
        ('[x]{.when if="toy.score >"}', "cannot read the condition"),
        ("""[x]{.when if="toy.score == 'high'"}""", "compares text with a number"),
        ('[x]{.when if="ran(tyo)"}', "nearest valid name is 'toy'"),
    ],
)
def test_a_fault_in_the_prose_fails_with_its_place(root, cli, prose, message):
    before = output(root, "html").read_bytes()
    write(root, prose)
    said = cli(root, "render", status=1)
    assert "notebooks/a.ipynb, cell 7 (md-end)" in said
    assert message in said
    assert output(root, "html").read_bytes() == before


def test_conditions_are_resolved_before_keys(root):
    write(
        root,
        '::: {.when if="ran(toy) and not toy.score < 0.5"}\nKEPT\n\n::: {.aside}\nINNER\n:::\n'
        '::: {.when if="toy.score == -1"}\n::: {.aside}\nGONE {{< value toy.absent >}}\n:::\n:::\n'
        ':::\n[SPAN [@guo2017]]{.when if="toy.score >= 0.81"} [GONE]{.when if="not ran(toy.b)"}\n'
        "<!-- GONE @nobody --> `@code` a@b.org\n\n```\n::: LITERAL\n```",
    )
    text = source(root)
    assert all(kept in text for kept in ("KEPT", "{.aside}\nINNER\n:::", "SPAN [@", "::: LITERAL"))
    assert "GONE" not in text
    assert ".when" not in text


def test_an_image_beside_the_notebook_is_carried_into_the_report(root):
    (root / "notebooks/sketch.svg").write_text("<svg/>")
    write(root, "![Of {{< value toy.score >}}](sketch.svg)")
    [name] = re.findall(r"\]\((\S+\.svg)\)", source(root))
    assert stitched(root).document.assets.files[name]() == b"<svg/>"


def test_a_notebook_cannot_override_the_title(root):
    edit_cell(root / "notebooks/b.ipynb", "md", "##", "---\ntitle: Usurper\n---\n\n##")
    assert "Usurper" not in source(root)


def test_stale_code_is_shown_as_it_ran_and_marked_with_its_dependants(root, cli):
    edit_cell(root / "notebooks/a.ipynb", "record", "0.81", "0.99")
    text = source(root)
    assert '"toy.score", 0.81' in text
    assert "0.99" not in text
    assert text.count("**Stale.**") == 3
    assert "toy.a is stale: code changed in cell record" in cli(root, "check", status=1)


def test_a_step_that_has_not_run_keeps_its_heading_and_says_so(root):
    shutil.rmtree(root / "runs/laptop/toy.b")
    text = source(root)
    assert "**Incomplete.**" in text
    assert "{#sec-second}" in text
    assert "Later." not in text


def test_a_study_that_has_not_run_is_left_out_and_the_report_says_so(root):
    other = "studies:\n  next:\n    title: Next\n    steps: {a: {notebook: b.ipynb}}"
    edit_text(root / "params/suite.yml", "studies:", other)
    assert "has no results, and is left out" in source(root)
    assert "#sec-next" not in source(root)


def test_check_finds_a_number_changed_in_the_html(root, cli):
    edit_text(output(root, "html"), ">0.810</a>", ">0.910</a>")
    assert "toy.score is shown as '0.910'" in cli(root, "check", status=1)


@pytest.mark.parametrize("suffix", ["html", "pdf"])
def test_the_audit_finds_a_file_that_disagrees_with_the_ledger(root, suffix):
    document = stitched(root)
    assert audit(output(root, suffix), document) == []
    document.results.ledger["toy.score"].text = "0.180"
    document.quotes[0] = ("toy.score", "0.180")
    problems = "\n".join(audit(output(root, suffix), document))
    assert "a quotation of toy.score does not read '0.180'" in problems
    assert "the ledger row of toy.score" in problems


def test_check_fails_on_a_truncated_pdf_and_a_release_needs_both_files(root, cli):
    assert "Check passed" in cli(root, "check", "--release")
    output(root, "pdf").write_bytes(output(root, "pdf").read_bytes()[:5000])
    assert "not a readable PDF" in cli(root, "check", status=1)
    output(root, "pdf").unlink()
    assert "agree with the HTML." in cli(root, "check")
    assert "report.pdf has not been rendered" in cli(root, "check", "--release", status=1)


def test_after_one_format_is_rendered_check_says_that_the_other_is_out_of_date(root, cli):
    write(root, "Newly written.")
    cli(root, "render", "--to", "html")
    assert "The PDF is out of date" in cli(root, "check")
    assert "report.pdf is older than the prose" in cli(root, "check", "--release", status=1)


@pytest.mark.parametrize(
    ("value", "style", "text"),
    [
        (8982, None, "8,982"),
        (0.81, None, "0.810"),
        (-0.25, ".1%", "−25.0%"),
        (-0.0001, "+.3f", "−0.0001"),
        (0.00004, ".1%", "0.004%"),
        (2.5e-9, None, "2.5e-09"),
        (-0.0, "+.3f", "0.000"),
        (True, None, "yes"),
        ("two\nlines", None, "two lines"),
    ],
)
def test_how_values_print(value, style, text):
    assert format_value(value, style) == text
