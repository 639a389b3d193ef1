"""Finds, without running a notebook, what is sure to stop it, and the settings that it ignores."""

import ast
import importlib.util
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError, listing
from ledgerbook.project.fingerprints import imported_names
from ledgerbook.project.helpers import NOTEBOOKS, SOURCES, is_installed_module, module_folders
from ledgerbook.project.notebooks import Cell, Notebook
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec

# After any of these, a module that cannot be found now may be found.
_CHANGES_IMPORTS = re.compile(
    r"sys\.(path|modules)|chdir|addsitedir|subprocess|os\.system|\.py\b|\bpip\b|get_ipython"
)
_HIDES_USES = re.compile(
    r"\b(globals|locals|vars|eval|exec)\(|user_ns|__main__|%run|step\.parameters"
)


def syntax_tree(cell: Cell) -> ast.Module:
    """Return the cell's syntax tree, with its magics as calls, or raise SyntaxError."""
    from IPython.core.inputtransformer2 import TransformerManager

    source = cell.code if cell.code.lstrip().startswith("%%") else cell.source
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(TransformerManager().transform_cell(source))


def _modules_of(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.Import(names=names):
            return [alias.name.partition(".")[0] for alias in names]
        case ast.ImportFrom(module=str(module), level=0):
            return [module.partition(".")[0]]
    return []


def _sure_to_run(notebook: Notebook) -> list[Cell]:
    return [cell for cell in notebook.cells if cell.runs and not cell.may_fail]


def syntax_errors(notebook: Notebook) -> Iterator[tuple[Cell, str]]:
    for cell in _sure_to_run(notebook):
        try:
            syntax_tree(cell)
        except SyntaxError as error:
            # A magic may be written without its sign, as in "pip install timm".
            if not re.match(r"\s*(pip|conda|cd|ls|run|time|timeit|matplotlib|cat) ", cell.code):
                yield cell, f"SyntaxError: {error.msg}, in line {error.lineno}."


def _statements(notebook: Notebook) -> Iterator[tuple[Cell, ast.stmt]]:
    for cell in _sure_to_run(notebook):
        try:
            yield from ((cell, statement) for statement in syntax_tree(cell).body)
        except SyntaxError:
            continue


def missing_modules(notebook: Notebook, folders: Sequence[Path]) -> Iterator[tuple[Cell, str]]:
    """Yield each import that is sure to fail. `folders` hold the project's own modules."""
    seen = set(sys.stdlib_module_names)
    for cell, statement in _statements(notebook):
        code = re.sub(
            r"get_ipython\(\)\.run_line_magic\('(matplotlib|config)'", "", ast.unparse(statement)
        )
        if _CHANGES_IMPORTS.search(code):
            return
        for module in (name for name in _modules_of(statement) if name not in seen):
            seen.add(module)
            own = PathFinder.find_spec(module, list(map(str, folders)))
            if own and (own.origin or any(any(x.glob(f"{module}/**/*.py")) for x in folders)):
                if own.origin and _CHANGES_IMPORTS.search(Path(own.origin).read_text("latin-1")):
                    return
            elif module not in sys.modules and not importlib.util.find_spec(module):
                fix = f"Install it, or put it beside the notebook or in {SOURCES}/."
                yield cell, f"there is no module '{module}'. {fix}"


def _hidden_modules(step: StepSpec) -> Iterator[tuple[Cell, str]]:
    """Yield each import of a study's module that an installed package of its name would answer."""
    for cell in _sure_to_run(step.notebook):
        for module in sorted(name for name in imported_names(cell.source) if name.count(".") == 1):
            study, _, name = module.partition(".")
            folder = f"{NOTEBOOKS}/{study}"
            if (step.root / folder / f"{name}.py").is_file() and is_installed_module(study):
                package = importlib.util.find_spec(study)
                places = list(package.submodule_search_locations or ()) if package else []
                if not PathFinder.find_spec(name, places):
                    fix = "Rename that folder, here and in params/suite.yml."
                    yield cell, f"the installed module '{study}' hides {folder}/{name}.py. {fix}"


def _wrong_starts(step: StepSpec) -> Iterator[tuple[Cell, str]]:
    for cell, statement in _statements(step.notebook):
        match statement:
            case ast.Assign(
                targets=[ast.Name("step")],
                value=ast.Call(
                    func=ast.Name("start") | ast.Attribute(ast.Name("lb"), "start"),
                    args=[ast.Constant(str(name))],
                ),
            ) if not step.answers_to(name):
                expected = step.sweep or step.name
                yield cell, f'this notebook is step {expected}. Call start("{expected}").'


def _refuse(
    steps: Sequence[StepSpec], find: Callable[[StepSpec], Iterable[tuple[Cell, str]]]
) -> None:
    problems = [
        f"{step.file}, {cell.place}: {problem}"
        for step in steps
        if step.needs_kernel
        for cell, problem in find(step)
    ]
    if problems:
        raise InputError(listing("Nothing was run:", list(dict.fromkeys(problems)), 40))


def require_sound_code(steps: Sequence[StepSpec]) -> None:
    """Refuse what would stop the steps on any machine."""
    _refuse(steps, lambda step: (*syntax_errors(step.notebook), *_wrong_starts(step)))


def require_runnable(steps: Sequence[StepSpec]) -> None:
    """Refuse what would stop the steps on this machine."""

    def find(step: StepSpec) -> Iterator[tuple[Cell, str]]:
        yield from syntax_errors(step.notebook)
        yield from missing_modules(step.notebook, [step.path.parent, *module_folders(step.root)])
        yield from _hidden_modules(step)
        yield from _wrong_starts(step)

    _refuse(steps, find)


def _is_used(step: StepSpec, name: str) -> bool:
    """Return whether the code may read the parameter before it gives the name another value."""
    cells = step.notebook.cells
    first = next(at for at, cell in enumerate(cells) if "parameters" in cell.tags)
    mention = re.compile(rf"\b{name}\b|{_HIDES_USES.pattern}")
    for at, cell in enumerate(cells):
        if at == first or not cell.runs or not mention.search(cell.code):
            continue
        try:
            statements = ast.parse(cell.code).body
        except SyntaxError:
            return True
        for statement in statements:
            uses = [x for x in ast.walk(statement) if isinstance(x, ast.Name) and x.id == name]
            is_read = any(isinstance(x.ctx, ast.Load) for x in uses)
            if is_read or _HIDES_USES.search(ast.unparse(statement)):
                return True
            if uses and at > first:
                return not isinstance(statement, ast.Assign | ast.AnnAssign)
    return False


def warn_of_unused(run: Run, steps: Sequence[StepSpec]) -> None:
    """Warn of each parameter that `--set` or a grid gives, and that no cell reads."""
    by_suite = {folder.parameter for folder in run.project.suite.folders.values()}
    unused = {}
    for step in steps:
        given = [name for name in step.parameters if f"{step.name}.{name}" in run.record.overrides]
        by_runner = {*step.files, *step.models, *step.part_parameters()}
        for name in [*given, *(step.arm if step.sweep else ())]:
            is_ours = name in by_runner or f"{step.name}.{name}" in by_suite
            if not (is_ours or _is_used(step, name)):
                unused[step.sweep or step.name, name] = step.file
    for (owner, name), file in unused.items():
        terminal.warn(
            f"{owner} never uses its parameter '{name}', so setting it changes no result. Read "
            f"it in {file}, before any cell gives that name another value."
        )
