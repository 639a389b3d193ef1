"""The `add` command: makes a step of anyone's notebook, and says all that is wrong with it."""

import filecmp
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError, first_few, listing, suggest
from ledgerbook.files import read_text, write_atomically
from ledgerbook.project.fingerprints import imported_names, quoted_words
from ledgerbook.project.helpers import NOTEBOOKS
from ledgerbook.project.notebooks import Notebook, is_jupyters, parse_notebook, read_notebook
from ledgerbook.project.observing import absolute, named_paths
from ledgerbook.project.suite import SUITE, Project
from ledgerbook.report.prose.pictures import addresses
from ledgerbook.scaffold.adopt import entry_for
from ledgerbook.scaffold.finding import project_files
from ledgerbook.scaffold.gitignore import ignore
from ledgerbook.scaffold.notebook_edits import Adapted, adapt
from ledgerbook.scaffold.notebook_faults import obstacles, shortcomings
from ledgerbook.scaffold.obstacles import say_what_is_in_the_way
from ledgerbook.scaffold.output_copies import keep_copy
from ledgerbook.scaffold.path_maps import parse_maps
from ledgerbook.scaffold.suite_edits import with_entry, with_maps

_CODE = (".py", ".ipynb", ".sh")
_NAME = re.compile(r"[a-z][a-z0-9_]*\.[a-z][a-z0-9_]*")


def _check_names(project: Project, name: str, needs: Sequence[str]) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"'{name}' cannot name a step: write STUDY.STEP, each of lower-case letters, digits "
            "and '_', and starting with a letter."
        )
    known = {each for x in project.steps.values() for each in (x.name, x.sweep) if each}
    if name in known:
        raise InputError(f"{name} is a step already. Give another name.")
    for need in needs:
        if not {need, f"{name.partition('.')[0]}.{need}"} & known:
            raise InputError(f"--needs {need}: there is no such step. {suggest(need, known)}")


def _named_by(code: str, folder: Path) -> Iterator[Path]:
    modules = (name for name in imported_names(code) if "." not in name)
    names = [*quoted_words(code), *(name for x in modules for name in (x, f"{x}.py"))]
    return named_paths(names, folder)


def _companions(notebook: Notebook, source: Path, runs: bool) -> list[Path]:
    """Return the files under the notebook's folder that it shows, imports or names, and theirs in
    turn.
    """
    folder = source.parent
    waiting: list[Path] = []
    for cell in notebook.cells:
        if cell.kind != "code":
            waiting += (absolute(folder / name) for name in addresses(cell.source))
        elif runs:
            waiting += _named_by(cell.code, folder)
    found = set()
    while waiting:
        path = waiting.pop()
        if path in found or path == source or folder not in path.parents:
            continue
        if any(part[0] == "." or part == "__pycache__" for part in path.relative_to(folder).parts):
            continue
        if path.is_dir() and not (path / "_quarto.yml").exists():
            waiting += path.iterdir()
        elif path.is_file():
            found.add(path)
            if path.suffix == ".py":
                waiting += _named_by(read_text(path), folder)
    return sorted(found)


def _private(
    copies: Mapping[Path, Path], notebook: Notebook, source: Path, target: Path
) -> list[Path]:
    """Return the places of the copies that git is not to take: all but code and pictures.

    A new folder that will hold nothing else stands for its files.
    """
    prose = (cell.source for cell in notebook.cells if cell.kind != "code")
    shown = {absolute(source.parent / name) for text in prose for name in addresses(text)}
    shared = {x for path, x in copies.items() if path in shown or path.suffix in _CODE}
    mixed = {folder for place in (*shared, target) for folder in place.parents}

    def outermost(place: Path) -> Path:
        return next(x for x in (*place.parents[::-1], place) if not (x in mixed or x.exists()))

    return sorted({outermost(place) for place in copies.values() if place not in shared})


def _say_what_was_done(adapted: Adapted, copies: Sequence[Path], name: str, file: str) -> None:
    terminal.say(f"Added {name}, as {file}.", "green")
    for change in adapted.changes:
        terminal.say(f"  {change}")
    if copies:
        terminal.say(f"  Copied {first_few((path.name for path in copies), 6)} along with it.")


def _is_written_for_us(root: Path, source: Path, notebook: Notebook) -> bool:
    """Return whether it is a new chapter: among our notebooks, and empty or using the library."""
    code = [cell.source for cell in notebook.cells if cell.runs]
    is_ours = not code or any("ledgerbook" in imported_names(each) for each in code)
    return is_ours and is_jupyters(source) and source.is_relative_to(root / NOTEBOOKS)


def _add_in_place(
    root: Path, source: Path, name: str, given: dict[str, object], suite: str
) -> None:
    entry, packages = entry_for(root, source, notebook := read_notebook(source))
    if _is_written_for_us(root, source, notebook):
        entry = {"notebook": source.relative_to(root / NOTEBOOKS).as_posix()}
    write_atomically(root / SUITE, with_entry(suite, name, entry | given, packages))
    step = Project(root).steps[name]
    terminal.say(f"Added {name}. {step.file} stays where it is, and as it is.", "green")
    command = f"ledgerbook init {shlex.quote(os.path.relpath(root))} --adopt"
    say_what_is_in_the_way([step], list(project_files(root)), command)
    terminal.say(f"Next: ledgerbook report {name}")


def add_where_it_lies(project: Project, source: Path, name: str) -> None:
    """Make a step of a notebook of the project, and leave its file alone."""
    _check_names(project, name, [])
    _add_in_place(project.root, source, name, {}, read_text(project.root / SUITE))


def add(
    project: Project,
    source: Path,
    name: str,
    needs: Sequence[str],
    executed: bool,
    maps: Sequence[str] = (),
) -> None:
    _check_names(project, name, needs)
    source = absolute(source)
    root = project.root
    suite = with_maps(read_text(root / SUITE), parse_maps(maps, root))
    given: dict[str, object] = {"needs": list(needs)} if needs else {}
    given |= {"executed": True} if executed else {}
    relative = f"{name.replace('.', '/')}.ipynb"
    target = root / "notebooks" / relative
    is_in_project = source.is_relative_to(root) and not source.is_relative_to(root / "runs")
    if is_in_project and source != target:
        _add_in_place(root, source, name, given, suite)
        return
    adapted = adapt(source, name, executed)
    notebook = parse_notebook(adapted.text, source)
    if problems := list(obstacles(parse_notebook(adapted.original, source), adapted, executed)):
        fix = "Mend these in the notebook, and add it again."
        if not executed:
            fix += " To show its stored outputs without running it, give --executed."
        raise InputError(f"{listing(f'{source.name} was not added:', problems, 40)}\n{fix}")

    places = {
        path: target.parent / path.relative_to(source.parent)
        for path in _companions(notebook, source, not executed)
    }
    copies = {path: place for path, place in places.items() if not place.exists()}
    taken = [x for path, x in places.items() if x.exists() and not filecmp.cmp(path, x, False)]
    if target.exists() and target != source:
        taken.append(target)
    if taken:
        raise InputError(
            f"{first_few(taken)} would be overwritten. Rename it, or give another study."
        )

    suite = with_entry(suite, name, {"notebook": relative} | given, adapted.packages)
    private = _private(copies, notebook, source, target)
    for path, place in copies.items():
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, place)
    ignore(project.root, private)
    if target == source and (before := read_text(source)) != adapted.text:
        terminal.say(f"The notebook as it was is kept as {keep_copy(project.root, target, before)}")
    write_atomically(target, adapted.text)
    write_atomically(root / SUITE, suite)

    step = Project(project.root).steps[name]
    _say_what_was_done(adapted, list(copies), name, step.file)
    if problems := shortcomings(project.root, step):
        terminal.warn(listing("Mend these before you report:", problems, 60))
    terminal.say(f"Next: ledgerbook report {name}")
