"""Whatever the first release offered is still offered. It is read from git's history."""

import json
import sys

import pytest

from helpers import REPOSITORY, call
from ledgerbook.project.suite import Project


def interface(root):
    script = [sys.executable, REPOSITORY / "tests/interface.py"]
    return json.loads(call(script, root, PYTHONPATH=str(root / "lib")))


def is_kept(before, today):
    """New arguments must have defaults, and come last or be given only by keyword.

    One that was required may gain a default.
    """
    required = [x[:2] for x in before if x[2] is None]
    today = [[*x[:2], None] if x[:2] in required else x for x in today]
    new = [x for x in today if x not in before]
    by_place = [x for x in today if x in before or x[1] != "KEYWORD_ONLY"]
    return by_place[: len(before)] == before and all(default is not None for *_, default in new)


def breaks(released, today):
    return [name for name, x in released.items() if not (name in today and is_kept(x, today[name]))]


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
