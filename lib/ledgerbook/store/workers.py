"""Spreads stored work over this machine's cores."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures.process import BrokenProcessPool

from joblib import Parallel, cpu_count, delayed

from ledgerbook.errors import LedgerbookError
from ledgerbook.store.entries import Build, Store

# torch has one random state a process, which two threads of a Dask worker would share.
_ONE_AT_A_TIME = threading.Lock()


def watch_parent(parent: int) -> None:
    """A killed kernel cannot stop its workers, so each one watches for that itself."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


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


def make_all(
    store: Store, kind: str, builds: Mapping[str, Build], jobs: int | None
) -> Iterator[str]:
    """Yield each key as its work is stored. Workers store it themselves, so a crash loses none."""
    parallel = Parallel(
        n_jobs=count_workers(len(builds), jobs),
        return_as="generator_unordered",
        batch_size=1,
        max_nbytes=None,
        initializer=watch_parent,
        initargs=(os.getpid(),),
    )
    with explaining_deaths(kind):
        yield from parallel(delayed(make_one)(store, kind, *item) for item in builds.items())
