"""Rules that the source tree keeps."""

import ast
import re
import sys

import nbformat
import pytest

from helpers import REPOSITORY, call
from ledgerbook.own.template import ROWS
from ledgerbook.project.fingerprints import imported_names
from ledgerbook.project.library import module_file
from ledgerbook.project.suite import Project

STEPS = Project(REPOSITORY).steps.values()
STUDIES = list(Project(REPOSITORY).suite.studies)
# As docs/architecture.md draws them.
LEVELS = [
    ["cli", "doctor"],
    STUDIES,
    ["step", "cache", "parameters", "tables", "predicting", "evaluation", "own", "lab", "snapshot"],
    ["report", "transfer"],
    ["runner"],
    ["tracking"],
    ["inputs"],
    ["project"],
    ["store"],
]
MODULES = [
    ".".join(path.relative_to(REPOSITORY / "lib").with_suffix("").parts)
    for path in sorted((REPOSITORY / "lib").rglob("[a-z]*.py"))
    if "_blank" not in path.parts
]


def exported(module):
    """The module's __all__, read without importing it."""
    source = (REPOSITORY / "lib" / f"{module.replace('.', '/')}.py").read_text()
    listed = re.search(r"^__all__ = (\[.*?\])", source, re.MULTILINE | re.DOTALL)
    return ast.literal_eval(listed[1]) if listed else []


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.name)
def test_notebooks_are_valid_and_clean(step):
    nbformat.validate(nbformat.read(step.path, 4))
    for cell in step.notebook.cells:
        assert not cell.runs or "parameters" in cell.tags or cell.source.count("\n") < 45


def test_every_notebook_is_a_step():
    used = {step.path for step in STEPS} | {REPOSITORY / ROWS}
    assert set(REPOSITORY.glob("notebooks/*/*.ipynb")) == used


def test_no_notebook_is_kept_with_outputs(cli):
    assert "No notebook has outputs" in cli(REPOSITORY, "strip", "--check")


def imports_of(module):
    names = imported_names(module_file(module).read_text())
    return {name for name in names if name != "ledgerbook" and module_file(name)}


def level(module):
    """A module that no level names is a leaf."""
    top = module.split(".")[1]
    return next((place for place, names in enumerate(LEVELS) if top in names), len(LEVELS))


def test_imports_point_down():
    pairs = [(module, other) for module in MODULES for other in imports_of(module)]
    assert [(module, other) for module, other in pairs if level(other) < level(module)] == []


@pytest.mark.parametrize("study", STUDIES)
def test_only_the_study_knows_the_study(study):
    others = [name for name in MODULES if not name.startswith(f"ledgerbook.{study}")]
    assert [name for name in others if f"ledgerbook.{study}" in imports_of(name)] == []


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_uses_public_names_alone(study):
    private = []
    for module in (name for name in MODULES if name.startswith(f"ledgerbook.{study}.")):
        source = module_file(module).read_text()
        private += re.findall(r"\b(?:step|work|run)\._\w+", source)
        for node in ast.walk(ast.parse(source)):
            origin = node.module if isinstance(node, ast.ImportFrom) else ""
            if origin.startswith("ledgerbook") and not origin.startswith(f"ledgerbook.{study}"):
                for name in (alias.name for alias in node.names):
                    if f"{origin}.{name}" in MODULES:
                        used = re.findall(rf"(?<![.\w]){name}\.(\w+)", source)
                        private += set(used) - set(exported(f"{origin}.{name}"))
                    elif name not in exported(origin):
                        private.append(f"{origin}.{name}")
    assert private == []


def test_no_public_or_shared_module_loads_a_framework_on_import():
    studies = tuple(f"ledgerbook.{study}." for study in STUDIES)
    light = [name for name in MODULES if exported(name) or not name.startswith(studies)]
    for name in ("store.checkpoints", "hms.batches", "hms.network"):  # For training loops alone.
        light.remove(f"ledgerbook.{name}")
    frameworks = {"tensorflow", "keras", "torch"}
    script = f"import sys, {', '.join(light)}; print({frameworks} & set(sys.modules))"
    assert call([sys.executable, "-c", script], REPOSITORY).strip() == "set()"


def test_the_docs_list_exactly_what_is_public_and_notebooks_use_no_more():
    public = {(module, name) for module in MODULES for name in exported(module)}
    page = (REPOSITORY / "docs/library.md").read_text().partition("\n## ")[0]
    rows = re.findall(r"^\| `([a-z_.]+)` \| (.*?) \|", page, re.MULTILINE)
    listed = {
        (f"ledgerbook.{m}", name) for m, names in rows for name in re.findall(r"`(\w+)", names)
    }
    assert listed == public
    code = "\n".join(cell.source for step in STEPS for cell in step.notebook.cells if cell.runs)
    code += "".join(path.read_text() for path in REPOSITORY.glob("notebooks/*/*.py"))
    imports = re.findall(r"from (ledgerbook\S+) import (\([^)]*|.*)", code)
    assert {(x, name) for x, names in imports for name in re.findall(r"\w+", names)} <= public
