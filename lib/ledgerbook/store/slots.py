"""Keeps the jobs of steps that run at the same time within one limit."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ledgerbook.files import write_atomically

_STEPS = "running-steps"


@dataclass(frozen=True)
class Slots:
    """Lock files in a folder, so that a process that dies gives its slot up."""

    folder: Path
    count: int

    def _wait(self) -> FileLock:
        while True:
            for number in range(self.count):
                lock = FileLock(self.folder / f"slot-{number}.lock")
                with contextlib.suppress(Timeout):
                    lock.acquire(timeout=0)
                    return lock
            time.sleep(0.01)

    @contextlib.contextmanager
    def one(self) -> Iterator[None]:
        # Without the queue, a worker would take its slot back before another step's could.
        with FileLock(self.folder / "queue.lock"):
            lock = self._wait()
        try:
            yield
        finally:
            lock.release()

    def note_steps(self, n_running: int) -> None:
        """Write down how many steps are running, for their kernels to read."""
        write_atomically(self.folder / _STEPS, str(n_running))

    def for_one_step(self) -> int:
        """Return how many jobs a step should run now, so that each other step has a core."""
        file = self.folder / _STEPS
        n_running = int(file.read_text(encoding="utf-8")) if file.is_file() else 1
        return max(1, self.count - max(0, n_running - 1))

    def gpu(self, name: str) -> FileLock:
        """Return the lock of the step whose jobs have that GPU."""
        return FileLock(self.folder / f"gpu-{name.replace('/', '-')}.lock")
