"""A paper in Markdown, which takes figures and tables from the notebooks."""

import shutil

import pytest

from helpers import edit_cell, edit_text, ledgerbook, toy_project
from reading import Report

CELLS = {
    "md": "## Working notes {#sec-notes}\n\nA gain of {{< value toy.gain >}}, in @fig-line.",
    "record": "import pandas as pd, ledgerbook as lb\nstep.record('toy.gain', 0.125, 'Gain')\n"
    "step.record('toy.cost', 0.375, 'Loss')",
    "line": "#| label: fig-line\n#| fig-cap: Of {{< value toy.gain >}}.\n"
    "print('Chatter')\nlb.canvas().plot([1, 2]);",
    "table": "#| label: tbl-rows\n#| tbl-cap: Rows.\n#| supplement: true\n"
    "lb.table(pd.DataFrame({'Tree': ['oak']}))",
    "other": "#| label: tbl-other\n#| tbl-cap: Of {{< value toy.cost >}}, as in @sec-notes.\n"
    "lb.table(pd.DataFrame({'Tree': ['hornbeam']}))",
}
TEXT = """# Findings

See @fig-line and @tbl-rows. Write `{{< embed fig-x >}}`.

{{< embed fig-line >}}

Between them.

{{< embed tbl-rows >}}

[{{< embed tbl-other >}}]{.when if="toy.gain > 1"}
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = toy_project(tmp_path_factory.mktemp("toy"), {"a": ({}, CELLS)})
    (root / "report/text.md").write_text(TEXT)
    (root / "report/end.md").write_text("# Conclusion\n")
    outline = "  chapters: text\n  before: [text.md]\n  after:\n  - end.md\n"
    edit_text(root / "params/suite.yml", "  before: []\n  after:\n", outline)
    ledgerbook(root, "run")
    return root


@pytest.fixture
def root(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


@pytest.mark.parametrize(
    ("chapters", "rest"),
    [
        ("text", ["Workingnotes", "Chatter", "hornbeam", "Conclusion"]),
        ("supplement", ["Conclusion", "Supplement:Toy", "Workingnotes", "Chatter", "hornbeam"]),
        ("none", ["Conclusion"]),
    ],
)
def test_floats_stand_where_they_are_embedded_and_chapters_where_the_suite_says(
    root, cli, chapters, rest
):
    edit_text(root / "params/suite.yml", "chapters: text", f"chapters: {chapters}")
    cli(root, "render")
    assert "quotations agree with the HTML and the PDF" in cli(root, "check")
    report = Report(root)
    order = ["SeeFigure1andTable1", "Figure1:Of0.125", "Betweenthem", "oak", *rest, "valueledger"]
    for text in (report.html, report.pdf):
        assert [text.count(words) for words in order] == [1] * len(order)
        assert sorted(order, key=text.index) == order
        assert ("Chatter" in text, "hornbeam" in text) == (chapters != "none",) * 2
    assert report.page.select_one("#fig-line a[href='#value-toy.gain']").text == "0.125"
    assert report.page.find(id="value-toy.gain")
    assert ("hornbeam" in str(report.page)) == (chapters != "none")


def test_prose_that_is_left_out_is_not_checked_and_its_floats_are_still_exported(root, cli):
    edit_text(root / "params/suite.yml", "chapters: text", "chapters: none")
    edit_cell(root / "notebooks/a.ipynb", "md", "A gain", "0.5 {{< value toy.gone >}}")
    cli(root, "export", "paper")
    assert "hornbeam" in (root / "paper/tables/tbl-other.tex").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("embed tbl-rows", "embed tbl-row", "The nearest valid name is 'tbl-rows'"),
        ("embed tbl-rows", "embed fig-line", "report/text.md has embedded it already"),
        ("embed tbl-rows", "embed", "nothing cannot be embedded"),
        ("Between", "@tbl-other", "Place it with {{< embed tbl-other >}}"),
    ],
)
def test_a_wrong_label_is_named_with_its_fix(root, cli, old, new, message):
    edit_text(root / "params/suite.yml", "chapters: text", "chapters: none")
    edit_text(root / "report/text.md", old, new)
    assert message in cli(root, "render", status=1)


def test_a_notebook_cannot_embed(root, cli):
    edit_cell(root / "notebooks/a.ipynb", "md", "A gain", "{{< embed tbl-other >}}")
    assert "works only in a file under report/" in cli(root, "render", status=1)
