"""Watches a running step from outside its kernel, and says what it read and wrote."""

import contextlib
import os
import re
import threading
import time
from collections.abc import Iterable, Set
from pathlib import Path

from ledgerbook.errors import LedgerbookError
from ledgerbook.files import file_digest
from ledgerbook.project import observing
from ledgerbook.project.fingerprints import imported_names
from ledgerbook.project.helpers import module_folders
from ledgerbook.project.observing import ABSENT, UNSETTLED
from ledgerbook.project.records import MANIFEST, Trace
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.plan import Plan
from ledgerbook.runner.protocol import Result
from ledgerbook.runner.reads import places_of
from ledgerbook.supervisor import events
from ledgerbook.tracking import assuming, contents, packages, variables
from ledgerbook.tracking.activity import Activity, Summary, touched_inputs
from ledgerbook.tracking.changes import add_to, changed_files, note_unchanged
from ledgerbook.tracking.recording import can_supervise
from ledgerbook.tracking.scope import Scope


def is_supervised(step: StepSpec) -> bool:
    """Return whether the step can run under a supervisor, where no process can gain privileges and
    `sudo` would fail.
    """
    uses_sudo = any(re.search(r"\bsudo\b", source) for source in step.sources())
    return can_supervise() and not (uses_sudo and os.geteuid())


class StepWatch:
    """Follows the step's log in a thread, so that files are digested while the step goes on.

    Attributes:
        needs_repeat: Whether the step must run again, to tell its own writes from someone else's.
    """

    def __init__(self, run: Run, plan: Plan, log: Path, scope: Scope) -> None:
        self.needs_repeat = False
        self._run = run
        self._step = plan.step
        self._scope = scope
        self._earlier = plan.manifest.trace if plan.manifest else Trace()
        self._activity = Activity(log, scope)
        for name in (x for x in self._earlier.reads if x.endswith(".py")):
            observing.drop_old_bytecode(scope.root / name)
        made = self._earlier.made
        self._still_own = made.keys() - changed_files(scope.root, made).keys()
        self._before: dict[str, str] = {}
        if not is_supervised(plan.step):
            self._before = assuming.assumed_files(scope.root, self._places((), ()))
        self._began = time.time_ns()
        self._lock = threading.Lock()
        self._is_done = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def _follow(self) -> None:
        while not self._is_done.wait(0.05):
            with self._lock, contextlib.suppress(LedgerbookError):  # The summary meets it again.
                self._activity.follow(with_digests=True)

    def stop(self) -> None:
        self._is_done.set()

    def changed(self) -> set[str]:
        """Return the paths that the step has opened for writing so far."""
        with self._lock:
            self._activity.follow()
            return set(self._activity.changed)

    def _places(self, sources: Iterable[str], touched: Iterable[str]) -> list[str]:
        names = self._activity.names
        named = places_of(self._run, self._step, names, sources)
        return sorted({*assuming.places_to_assume(names, named, touched), assuming.WITH_CODE})

    def _assume_more(self, summary: Summary) -> None:
        """Take every file that changed meanwhile for the step's own, and the others as read."""
        found = summary.dependencies
        opened = [name for name, x in found.reads.items() if not contents.is_look(x)]
        found.assumed_under = self._places(summary.sources, opened)
        for name, now in assuming.assumed_files(self._scope.root, found.assumed_under).items():
            stamp = events.stamp_of(self._activity.names.path(name))
            if name in summary.written:
                continue
            if not (stamp and self._began <= stamp[2] <= time.time_ns()):
                found.assumed[name] = now
                continue
            summary.written[name] = now
            found.reads.pop(name, None)
            if name not in self._before:
                summary.created.add(name)
            if self._before.get(name, now) != now and name not in self._earlier.written:
                found.reads[name] = UNSETTLED
                self.needs_repeat = True

    def _note_results(self, trace: Trace) -> None:
        """Count the files of other steps that were opened by their paths, with no `step.input`."""
        runs = self._scope.root / "runs"
        for path in map(Path, sorted(self._activity.results)):
            parts = path.relative_to(runs if path.is_relative_to(runs) else runs.resolve()).parts
            if len(parts) < 3 or "_" in (parts[0][0], parts[1][0]) or parts[2] == MANIFEST:
                continue
            name = "/".join(parts[2:])
            if parts[0] != self._run.name:
                trace.reads |= contents.fingerprints(runs.parent, {"/".join(["runs", *parts]): ""})
            elif parts[1] != self._step.name and name not in trace.inputs.get(parts[1], ()):
                digest = file_digest(path) if path.is_file() else ABSENT
                if not path.is_dir() and parts[1] in self._run.project.steps:
                    trace.inputs.setdefault(parts[1], {})[name] = digest

    def trace(self, result: Result | None, changed_by_others: Set[str]) -> Trace:
        """Return the kernel's trace with all that was seen. A step that failed has no `result`."""
        self.stop()
        self._thread.join()
        activity, step = self._activity, self._step
        for file in result.unversioned if result else ():
            activity.add_module(file)
        usual = [step.path.parent, *module_folders(step.root)]
        search_path = result.search_path if result else list(map(str, usual))
        summary = activity.summary(step.sources(), search_path)
        if not activity.is_complete:
            self._assume_more(summary)
        trace = result.trace if result else Trace()
        trace.reads = {name: x for name, x in trace.reads.items() if name not in summary.written}
        found = summary.dependencies
        add_to(found, trace)
        found.network = trace.network or bool(
            activity.ports - {*(result.own_ports if result else ())}
        )
        touched = touched_inputs(self._scope, activity.declared, self._scope.declared)
        # Another step may have written one of its files between its own write and its read.
        found.reads |= dict.fromkeys([*touched, *summary.consulted & changed_by_others], UNSETTLED)
        names = {*found.variables, *variables.named_in(summary.sources)}
        found.variables = variables.fingerprints(names, os.environ, step.root)
        trace = trace.model_copy(update=dict(found))
        trace.written = summary.written
        used = {k: x for k, x in (trace.reads | trace.written).items() if not contents.is_look(x)}
        made = used.keys() & (summary.created | self._still_own)
        trace.made = {name: used[name] for name in sorted(made)}
        trace.reread, trace.updated = sorted(summary.reread), sorted(summary.updated)
        if summary.docstrings_count:
            trace.docstrings = step.docstring_digest()
        imported = {name for source in summary.sources for name in imported_names(source)}
        trace.distributions = packages.distributions_of(imported) | trace.distributions
        self._note_results(trace)
        note_unchanged(step.root, trace.reads, activity.stamp, self._began)
        return trace
