"""Runs the jobs of one call: in this process, in workers, on GPUs or on Dask."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from ledgerbook.project.observing import unobserved
from ledgerbook.runner.protocol import Request
from ledgerbook.runner.task import Task
from ledgerbook.store.cluster import make_on_cluster
from ledgerbook.store.devices import working_gpus
from ledgerbook.store.entries import Store
from ledgerbook.store.gpus import make_on_gpus
from ledgerbook.store.slots import Slots
from ledgerbook.store.workers import count_workers, make_all
from ledgerbook.tracking import variables
from ledgerbook.tracking.parcel import Call, Shared, Unsent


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


@contextlib.contextmanager
def _packed(
    store: Store, request: Request | None, tasks: dict[str, Task], are_leaving: bool
) -> Iterator[dict[str, Task]]:
    """Give each task a copy of its call."""
    calls = {key: task.call for key, task in tasks.items() if isinstance(task.call, Call)}
    if are_leaving:
        calls = {
            k: replace(x, arguments={**x.arguments, **tasks[k].at_hand}) for k, x in calls.items()
        }
        tasks = {key: replace(task, at_hand={}) for key, task in tasks.items()}
    # What a killed command leaves in its run's drafts, the next one deletes.
    drafts = request.slots.folder if request else store.root / "_drafts"
    drafts.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="shared-", dir=drafts) as folder,
        FileLock(f"{folder}.lock"),  # So that `prune` leaves it alone.
    ):
        shared = Shared(calls.values(), Path(folder))
        yield {key: replace(x, call=Unsent(calls[key], shared)) for key, x in tasks.items()}


def run_tasks(
    store: Store, request: Request | None, tasks: dict[str, Task], options: Options
) -> Iterator[object]:
    """Yield once for each task, as its work is stored."""
    kind = options.kind
    codes = [task.code for task in tasks.values()]
    can_leave = not any(code.needs_notebook for code in codes)
    jobs = request.jobs if request else None
    if can_leave and request and request.scheduler and (options.parallel or options.gpu):
        tasks = {key: replace(task, one_thread=True) for key, task in tasks.items()}
        with _packed(store, request, tasks, are_leaving=True) as packed:
            yield from make_on_cluster(request.scheduler, store, kind, packed)
        return
    if gpus := working_gpus() if options.gpu and can_leave else []:
        slots = request.slots if request else Slots(store.root, len(gpus))
        with _packed(store, request, tasks, are_leaving=True) as packed:
            yield from make_on_gpus(store, kind, packed, gpus, slots, jobs)
        return
    if request:
        tasks = {key: replace(task, slots=request.slots) for key, task in tasks.items()}

    def n_workers() -> int:
        with unobserved():
            return request.slots.for_one_step() if request else count_workers(len(tasks), jobs)

    # A job gets a worker even if it is the only one, so that --jobs changes nothing.
    are_leaving = can_leave and options.parallel
    with _packed(store, request, tasks, are_leaving) as packed:
        if are_leaving:
            yield from make_all(store, kind, packed, n_workers, variables.set_by_user())
        else:
            yield from (store.make(kind, *item) for item in packed.items())
