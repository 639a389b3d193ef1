"""Whatever the first release offered is still offered. It is read from git's history."""

import json
import sys

import pytest

from helpers import REPOSITORY, call
from ledgerbook.project.suite import Project


def interface(root):
    script = [sys.executable, REPOSITORY / "tests/interface.py"]
    return json.loads(call(script, root, PYTHONPATH=str(root / "lib")))


def breaks(released, today):
    """New arguments must come last and have defaults."""
    return [
        name
        for name, before in released.items()
        if name not in today
        or today[name][: len(before)] != before
        or any(default is None for _, _, default in today[name][len(before) :])
    ]


def test_every_name_argument_command_and_flag_still_works(first_release):
    released = interface(first_release)
    assert {"ledgerbook.step.Step.score", "kaggle --no-gpu", "run -p"} <= released.keys()
    assert "run --force" not in released
    assert breaks(released, interface(REPOSITORY)) == []


@pytest.mark.parametrize(
    "today",
    [{}, {"f": [["y", 1, "0"]]}, {"f": [["x", 1, "1"]]}, {"f": [["x", 1, "0"], ["y", 1, None]]}],
)
def test_a_lost_name_or_a_changed_argument_is_a_break(today):
    assert breaks({"f": [["x", 1, "0"]]}, today) == ["f"]


def test_every_step_and_parameter_is_still_there_with_its_default(first_release):
    today = Project(REPOSITORY).steps
    for name, step in Project(first_release).steps.items():
        assert step.defaults().items() <= today[name].defaults().items()
    profiles = {path.name for path in first_release.glob("params/*")}
    assert profiles <= {path.name for path in REPOSITORY.glob("params/*")}
