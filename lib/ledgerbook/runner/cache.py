"""How a running step gets its stored work, and records what it has used."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ledgerbook.errors import InputError, UnavailableError, first_few
from ledgerbook.files import write_record
from ledgerbook.project import migrate
from ledgerbook.project.journal import KEY_PATTERN, KIND_PATTERN, Journal, Piece, Series
from ledgerbook.project.observing import absolute, unobserved
from ledgerbook.project.records import Trace
from ledgerbook.project.runs import Run
from ledgerbook.runner.dispatch import Options, run_tasks
from ledgerbook.runner.placement import PlacedJob, Placer
from ledgerbook.runner.protocol import Past, Request
from ledgerbook.runner.task import Task
from ledgerbook.store.aliases import look_up
from ledgerbook.store.curves import described
from ledgerbook.store.entries import Dependencies, read_entry
from ledgerbook.store.progress import Progress, ProgressReporter, StatusLine, count_jobs
from ledgerbook.tracking import variables
from ledgerbook.tracking.changes import add_to, as_of_today
from ledgerbook.tracking.former_keys import FormerKeys
from ledgerbook.tracking.keys import FUNCTION, KeyedJob, Keys
from ledgerbook.tracking.scope import Names, Scope


def _check(options: Options, n_jobs: int) -> None:
    if not re.fullmatch(KIND_PATTERN, options.kind):
        raise InputError(f"'{options.kind}' cannot be a kind. Use one word of lower-case letters.")
    keys = options.keys
    if keys is not None and not (
        len(keys) == n_jobs and all(re.fullmatch(KEY_PATTERN, key) for key in keys)
    ):
        raise InputError("Give one key for each job, in hexadecimal, such as json_digest makes.")


def _part_of(job: PlacedJob, name: str) -> int:
    number = job.keyed.call.arguments.get(name)
    if isinstance(number, bool) or not hasattr(number, "__index__"):
        raise InputError(f"part='{name}' needs a whole number for `{name}` in every job.")
    return int(number)  # type: ignore[arg-type]


def _refuse_equal_jobs(jobs: Sequence[KeyedJob], label: str) -> None:
    # They would share one result, and so repeats would seem to agree.
    places: dict[str, list[int]] = {}
    for place, job in enumerate(jobs, start=1):
        places.setdefault(job.key, []).append(place)
    if equal := next((each for each in places.values() if len(each) > 1), None):
        raise InputError(
            f"The jobs {first_few(equal, 6)} of '{label}' are equal, and would share one result. "
            "If they are repeats, add a seed to each, as in dict(seed=0), and seed the function "
            "from it."
        )


def _distinctions(arguments: Sequence[Mapping[str, Any]], part: str | None) -> list[dict[str, Any]]:
    """Return, for each job of a call, the plain arguments in which it differs from the others."""
    kinds = (int, float, str, np.integer, np.floating)
    plain = [{name: x for name, x in job.items() if isinstance(x, kinds)} for job in arguments]
    names = {name for job in plain for name in job}
    differing = {name for name in names if len({job.get(name) for job in plain}) > 1} | {part}
    return [{name: x for name, x in job.items() if name in differing} for job in plain]


def _titles(label: str, distinctions: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return a name for each job. It holds no text of the arguments, which might be a secret."""
    numbers = [{k: x for k, x in each.items() if not isinstance(x, str)} for each in distinctions]
    names = list(map(described, numbers))
    if len(set(names)) < len(names):
        names = [f"job {place}" for place in range(len(names))]
    return [f"{label} ({name})" if name else label for name in names]


def _touch(paths: Sequence[Path]) -> None:
    """Read from each path, so that the step is seen to depend on what its jobs are given."""
    for path in paths:
        with contextlib.suppress(OSError):
            if path.is_dir():
                os.listdir(path)  # noqa: PTH208
            elif path.is_file() or not path.exists():
                path.open("rb").close()


def add_versions(known: dict[str, str], found: Mapping[str, str]) -> None:
    """Add the versions that were found.

    Work from several machines leaves every version on record.
    """
    for name, version in found.items():
        versions = {*filter(None, known.get(name, "").split(", ")), version}
        known[name] = ", ".join(sorted(versions))


class Cache:
    """One step's use of the store. What it uses goes into the step's `trace` and its journal.

    `missing_requirement` says why the step cannot make work of its own on this machine, if so.
    """

    def __init__(
        self,
        run: Run,
        step: str,
        request: Request | None,
        scope: Scope,
        missing_requirement: Callable[[], str | None],
    ) -> None:
        self.store = run.project.store
        self.scope = scope
        self.trace = Trace()
        self.modules: set[str] = set()
        self.running_cell: Callable[[], str | None] = lambda: None
        # The digests of the step's declared inputs, by path.
        self.known: dict[Path, str] = {}
        # By the folder of each job, the arguments that tell it from the others of its call.
        self.distinctions: dict[Path, dict[str, Any]] = {}
        self._step = step
        past = request.past if request else Past()
        self._placer = Placer(run.project, past, request.later_files if request else set())
        self._request = request
        self._missing_requirement = missing_requirement
        self._made: set[str] = set()
        self._used: set[Piece] = set()
        self._journal = Journal(recipe=request.recipe if request else None)
        self._earlier = (run.journal(step) if request else None) or Journal()
        scratch = run.project.root / "runs" / "_scratch" / run.name / "_journals" / f"{step}.json"
        self._journal_file = run.journal_file(step) if request else scratch

    def status_line(self) -> StatusLine:
        return StatusLine(self._request.progress if self._request else None)

    def reporter(self, line: StatusLine) -> Progress:
        return ProgressReporter(line)

    def write_journal(self, is_final: bool = False) -> None:
        """Write the journal. Until its end, a step may yet ask for what an earlier attempt did."""
        journal = self._journal if is_final else self._earlier.joined(self._journal)
        with self.store.claim_lock():
            write_record(self._journal_file, journal)

    def folders(
        self,
        function: Callable[..., object],
        arguments: Sequence[Mapping[str, Any]],
        options: Options,
        local_names: Set[str],
    ) -> list[Path | None]:
        _check(options, len(arguments))
        scope = replace(self.scope, declared=dict(self.scope.declared))
        own_keys: Sequence[str | None] = options.keys or [None] * len(arguments)
        with unobserved():
            keys = Keys(function, self.store, scope, self.known, local_names)
            keyed = [keys.key(*pair) for pair in zip(arguments, own_keys, strict=True)]
            if options.keys is None:
                _refuse_equal_jobs(keyed, options.label)
            is_stored = all(look_up(self.store, options.kind, job.key) for job in keyed)
            if not is_stored and migrate.has_old_work(self.store, options.kind):
                whole = Scope(scope.root, dict(self.scope.declared))
                former = FormerKeys(function, self.store, whole, self.known, local_names)
                keyed = [
                    replace(job, former_key=former.of(job, own, options.about))
                    for job, own in zip(keyed, own_keys, strict=True)
                ]
            jobs = self._placer.place(options.kind, keyed, scope, self.running_cell())
        _touch(keys.given)
        wanted = self._chosen(jobs, options)
        self._check_training_allowed(wanted, options)
        self._claim(jobs, wanted, options)

        distinct = {job.key: job for job in wanted}
        missing = {k: job for k, job in distinct.items() if not self.store.find(options.kind, k)}
        if missing and (requirement := self._missing_requirement()):
            distinct = self._without_missing(distinct, missing, requirement, options)
            missing = {}
        self._placer.refuse_long_work(options.label, options.kind, list(missing.values()))
        distinctions = _distinctions(arguments, options.part)
        folders = [self.store.folder(options.kind, job.key) for job in jobs]
        self.distinctions |= dict(zip(folders, distinctions, strict=True))
        titles = zip(jobs, _titles(options.label, distinctions), strict=True)
        self._make(missing, {job.key: x for job, x in titles}, len(distinct), scope, options)
        with unobserved():
            for job in distinct.values():
                self._note_use(options.kind, job)
        self.trace.calls.append([f"{options.kind}/{job.key}" for job in jobs])
        if any(job.key not in distinct for job in jobs):
            self.trace.partial = True
        return [folder if folder.name in distinct else None for folder in folders]

    def _check_training_allowed(self, jobs: list[PlacedJob], options: Options) -> None:
        if not (self._request and self._request.trains_nothing) or self._missing_requirement():
            return
        if keys := {job.key for job in jobs if not self.store.find(options.kind, job.key)}:
            raise UnavailableError(
                f"{self._step} was not executed, as the store lacks {len(keys)} of its "
                f"{options.kind} for '{options.label}'."
            )

    def _chosen(self, jobs: list[PlacedJob], options: Options) -> list[PlacedJob]:
        if options.part is None or options.only is None:
            return jobs
        parts = [_part_of(job, options.part) for job in jobs]
        if unknown := sorted(set(options.only) - set(parts)):
            raise InputError(
                f"No job has {options.part} {first_few(unknown)}. Choose among "
                f"{first_few(sorted(set(parts)), 12)}."
            )
        return [job for job, part in zip(jobs, parts, strict=True) if part in options.only]

    def _series(self, jobs: list[PlacedJob], part: str, options: Options) -> Series:
        keys: dict[int, list[str]] = {}
        for job in jobs:
            keys.setdefault(_part_of(job, part), []).append(job.key)
        if options.about is not None:
            code = f"{FUNCTION} of '{options.label}' in {self._step}"
            fields = {**options.about, code: jobs[0].keyed.fields[FUNCTION]}
        else:
            shared = set.intersection(*({*job.keyed.fields.items()} for job in jobs))
            fields = {
                f"{name} of '{options.label}' in {self._step}": x for name, x in sorted(shared)
            }
            fields.pop(f"{part} of '{options.label}' in {self._step}", None)
        return Series(kind=options.kind, label=options.label, fields=fields, keys=keys)

    def _claim(self, jobs: list[PlacedJob], wanted: list[PlacedJob], options: Options) -> None:
        """List the work in the journal before any is looked for, so that `prune` spares it."""
        modules = {module for job in jobs for module in job.keyed.code.library}
        self.modules |= modules
        keys = {options.kind: [key for job in wanted for key in (job.key, *job.passed_over)]}
        claim = Journal(local=keys)
        if options.archive:
            series = [self._series(jobs, options.part, options)] if options.part and jobs else []
            claim = Journal(stored=keys, series=series)
        self._journal = self._journal.joined(claim)
        self.write_journal()

    def _without_missing(
        self,
        jobs: dict[str, PlacedJob],
        missing: dict[str, PlacedJob],
        requirement: str,
        options: Options,
    ) -> dict[str, PlacedJob]:
        # A machine that cannot make work goes on with the parts that are stored whole.
        part = options.part
        lacking = {_part_of(job, part) for job in missing.values()} if part else set()
        kept = {key: x for key, x in jobs.items() if part and _part_of(x, part) not in lacking}
        if not kept:
            raise UnavailableError(f"No stored {options.kind} fit these settings. {requirement}")
        self.status_line()(f"going on without {options.kind} {first_few(sorted(lacking), 20)}")
        self.trace.absent.setdefault(options.kind, []).extend(missing)
        return kept

    def _make(
        self,
        missing: dict[str, PlacedJob],
        titles: Mapping[str, str],
        total: int,
        scope: Scope,
        options: Options,
    ) -> None:
        extra = options.prepare() if missing and options.prepare else {}
        line = self.status_line()
        reused = total - len(missing)
        line(count_jobs(options.label, options.kind, total, reused, 0, 0))
        if not missing:
            return
        self._made.update(missing)
        given = {absolute(value) for value in extra.values() if isinstance(value, Path)}
        sent = {name: value for name, value in os.environ.items() if variables.counts(name)}
        tasks = {
            key: Task(
                call=job.keyed.call,
                key=job.keyed.key,
                code=job.keyed.code,
                scope=scope,
                today=job.today,
                paths=job.keyed.paths | given,
                resume=self.store.resume_folder(options.kind, key),
                wants_gpu=options.gpu,
                one_thread=options.parallel,
                progress=self.reporter(line),
                step=self._step,
                title=titles[key],
                show=line,
                environment=dict.fromkeys(filter(variables.counts, variables.set_by_user())) | sent,
                at_hand=extra,
            )
            for key, job in missing.items()
        }
        began = time.monotonic()
        for made, _ in enumerate(run_tasks(self.store, self._request, tasks, options), start=1):
            seconds = time.monotonic() - began
            line(count_jobs(options.label, options.kind, total, reused, made, seconds))
        self.trace.making_seconds += round(time.monotonic() - began, 1)

    def _note_use(self, kind: str, job: PlacedJob) -> None:
        entry = read_entry(self.store.folder(kind, job.key))
        if entry is None or (kind, job.key) in self._used:
            return
        self._used.add((kind, job.key))
        trace = self.trace
        trace.stored[kind] = sorted([*trace.stored.get(kind, []), job.key])
        trace.stored_seconds += entry.seconds
        add_versions(trace.environment, entry.environment)
        add_versions(trace.packages, entry.packages)
        add_versions(trace.distributions, entry.distributions)
        names = Names(self.scope)
        modules = {names.of(str(path)): digest for path, digest in job.keyed.code.modules.items()}
        add_to(trace, Dependencies(reads={name: x for name, x in modules.items() if name}))
        if job.stored is None or job.key in self._made:
            add_to(trace, entry)
            return
        used = job.stored.dependencies
        # The work may be from a machine with other files, and the step is this machine's.
        add_to(trace, as_of_today(self.scope.root, used) if job.stored.is_merged else used)
        if job.stored.acceptance and job.stored.acceptance not in trace.accepted:
            trace.accepted.append(job.stored.acceptance)
