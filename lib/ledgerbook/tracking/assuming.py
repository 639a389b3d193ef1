"""The files that code is taken to have read, where the system cannot say which it did."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ledgerbook.latex.exported import files_of_papers
from ledgerbook.project.observing import absolute
from ledgerbook.tracking import contents
from ledgerbook.tracking.scope import Names, Scope, is_cache, is_outside

PROJECT = "./"
# Stands among the folders where another process ran, which may have read any Python file.
WITH_CODE = "*.py"
_PROSE_AND_RESULTS = (".ipynb", ".md", ".qmd", ".bib", ".tex", ".ledgerbook")
_OF_THE_TOOL = ("results", "report", "_quarto.yml")


def _is_assumed(name: str, with_code: bool) -> bool:
    is_setting = name in _OF_THE_TOOL or (name.startswith("params/") and name.endswith(".yml"))
    is_code = name.endswith(".py") and not with_code
    return not (is_setting or is_code or name.endswith(_PROSE_AND_RESULTS))


def holds_programs(folder: str) -> bool:
    marks = ("pyvenv.cfg", "conda-meta")
    return folder.endswith("/node_modules") or any(Path(folder, x).exists() for x in marks)


def _walk(names: Names, place: str, with_code: bool, visited: set[str]) -> Iterator[str]:
    path = os.path.normpath(names.path(place))
    if Path(path).is_file():
        yield place
        return
    if (real := os.path.realpath(path)) in visited:
        return
    visited.add(real)
    try:
        entries = list(os.scandir(path))
    except OSError:
        return
    visited.update(files_of_papers(Path(path), {entry.name for entry in entries}))
    for entry in entries:
        name = f"{place.rstrip('/')}/{entry.name}".removeprefix("./")
        if entry.name[0] == "." or not (names.of(entry.path) and _is_assumed(name, with_code)):
            continue
        if names.declared_as(entry.path):
            continue
        if entry.is_file():
            yield from [name] if entry.path not in visited else []
        elif place.endswith("/") and entry.is_dir() and not holds_programs(entry.path):
            yield from _walk(names, f"{name}/", with_code, visited)


def files_under(root: Path, places: Iterable[str]) -> list[str]:
    """Return the names of the files in those places, but for writing, notebooks and results."""
    names = Names(Scope(root))
    wanted = sorted(places, key=lambda place: (not place.endswith("/"), place))
    visited: set[str] = set()
    walks = (_walk(names, x, WITH_CODE in wanted, visited) for x in wanted if x != WITH_CODE)
    return sorted({name for walk in walks for name in walk})


def named_places(names: Names, words: Iterable[str], folder: Path) -> set[str]:
    """Return the files and folders that texts in code may name, from the folder where it runs."""
    places = set()
    for word in (x for x in words if 1 < len(x) < 250 and x.isprintable() and "://" not in x):
        start = word.split("*")[0].split("{")[0].removeprefix("file:").partition("?")[0]
        given = os.path.join(folder, os.path.expanduser(start))
        if "/" in start and not os.path.exists(given):
            if name := names.of(given):
                places.add(name)
            given = given.rpartition("/")[0]
        name = names.of(given) if start and os.path.exists(given) else None
        if name and not (names.is_above(name) or names.declared_as(str(absolute(given)))):
            is_folder = Path(given).is_dir()
            if not (is_folder and absolute(folder).is_relative_to(absolute(given))):
                places.add(f"{name}/" if is_folder else name)
    return places


def places_to_assume(names: Names, named: Iterable[str], touched: Iterable[str]) -> set[str]:
    """Return the project, with the places outside it that were named or had a file read."""
    beside = {
        name.rpartition("/")[0] for name in touched if is_outside(name) and not is_cache(name)
    }
    places = {*named, *(folder for folder in beside if folder and not names.is_above(folder))}
    return {PROJECT, *(x for x in places if is_outside(x) or "/." in f"/{x}")}


def assumed_files(root: Path, places: Iterable[str]) -> dict[str, str]:
    return contents.fingerprints(root, dict.fromkeys(files_under(root, places), ""))
