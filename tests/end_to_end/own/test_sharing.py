"""What `init` sets up for git and for GitHub."""

import os
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from helpers import REPOSITORY, call, commit_all, edit_text, git, ledgerbook, without

NOTEBOOK = "notebooks/example/baseline.ipynb"
WORKFLOW = ".github/workflows/report.yml"


@pytest.fixture
def root(tmp_path, cli):
    cli(tmp_path, "init", "paper", "--blank")
    commit_all(tmp_path / "paper")
    return tmp_path / "paper"


def run_step(root, name, programs, status=0, **variables):
    """As GitHub's runner does."""
    steps = yaml.safe_load((root / WORKFLOW).read_text())["jobs"]["check"]["steps"]
    [script] = [step["run"] for step in steps if step.get("name") == name]
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    return call(["bash", "-ec", script], root, status, PATH=path, **variables)


def test_git_shows_a_notebooks_edit_by_cell(root):
    edit_text(root / NOTEBOOK, '"## ', '"## A new heading: ')
    said = git(root, "diff")
    assert "modified /cells/0/source" in said
    assert '\\n",' not in said


def test_without_nbdime_git_still_works_and_init_says_how_to_get_it(tmp_path):
    said = ledgerbook(tmp_path, "init", "paper", "--blank", **without(tmp_path, "nbdime"))
    assert "nbdime config-git --enable" in said
    assert "nbdime" not in (tmp_path / "paper/.git/config").read_text()


def test_init_in_a_repository_keeps_it_and_its_files(tmp_path, cli):
    git(tmp_path, "init")
    (tmp_path / "paper").mkdir()
    (tmp_path / "paper/.gitattributes").write_text("*.png binary\n")
    assert "Added to .gitattributes" in cli(tmp_path, "init", "paper", "--blank")
    assert (tmp_path / "paper/.gitattributes").read_text().startswith("*.png binary\n* -text\n")
    assert "jupyternotebook" in git(tmp_path, "check-attr", "diff", "paper/notebooks/a.ipynb")
    assert not (tmp_path / "paper/.git").exists()


def test_the_workflow_passes_actionlint(root):
    beside_python = shutil.which("actionlint", path=Path(sys.executable).parent)
    if not (program := beside_python or shutil.which("actionlint")):
        pytest.skip("needs actionlint: run `python tests/tools.py`")
    assert call([program, WORKFLOW], root) == ""
    edit_text(root / WORKFLOW, "needs: check", "needs: other")
    assert "other" in call([program, WORKFLOW], root, status=1)


def test_the_workflow_says_what_it_lacks_and_publishes_only_when_asked(root):
    programs = Path(sys.executable).parent
    assert "where ledgerbook comes from" in run_step(root, "Install", programs, status=1)
    assert "There is no snapshot" in run_step(root, "Check", programs, status=1)
    jobs = yaml.safe_load((root / WORKFLOW).read_text())["jobs"]
    gather, upload = jobs["check"]["steps"][-2:]
    assert gather["if"].startswith("vars.PUBLISH_RUN != '' && ")
    assert "||" not in gather["if"]
    assert upload["if"] == "steps.site.outcome == 'success'"
    assert jobs["publish"]["if"] == "needs.check.outputs.publishes == 'true'"


@pytest.mark.slow
def test_the_workflows_commands_check_a_clone_with_only_the_core(root, tmp_path, cli):
    call(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", "vendor", REPOSITORY], root
    )
    [wheel] = root.glob("vendor/*.whl")
    with (root / ".github/requirements.txt").open("a") as file:
        file.write(f"./vendor/{wheel.name}\n")
    cli(root, "run")
    cli(root, "snapshot")
    commit_all(root)
    git(tmp_path, "clone", "--quiet", root, clone := tmp_path / "clone")
    call([sys.executable, "-m", "venv", "environment"], tmp_path)
    programs = tmp_path / "environment/bin"
    alone = {"PYTHONPATH": "", "PIP_CONSTRAINT": str(REPOSITORY / "constraints.txt")}

    run_step(clone, "Install", programs, **alone)
    assert "Check passed" in run_step(clone, "Check", programs, **alone)
    run_step(clone, "Gather the page", programs, PUBLISH_RUN="laptop")
    assert [path.name for path in (clone / "_site").iterdir()] == ["index.html"]
    for name in ("share/jupyter/labextensions/ledgerbook-lab/package.json", "etc/jupyter"):
        assert (programs.parent / name).exists()

    edit_text(next(clone.glob("results/laptop/*/values.json")), '"value": ', '"value": -')
    assert "was changed" in run_step(clone, "Check", programs, status=1, **alone)
