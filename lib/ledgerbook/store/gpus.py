"""Shares this machine's GPUs between the jobs of all the steps that are running."""

import contextlib
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait

from filelock import Timeout

from ledgerbook.store.entries import Build, Store
from ledgerbook.store.slots import Slots
from ledgerbook.store.workers import explaining_deaths, make_one, start_workers

_SECONDS_BETWEEN_LOOKS = 0.1


class _Worker:
    """A process that sees one GPU. It ends before it gives that up, and so frees the memory."""

    def __init__(self, gpu: str, slots: Slots) -> None:
        """Take the GPU, or raise Timeout if another step has it."""
        self.gpu = gpu
        self._lock = slots.gpu(gpu)
        self._lock.acquire(timeout=0)
        self.executor = start_workers(1, {"CUDA_VISIBLE_DEVICES": gpu})

    def close(self, kill: bool = False) -> None:
        self.executor.shutdown(kill_workers=kill)
        self._lock.release()


def make_on_gpus(
    store: Store,
    kind: str,
    builds: Mapping[str, Build],
    gpus: Sequence[str],
    slots: Slots,
    jobs: int | None = None,
) -> Iterator[str]:
    """Yield each key as its work is stored.

    It takes each GPU as that falls free, and gives it up as soon as no job is left to begin. So
    while the last of an odd number runs, the other GPU is already another step's.
    """
    waiting = deque(builds.items())
    busy: dict[Future[str], _Worker] = {}

    def begin(worker: _Worker) -> None:
        busy[worker.executor.submit(make_one, store, kind, *waiting.popleft())] = worker

    try:
        while waiting or busy:
            held = {worker.gpu for worker in busy.values()}
            for gpu in (gpu for gpu in gpus if gpu not in held):
                if waiting and len(busy) < (jobs or len(gpus)):
                    with contextlib.suppress(Timeout):
                        begin(_Worker(gpu, slots))
            # With nothing to wait for, it would return at once.
            watched = list(busy) or [Future()]
            for future in wait(watched, _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED).done:
                with explaining_deaths(kind):
                    key = future.result()
                worker = busy.pop(future)
                if waiting:
                    begin(worker)
                else:
                    worker.close()
                yield key
    finally:
        for worker in busy.values():
            worker.close(kill=True)
