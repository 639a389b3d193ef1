"""`init --adopt` and `add`: which notebooks become steps, and what is said to stand in the way."""

import json

import pytest

from helpers import write_files
from ledgerbook.lab.saving import as_saved
from ledgerbook.project.other_machines import MOUNT_VARIABLE, mapped, without_setup
from ledgerbook.project.suite import Project
from ledgerbook.report.quarto_project import read_settings
from strangers import notebook

PLAIN = notebook("x = 1")


@pytest.fixture
def adopt(tmp_path, cli):
    root = tmp_path / "my-work"

    def run(files, *options, status=0):
        root.mkdir(exist_ok=True)
        write_files(root, files)
        return cli(root, "init", ".", "--adopt", *options, status=status)

    run.root = root
    run.steps = lambda: {name: step.file for name, step in Project(root).steps.items()}
    return run


def test_notebooks_go_by_name_and_then_by_the_files_that_they_hand_on(adopt):
    files = {
        "10_last.IPYNB": PLAIN,
        "1 Analysé.ipynb": notebook("path = DATA / 'clean.csv'", "rows = pd.read_csv(path)"),
        "2.ipynb": PLAIN,
        "3-clean.ipynb": notebook("rows.to_csv('data/clean.csv')"),
        "ledger/a.md": "---\njupytext:\n  text_representation:\n    format_name: myst\n---\n"
        "```{code-cell}\nx = 1\n```\n",
        "ledger/b.Rmd": "Text\n\n```{python}\nx = 1\n```\n",
        "ledger/old.ipynb": json.dumps(
            {
                "nbformat": 3,
                "nbformat_minor": 0,
                "metadata": {},
                "worksheets": [
                    {
                        "cells": [
                            {
                                "cell_type": "code",
                                "input": "x = 1",
                                "language": "python",
                                "outputs": [],
                            }
                        ]
                    }
                ],
            }
        ),
    }
    adopt(files)
    steps = Project(adopt.root).steps
    assert list(steps) == [
        *(f"my_work.{name}" for name in ("clean", "analyse", "notebook_2", "last")),
        *(f"ledger_2.{name}" for name in ("a", "b", "old")),
    ]
    assert steps["my_work.analyse"].needs == ["my_work.clean"]
    assert [steps[f"ledger_2.{name}"].sources() for name in ("a", "b", "old")] == [["x = 1"]] * 3
    assert read_settings(adopt.root)["title"] == "My work"


def test_what_is_no_chapter_is_left_out_with_its_reason(adopt):
    others = [".ipynb_checkpoints/a.ipynb", "env/lib/a.ipynb", "env/pyvenv.cfg", "shared.ipynb"]
    files = dict.fromkeys(others, PLAIN) | {
        "a.ipynb": notebook("%run shared.ipynb\nimport cells"),
        "a.py": "# %%\nx = 1",
        "cells.py": "# %%\nx = 1",
        "module.py": "x = 1",
        "Untitled.ipynb": notebook(""),
        "merged.ipynb": "<<<<<<< HEAD",
        "r.ipynb": notebook(("x <- 1", "1"), kernelspec={"language": "R"}),
    }
    said = adopt(files)
    assert adopt.steps() == {"my_work.a": "a.ipynb", "my_work.r": "r.ipynb"}
    assert Project(adopt.root).steps["my_work.r"].executed
    reasons = "is paired with", "a.ipynb runs it", "a.ipynb imports it", "is empty", "merge markers"
    assert [text for text in reasons if text not in said] == []


def test_every_obstacle_is_listed_at_once_with_one_line_for_pip(adopt):
    said = adopt(
        {
            "a.ipynb": notebook(
                "!pip install absent-one==2.0",
                "import sys\nsys.path.append('code')\nimport absent_one",
                "import mine\ntry:\n    import optional\nexcept ImportError:\n    pass",
                "name = input('Who?')\n!absent-program --now\nopen('lost.csv')",
            ),
            "b.ipynb": notebook("import bayes_opt", "print 'old'", "open('/home/else/x/y.csv')"),
            "code/mine.py": "import absent_two",
        }
    )
    assert "pip install absent-one==2.0 absent-two bayesian-optimization\n" in said
    listed = (
        "input()",
        "may_fail: [absent-program]",
        "lost.csv",
        "SyntaxError",
        "/home/else/x/y.csv",
    )
    assert [text for text in listed if text not in said] == []
    assert Project(adopt.root).suite.studies["my_work"].kaggle.pip == ["absent-one==2.0"]


@pytest.mark.parametrize(
    ("code", "proposal", "result"),
    [
        ("'/kaggle/input/sea/train.csv'", "/kaggle/input/sea=data/raw", "'../data/raw/train.csv'"),
        ("'../input/sea/train.csv'", "../input/sea=data/raw", "'../data/raw/train.csv'"),
        ("'/Users/else/p/data/raw/train.csv'", "/Users/else/p=.", "'../data/raw/train.csv'"),
        (r"r'C:\Users\else\raw\train.csv'", "C:/Users/else=data", "r'../data/raw/train.csv'"),
        (r"'D:\\raw\\train.csv'", "D:/raw=data/raw", "'../data/raw/train.csv'"),
        ("'/kaggle/input/sea' + '/train.csv'", "/kaggle/input/sea=data/raw", "'../data/raw' + '/"),
        ("'/kaggle/working/out.csv'", "/kaggle/working=code", "'./out.csv'"),
    ],
)
def test_the_proposed_map_leads_to_the_file(adopt, code, proposal, result):
    files = {"code/a.ipynb": notebook(f"pd.read_csv({code})"), "data/raw/train.csv": ""}
    assert f"--adopt --map {proposal}\n" in adopt(files)
    before = Project(adopt.root).steps["code.a"].code()
    assert "another machine" not in adopt({}, "--map", proposal)
    step = Project(adopt.root).steps["code.a"]
    assert result in step.executed_code(step.notebook.cells[0].source)
    assert step.code() != before


def test_on_kaggle_its_own_paths_stay_and_the_result_is_fresh_here(adopt, monkeypatch):
    code = "a, b = '/kaggle/input/sea/a.csv', '/content/b.csv'"
    adopt(
        {"a.ipynb": notebook(code), "data/a": ""},
        *(f"--map={x}=data" for x in ("/kaggle/input/sea", "/content")),
    )
    here = Project(adopt.root).steps["my_work.a"]
    digests = here.code()
    assert here.executed_code(code) == "a, b = 'data/a.csv', 'data/b.csv'"
    monkeypatch.setenv(MOUNT_VARIABLE, "/kaggle/input")
    there = Project(adopt.root).steps["my_work.a"]
    assert there.executed_code(code) == "a, b = '/kaggle/input/sea/a.csv', 'data/b.csv'"
    assert there.code() == digests


def test_a_map_takes_only_whole_paths_and_the_longest():
    code = "'/content/a' '/contents' 'https://x.invalid/content/a' '/content/drive/b' 'x/content'"
    expected = "'1/a' '/contents' 'https://x.invalid/content/a' '2/b' 'x/content'"
    assert mapped(code, {"/content": "1", "/content/drive": "2"}) == expected


def test_code_that_finds_out_where_it_runs_is_left_alone():
    probe = "try:\n    from google.colab import drive\n    drive.mount('/c')\nexcept: pass"
    assert without_setup(probe) == (probe, [])
    assert without_setup("if x:\n    %pip install a\npip install b")[1] == [
        "%pip install a",
        "pip install b",
    ]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"a.py": "x = 1"}, [], "holds no notebook"),
        ({"a.ipynb": PLAIN, "params/full.yml": ""}, [], "needs the name"),
        ({"a.ipynb": PLAIN}, ["--map", "/content"], "write FROM=TO"),
        ({"a.ipynb": PLAIN}, ["--map", "/content=absent"], "there is no absent"),
        ({"a.ipynb": PLAIN}, ["--blank"], "Leave --blank and --data out"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(adopt, files, options, message):
    assert message in adopt(files, *options, status=2)
    assert sum(path.is_file() for path in adopt.root.rglob("*")) == len(files)


def test_a_projects_own_quarto_settings_and_attributes_stay(adopt):
    own = {"_quarto.yml": "project: {type: book}", ".gitattributes": "*.csv binary\n"}
    adopt(own | {"a.ipynb": PLAIN, "README.rst": "A title\n=======\n"})
    assert {name: (adopt.root / name).read_text() for name in own} == own
    assert read_settings(adopt.root)["title"] == "A title"


def test_an_added_notebook_stays_in_place_and_keeps_its_outputs(adopt, cli):
    adopt({"a.ipynb": PLAIN})
    text = notebook(("print(1)", "1"), "a = len('x')")
    text = text.replace('"metadata": {}', '"metadata": {"tags": ["parameters"]}', 2)
    write_files(adopt.root, {"notebooks/b.ipynb": text})
    cli(adopt.root, "add", "notebooks/b.ipynb", "--as", "more.b")
    cli(adopt.root, "strip")
    step = Project(adopt.root).steps["more.b"]
    assert (step.file, step.path.read_text(), step.parameters) == ("notebooks/b.ipynb", text, {})
    assert as_saved(json.loads(text), step.path) == json.loads(text)
