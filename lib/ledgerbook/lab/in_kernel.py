"""Notes, inside the kernel of an open notebook, the values that each cell leaves."""

import atexit
import contextlib
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from ipykernel.connect import get_connection_file
from IPython.core.getipython import get_ipython

from ledgerbook.errors import LedgerbookError
from ledgerbook.evaluation.functions import OwnMetrics
from ledgerbook.evaluation.metric_calls import CallWatch
from ledgerbook.files import write_record
from ledgerbook.gate.credentials import is_credential
from ledgerbook.lab.cell_names import names_of
from ledgerbook.lab.cell_runs import CellRun, CellRuns, runs_file
from ledgerbook.project.fingerprints import code_digest
from ledgerbook.project.ledger import Entry
from ledgerbook.project.observing import loaded_modules, source_on_disk, unobserved
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project
from ledgerbook.project.variables import Held
from ledgerbook.runner import session
from ledgerbook.runner.kernel_variables import number_in
from ledgerbook.store.progress import aside


class _CellWatch:
    """`orders` are what the server gave the page for this kernel; see toolbar.py."""

    def __init__(self, shell: Any) -> None:
        self.orders: dict[str, Any] = {}
        self._namespace: dict[str, Any] = shell.user_ns
        self._file = runs_file(get_connection_file())
        self._runs = CellRuns()
        self._cell: str | None = None
        self._before: dict[str, bool | int | float] = {}
        self._calls = CallWatch(lambda: self._cell if self.orders["keeps_scores"] else None)
        self._calls.begin()
        # By key, the object that the notebook got for each score.
        self._scores: dict[str, object] = {}
        # By path, a module's specification, which a reload replaces, and the digest of its code.
        self._modules: dict[str, tuple[object, str]] = {}
        write_record(self._file, self._runs)
        atexit.register(self._file.unlink, missing_ok=True)
        shell.events.register("pre_run_cell", self._begin)
        shell.events.register("post_run_cell", self._end)

    def _numbers(self) -> dict[str, bool | int | float]:
        public = (x for x in list(self._namespace) if isinstance(x, str) and x[:1] != "_")
        found = {name: number_in(self._namespace.get(name)) for name in public}
        return {name: x for name, x in found.items() if x is not None and not is_credential(name)}

    def _begin(self, info: Any) -> None:
        self._cell = getattr(info, "cell_id", None)
        self._before = self._numbers()
        session.recorded_by_hand.clear()

    def _take_arm(self) -> dict[str, Any]:
        """After the parameters cell, give the kernel the values of the arm that was chosen."""
        arm: dict[str, Any] = self.orders["arm"]
        if not arm or self._cell != self.orders["parameters_cell"]:
            return {}
        self._namespace.update(json.loads(json.dumps(arm)))
        aside(f"As {self.orders['step']}: {', '.join(f'{k} = {x!r}' for k, x in arm.items())}")
        return arm

    def _kept_scores(self) -> tuple[dict[str, Entry], dict[str, object]]:
        entries: dict[str, Entry] = {}
        if calls := self._calls.take_calls():
            from ledgerbook.evaluation.kept_scores import keep_scores

            # The toolbar says what is wrong with a project that cannot be read.
            with (
                contextlib.suppress(LedgerbookError, KeyError),
                tempfile.TemporaryDirectory() as at,
            ):
                run = open_run(Project(Path(self.orders["root"])), name=self.orders["run"])
                own = OwnMetrics(run, run.project.steps[self.orders["step"]], is_checked=False)
                return entries, keep_scores(calls, own, Path(at), entries)
        return {}, {}

    def _variables(self, names: set[str], scores: dict[str, object]) -> dict[str, Held]:
        """Return the numbers that have changed, and those of the names, changed or not."""
        now = self._numbers()
        keys = {id(value): key for key, value in scores.items() if isinstance(value, float)}
        return {
            name: Held(value=now.get(name), score=keys.get(id(self._namespace.get(name))))
            for name in now.keys() | self._before.keys()
            if name in names or now.get(name) != self._before.get(name)
        }

    def _own_modules(self) -> dict[str, str]:
        for name, path in loaded_modules().items():
            if path.is_relative_to(self.orders["root"]) and not name.startswith("ledgerbook"):
                spec = getattr(sys.modules.get(name), "__spec__", None)
                if str(path) not in self._modules or self._modules[str(path)][0] is not spec:
                    self._modules[str(path)] = spec, code_digest(source_on_disk(path))
        return {path: digest for path, (_, digest) in self._modules.items()}

    def _end(self, result: Any) -> None:
        if (cell := self._cell) is None or result is None:
            return
        with unobserved():
            source, now = result.info.raw_cell, time.time_ns()
            run = CellRun(source=source, ended_at=now, edited_at=now, has_failed=not result.success)
            run.arm = self._take_arm()
            run.entries = dict(session.recorded_by_hand)
            names = set(names_of(source).assigned) if result.success else set()
            if earlier := self._runs.cells.get(cell):
                if (code_digest(earlier.source), earlier.arm) == (code_digest(source), run.arm):
                    run.edited_at = earlier.edited_at
                    names |= earlier.variables.keys()
                if run.has_failed:
                    run.entries = earlier.entries | run.entries
            self._scores |= {key: x.value for key, x in run.entries.items() if x.metric}
            run.kept, returned = self._kept_scores()
            run.variables = self._variables(names, self._scores | returned)
            run.modules = self._own_modules()
            self._runs.cells[cell] = run
            write_record(self._file, self._runs)
        self._cell = None


_watch: _CellWatch | None = None


def follow(orders: str) -> None:
    """Begin to note the cells' values, or go on under new orders, which are given as JSON."""
    global _watch
    _watch = _watch or _CellWatch(get_ipython())
    _watch.orders = json.loads(orders)
