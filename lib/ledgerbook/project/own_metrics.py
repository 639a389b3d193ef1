"""A user's own metric, known by its place so that `check` can call it again.

Its name in the ledger is FILE:FUNCTION, for a module or a notebook of the project, or
sklearn.metrics:FUNCTION. Nothing else is ever imported, since a name may come from an archive.
"""

import ast
import contextlib
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ledgerbook.errors import InputError
from ledgerbook.project.fingerprints import parse
from ledgerbook.project.helpers import SOURCES, make_importable
from ledgerbook.project.notebooks import Notebook
from ledgerbook.project.observing import LIBRARY, absolute, is_installed, loaded_modules
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec

Function = Callable[..., Any]
_SCIKIT_LEARN = "sklearn.metrics"


def is_own(name: str) -> bool:
    return ":" in name


def name_of(function: Function, step: StepSpec) -> str:
    name = getattr(function, "__qualname__", "")
    module = getattr(function, "__module__", "") or ""
    if not (inspect.isfunction(function) and name.isidentifier()):
        raise InputError(
            "A metric must be a function with a name, at the top level of a cell or a module, so "
            "that `check` can call it again. Give its settings as further arguments."
        )
    if module.startswith(_SCIKIT_LEARN):
        return f"{_SCIKIT_LEARN}:{name}"
    if module == "__main__":
        return f"{step.file}:{name}"
    path = absolute(getattr(sys.modules.get(module), "__file__", "") or "/")
    for folder in (step.root, step.root.resolve()):
        if path.is_relative_to(folder) and not is_installed(str(path)):
            return f"{path.relative_to(folder).as_posix()}:{name}"
    raise InputError(
        f"The metric {name} is not in the project. Call it from a function of your own, in a cell "
        f"or in {SOURCES}/."
    )


def _bound_names(statement: ast.stmt) -> set[str]:
    """Return the names of an import, a definition or a constant. Other statements do work."""
    match statement:
        case ast.Import(names=names) | ast.ImportFrom(names=names):
            return {alias.asname or alias.name.partition(".")[0] for alias in names}
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return {name}
        case (
            ast.Assign(targets=[ast.Name(name)], value=value)
            | ast.AnnAssign(target=ast.Name(name), value=value)
        ):
            with contextlib.suppress(ValueError):
                ast.literal_eval(value or "")
                return {name}
    return set()


def _from_notebook(notebook: Notebook, name: str, parameters: Mapping[str, Any]) -> Function:
    """Return the function, after running only the imports, definitions and constants that it
    reaches.
    """
    trees = (parse(x.code) for x in notebook.cells if x.runs and "parameters" not in x.tags)
    statements = [statement for tree in trees if tree for statement in tree.body]
    reached: set[str] = set()
    wanted = {name}
    while wanted != reached:
        reached = set(wanted)
        for statement in (x for x in statements if _bound_names(x) & reached):
            wanted |= {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    needed = [x for x in statements if _bound_names(x) & {*reached, "*"}]
    namespace = dict(parameters)
    exec(compile(ast.Module(needed, []), name, "exec"), namespace)
    function: Function = namespace[name]
    return function


def _from_module(path: Path, name: str) -> Function:
    top = next(folder for folder in path.parents if not (folder / "__init__.py").is_file())
    if str(top) not in sys.path:
        sys.path.append(str(top))
    dotted = ".".join(path.relative_to(top).with_suffix("").parts).removesuffix(".__init__")
    function: Function = getattr(importlib.import_module(dotted), name)
    return function


def load(name: str, run: Run, step: StepSpec) -> Function:
    """Return the function as the step would call it.

    Another notebook's function gets its first step's parameters.
    """
    root = run.project.root
    place, _, function = name.rpartition(":")
    if place == _SCIKIT_LEARN:
        found: Function = getattr(importlib.import_module(place), function)
        return found
    path = absolute(root / place)
    is_inside = path.is_relative_to(root) and not path.is_relative_to(root / "runs")
    if not (is_inside and path.is_file()) or is_installed(str(path)):
        raise InputError(f"{place} is not a file of the project")
    for owner in (step, *run.project.steps.values()):
        if owner.file == place:
            return _from_notebook(owner.notebook, function, run.parameters(owner))
    return _from_module(path, function)


@contextlib.contextmanager
def importing_from(root: Path, folder: Path) -> Iterator[None]:
    """Import as a notebook in the folder does.

    Afterwards, another may have modules of those names.
    """
    search = list(sys.path)
    loaded = set(sys.modules)
    sys.path.insert(0, str(folder))
    make_importable(root)
    try:
        yield
    finally:
        sys.path[:] = search
        for name, path in loaded_modules().items():
            is_theirs = path.is_relative_to(root) and not path.is_relative_to(LIBRARY)
            if is_theirs and name not in loaded:
                del sys.modules[name]
