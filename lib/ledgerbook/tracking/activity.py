"""Turns a log of events into what the processes depended on, and what they wrote."""

import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ledgerbook.files import is_clutter
from ledgerbook.inputs.digests import digests_under
from ledgerbook.project.fingerprints import imported_names, may_read_docstrings
from ledgerbook.project.observing import ABSENT, UNSETTLED, source_of_bytecode, source_on_disk
from ledgerbook.store.entries import Dependencies
from ledgerbook.supervisor import events
from ledgerbook.supervisor.events import APPEND, LIST, LOOK, READ, SEARCH, UPDATE, WRITE, State
from ledgerbook.tracking import contents
from ledgerbook.tracking.scope import Names, Scope, is_cache, is_outside

_IMPORT = "import"
# Libraries look for compiled code all over, and IPython asks whether a text to show names a file.
_NO_FILE_OF_THE_USERS = re.compile(r"\.so(\.\d+)*$|/lib$|/ipykernel_|\n|[^/]{256}")
_SCRIPTS = (".py", ".sh", ".bash", ".R", ".r", ".jl", ".pl", ".js", "Makefile")
# By kind, the state in which an event first found a path. The kinds stand in the order of time.
_History = dict[str, State]


@dataclass
class Summary:
    """What a log amounts to.

    Attributes:
        written: The fingerprint of each file that was left changed, or deleted.
        created: Those of them that were not there before.
        replaced: Those of them that were written from their start, unlike a log.
        reread: Those of them whose earlier content was read.
        updated: Those of them that were changed in place, as a database is.
        consulted: Those of them that were also read or looked for, at any time.
        sources: The text of the modules and scripts that ran.
        docstrings_count: Whether that code may have read a docstring.
    """

    dependencies: Dependencies = field(default_factory=Dependencies)
    written: dict[str, str] = field(default_factory=dict)
    created: set[str] = field(default_factory=set)
    replaced: set[str] = field(default_factory=set)
    reread: set[str] = field(default_factory=set)
    updated: set[str] = field(default_factory=set)
    consulted: set[str] = field(default_factory=set)
    sources: list[str] = field(default_factory=list)
    docstrings_count: bool = False


def _parents(name: str) -> Iterator[tuple[str, str]]:
    """Yield each folder above the path, with the name in it that leads there."""
    while "/" in name.lstrip("/"):
        name, _, child = name.rpartition("/")
        yield name, child
    yield ("/", name[1:]) if name.startswith("/") else (".", name)


def folders_above(names: Iterable[str]) -> dict[str, set[str]]:
    """Return, by folder, the names in it that are these paths or lead to them."""
    folders: dict[str, set[str]] = {}
    for name in names:
        for folder, child in _parents(name):
            folders.setdefault(folder, set()).add(child)
    return folders


def _is_run_as_script(name: str, sources: Sequence[str]) -> bool:
    command = re.compile(rf"(python|%run|executable|run_path)[^\n]*\b{re.escape(Path(name).name)}")
    return any(map(command.search, sources))


def touched_inputs(scope: Scope, read: Iterable[str], given: Iterable[Path]) -> list[str]:
    """Return the declared inputs that were touched after their content was looked at.

    Of a folder that was `given`, the files at its top are taken as read.
    """
    # Asking about each file of a read-only network mount would be slow, and in vain.
    writable = {path: at for path, at in scope.declared.items() if os.access(path, os.W_OK)}
    names = Names(Scope(scope.root, writable, scope.patterns))
    paths = set(read)
    for path in filter(scope.declared_as, given):
        paths.update(map(str, path.iterdir() if path.is_dir() else [path]))
    now = time.time_ns()
    touched = []
    for each in paths:
        owner = None if is_clutter(each) else names.declared_as(each)
        if owner and (stamp := events.stamp_of(each)) and writable[owner] < stamp[2] <= now:
            touched.append(Path(each).name)
    return touched


class Activity:
    """Follows one log.

    Attributes:
        is_complete: Whether every read was seen.
        changed: The names of the paths that were opened for writing, or deleted.
        declared: The paths under declared inputs that were read.
        results: The paths under runs/ that were read.
        ports: The network ports that were connected to.
    """

    def __init__(self, log: Path, scope: Scope) -> None:
        self.names = Names(scope)
        self.is_complete = True
        self.changed: set[str] = set()
        self.declared: set[str] = set()
        self.results: set[str] = set()
        self.ports: set[str] = set()
        self._root = scope.root
        self._runs = (f"{scope.root}/runs/", f"{scope.root.resolve()}/runs/")
        self._reader = events.Reader(str(log))
        self._paths: dict[str, _History] = {}
        # Nearly all of a great many files are only read, and these are kept apart for speed.
        self._plain: dict[str, State] = {}
        self._temporary: tuple[str, ...] = ()
        # The stamp and the digest of each file that was read, as taken while the code ran on.
        self._known: dict[str, tuple[int, int, int, int, str]] = {}

    def _add(self, kind: str, path: str, state: State) -> str | None:
        if kind == READ and path.endswith(".pyc") and "/__pycache__/" in path:
            kind, path = _IMPORT, source_of_bytecode(path)
        if (name := self.names.of(path)) is None or self.names.declared_as(path):
            if kind == READ and (path := os.path.normpath(path)).startswith(self._runs):
                self.results.add(path)
            elif kind == READ and name:
                self.declared.add(path)
            return None
        if is_outside(name):
            if kind == events.TEMPORARY and state is None:
                self._temporary += (f"{name}/",)
            if f"{name}/".startswith(self._temporary):
                self._paths.pop(name, None)
                return None
        if kind == READ and self._is_plain_read(name, state):
            self._plain.setdefault(name, state)
            return name
        if name in self._plain:
            self._paths[name] = {READ: self._plain.pop(name)}
        self._paths.setdefault(name, {}).setdefault(kind, state)
        if kind in events.CHANGES:
            self.changed.add(name)
        return name

    def _is_plain_read(self, name: str, state: State) -> bool:
        return state not in (None, events.FOLDER) and not (
            name in self._paths or name.endswith(_SCRIPTS)
        )

    def follow(self, with_digests: bool = False) -> bool:
        """Take in the new events, and perhaps digest what they read. Return whether any came."""
        read = []
        new = self._reader.new_events()
        for kind, path, state in new:
            if kind == events.UNSEEN:
                self.is_complete = False
            elif kind == events.CONNECT:
                self.ports.add(path)
            elif (name := self._add(kind, path, state)) and kind == READ and state:
                read.append(name)
        if with_digests:
            self._digest([name for name in read if name not in self.changed])
        return bool(new)

    def _digest(self, names: Iterable[str]) -> None:
        for part in digests_under(self._root).look_at(names):
            self._known.update(part)

    def add_module(self, file: str) -> None:
        """Count a module as imported, though the log may not show it."""
        name = self.names.of(file) or file
        self._paths.setdefault(name, {}).setdefault(_IMPORT, None)

    def _was_changed(self, name: str, history: _History) -> bool:
        # Opening a file for writing need not change it.
        now = events.stamp_of(self.names.path(name))
        states = [x for kind, x in history.items() if kind in (*events.CHANGES, events.TEMPORARY)]
        return any(state != now for state in states) or (WRITE in history and now == events.FOLDER)

    def _note_writes(self, summary: Summary) -> set[str]:
        """Return the paths that were changed, be they worth recording or not."""
        own = set()
        for name in (x for x, kinds in self._paths.items() if len(kinds) > 1 or READ not in kinds):
            history = self._paths[name]
            path = Path(self.names.path(name))
            before = next(iter(history.values()))
            if events.MAKE_FOLDER in history or (before is None and events.DELETE in history):
                own.add(name)
            if not (name in self.changed or events.TEMPORARY in history):
                continue
            if not self._was_changed(name, history):
                continue
            own.add(name)
            if path.is_dir() and WRITE in history:  # A whole folder was moved here.
                inner = (x.relative_to(path).as_posix() for x in path.rglob("*") if x.is_file())
                summary.written |= {f"{name}/{each}": "" for each in inner}
            elif is_cache(name):
                if before is None and READ in history and path.is_file():
                    summary.dependencies.reads[name] = ""
            elif path.is_file() or not (before in (None, events.FOLDER) or is_outside(name)):
                summary.written[name] = ""
                self._note_how_written(name, history, summary)
        summary.written = contents.fingerprints(self._root, summary.written)
        summary.dependencies.reads = contents.fingerprints(self._root, summary.dependencies.reads)
        return own | summary.written.keys()

    @staticmethod
    def _note_how_written(name: str, history: _History, summary: Summary) -> None:
        kinds = [kind for kind in history if kind not in (LOOK, events.DELETE)]
        is_renewed = events.DELETE in history and bool(kinds) and history[kinds[0]] is None
        if next(iter(history.values())) is None:
            summary.created.add(name)
        if WRITE in history:
            summary.replaced.add(name)
        if history.keys() & {READ, LOOK, UPDATE}:
            summary.consulted.add(name)
        if not kinds or is_renewed or history[kinds[0]] is None:
            return
        if kinds[0] == READ and UPDATE not in kinds:
            summary.reread.add(name)
        elif WRITE not in kinds and (UPDATE in kinds or READ in kinds):
            summary.updated.add(name)

    def _of_read(self, name: str, state: State) -> str:
        path = self.names.path(name)
        if state is None or state == events.FOLDER or name not in self._known:
            return UNSETTLED if state and not Path(path).exists() else contents.of_look(path, state)
        known = self._known[name]
        # The digest may have been taken while the file was still being read.
        return known[4] if known[:4] == state == events.stamp_of(path) else UNSETTLED

    def stamp(self, name: str) -> events.Stamp | None:
        """Return the stamp that a file had when its digest was taken."""
        return self._known[name][:4] if name in self._known else None

    def _note_listings(self, summary: Summary, own: set[str], search_path: set[str]) -> None:
        leading = folders_above(own)
        with_code = {x.rpartition("/")[0] or "." for x in self._paths if x.endswith(".py")}
        for name, history in self._paths.items():
            is_search = name in search_path or name in with_code
            state = history.get(LIST, None if is_search else history.get(SEARCH))
            if isinstance(state, list):
                mine = leading.get(name, set())
                now = set(contents.listing(self._root, name) or ()) if mine else set()
                if name not in own or Path(self.names.path(name)).is_dir():
                    names = [*(x for x in state if x not in mine), *(mine & now)]
                    summary.dependencies.listings[name] = contents.names_in(names, name)
            elif LIST in history and name not in own:
                summary.dependencies.reads[name] = contents.of_look(self.names.path(name), state)

    def _is_noise(self, name: str, state: State, search_path: set[str], tools: set[str]) -> bool:
        """Return whether a look at the path is only part of finding programs, modules or other
        paths.
        """
        if name in search_path or (state is None and _NO_FILE_OF_THE_USERS.search(name)):
            return True
        if state == events.FOLDER:
            is_link = Path(self.names.path(name)).is_symlink()
            return self.names.is_above(name) or (
                is_outside(name) and not is_link and is_cache(name)
            )
        return is_outside(name) and any(folder in tools for folder, _ in _parents(name))

    def _note_reads(self, summary: Summary, own: set[str], search_path: set[str]) -> None:
        paths = {name: history for name, history in self._paths.items() if name not in own}
        opened: dict[str, State] = {}
        for name, history in paths.items():
            for kind in (READ, UPDATE, APPEND):
                if kind in history:
                    opened.setdefault(name, history[kind])
        files = (name for name, state in (self._plain | opened).items() if state)
        self._digest([name for name in files if name not in self._known])
        digests_under(self._root).remember()
        variables = (os.environ.get(name, "") for name in ("PATH", "LD_LIBRARY_PATH"))
        tools = {x.rstrip("/") for variable in variables for x in variable.split(os.pathsep) if x}
        reads = summary.dependencies.reads
        reads |= {k: self._of_read(k, state) for k, state in self._plain.items() if k not in own}
        for name, history in paths.items():
            state = opened.get(name, history.get(LOOK))
            if name in opened and state not in (None, events.FOLDER):
                reads[name] = self._of_read(name, state)
            elif name not in opened and LOOK not in history:
                continue
            elif not self._is_noise(name, state, search_path, tools):
                reads[name] = contents.of_look(self.names.path(name), state)

    def _note_code(self, summary: Summary, cells: Sequence[str], search_path: set[str]) -> None:
        # Python files count by their code, if they were imported or run and not read as text.
        reads = summary.dependencies.reads
        texts = {
            name: source_on_disk(Path(self.names.path(name)))
            for name, history in self._paths.items()
            if name.endswith(_SCRIPTS)
            and history.keys() & {READ, _IMPORT}
            and Path(self.names.path(name)).is_file()
        }
        summary.sources = [*cells, *texts.values()]
        imported = {x.partition(".")[0] for text in summary.sources for x in imported_names(text)}
        imported -= {*sys.stdlib_module_names, "ledgerbook"}
        own_names = {part for name in texts for part in Path(name).with_suffix("").parts}
        summary.docstrings_count = may_read_docstrings(summary.sources, imported - own_names)
        form = contents.DOCUMENTED if summary.docstrings_count else ""
        for name, text in texts.items():
            history = self._paths[name]
            if not name.endswith(".py") or name in summary.written or reads.get(name) == UNSETTLED:
                continue
            if history.get(LOOK) not in (None, events.stamp_of(self.names.path(name))):
                reads[name] = UNSETTLED
            elif _IMPORT in history or _is_run_as_script(name, summary.sources):
                reads[name] = contents.of_code(text, form)
            else:
                reads[name] = f"{contents.BYTES} {reads[name]}"
        # A new module of one of these names would be found, perhaps in place of another.
        for folder in (x for x in search_path if not is_outside(x)):
            for module in imported:
                for file in (f"{module}.py", f"{module}/__init__.py"):
                    name = f"{folder}/{file}".removeprefix("./")
                    if not Path(self.names.path(name)).exists():
                        reads.setdefault(name, ABSENT)

    def summary(self, cells: Sequence[str], search_path: Iterable[str]) -> Summary:
        """Sum the log up. `cells` is the code that ran, and `search_path` was its `sys.path`."""
        self.follow()
        summary = Summary()
        folders = set(filter(None, map(self.names.of, search_path)))
        own = self._note_writes(summary)
        self._note_reads(summary, own, folders)
        self._note_listings(summary, own, folders)
        self._note_code(summary, cells, folders)
        found = summary.dependencies
        found.network = bool(self.ports)
        for name in folders_above(own).keys() | found.listings.keys():
            if contents.is_look(found.reads.get(name, "")):
                del found.reads[name]
        return summary
