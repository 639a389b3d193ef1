"""Finds the place in the store of each job that a running step asks for."""

import os
import sys
import time
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ledgerbook.errors import LongWorkError
from ledgerbook.project import migrate
from ledgerbook.project.suite import Project
from ledgerbook.runner.protocol import Past
from ledgerbook.store.aliases import Alias, Stored, look_up, write_alias
from ledgerbook.store.entries import read_entry
from ledgerbook.store.progress import duration
from ledgerbook.supervisor.events import stamp_of
from ledgerbook.tracking import variables
from ledgerbook.tracking.changes import add_to, as_of_today
from ledgerbook.tracking.generators import Seeds
from ledgerbook.tracking.jobs import assumed_for
from ledgerbook.tracking.keys import KeyedJob
from ledgerbook.tracking.scope import Scope
from ledgerbook.tracking.validity import Circumstances, keys_to_try


@dataclass(frozen=True)
class PlacedJob:
    """A job with its place in the store.

    Attributes:
        key: Where its work is, or will be.
        passed_over: Keys on the way to it, of work that was made from other inputs.
        stored: Its work, if the store has it.
        last_key: The key that the job in its place had when the step last ran.
    """

    keyed: KeyedJob
    today: Circumstances
    key: str
    passed_over: list[str]
    stored: Stored | None
    last_key: str | None


def _running_line() -> int:
    """Return the line of the cell from which the present call was made."""
    frame: Any = sys._getframe()
    notebook = vars(sys.modules["__main__"])
    line = sys.maxsize
    while frame:
        if frame.f_globals is notebook and frame.f_code.co_name == "<module>":
            line = frame.f_lineno
        frame = frame.f_back
    return line


class Placer:
    """For one execution of a step. `later_files` are as in its request."""

    def __init__(self, project: Project, past: Past, later_files: Set[str]) -> None:
        self._project = project
        self._store = project.store
        self._past = past
        self._later_files = later_files
        self._began = time.time_ns()
        self._n_calls = 0
        self._repeated_seconds = 0.0

    def _circumstances(self) -> Circumstances:
        root = self._project.root
        stamps = {name: stamp_of(str(root / name)) for name in self._later_files}
        # One that the step has already written this time may be meant for its jobs.
        later = {name for name, x in stamps.items() if not x or x[2] < self._began}
        folder = os.path.relpath(Path.cwd(), root.resolve())
        return Circumstances(root, Seeds.of_notebook(), folder, later, self._project.is_in_git)

    def _take_over(self, kind: str, job: KeyedJob, scope: Scope, today: Circumstances) -> None:
        """Lead the job to work of an earlier format, and from now on hold that to more."""
        store = self._store
        if job.former_key is None or (job.key != job.former_key and look_up(store, kind, job.key)):
            return
        former = keys_to_try(store, kind, job.former_key, today)[-1]
        migrate.take_over_checkpoint(store, kind, former, job.key)
        if not (
            migrate.is_unclaimed(store, kind, former) and (old := look_up(store, kind, former))
        ):
            return
        reads = migrate.reads_of(scope.root, old.dependencies)
        then = old.dependencies.model_copy(update={"reads": reads})
        if migrate.is_moved(getattr(job.call.function, "__module__", None) or ""):
            # The studies' own jobs read only what they are given.
            write_alias(store, kind, job.key, Alias(key=former, dependencies=then))
            return
        assumed = assumed_for(job.code, scope, today.later_files)
        names = variables.named_in(job.code.sources)
        assumed.variables = variables.fingerprints(names, os.environ, scope.root)
        if today.seeds and not any("seed(" in source for source in job.code.sources):
            assumed.context = {name: today.context(name) for name in today.seeds.states}
        add_to(assumed, then)
        for key in {former, former if job.key == job.former_key else job.key}:
            write_alias(store, kind, key, Alias(key=former, dependencies=assumed))

    def _carry_over(self, kind: str, key: str, former: str, today: Circumstances) -> None:
        """Lead the job to the fit in its place, which `accept` has declared valid."""
        if old := look_up(self._store, kind, former):
            dependencies = as_of_today(today.root, old.dependencies)
            dependencies.context = {name: today.context(name) for name in dependencies.context}
            alias = Alias(key=former, dependencies=dependencies, acceptance=self._past.acceptance)
            write_alias(self._store, kind, key, alias)

    def _last_keys(self, kind: str, n_jobs: int) -> list[str | None]:
        calls = self._past.calls[self._n_calls :]
        self._n_calls += 1
        if calls and len(calls[0]) == n_jobs and all(x.startswith(f"{kind}/") for x in calls[0]):
            return [piece.partition("/")[2] for piece in calls[0]]
        return [None] * n_jobs

    def place(
        self, kind: str, jobs: Sequence[KeyedJob], scope: Scope, cell: str | None
    ) -> list[PlacedJob]:
        """Place the jobs of one call, which stands in the cell of that id."""
        earlier = filter(None, (look_up(self._store, kind, job.key) for job in jobs))
        outputs = Counter(name for each in earlier for name in each.dependencies.written)
        several = {name for name, count in outputs.items() if count > 1}
        shared = replace(self._circumstances(), shared_outputs=several)
        assert shared.seeds
        is_vouched_for = _running_line() <= self._past.vouched.get(cell or "", 0)
        former_keys = Counter(former for former, _ in {(x.former_key, x.key) for x in jobs})
        formers = self._last_keys(kind, len(jobs))
        placed = []
        for place, (job, former) in enumerate(zip(jobs, formers, strict=True)):
            today = replace(shared, seeds=replace(shared.seeds, place=place))
            if former_keys[job.former_key] == 1:
                self._take_over(kind, job, scope, today)
            *passed_over, key = keys_to_try(self._store, kind, job.key, today)
            if former and is_vouched_for and not look_up(self._store, kind, key):
                self._carry_over(kind, key, former, today)
            stored = look_up(self._store, kind, key)
            key = stored.key if stored else key
            placed.append(PlacedJob(job, today, key, passed_over, stored, former))
        return placed

    def refuse_long_work(self, label: str, kind: str, missing: Sequence[PlacedJob]) -> None:
        """Raise an error if the jobs would repeat more work than the step has been allowed to."""
        past = self._past
        if past.most_seconds is None:
            return
        for job in (x for x in missing if x.key not in past.never_made):
            former = read_entry(self._store.folder(kind, job.last_key)) if job.last_key else None
            self._repeated_seconds += former.seconds if former else past.seconds_a_job
        if self._repeated_seconds > past.most_seconds:
            raise LongWorkError(
                f"make {len(missing)} of its {kind} for '{label}' again, which took "
                f"{duration(self._repeated_seconds)}"
            )
