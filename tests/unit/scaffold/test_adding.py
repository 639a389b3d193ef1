"""What `add` makes of a notebook, and what it says of one."""

import nbformat
import pytest

from ledgerbook.project.suite import Project
from written import as_colab_saves, write_notebook


@pytest.fixture
def root(tmp_path, cli):
    cli(tmp_path, "init", "mine", "--blank")
    return tmp_path / "mine"


@pytest.fixture
def add(root, cli):
    def run(sources, *options, status=0, **how):
        as_colab_saves(root.parent / "my_notes.ipynb", sources, **how)
        return cli(root, "add", "../my_notes.ipynb", "--as", "new.step", *options, status=status)

    return run


def added(root):
    nbformat.validate(notebook := nbformat.read(root / "notebooks/new/step.ipynb", 4))
    return [cell.source for cell in notebook.cells]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["# A\n## B"], ["## A {#sec-new-step}\n### B"]),
        (["### A {#sec-own}", "##### B"], ["## A {#sec-own}", "### B"]),
        (["A\n===\n```\n# no heading\n```"], ["## A {#sec-new-step}\n```\n# no heading\n```"]),
        (["#**A**\nText"], ["## **A** {#sec-new-step}\nText"]),
        (["# A", "# B"], ["## My notes {#sec-new-step}", "### A", "### B"]),
        (["<h1>A</h1>"], ["## My notes {#sec-new-step}", "<h3>A</h3>"]),
        (["---\ntitle: T\n---", "## A"], ["---\ntitle: T\n---", "## T {#sec-new-step}", "### A"]),
    ],
)
def test_headings_move_under_the_studys(root, add, written, expected):
    add([f"md:{text}" for text in written])
    assert added(root) == expected


def test_the_suite_gains_the_step_and_keeps_its_comments(root, add):
    before = (root / "params/suite.yml").read_text()
    add(
        ['%pip install -qU "timm>=1" seaborn', "!pip install -r x.txt"],
        "--needs",
        "example.baseline",
    )
    assert added(root)[1:] == ['# %pip install -qU "timm>=1" seaborn', "# !pip install -r x.txt"]
    head, _, tail = before.partition("\n# Files")
    after = (root / "params/suite.yml").read_text()
    assert after.startswith(head + "  new:\n") and after.endswith(f"\n\n# Files{tail}")
    assert Project(root).suite.studies["new"].kaggle.pip == ["timm>=1", "seaborn"]
    assert Project(root).steps["new.step"].needs == ["example.baseline"]


def test_what_follows_an_installation_on_its_line_still_runs(root, add):
    add(["!pip install einops && unzip x.zip"])
    assert added(root)[1] == "# !pip install einops\n!unzip x.zip"


def test_a_notebook_of_format_3_is_upgraded(root, cli):
    cells = [nbformat.v3.new_heading_cell("Old", level=1), nbformat.v3.new_code_cell("1 + 1")]
    old = nbformat.v3.new_notebook(worksheets=[nbformat.v3.new_worksheet(cells=cells)])
    (root.parent / "old.ipynb").write_text(nbformat.v3.writes_json(old))
    cli(root, "add", "../old.ipynb", "--as", "new.step")
    assert added(root) == ["## Old {#sec-new-step}", "1 + 1"]


def test_a_papermill_notebook_keeps_its_literal_parameters(root, cli):
    write_notebook(
        root.parent / "a.ipynb", {"parameters": "n = 3\ntwice = 2 * n\nshape = (1,\n 2)"}
    )
    cli(root, "add", "../a.ipynb", "--as", "new.step")
    assert added(root)[1:] == ["n = 3", "twice = 2 * n\nshape = (1,\n 2)"]
    assert Project(root).steps["new.step"].defaults() == {"n": 3}


def test_all_that_keeps_it_from_running_is_said_at_once_and_nothing_is_written(root, add):
    cells = ["print 'a'", "from google.colab import drive", "x = input('Name')", "if x:", "!ls"]
    said = add(cells, status=2)
    assert [line[:8] for line in said.splitlines()[1:-1]] == [f"  cell {n}" for n in range(2, 6)]
    assert not (root / "notebooks/new").exists()
    assert "new" not in Project(root).suite.studies


def test_all_else_that_is_wrong_is_said_at_once(add):
    said = add(
        [
            "md:# A\nIt scores 0.93, says @nobody. [Up](#Lost)",
            "#| fig-width: 3\nimport absent_one, absent_two\nopen('/content/drive/a.csv')",
            "md:![](https://example.invalid/a.png)",
        ]
    )
    found = ["0.93 is typed", "@nobody", "#Lost", "fig-width", "'absent_one'", "'absent_two'"]
    found += ["/content/drive/a.csv is not on this machine", "example.invalid"]
    assert [text for text in found if text not in said] == []


@pytest.mark.parametrize(
    ("options", "how", "message"),
    [
        ([], {"kernel": "R"}, "only Python is run"),
        (["--executed"], {}, "no stored outputs"),
        (["--as", "example.baseline"], {}, "is a step already"),
        (["--as", "My study"], {}, "write STUDY.STEP"),
        (["--needs", "absent"], {}, "there is no such step"),
    ],
)
def test_what_can_be_no_step_is_refused(add, options, how, message):
    assert message in add(["1"], *options, status=2, **how)


def test_no_file_is_overwritten(root, add):
    (root / "notebooks/new").mkdir()
    (root / "notebooks/new/tidy.py").write_text("ours = 1")
    (root.parent / "tidy.py").write_text("theirs = 1")
    assert "tidy.py would be overwritten" in add(["import tidy"], status=2)
