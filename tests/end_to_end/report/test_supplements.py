"""Supplementary tables and figures, with and without a place in the PDF."""

import docx
import pytest

from helpers import edit_text, ledgerbook, toy_project
from reading import Report, squeezed

TABLE = """#| label: tbl-{0}
#| supplement: {1}
#| tbl-cap: The {0} rows.
lb.table(pd.DataFrame({{"Name": ["{0}-cell"]}}))"""
CELLS = {
    "md": "## A {#sec-a}\n\nSee @tbl-main, [@tbl-second] and @Fig-more, and not `@tbl-first`.",
    "more-imports": "import pandas as pd\nimport ledgerbook as lb",
    "first": TABLE.format("first", "true"),
    "main": TABLE.format("main", "false"),
    "second": TABLE.format("second", "true"),
    "more": "#| label: fig-more\n#| supplement: true\n#| fig-cap: Up.\nlb.canvas().plot([1, 3]);",
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = toy_project(tmp_path_factory.mktemp("toy"), {"a": ({}, CELLS)})
    edit_text(root / "params/suite.yml", "- ledger.md", "- supplements.md\n  - ledger.md")
    assert "Check passed" in ledgerbook(root, "report")
    return root


def test_supplements_are_numbered_apart_and_can_be_referred_to(root):
    report = Report(root)
    assert report.shows("See Table 1, Table S2 and Figure S1, and not @tbl-first") == (True, True)
    assert report.page.select_one("#sec-a details#tbl-second table")
    assert report.page.select_one("#sec-supplements a[href='#fig-more']")
    order = ["main-cell", "Appendix A", "Table S1: The first rows", "first-cell", "second-cell"]
    places = [report.pdf.index(squeezed(text)) for text in order]
    assert places == sorted(places)
    assert [file.name for file in (report.folder / "figures").iterdir()] == ["fig-more.svg"]


def test_a_manuscript_has_them_too(root):
    ledgerbook(root, "render", "--to", "docx")
    document = docx.Document(Report(root).folder / "report.docx")
    assert "second-cell" in {row.cells[0].text for table in document.tables for row in table.rows}
    assert len(document.inline_shapes) == 1


def test_without_their_place_a_reference_says_how_to_make_one(root, cli):
    edit_text(root / "report/supplements.md", "{{< supplements >}}", "None.")
    try:
        assert "{{< supplements >}}" in cli(root, "render", status=1)
    finally:
        edit_text(root / "report/supplements.md", "None.", "{{< supplements >}}")
