"""All that will stop some adopted notebooks on this machine, found without running them."""

import ast
import importlib.util
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ledgerbook import terminal
from ledgerbook.errors import first_few, listing
from ledgerbook.project.fingerprints import parse
from ledgerbook.project.notebooks import Cell
from ledgerbook.project.other_machines import mapped, packages_of, without_setup
from ledgerbook.project.suite import StepSpec
from ledgerbook.project.written_files import files_of
from ledgerbook.runner.preflight import syntax_errors, syntax_tree
from ledgerbook.runner.shell import allowances
from ledgerbook.scaffold.path_maps import paths_of_other_machines, proposed_maps

# The modules that pip knows by another name.
_PACKAGES = {
    "cv2": "opencv-python",
    "skimage": "scikit-image",
    "skopt": "scikit-optimize",
    "scikitplot": "scikit-plot",
    "surprise": "scikit-surprise",
    "imblearn": "imbalanced-learn",
    "umap": "umap-learn",
    "dotenv": "python-dotenv",
    "docx": "python-docx",
    "fitz": "pymupdf",
    "Bio": "biopython",
    "bayes_opt": "bayesian-optimization",
    "pywt": "PyWavelets",
    "git": "GitPython",
}
_OF_THE_SHELL = ("cd", "echo", "export", "source", "for", "if", "set", "pwd", "time", "ulimit")


def _cells(step: StepSpec) -> list[Cell]:
    runs = step.needs_kernel
    return [cell for cell in step.notebook.cells if runs and cell.runs and not cell.may_fail]


def _imports(tree: ast.Module | None) -> Iterator[str]:
    """Yield the modules that are imported whatever happens."""
    for statement in tree.body if tree else ():
        match statement:
            case ast.Import(names=names):
                yield from (alias.name for alias in names)
            case ast.ImportFrom(module=str(module), level=0, names=names):
                yield from (f"{module}.{alias.name}" for alias in names)


def _imports_of(cell: Cell) -> list[str]:
    try:
        return list(_imports(syntax_tree(cell))) + re.findall(r"(?m)^%load_ext +(\w+)", cell.code)
    except SyntaxError:
        return []


def _missing_modules(step: StepSpec, files: Sequence[Path]) -> Iterator[str]:
    modules = [path for path in files if path.suffix in (".py", ".ipynb", ".so", ".pyx")]
    own = {x.name.partition(".")[0] for path in modules for x in (path, *path.parents[:2])}
    own |= {*sys.stdlib_module_names, "google", "autoreload", "storemagic"}
    waiting = [name for cell in _cells(step) for name in _imports_of(cell)]
    seen = set()
    while waiting:
        if (name := waiting.pop(0)) in seen:
            continue
        seen.add(name)
        top = name.partition(".")[0]
        is_there = top in sys.modules or importlib.util.find_spec(top)
        # A notebook about a package is often named after it.
        if not is_there and (top not in own or _is_only_a_notebook(top, modules)):
            yield top
        elif not is_there:
            for path in (x for x in modules if x.suffix == ".py" and x.stem in name.split(".")):
                waiting += _imports(parse(path.read_text("utf-8", "replace")))


def _is_only_a_notebook(module: str, modules: Sequence[Path]) -> bool:
    named = [x for x in modules if module in (x.stem, *(up.name for up in x.parents[:2]))]
    return bool(named) and all(path.suffix == ".ipynb" for path in named)


def installed_by(step: StepSpec) -> list[str]:
    """Return the packages of the installations that are skipped."""
    lines = (line for cell in _cells(step) for line in without_setup(cell.source)[1])
    return [package for line in lines for package in packages_of(line) or ()]


def _pip_line(steps: Sequence[StepSpec], files: Sequence[Path]) -> Iterator[str]:
    missing = dict.fromkeys(module for step in steps for module in _missing_modules(step, files))
    named = [x for step in steps for x in installed_by(step)]
    as_named = {canonicalize_name(Requirement(package).name): package for package in named}
    packages = [canonicalize_name(_PACKAGES.get(module, module)) for module in missing]
    if packages:
        line = shlex.join(["pip", "install", *dict.fromkeys(as_named.get(x, x) for x in packages)])
        yield f"Some modules are missing. Check the names, and install them:\n      {line}"


def _in_cell(step: StepSpec, cell: Cell) -> Iterator[str]:
    code = without_setup(cell.code)[0]
    if re.search(r"(?m)^(from|import) +google\.colab\b|^\S.*\bfiles\.upload\(", code):
        yield "this use of google.colab works only in Colab. Read a file beside the notebook."
    if re.search(r"(?m)^(?![\s#]|def )[^#'\"\n]*(?<![\w.])input\(", code):
        yield "nobody could answer input(). Give the value in the code."
    for command in re.findall(r"(?m)^! ?([a-zA-Z][\w.-]*(?: .*|$))", code):
        program = command.split()[0]
        is_there = program in _OF_THE_SHELL or shutil.which(program)
        if not is_there and allowances(command, step.may_fail) is None:
            yield (
                f"there is no program '{program}'. Install it, or let it fail with the line "
                f"`may_fail: [{program}]` in params/suite.yml."
            )


def _absent_files(steps: Sequence[StepSpec], files: Sequence[Path]) -> Iterator[str]:
    """Yield the files that are read, and that nothing here has or may write."""
    code = {x.name: [x.executed_code(cell.source) for cell in _cells(x)] for x in steps}
    used = {name: files_of(sources) for name, sources in code.items()}
    known = {x.name for x in files} | {Path(x).name for each in used.values() for x in each.written}
    for path in (x for x in files if x.suffix == ".py" and x.stat().st_size < 10**6):
        known |= {Path(x).name for x in files_of([path.read_text("utf-8", "replace")]).written}
    for step in steps:
        if not re.search(
            r"(?m)^\s*[!%]\w*(run|get|zip|tar|curl)|download|extract", "\n".join(code[step.name])
        ):
            paths = (x for x in used[step.name].read if "://" not in x and x[0] != "/")
            absent = {x for x in paths if Path(x).name not in known and ":" not in x}
            if absent := {x for x in absent if not (step.path.parent / x).exists()}:
                yield f"{step.file} reads {first_few(sorted(absent), 6)}, which is not here."


def _paths(steps: Sequence[StepSpec], files: Sequence[Path], command: str) -> Iterator[str]:
    found = [
        (path, step)
        for step in steps
        for cell in _cells(step)
        for path in paths_of_other_machines(step.executed_code(cell.code), step.path.parent)
    ]
    read = (x for _, step in found for x in files_of(step.sources()).read)
    placed = [(path, step.path.parent) for path, step in found]
    names = {re.split(r"[\\/]", path)[-1] for path in read}
    if maps := proposed_maps(placed, names, steps[0].root, files):
        options = shlex.join(word for item in maps.items() for word in ("--map", "=".join(item)))
        yield (
            "Some paths are of another machine, and files of their names are here. If these are "
            f"the same, lead the notebooks to them:\n      {command} {options}"
        )
    by_step: dict[str, set[str]] = {}
    for path, step in found:
        if mapped(path, maps) == path and not any(x.startswith(path) for x in (*maps, *step.maps)):
            by_step.setdefault(step.file, set()).add(path)
    for file, paths in by_step.items():
        on_kaggle = " Or add `--on kaggle` to `report`." if "/kaggle/" in "".join(paths) else ""
        yield (
            f"{file} uses {first_few(sorted(paths))}, which is not on this machine. Put the files "
            f"into a folder, and give `{command} --map FROM=FOLDER`.{on_kaggle}"
        )


def say_what_is_in_the_way(steps: Sequence[StepSpec], files: Sequence[Path], command: str) -> bool:
    """Return whether anything is. `command` is the one to which `--map` can be added."""
    problems = [*_pip_line(steps, files), *_paths(steps, files, command)]
    problems += _absent_files(steps, files)
    skipped = []
    for step in (step for step in steps if step.needs_kernel):
        found = [*syntax_errors(step.notebook)]
        found += [(cell, problem) for cell in _cells(step) for problem in _in_cell(step, cell)]
        problems += [f"{step.file}, {cell.place}: {problem}" for cell, problem in found]
        skipped += [f"{step.file}: {x}" for y in _cells(step) for x in without_setup(y.source)[1]]
    if skipped:
        terminal.say(listing("These lines will be skipped:", skipped))
    if problems:
        title = "These stand in the way. A notebook that fails shows its error in the report."
        terminal.warn(listing(title, list(dict.fromkeys(problems)), 100))
    return bool(problems)
