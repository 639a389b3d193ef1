"""Which of the project's files the steps that go to Kaggle need, and which can stay here."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from ledgerbook.errors import InputError
from ledgerbook.files import is_clutter, read_record
from ledgerbook.gate.credentials import is_credentials_file
from ledgerbook.gate.hiding import is_small_file
from ledgerbook.git import ignored_by_git
from ledgerbook.inputs import kaggle, pretrained
from ledgerbook.kaggle.sources import carried_folder, folders_of
from ledgerbook.project.fingerprints import (
    imported_names,
    lists_folders,
    matches_any,
    name_patterns,
)
from ledgerbook.project.observing import ABSENT, absolute, module_source, named_paths
from ledgerbook.project.profiles import profile_names
from ledgerbook.project.records import MANIFEST, Manifest
from ledgerbook.project.runs import SETTINGS, Run, open_run
from ledgerbook.project.suite import Project, StepSpec
from ledgerbook.store.entries import MERGED
from ledgerbook.tracking.assuming import holds_programs
from ledgerbook.tracking.changes import changes_since
from ledgerbook.tracking.scope import Names, Scope, is_outside

_NO_HELPERS = {"runs", "report", "tests", "build", "site-packages"}
_IMPORTS_BY_NAME = re.compile(r"import_module|__import__|run_module|locate\(|-m\b")
_SETTINGS_AND_SCRIPTS = (".yml", ".yaml", ".json", ".toml", ".ini", ".cfg", ".sh")
_LISTS = (".csv", ".tsv", ".txt")
_MOST_SEARCHED = 20
_FILE_NAME = re.compile(r"[\w./*-]*[./][\w*]+")
_FINDS_MODULES = re.compile(r"iter_modules|walk_packages")


def python_files(root: Path) -> Iterator[Path]:
    def may_hold_helpers(folder: Path) -> bool:
        is_left_out = folder.parent == root and folder.name in _NO_HELPERS
        is_library = folder == root / "lib" / "ledgerbook"
        is_hidden = folder.name.startswith(".")
        return not (is_hidden or holds_programs(str(folder)) or is_left_out or is_library)

    for parent, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if may_hold_helpers(Path(parent, name)))
        yield from (Path(parent, name) for name in sorted(files) if name.endswith(".py"))


def _files_under(path: Path) -> list[Path]:
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [x for x in found if x.is_file() and not is_clutter(str(x.relative_to(path.parent)))]


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)


class Modules:
    """The project's Python files, each under every name by which some search path finds it."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._by_name: dict[str, list[Path]] = {}
        paths = {path.relative_to(root).as_posix(): path for path in python_files(root)}
        self._ignored = {paths[name] for name in ignored_by_git(root, list(paths))}
        for name, path in paths.items():
            parts = name.removesuffix(".py").removesuffix("/__init__").split("/")
            for start in range(len(parts)):
                self._by_name.setdefault(".".join(parts[start:]), []).append(path)

    def _named(self, words: Iterable[str]) -> set[Path]:
        # A text, as in "models.resnet:build", may name a module that is imported by it.
        names = {x for word in words for x in (word.partition(":")[0], word.rpartition(".")[0])}
        return {path for name in names for path in self._by_name.get(name, ())} - self._ignored

    def _used_by(self, source: str, path: Path | None) -> set[Path]:
        package = ".".join(path.relative_to(self._root).parts[:-1]) if path else ""
        names = imported_names(source, package)
        used = {file for name in names for file in self._by_name.get(name, ())}
        if _FINDS_MODULES.search(source):
            packages = [x.parent for x in (*used, path) if x and x.name == "__init__.py"]
            used |= {file for folder in packages for file in folder.rglob("*.py")} - self._ignored
        if path and (marker := path.with_name("__init__.py")).is_file():
            used.add(marker)
        return used | self._named(x for x in name_patterns(source) if not x.isidentifier())

    def _by_bare_words(self, code: Sequence[str]) -> set[Path]:
        # Unless some code imports by name, a word such as "train" is only a word.
        if not any(map(_IMPORTS_BY_NAME.search, code)):
            return set()
        return self._named(word for source in code for word in name_patterns(source))

    def beside(self, notebook: Path) -> set[Path]:
        return set(notebook.parent.glob("*.py")) - self._ignored

    def reached(self, sources: Iterable[str], texts: Iterable[str], files: set[Path]) -> set[Path]:
        """Return the `files`, those that the sources or the texts lead to, and theirs in turn."""
        code = list(sources)
        waiting = self._named(texts).union(files, *(self._used_by(x, None) for x in code))
        found: set[Path] = set()
        while waiting := waiting or self._by_bare_words(code) - found:
            found.add(path := waiting.pop())
            code.append(module_source(path))
            waiting |= self._used_by(code[-1], path) - found
        return found


@dataclass
class Needs:
    """What some steps take from the project.

    Attributes:
        files: Those that travel.
        credentials: The credentials files that they would read, which never travel.
        passed_over: The other files in the folders that their code names.
        sources: Their code, with that of the modules which they use.
    """

    files: set[Path] = field(default_factory=set)
    credentials: set[Path] = field(default_factory=set)
    passed_over: set[Path] = field(default_factory=set)
    sources: list[str] = field(default_factory=list)


def _declared(run: Run, step: StepSpec) -> Iterator[Path]:
    root = run.project.root
    values = run.parameters(step)
    models = [key for key in step.models if values[key] and pretrained.is_local(values[key], root)]
    keys = [key for key in (*step.files, *models) if values[key]]
    places = {values[x]: f"takes its {x} from" for x in keys if not kaggle.is_attached(values[x])}
    places |= dict.fromkeys(run.project.suite.studies[step.study].kaggle.files, "is to be sent")
    for name, words in places.items():
        path = (root / Path(name).expanduser()).resolve()
        if not (path.is_relative_to(root.resolve()) and path.exists()):
            raise InputError(
                f"{step.name} {words} {path}, which is not in the project, so Kaggle would lack "
                f"it. Move it into the project, or give its path under {kaggle.MOUNT}. For a "
                "model, you may also give its hub name."
            )
        yield from _files_under(absolute(root / name))


def _read(run: Run, step: StepSpec) -> tuple[set[Path], bool]:
    """Return the files that the step has read, and whether that is all that it will read."""
    root = run.project.root
    names: set[str] = set()
    is_all = False
    for file in root.glob(f"runs/[!_]*/{step.name}/{MANIFEST}"):
        if (manifest := read_record(file, Manifest)) is None or manifest.recipe.code != step.code():
            continue
        trace = manifest.trace
        names.update(name for name, digest in trace.reads.items() if digest != ABSENT)
        names.update(trace.reread)
        is_seen = trace.is_fully_observed and not (trace.assumed_under or trace.partial)
        is_here = not (file.parent / MERGED).exists()
        is_alike = manifest.recipe.parameters == run.parameters(step)
        is_all |= is_seen and is_here and is_alike and not changes_since(root, trace)
    inside = (root / x for x in names if not (is_outside(x) or x.startswith("runs/")))
    return set(filter(Path.is_file, inside)), is_all


def _chosen_in(folder: Path, patterns: set[str], is_listed: bool) -> list[Path]:
    """Return the files in a folder that the code picks by name, or all if it picks none."""
    files = _files_under(folder)
    if is_listed or not folder.is_dir():
        return files
    chosen = []
    for child in sorted({folder / file.relative_to(folder).parts[0] for file in files}):
        if child.is_dir() and matches_any(child.name, patterns):
            chosen += _chosen_in(child, patterns, is_listed)
    chosen += [x for x in files if matches_any(x.name, patterns)]
    return chosen or files


def _named(step: StepSpec, sources: list[str], texts: list[str], places: set[Path]) -> Needs:
    """Return what the code names, from any of the `places`."""
    words = {*texts, *(word for source in sources for word in name_patterns(source))}
    patterns = {part for word in words for part in word.split("/")}
    is_listed = any(map(lists_folders, sources))
    names = Names(Scope(step.root))
    found = Needs()
    for path in {path for place in places for path in named_paths(words, place)}:
        if is_outside(names.of(str(path)) or "/") or not path.exists():
            continue
        if path.is_file():
            found.files.add(path)
        elif not any(place.is_relative_to(path) for place in places):
            found.files.update(_chosen_in(path, patterns, is_listed))
            found.passed_over.update(_files_under(path))
        else:  # The code puts a path together from its parts, as in Path("..") / "data".
            for child in (x for x in path.iterdir() if x.name in patterns and x not in places):
                if names.of(str(child)) and not step.path.is_relative_to(child):
                    found.files.update(_chosen_in(child, patterns, is_listed))
                    found.passed_over.update(_files_under(child))
    return found


def _named_in(files: Iterable[Path], suffixes: Sequence[str], step: StepSpec) -> set[Path]:
    """Return the project's files that those of some kinds name, from any likely folder."""
    names = Names(Scope(step.root))
    found: set[Path] = set()
    readable = (x for x in sorted(files) if x.suffix in suffixes and is_small_file(x))
    for file in islice(readable, _MOST_SEARCHED):
        words = set(_FILE_NAME.findall(file.read_text(errors="replace")))
        for place in {step.path.parent, step.root, file.parent}:
            paths = (absolute(place / word) for word in words if len(word) < 250)
            found |= {x for x in paths if x.is_file() and not is_outside(names.of(str(x)) or "/")}
    return found


def _add_step(needs: Needs, run: Run, step: StepSpec, modules: Modules) -> None:
    read, is_all = _read(run, step)
    texts = list(_texts_in(run.parameters(step)))
    sources = step.sources()
    folder = {step.path.parent}
    first = _named(step, sources, texts, folder).files
    first |= set() if is_all else _named_in(first, _SETTINGS_AND_SCRIPTS, step)
    scripts = {x for x in read | first if x.suffix == ".py"}
    code = modules.reached(sources, texts, scripts)
    sources += map(module_source, sorted(code))
    named = _named(step, sources, texts, folder | {path.parent for path in code})
    named.files |= _named_in(named.files, _SETTINGS_AND_SCRIPTS, step)
    named.passed_over |= _named_in(named.files, _LISTS, step)
    needs.files.update(read, code, _declared(run, step), () if is_all else named.files)
    needs.passed_over |= named.passed_over | named.files
    needs.credentials.update(filter(is_credentials_file, named.files))
    if any("dotenv" in source for source in sources):
        above = (up / ".env" for up in step.path.parents if up.is_relative_to(step.root))
        needs.credentials.update(filter(Path.is_file, above))
    needs.sources += sources


def needs_of(run: Run, steps: Sequence[StepSpec]) -> Needs:
    needs = Needs()
    modules = Modules(run.project.root)
    for step in steps:
        if step.needs_kernel:
            _add_step(needs, run, step, modules)
    for folder in filter(None, (carried_folder(run, name) for name in folders_of(run, steps))):
        needs.files.update(_files_under(absolute(folder)))
    needs.credentials.update(filter(is_credentials_file, needs.files))
    needs.files -= needs.credentials
    needs.passed_over -= needs.files | needs.credentials
    return needs


def modules_read_by(run: Run, steps: Sequence[StepSpec]) -> set[Path]:
    """Return the modules without which the steps' results would be stale on Kaggle."""
    traces = (x.trace for x in filter(None, (run.manifest(step.name) for step in steps)))
    names = (name for trace in traces for name in (*trace.reads, *trace.assumed))
    paths = (run.project.root / x for x in names if x.endswith(".py") and not is_outside(x))
    return set(filter(Path.is_file, paths))


def _runs_of(project: Project) -> Iterator[Run]:
    """Yield a run for each profile and each stored run that sets any parameter."""
    names = [path.parent.name for path in project.root.glob(f"runs/*/{SETTINGS}")]
    for name in (*profile_names(project), *names):
        with contextlib.suppress(InputError):
            run = open_run(project, name=name)
            if run.overrides:
                yield run


def modules_to_predict(run: Run, steps: Sequence[StepSpec], predictor: str) -> set[Path]:
    """Return the modules that a stored model of these steps may have been built from."""
    root = run.project.root
    modules = Modules(root)
    given = [each.parameters(x) for each in (run, *_runs_of(run.project)) for x in steps]
    declared = run.project.suite.studies[steps[0].study].kaggle.files
    known = {path for name in declared for path in _files_under(absolute(root / name))}
    for step in steps:  # A model names its own modules, which may be any beside its notebook.
        known |= modules.beside(step.path) | _read(run, step)[0]
    sources = [source for step in steps for source in step.sources()]
    code = {path for path in known if path.suffix == ".py"}
    return modules.reached(sources, [predictor, *_texts_in(given)], code)
