"""Spreads stored work over this machine's cores."""

import contextlib
import multiprocessing
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from ledgerbook.errors import LedgerbookError
from ledgerbook.store.entries import Build, Store
from ledgerbook.supervisor.events import WORKER

# torch has one random state a process, which two threads of a Dask worker would share.
_ONE_AT_A_TIME = threading.Lock()
_THREAD_COUNTS = [f"{x}_NUM_THREADS" for x in ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")]
_IDLE_SECONDS = 300


def _watch_parent(parent: int) -> None:
    # A killed kernel cannot stop its workers, so each one watches for that itself.

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _prepare_worker(parent: int, start_method: str | None) -> None:
    _watch_parent(parent)
    # loky makes itself the way to start processes, which a DataLoader's workers cannot use.
    multiprocessing.set_start_method(start_method, force=True)


def start_workers(count: int, variables: Mapping[str, str]) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(
        count,
        timeout=_IDLE_SECONDS,
        initializer=_prepare_worker,
        initargs=(os.getpid(), multiprocessing.get_start_method(allow_none=True)),
        env={**variables, WORKER: "1"},
    )


def make_one(store: Store, kind: str, key: str, build: Build) -> str:
    with _ONE_AT_A_TIME:
        store.make(kind, key, build)
    return key


def count_workers(n_builds: int, jobs: int | None) -> int:
    return max(1, min(jobs or cpu_count(), n_builds))


@contextlib.contextmanager
def explaining_deaths(kind: str) -> Iterator[None]:
    try:
        yield
    except BrokenProcessPool:
        raise LedgerbookError(
            "A worker died, most often for want of memory. Run again, perhaps with fewer "
            f"--jobs; finished {kind} are kept."
        ) from None


class _Pool:
    """Workers that are kept from one call to the next, since their imports take seconds.

    Each has an executor of its own, so that a job goes to one that has made those imports.
    """

    def __init__(self) -> None:
        self._workers: list[ProcessPoolExecutor] = []
        self._variables: Mapping[str, str | None] = {}

    def use(self, variables: Mapping[str, str | None]) -> None:
        """End the workers if the environment variables differ, since imports read those once."""
        if variables != self._variables:
            self.close()
            self._variables = variables

    def idle(self, busy: Collection[ProcessPoolExecutor]) -> ProcessPoolExecutor:
        """Return the oldest worker that is not busy, or a new one."""
        if len(busy) == len(self._workers):
            self._workers.append(start_workers(1, dict.fromkeys(_THREAD_COUNTS, "1")))
        return next(worker for worker in self._workers if worker not in busy)

    def close(self) -> None:
        while self._workers:
            self._workers.pop().shutdown(kill_workers=True)


_pool = _Pool()


def make_all(
    store: Store,
    kind: str,
    builds: Mapping[str, Build],
    n_workers: Callable[[], int],
    variables: Mapping[str, str | None],
) -> Iterator[str]:
    """Yield each key as its work is stored. Workers store it themselves, so a crash loses none.

    `n_workers` says how many jobs may run at that moment.
    """
    _pool.use(variables)
    waiting = deque(builds.items())
    running: dict[Future[str], ProcessPoolExecutor] = {}
    try:
        with explaining_deaths(kind):
            while waiting or running:
                while waiting and len(running) < n_workers():
                    worker = _pool.idle(running.values())
                    running[worker.submit(make_one, store, kind, *waiting.popleft())] = worker
                for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                    del running[future]
                    yield future.result()
    except BaseException:
        _pool.close()
        raise
