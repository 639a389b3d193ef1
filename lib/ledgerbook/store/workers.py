"""Spreads stored work over this machine's cores or GPUs."""

import contextlib
import os
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool
from itertools import cycle
from pathlib import Path

from filelock import FileLock, Timeout
from joblib import Parallel, cpu_count, delayed

from ledgerbook.errors import LedgerbookError
from ledgerbook.store.entries import Build, Store

# torch has one random state a process, which two threads of a Dask worker would share.
_ONE_AT_A_TIME = threading.Lock()
_gpu_locks: list[object] = []


def _start_worker(parent: int, gpus: Sequence[str], locks: str) -> None:
    # A killed kernel cannot stop its workers, so each one watches for that itself.
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    # A lock ends with its process, so a worker that joblib renews takes the GPU of the old one.
    for index, gpu in cycle(enumerate(gpus)):
        with contextlib.suppress(Timeout):
            _gpu_locks.append(FileLock(Path(locks) / str(index)).acquire(timeout=0.1))
            os.environ["CUDA_VISIBLE_DEVICES"] = gpu
            return


def make_one(store: Store, kind: str, key: str, build: Build) -> str:
    with _ONE_AT_A_TIME:
        store.make(kind, key, build)
    return key


def count_workers(n_builds: int, jobs: int | None, n_gpus: int) -> int:
    most = min(jobs or n_gpus, n_gpus) if n_gpus else jobs or cpu_count()
    return max(1, min(most, n_builds))


def make_all(
    store: Store, kind: str, builds: Mapping[str, Build], jobs: int | None, gpus: Sequence[str] = ()
) -> Iterator[str]:
    """Yield each key as its work is stored. Workers store it themselves, so a crash loses none.

    Given `gpus`, there is a worker for each, which sees no other.
    """
    with tempfile.TemporaryDirectory() if gpus else contextlib.nullcontext("") as locks:
        parallel = Parallel(
            n_jobs=count_workers(len(builds), jobs, len(gpus)),
            return_as="generator_unordered",
            batch_size=1,
            max_nbytes=None,
            initializer=_start_worker,
            initargs=(os.getpid(), tuple(gpus), locks),
        )
        try:
            yield from parallel(delayed(make_one)(store, kind, *item) for item in builds.items())
        except BrokenProcessPool:
            raise LedgerbookError(
                "A worker died, most often for want of memory. Run again, perhaps with fewer "
                f"--jobs; finished {kind} are kept."
            ) from None
