"""What runs again and why, and what a failure leaves behind, on a project of two quick steps."""

import json
import shutil

import nbformat
import pydantic
import pytest

from helpers import edit_cell, edit_text, executed, ledgerbook, toy_project, values

STEPS = {
    "a": (
        {},
        {
            "parameters": "size: Budget[Count] = 3\nnote: str = 'x'\nflag: bool = True",
            "md": "# A",
            "work": "import mine\nstep.save('size', mine.double(size))  # twice",
            "record": "step.record('toy.note', f'{note} {flag}', 'A note')",
        },
    ),
    "b": (
        {"needs": ["a"]},
        {"work": "step.record('toy.size', step.load('toy.a', 'size'), 'Size')"},
    ),
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = toy_project(tmp_path_factory.mktemp("toy"), STEPS)
    (root / "notebooks/mine.py").write_text("def double(x):\n    return 2 * x\n")
    # A kernel called python3 that is not this interpreter must not be used.
    (root / "jupyter/kernels/python3").mkdir(parents=True)
    spec = {"argv": ["false"], "language": "python", "display_name": "Broken"}
    (root / "jupyter/kernels/python3/kernel.json").write_text(json.dumps(spec))
    assert executed(ledgerbook(root, "run", JUPYTER_PATH=str(root / "jupyter"))) == [
        "toy.a",
        "toy.b",
    ]
    return root


@pytest.fixture
def root(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved", copy_function=shutil.copy)


def test_prose_comments_layout_and_location_do_not_count(root, cli):
    edit_cell(root / "notebooks/a.ipynb", "md", "# A", "# Another title")
    edit_cell(root / "notebooks/a.ipynb", "work", "(size))  # twice", "(\n  size\n))  # doubled")
    edit_text(root / "notebooks/mine.py", "    return", '    """Twice."""\n    return')
    assert "0 executed, 2 fresh" in cli(root, "run")


def test_a_change_reruns_only_what_it_reaches(root, cli):
    plan = cli(root, "run", "--set", "note=y", "--dry-run")
    assert "toy.a  would run   note changed from 'x' to 'y'" in plan
    assert "toy.b  may run" in plan
    assert "0 of 2 steps would run" in cli(root, "run", "--dry-run")

    assert executed(cli(root, "run", "--set", "note=y", "--set", "flag=false")) == ["toy.a"]
    output = cli(root, "run", "--set", "size=2")
    assert "toy.b: toy.a changed size.json" in output
    ledger = values(root)
    assert (ledger["toy.note"]["value"], ledger["toy.size"]["value"]) == ("y False", 4)
    assert ledger["toy.size"]["status"] == ["reduced"]


def test_force_executes_the_named_step_alone_and_a_dry_run_says_how_long_it_took(root, cli):
    manifest = root / "runs/laptop/toy.b/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"seconds": 7200}))
    plan = cli(root, "run", "toy.b", "--force", "--dry-run")
    assert "toy.b  would run   forced (took 2.0 h last time)" in plan
    assert executed(cli(root, "run", "toy.b", "--force")) == ["toy.b"]


def test_every_imported_package_is_recorded_and_none_is_a_reason_to_run(root, cli):
    manifest = root / "runs/laptop/toy.a/manifest.json"
    assert json.loads(manifest.read_text())["trace"]["packages"]["pydantic"] == pydantic.VERSION
    edit_text(manifest, f'"pydantic": "{pydantic.VERSION}"', '"pydantic": "0.1"')
    assert "0 executed, 2 fresh" in cli(root, "run")


def test_text_stays_text_where_a_parameter_is_text(root, cli):
    for text in ("007", "no", "a: b", "1e3"):
        assert f"to '{text}'" in cli(root, "run", "--dry-run", "--set", f"note={text}")


def test_imported_code_counts_and_staleness_passes_downstream(root, cli):
    edit_text(root / "notebooks/mine.py", "2 * x", "x + x")
    assert "notebooks/mine.py changed" in cli(root, "run", "--dry-run")
    assert [entry["status"] for entry in values(root).values()] == [["stale"], ["stale"]]


def test_a_cell_that_is_now_skipped_counts_as_a_change(root, cli):
    notebook = nbformat.read(root / "notebooks/a.ipynb", 4)
    notebook.cells[-1].metadata.tags = ["skip-execution"]
    nbformat.write(notebook, root / "notebooks/a.ipynb")
    assert "code changed in cell record" in cli(root, "run", "--dry-run")


def test_a_changed_result_file_is_refused_and_made_again(root, cli):
    edit_text(root / "runs/laptop/toy.b/values.json", '"6"', '"7"')
    assert "values.json is missing or was changed" in cli(root, "values", status=1)
    assert executed(cli(root, "run")) == ["toy.b"]
    assert values(root)["toy.size"]["text"] == "6"


def test_a_newer_format_is_refused_and_left_alone(root, cli):
    manifest = root / "runs/laptop/toy.a/manifest.json"
    edit_text(manifest, '"format": 2', '"format": 3')
    assert "Upgrade ledgerbook" in cli(root, "run", status=2)
    assert '"format": 3' in manifest.read_text()


def test_a_commit_that_was_cut_short_is_undone(root, cli):
    (root / "runs/laptop/_replaced").mkdir()
    (root / "runs/laptop/toy.a").rename(root / "runs/laptop/_replaced/toy.a")
    assert "0 executed, 2 fresh" in cli(root, "run")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero"),
        ("import sys; sys.exit(0)", "SystemExit: 0 (a notebook must run to its last cell)"),
        ("import os; os._exit(0)", "The kernel died"),
        ("step.record('toy.x', float('nan'), 'X')", "toy.x is nan"),
        ("[step.record('toy.x', 1, 'X') for _ in 'ab']", "toy.x is recorded twice"),
    ],
)
def test_a_failed_cell_gets_one_message_and_loses_nothing(root, cli, code, message):
    edit_cell(root / "notebooks/a.ipynb", "work", "import mine", f"{code}\nimport mine")
    output = cli(root, "run", status=1)
    assert "toy.a failed in notebooks/a.ipynb, cell 5 (work)" in output
    assert message in output
    assert len(output.splitlines()) == 4
    assert code in (root / "runs/laptop/_failed/toy.a.ipynb").read_text()
    assert values(root)["toy.size"]["value"] == 6


def test_a_missing_extra_is_said_before_any_kernel_starts(root, cli):
    entry = "notebook: b.ipynb"
    edit_text(root / "params/suite.yml", entry, f"{entry}\n        imports: {{absent_one: topics}}")
    output = cli(root, "run", "--run", "new", status=2)
    assert "toy.b needs absent_one" in output
    assert "with the extra 'topics'" in output
    assert executed(output) == []


def test_a_terminal_that_knows_only_ascii_is_no_obstacle(root):
    assert "to '\\xe9'" in ledgerbook(
        root, "run", "--dry-run", "--set", "note=é", PYTHONIOENCODING="ascii"
    )


def test_values_lists_by_prefix(root, cli):
    assert cli(root, "values", "toy.s").split() == ["toy.size", "6"]
    assert "nearest valid name is 'toy.size'" in cli(root, "values", "toy.zise", status=2)
