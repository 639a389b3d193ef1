"""What is found in a notebook before it runs, and what a grid makes of the suite."""

import pytest

from helpers import toy_project
from ledgerbook.errors import InputError
from ledgerbook.project import own_metrics
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project
from ledgerbook.runner.preflight import require_runnable


def test_every_sure_failure_is_said_before_any_step_runs(tmp_path, cli):
    steps = {
        "a": ({}, {"one": "import absent_one", "two": "x = (", "start": "step = start('toy.c')"}),
        "b": ({}, {"three": "from absent_two.part import name"}),
    }
    said = cli(toy_project(tmp_path, steps), "run", status=2)
    found = ["(one): there is no module 'absent_one'", "(two): SyntaxError", "'absent_two'"]
    assert [x for x in (*found, 'Call start("toy.a")') if x not in said] == []
    assert not list(tmp_path.glob("runs/laptop/toy*"))


@pytest.mark.parametrize(
    "code",
    [
        "import sys; sys.path.append('x')\nimport absent",
        "%pip install absent\nimport absent",
        "try:\n    import absent\nexcept ImportError:\n    pass",
        "#| error: true\nimport absent; 1 +",
        "#| label: a\n%%bash\nif true; then ls; fi",
        "files = !ls\nlen?",
        "import asyncio\nawait asyncio.sleep(0)",
        "ls -la /tmp/*",
        "pip install absent",
    ],
)
def test_what_may_run_is_let_through(tmp_path, code):
    require_runnable(Project(toy_project(tmp_path, {"a": ({}, {"cell": code})})).with_needs())


@pytest.mark.parametrize(
    ("code", "is_used"),
    [
        ("print(f'{rate}')", True),
        ("rate = rate / 2", True),
        ("rate *= 2", True),
        ("!echo {rate}", True),
        ("settings = dict(globals())", True),
        ("def f(rate):\n    pass\nprint(2 * rate)", True),
        ("fit(rate=0.1)  # rate", False),
        ("rate = 0.1\nprint(rate)", False),
    ],
)
def test_a_setting_counts_as_used_only_if_the_code_may_read_it(tmp_path, cli, code, is_used):
    root = toy_project(tmp_path, {"a": ({}, {"parameters": "rate = 1.0", "cell": code})})
    assert ("never uses" not in cli(root, "run", "--dry-run", "--set", "rate=2")) == is_used


def swept(root, **entry):
    cells = {"parameters": "rate = 1.0\nname = 'a'\nepochs = 1", "md": "%rate% {#sec-x-%rate%}"}
    return Project(toy_project(root, {"a": (entry, cells), "b": ({"needs": ["a"]}, {})}))


def test_a_grid_makes_an_arm_of_each_combination(tmp_path):
    project = swept(tmp_path, grid={"name": ["x/Y", "z"], "rate": [1, 2e-5]})
    arms = ["toy.a_x_y_1", "toy.a_x_y_2e_05", "toy.a_z_1", "toy.a_z_2e_05"]
    assert project.steps["toy.b"].needs == [x.name for x in project.with_needs(["toy.a"])] == arms
    run = open_run(project, assignments=["toy.a_z_1.epochs=3", "toy.a.epochs=2"])
    assert [run.parameters(project.steps[name])["epochs"] for name in arms] == [2, 2, 3, 2]
    assert project.steps[arms[1]].notebook.cells[-1].source == "[2e-05]{.literal} {#sec-x-2e_05}"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"grid": {"name": ["a-b", "a_b"]}}, "would both be toy.a_a_b"),
        ({"grid": {"rate": []}}, "at least 1 item"),
        ({"grid": {"rate": ["fast"]}}, "rate cannot be 'fast'"),
        ({"grid": {"rates": [1]}}, "The nearest valid name is 'rate'"),
        ({"grid": {"rate": [1]}, "arm": {"rate": 2}}, "both its arm and its grid"),
    ],
)
def test_a_wrong_grid_is_refused(tmp_path, entry, message):
    with pytest.raises(InputError, match=message):
        [step.defaults() for step in swept(tmp_path, **entry).steps.values()]


@pytest.mark.parametrize("name", ["os:system", "../outside.py:f", "runs/laptop/toy.a/x.py:f"])
def test_an_archive_can_name_no_metric_outside_the_projects_own_code(tmp_path, name):
    project = swept(tmp_path / "project")
    for path in (tmp_path / "outside.py", project.root / "runs/laptop/toy.a/x.py"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("f = 1")
    with pytest.raises(InputError, match="is not a file of the project"):
        own_metrics.load(name, open_run(project, name="other"), project.steps["toy.a"])
