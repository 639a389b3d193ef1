"""A failed command or script fails its step, unless that is allowed."""

import pytest
import yaml

from helpers import (
    edit_cell,
    executed,
    numbers,
    recording_project,
    toy_project,
    values,
    write_files,
)

FAILING = {
    "command": "!exit 3\n!true",
    "captured": "lines = !echo no such table; exit 3",
    "bash": "%%bash\nexit 3",
    "hidden": "%%capture\n!exit 3",
    "script": "%run broken.py",
    "mkdir": "!mkdir absent/inner",
    "second": "!nvidia-smi; exit 3",
}


@pytest.mark.parametrize("cell", FAILING.values(), ids=FAILING)
def test_a_failure_stops_the_step(tmp_path, cli, cell):
    root = toy_project(tmp_path, {"a": ({}, {"work": cell})})
    write_files(root, {"notebooks/broken.py": "1 / 0\n"})
    said = cli(root, "run", status=1)
    assert "toy.a failed in notebooks/a.ipynb, cell 4 (work)" in said
    assert ("ZeroDivisionError" if "%run" in cell else "may_fail: [") in said
    assert not (root / "runs/laptop/toy.a").exists()


def test_a_command_may_fail_while_the_cell_or_the_suite_says_so(tmp_path, cli):
    cells = {
        "always": "!nvidia-smi --no-such-option\n!mkdir ../notebooks",
        "option": "#| error: true\n!exit 3\nn = 1",
        "listed": "word = 'absent'\nlines = !grep {word} /dev/null\n!grep $word /dev/null",
        "script": "%%bash\ngrep absent /dev/null",
        "record": "step.record('toy.a', n, 'A number')",
    }
    root = toy_project(tmp_path, {"a": ({"may_fail": ["grep absent"]}, cells)})
    cli(root, "run")
    assert numbers(root) == {"a": 1}
    suite = yaml.safe_load((root / "params/suite.yml").read_text())
    suite["may_fail"] = suite["studies"]["toy"]["steps"]["a"].pop("may_fail")
    (root / "params/suite.yml").write_text(yaml.safe_dump(suite))
    assert executed(cli(root, "run")) == []
    edit_cell(root / "notebooks/a.ipynb", "option", "#| error: true\n", "")
    assert values(root)["toy.a"]["status"] == ["stale"]


def test_a_command_gets_a_functions_variables_and_gives_its_output(tmp_path, cli):
    code = "def count(word):\n    !echo {word} > word.txt\n    lines = !cat word.txt; echo $word\n"
    code += "    return len(lines.s)\nn = count('four')"
    root = recording_project(tmp_path, {"a": code})
    cli(root, "run")
    assert numbers(root) == {"a": 9}


def test_a_job_may_run_a_command(tmp_path, cli):
    code = "def fit(work):\n    !cp ../data/n.txt {work.folder}\n"
    code += "n = (step.cached(fit, [{}])[0] / 'n.txt').read_text()"
    root = recording_project(tmp_path, {"a": code})
    for n in (1, 2):
        write_files(root, {"data/n.txt": n})
        cli(root, "run")
        assert numbers(root) == {"a": n}
