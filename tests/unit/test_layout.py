"""Rules that the source tree keeps."""

import ast
import json
import re
import sys
from graphlib import TopologicalSorter

import nbformat
import pytest

from helpers import REPOSITORY, call
from ledgerbook.project.fingerprints import code_digest, imported_names
from ledgerbook.project.notebooks import read_notebook
from ledgerbook.project.suite import Project

STEPS = Project(REPOSITORY).steps.values()
STUDIES = list(Project(REPOSITORY).suite.studies)
# As docs/architecture.md draws them.
LEVELS = [
    ["__main__", "cli"],
    ["scaffold", "kaggle", "lab", "predicting"],
    ["check"],
    ["report", "share"],
    ["step", "cache", "tables", "evaluation", "own"],
    ["runner"],
    ["tracking"],
    ["inputs"],
    ["project"],
    ["store"],
]


def modules_under(folder, pattern):
    paths = (x.relative_to(folder) for x in sorted(folder.glob(pattern)))
    return {
        ".".join(path.with_suffix("").parts).removesuffix(".__init__"): folder / path
        for path in paths
        if not path.parent.name.startswith("_") and "_blank" not in path.parts
    }


LIBRARY = modules_under(REPOSITORY / "lib", "ledgerbook/**/*.py")
OF_STUDIES = modules_under(REPOSITORY / "notebooks", "*/*.py")
MODULES = LIBRARY | OF_STUDIES


def exported(module):
    """The module's __all__, read without importing it."""
    source = MODULES[module].read_text()
    listed = re.search(r"^__all__ = (\[.*?\])", source, re.MULTILINE | re.DOTALL)
    return ast.literal_eval(listed[1]) if listed else []


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.name)
def test_notebooks_are_valid_and_clean(step):
    nbformat.validate(nbformat.read(step.path, 4))
    for cell in step.notebook.cells:
        assert not cell.runs or "parameters" in cell.tags or cell.source.count("\n") < 45


def test_every_notebook_is_a_step():
    used = {step.path for step in STEPS}
    assert set(REPOSITORY.glob("notebooks/*/*.ipynb")) == used


def test_no_notebook_is_kept_with_outputs(cli):
    assert "No notebook has outputs" in cli(REPOSITORY, "strip", "--check")


def imports_of(module):
    """All that it imports anywhere, if only for its annotations."""
    names = imported_names(MODULES[module].read_text().replace("TYPE_CHECKING:", "True:"))
    inside = {name for name in names if name in MODULES and name != module}
    # A package counts only where it is itself what is imported.
    return {name for name in inside if not any(x.startswith(f"{name}.") for x in inside)}


def level(module):
    """A module that no level names is a leaf."""
    top = [*module.split("."), ""][1]
    return next((place for place, names in enumerate(LEVELS) if top in names), len(LEVELS))


def test_imports_point_down():
    pairs = [(module, other) for module in LIBRARY for other in imports_of(module)]
    assert [(module, other) for module, other in pairs if level(other) < level(module)] == []


def test_no_imports_go_round_in_a_circle():
    order = TopologicalSorter({module: imports_of(module) for module in MODULES}).static_order()
    assert set(order) == set(MODULES)


def test_only_a_study_imports_its_modules():
    pairs = [(module, other) for module in MODULES for other in imports_of(module)]
    theirs = [(module, other) for module, other in pairs if other in OF_STUDIES]
    assert [(x, y) for x, y in theirs if x.partition(".")[0] != y.partition(".")[0]] == []


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_uses_public_names_alone(study):
    private = []
    for source in (x.read_text() for name, x in OF_STUDIES.items() if name.startswith(study)):
        private += re.findall(r"\b(?:step|work|run)\._\w+", source)
        for node in ast.walk(ast.parse(source)):
            origin = node.module if isinstance(node, ast.ImportFrom) else ""
            for name in (alias.name for alias in node.names) if origin in LIBRARY else ():
                if f"{origin}.{name}" in LIBRARY:
                    used = re.findall(rf"(?<![.\w]){name}\.(\w+)", source)
                    private += set(used) - set(exported(f"{origin}.{name}"))
                elif name not in exported(origin):
                    private.append(f"{origin}.{name}")
    assert private == []


def test_no_public_or_shared_module_loads_a_framework_on_import():
    light = [name for name in MODULES if exported(name) or name in LIBRARY]
    # The first runs the command, and the others are for training loops alone.
    for name in (
        "ledgerbook.__main__",
        "ledgerbook.store.checkpoints",
        "hms.batches",
        "hms.network",
    ):
        light.remove(name)
    frameworks = {"tensorflow", "keras", "torch"}
    script = f"import sys, {', '.join(light)}; print({frameworks} & set(sys.modules))"
    assert call([sys.executable, "-c", script], REPOSITORY / "notebooks").strip() == "set()"


def test_the_docs_list_exactly_what_is_public_and_notebooks_use_no_more():
    public = {(module, name) for module in MODULES for name in exported(module)}
    listed = set()
    for page, prefix in [("library", "ledgerbook."), *((study, "") for study in STUDIES)]:
        text = (REPOSITORY / f"docs/{page}.md").read_text().partition("\n## Modules\n")[2]
        rows = re.findall(r"(?m)^\| `([a-z_.]+)` \| (.*?) \|", text.partition("\n## ")[0])
        listed |= {(prefix + x, name) for x, names in rows for name in re.findall(r"`(\w+)", names)}
    assert listed == public
    notebooks = [*REPOSITORY.glob("notebooks/*/*.ipynb"), *REPOSITORY.glob("lib/**/_*/**/*.ipynb")]
    code = "\n".join(cell.source for x in notebooks for cell in read_notebook(x).cells if cell.runs)
    imports = re.findall(r"from (\S+) import (\([^)]*|.*)", code)
    used = {(x, name) for x, names in imports if x in MODULES for name in re.findall(r"\w+", names)}
    assert used <= public


def test_the_shipped_modules_can_take_over_the_fits_of_format_1():
    """If an edit has changed no number, add the new digest to the module's list in that file."""
    moved = json.loads((REPOSITORY / "lib/ledgerbook/project/format_1.json").read_text())["moved"]
    today = {name: code_digest(OF_STUDIES[name].read_text()) for name in moved}
    assert {name: digest for name, digest in today.items() if digest not in moved[name]} == {}
