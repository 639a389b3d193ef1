"""Parameters, profiles and the suite: every mistake is refused before a kernel starts."""

import pytest

from helpers import copy_project, edit_cell, edit_text
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project


@pytest.fixture
def root(tmp_path):
    return copy_project(tmp_path)


def parameters(root, step, *arguments, **options):
    project = Project(root)
    return open_run(project, *arguments, **options).parameters(project.steps[step])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--set tie_margn=0.1", "nearest valid name is 'tie_margin'"),
        ("--set topics.tuning.layout=[[1],[2]]", "'topics.tuning.layouts'"),
        ("--set max_epochs=many", "max_epochs cannot be 'many': input should be a valid integer"),
        ("--set max_epochs=2.5", "valid integer"),
        ("--set max_epochs=true", "valid integer"),
        ("--set max_epochs=1:30", "valid integer"),
        ("--set max_epochs=0", "greater than or equal to 1. The default is 30"),
        ("--set max_epochs=", "cannot be None"),
        ("--set tie_margin=.nan", "finite"),
        ("--set seeds=7", "valid list"),
        ("--set seeds=[7]", "at least 2"),
        ("--set seeds=[7,7]", "must all differ"),
        ("--set seeds=[7,", "not valid YAML"),
        ("--set dropout_rates=[0,1]", "at 1, input should be less than 1"),
        ("--set max_epochs", "KEY=VALUE"),
        ("-p smok", "nearest valid name is 'smoke'"),
        ("--run ../outside", "cannot name a run"),
        ("--run _store", "cannot name a run"),
        ("topics.tunning", "nearest valid name is 'topics.tuning'"),
    ],
)
def test_a_bad_command_is_refused_and_writes_nothing(root, cli, arguments, message):
    assert message in cli(root, "run", *arguments.split(), status=2)
    assert not (root / "runs").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sets: {}", "unknown field 'sets'. The nearest valid name is 'set'"),
        ("data: fake", "'generated', 'auto' or 'real'"),
        ("set:\n  max_epoch: 3", "nearest valid name is 'max_epochs'"),
        ("set:\n  seed: 1\n  seed: 2", 'line 3: not valid YAML: found duplicate key "seed"'),
        ("set:\n\tseed: 1", "line 2"),
        ("- a list", "valid dictionary"),
    ],
)
def test_a_bad_profile_is_refused(root, cli, text, message):
    (root / "mine.yml").write_text(text)
    output = cli(root, "run", "-p", "mine.yml", status=2)
    assert message in output
    assert "mine.yml" in output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_profile_reads_as_people_mean_it(root, encoding):
    text = "set:\r\n  min_delta: 2e-5\r\n  seed: 010\r\n  batch_size: 1_024\r\n"
    (root / "params/mine.yml").write_bytes(text.encode(encoding))
    found = parameters(root, "topics.baselines", "mine")
    assert (found["min_delta"], found["seed"], found["batch_size"]) == (2e-5, 10, 1024)


def test_a_narrower_key_wins_and_the_command_line_beats_the_profile(root):
    (root / "params/mine.yml").write_text("set: {topics.final.n_resamples: 5, n_resamples: 9}")
    assert parameters(root, "topics.final", "mine")["n_resamples"] == 5
    assert parameters(root, "topics.baselines", "mine")["n_resamples"] == 9
    assert parameters(root, "topics.final", "mine", None, ["n_resamples=7"])["n_resamples"] == 7


def test_a_run_remembers_its_profile_and_overrides(root):
    (root / "mine.yml").write_text("set: {seed: 5}")
    open_run(Project(root), str(root / "mine.yml"), "a", ["patience=2"]).remember()
    (root / "mine.yml").unlink()
    found = parameters(root, "topics.baselines", name="a")
    assert (found["seed"], found["patience"]) == (5, 2)
    assert parameters(root, "topics.baselines", name="a", reset=True)["patience"] == 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tie_margin: Margin = 1 / 200", "Keep literals here"),
        ("tie_margin: Margn = 0.005", "nearest valid name is 'Margin'"),
        ("tie_margin: Margin = -1", "greater than or equal to 0"),
        ("tie_margin = (1, 2)", "lists in place of tuples"),
        ("tie_margin = = 1", "line 1"),
        ("import os", "name: type = literal"),
    ],
)
def test_a_bad_parameters_cell_is_refused(root, cli, line, message):
    notebook = root / "notebooks/topics/02-measures.ipynb"
    edit_cell(notebook, "parameters", "tie_margin: Margin = 0.005", line)
    output = cli(root, "run", status=2)
    assert "02-measures.ipynb, cell 3 (parameters)" in output
    assert message in output


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("params/suite.yml", "[protocol]", "[protokol]", "'topics.protocol'"),
        ("params/suite.yml", "needs: [data]", "needs: [final]", "steps need each other"),
        ("params/suite.yml", "needs: [data]", "need: [data]", "nearest valid name is 'needs'"),
        ("params/suite.yml", "02-measures", "absent", "Cannot read"),
        ("notebooks/topics/02-measures.ipynb", "{", "<<<<<<< HEAD\n{", "merge markers"),
    ],
)
def test_a_broken_project_is_refused(root, cli, file, old, new, message):
    edit_text(root / file, old, new)
    assert message in cli(root, "run", status=2)


def test_commands_find_the_project_from_below_and_say_when_there_is_none(root, cli):
    assert "would run" in cli(root / "notebooks/topics", "run", "--dry-run")
    (root / "_quarto.yml").unlink()
    assert "No _quarto.yml" in cli(root, "run", status=2)


@pytest.mark.parametrize("command", ["render", "check", "values"])
def test_a_run_without_results_says_how_to_make_them(root, cli, command):
    assert "`ledgerbook run --run new`" in cli(root, command, "--run", "new", status=2)
    assert not (root / "runs").exists()
