"""A study's folder is a package, unless something installed has its name."""

import sys

import pytest

from helpers import call, recording_project, write_files

SCRIPT = """
import importlib.util, sys
from importlib.machinery import PathFinder
from pathlib import Path
from ledgerbook.project.helpers import make_importable

class Editable:
    def find_spec(name, path=None, target=None):
        return PathFinder.find_spec(name, ["elsewhere"]) if name == "edited" else None

sys.meta_path.append(Editable)
sys.path.append(str(Path("site-packages").absolute()))
make_importable(Path.cwd())
spec = importlib.util.find_spec(sys.argv[1])
print(spec and (spec.origin or spec.submodule_search_locations[0]))
"""


@pytest.mark.parametrize(
    ("name", "is_found_in_notebooks"),
    [
        ("digits", True),
        ("json", False),
        ("yaml", False),
        ("edited", False),
        ("space", False),
        ("only_notebooks", None),
    ],
)
def test_a_study_hides_no_installed_module(tmp_path, name, is_found_in_notebooks):
    files = [
        "elsewhere/edited.py",
        "site-packages/space/part.py",
        "notebooks/only_notebooks/a.ipynb",
    ]
    files += [f"notebooks/{x}/__init__.py" for x in ("digits", "json", "yaml", "edited", "space")]
    write_files(tmp_path, dict.fromkeys(files, ""))
    found = call([sys.executable, "-c", SCRIPT, name], tmp_path).strip()
    is_in_notebooks = None if found == "None" else found.startswith(str(tmp_path / "notebooks"))
    assert is_in_notebooks is is_found_in_notebooks


def test_a_module_that_an_installed_package_hides_is_named(tmp_path, cli):
    root = recording_project(tmp_path, {"a": "from yaml.models import n"})
    write_files(root, {"notebooks/yaml/models.py": "n = 1"})
    assert "module 'yaml' hides notebooks/yaml/models.py" in cli(root, "run", status=2)
