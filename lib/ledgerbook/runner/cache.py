"""How a running step gets its stored work: from the store, or made here, by workers or by Dask."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ledgerbook.errors import InputError, UnavailableError, first_few
from ledgerbook.files import write_record
from ledgerbook.project.journal import KEY_PATTERN, KIND_PATTERN, Journal, Piece, Series
from ledgerbook.project.library import LibraryCode
from ledgerbook.project.observing import UNSETTLED, Scope, absolute
from ledgerbook.project.records import Trace
from ledgerbook.project.runs import Run
from ledgerbook.runner.keys import KeyedJob, Keys
from ledgerbook.runner.protocol import Request
from ledgerbook.runner.task import Task
from ledgerbook.store.cluster import make_on_cluster
from ledgerbook.store.devices import working_gpus
from ledgerbook.store.entries import read_entry
from ledgerbook.store.gpus import make_on_gpus
from ledgerbook.store.progress import Progress, ProgressReporter, StatusLine, count_jobs
from ledgerbook.store.slots import Slots
from ledgerbook.store.workers import make_all


@dataclass(frozen=True)
class Options:
    """Those of `Step.cached`, which describes them."""

    label: str
    kind: str
    gpu: bool
    parallel: bool
    archive: bool
    part: str | None
    only: Sequence[int] | None
    keys: Sequence[str] | None
    about: Mapping[str, Any] | None
    prepare: Callable[[], Mapping[str, Any]] | None


def _check(options: Options, n_jobs: int) -> None:
    if not re.fullmatch(KIND_PATTERN, options.kind):
        raise InputError(f"'{options.kind}' cannot be a kind. Use one word of lower-case letters.")
    keys = options.keys
    if keys is not None and not (
        len(keys) == n_jobs and all(re.fullmatch(KEY_PATTERN, key) for key in keys)
    ):
        raise InputError("Give one key for each job, in hexadecimal, such as json_digest makes.")


def _part_of(job: KeyedJob, name: str) -> int:
    number = job.arguments.get(name)
    if isinstance(number, bool) or not hasattr(number, "__index__"):
        raise InputError(f"part='{name}' needs a whole number for `{name}` in every job.")
    return int(number)  # type: ignore[arg-type]


def add_versions(known: dict[str, str], found: Mapping[str, str]) -> None:
    """Work from several machines leaves every version on record."""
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
        self.untracked: set[str] = set()
        # The digests of the step's declared inputs, by path.
        self.known: dict[Path, str] = {}
        self._step = step
        self._request = request
        self._missing_requirement = missing_requirement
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
        """Until its end, a step may yet ask for what an earlier attempt did."""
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
        keys = Keys(function, self.store, scope, self.known, local_names)
        own_keys: Sequence[str | None] = options.keys or [None] * len(arguments)
        jobs = [keys.key(options.kind, *pair) for pair in zip(arguments, own_keys, strict=True)]
        wanted = self._chosen(jobs, options)
        self._require_leave_to_train(wanted, options)
        self._claim(jobs, wanted, options)

        distinct = {job.key: job for job in wanted}
        missing = {k: job for k, job in distinct.items() if not self.store.find(options.kind, k)}
        if missing and (requirement := self._missing_requirement()):
            distinct = self._without_missing(distinct, missing, requirement, options)
            missing = {}
        self._make(function, missing, len(distinct), scope, options)
        for job in distinct.values():
            self._note_use(options.kind, job)
        if any(job.key not in distinct for job in jobs):
            self.trace.partial = True
        return [self.store.folder(options.kind, x.key) if x.key in distinct else None for x in jobs]

    def _require_leave_to_train(self, jobs: list[KeyedJob], options: Options) -> None:
        if not (self._request and self._request.trains_nothing) or self._missing_requirement():
            return
        if keys := {job.key for job in jobs if not self.store.find(options.kind, job.key)}:
            raise UnavailableError(
                f"{self._step} was not executed, as the store lacks {len(keys)} of its "
                f"{options.kind} for '{options.label}'."
            )

    def _chosen(self, jobs: list[KeyedJob], options: Options) -> list[KeyedJob]:
        if options.part is None or options.only is None:
            return jobs
        parts = [_part_of(job, options.part) for job in jobs]
        if unknown := sorted(set(options.only) - set(parts)):
            raise InputError(
                f"No job has {options.part} {first_few(unknown)}. Choose among "
                f"{first_few(sorted(set(parts)), 12)}."
            )
        return [job for job, part in zip(jobs, parts, strict=True) if part in options.only]

    def _series(self, jobs: list[KeyedJob], part: str, options: Options) -> Series:
        keys: dict[int, list[str]] = {}
        for job in jobs:
            keys.setdefault(_part_of(job, part), []).append(job.key)
        fields = options.about
        if fields is None:
            shared = set.intersection(*({*job.fields.items()} for job in jobs))
            fields = {
                f"{name} of '{options.label}' in {self._step}": x for name, x in sorted(shared)
            }
            fields.pop(f"{part} of '{options.label}' in {self._step}", None)
        return Series(kind=options.kind, label=options.label, fields=dict(fields), keys=keys)

    def _claim(self, jobs: list[KeyedJob], wanted: list[KeyedJob], options: Options) -> None:
        """List the work in the journal before any is looked for, so that `prune` spares it."""
        modules = {module for job in jobs for module in job.code.library.modules}
        self.modules |= modules
        keys = {options.kind: [key for job in wanted for key in (job.key, *job.passed_over)]}
        claim = Journal(local=keys)
        if options.archive:
            library = LibraryCode.of(modules.union(self._journal.library.modules))
            series = [self._series(jobs, options.part, options)] if options.part and jobs else []
            claim = Journal(stored=keys, library=library, series=series)
        self._journal = self._journal.joined(claim)
        self.write_journal()

    def _without_missing(
        self,
        jobs: dict[str, KeyedJob],
        missing: dict[str, KeyedJob],
        requirement: str,
        options: Options,
    ) -> dict[str, KeyedJob]:
        """A machine that cannot make work goes on with the parts that are stored whole."""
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
        function: Callable[..., object],
        missing: dict[str, KeyedJob],
        total: int,
        scope: Scope,
        options: Options,
    ) -> None:
        extra = options.prepare() if missing and options.prepare else {}
        given = {absolute(value) for value in extra.values() if isinstance(value, Path)}
        line = self.status_line()
        reused = total - len(missing)
        line(count_jobs(options.label, options.kind, total, reused, 0, 0))
        tasks = {
            key: Task(
                call=(function, {**job.arguments, **extra}),
                code=job.code,
                scope=scope,
                paths=job.paths | given,
                resume=self.store.resume_folder(options.kind, key),
                wants_gpu=options.gpu,
                one_thread=options.parallel,
                progress=self.reporter(line),
            )
            for key, job in missing.items()
        }
        began = time.monotonic()
        for made, _ in enumerate(self._run_tasks(tasks, options) if tasks else (), start=1):
            seconds = time.monotonic() - began
            line(count_jobs(options.label, options.kind, total, reused, made, seconds))

    def _run_tasks(self, tasks: dict[str, Task], options: Options) -> Iterator[object]:
        """Yields once for each task, as its work is stored."""
        request = self._request
        if request and request.scheduler and (options.parallel or options.gpu):
            tasks = {key: replace(task, one_thread=True) for key, task in tasks.items()}
            yield from make_on_cluster(request.scheduler, self.store, options.kind, tasks)
            return
        jobs = request.jobs if request else None
        if gpus := working_gpus() if options.gpu else []:
            slots = request.slots if request else Slots(self.store.root, len(gpus))
            yield from make_on_gpus(self.store, options.kind, tasks, gpus, slots, jobs)
            return
        if request:
            tasks = {key: replace(task, slots=request.slots) for key, task in tasks.items()}
        if options.parallel:
            yield from make_all(self.store, options.kind, tasks, jobs)
        else:
            yield from (self.store.make(options.kind, *item) for item in tasks.items())

    def _note_use(self, kind: str, job: KeyedJob) -> None:
        entry = read_entry(self.store.folder(kind, job.key))
        if entry is None or (kind, job.key) in self._used:
            return
        self._used.add((kind, job.key))
        trace = self.trace
        trace.stored[kind] = sorted([*trace.stored.get(kind, []), job.key])
        trace.stored_seconds += entry.seconds
        add_versions(trace.environment, entry.environment)
        add_versions(trace.packages, entry.packages)
        self.untracked.update(entry.untracked)
        modules = {self.scope.name_of(path): digest for path, digest in job.code.modules.items()}
        self.note_files({name: digest for name, digest in modules.items() if name})
        self.note_files(entry.reads)

    def note_files(self, files: Mapping[str, str]) -> None:
        for name, fingerprint in files.items():
            if self.trace.files.setdefault(name, fingerprint) != fingerprint:
                self.trace.files[name] = UNSETTLED
