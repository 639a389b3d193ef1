"""Answers the extension's questions about one file of a project, and does what it asks."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from ledgerbook.errors import InputError, LedgerbookError
from ledgerbook.lab import commands, saving
from ledgerbook.lab.completion import completions
from ledgerbook.lab.prose import with_trouble, with_values
from ledgerbook.lab.request import Request
from ledgerbook.lab.toolbar import chosen_draft, toolbar
from ledgerbook.lab.view import View, view_of
from ledgerbook.project.runs import open_results, run_name, runs_with_results
from ledgerbook.project.suite import SUITE, Project, StepSpec, find_root
from ledgerbook.runner.gating import gate_of
from ledgerbook.runner.results import Results, read_results
from ledgerbook.runner.watching import Watch
from ledgerbook.scaffold.add import add_where_it_lies

_Answer = dict[str, Any]


class _Reader:
    """Reads a run again only after a change, since each open document asks every few seconds."""

    def __init__(self, root: Path, name: str) -> None:
        self._root = root
        self._name = name
        self._watch = Watch(root)
        self._read: Results | LedgerbookError | None = None

    def _results(self) -> Results:
        run = open_results(Project(self._root), name=self._name)
        try:
            if run.snapshot or any(map(run.manifest, run.project.steps)):
                return read_results(run)
            return Results(run, {}, {}, gate_of(run))
        finally:
            self._watch.follow(run)

    def results(self) -> Results:
        if self._watch.changes() or self._read is None:
            self._read = None
            try:
                self._read = self._results()
            except LedgerbookError as error:
                self._read = error
        if isinstance(self._read, LedgerbookError):
            raise self._read.with_traceback(None)
        return self._read


_reader = lru_cache(maxsize=4)(_Reader)


def _view(root: Path, asked: Request) -> tuple[View, StepSpec | None]:
    """Return the view, and the step that the document is shown as."""
    results = _reader(root, run_name(None, asked.run)).results()
    view = view_of(results, asked.notebooks, [passage.text for passage in asked.passages])
    draft = chosen_draft(view, asked.own) if asked.own else None
    return view, draft.step if draft else None


def _has_broken_suite(root: Path) -> bool:
    try:
        Project(root)
    except LedgerbookError:
        return True
    return False


def _shown(root: Path, asked: Request) -> _Answer:
    """Return the `texts` of the passages, and for a notebook its `toolbar`."""
    own = asked.own
    try:
        view, step = _view(root, asked)
        ids = own.ids(step.notebook) if own and step else {}
        texts = [with_values(x.text, view, step, ids.get(x.cell or "", "")) for x in asked.passages]
        bar = toolbar(view, own) if own else {}
    except LedgerbookError as error:
        texts = [with_trouble(passage.text, str(error)) for passage in asked.passages]
        bar = {"state": "broken", "reasons": [str(error)]}
    if own is None:
        return {"texts": texts}
    states = {verb: x.state() for (verb, at), x in commands.started.items() if at == own.path}
    notice = saving.notice(own.path, bar["state"] == "broken" and _has_broken_suite(root))
    return {"texts": texts, "toolbar": bar | {"commands": states, "saving": notice}}


def _keys(root: Path, asked: Request) -> _Answer:
    view, step = _view(root, asked)
    return completions("".join(x.text for x in asked.passages), view.shown, step)


def _runs(root: Path, asked: Request) -> _Answer:
    return {"items": sorted(runs_with_results(root)), "current": run_name(None, asked.run)}


def _start(verb: str, root: Path, asked: Request, *options: str) -> _Answer:
    run = open_results(Project(root), name=asked.run)
    step = run.project.steps.get(asked.name)
    if step is None or step.path != asked.path:
        raise InputError(f"'{asked.name}' is no step of {asked.path.name}.")
    commands.start(verb, asked.path, root, [step.name, f"--run={run.name}", *options])
    return {}


def _run(root: Path, asked: Request) -> _Answer:
    if (earlier := commands.started.get(("run", asked.path))) and earlier.is_going:
        raise InputError(f"A step of {asked.path.name} is running already. Wait, or stop it.")
    return _start("run", root, asked, *["--reset"] * asked.resets)


def _preview(root: Path, asked: Request) -> _Answer:
    return _start("preview", root, asked)


def _stop(verb: str, _: Path, asked: Request) -> _Answer:
    if command := commands.started.get((verb, asked.path)):
        command.stop()
    return {}


def _add(root: Path, asked: Request) -> _Answer:
    add_where_it_lies(Project(root), asked.path, asked.name)
    return {}


_ANSWERS: dict[str, Callable[[Path, Request], _Answer]] = {
    "shown": _shown,
    "keys": _keys,
    "runs": _runs,
    "run": _run,
    "preview": _preview,
    "stop-run": partial(_stop, "run"),
    "stop-preview": partial(_stop, "preview"),
    "add": _add,
}


def answer(question: str, asked: Request) -> _Answer | None:
    """Answer a request from JupyterLab. Return None for a file that lies in no project."""
    if (root := find_root(asked.path)) is None or not (root / SUITE).is_file():
        return None
    return _ANSWERS[question](root, asked)
