"""What a cached function is given."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from ledgerbook.files import replacing
from ledgerbook.store.curves import Log, Row, described, plain_row
from ledgerbook.store.devices import choose_device
from ledgerbook.store.progress import Progress

_SECONDS_BETWEEN_ROWS = 2


class Work:
    """The first argument of a function that `step.cached` runs.

    Attributes:
        folder: An empty folder for the job's results. It is stored when the function returns.
        checkpoint: The path of a file or a folder for the state of unfinished training. It
            outlives a kill, travels in archives, and is deleted once the job is stored.
    """

    def __init__(
        self,
        folder: Path,
        checkpoint: Path,
        wants_gpu: bool,
        progress: Progress,
        title: str = "job",
        show: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.folder = folder
        self._checkpoint = checkpoint
        self._before_checkpoint: Callable[[], None] = lambda: None
        self._wants_gpu = wants_gpu
        self._progress = progress
        self._first_progress: float | None = None
        self._stage_seconds: dict[str, float] = {}
        self._show = show
        self._log = Log(checkpoint.parent, title)
        self._unshown: Row | None = None
        self._next_shown = 0.0

    @property
    def checkpoint(self) -> Path:
        self._before_checkpoint()
        return self._checkpoint

    @cached_property
    def device(self) -> str:
        """Return torch's name for this job's device: "cuda" if it wants a GPU and one works, or
        "cpu".
        """
        return choose_device()[0] if self._wants_gpu else "cpu"

    def progress(self, text: str, done: int, total: int) -> None:
        """Show the text in the terminal and the log, with an estimate of the time left.

        Call it as often as you like, from the start of training: lines are shown 10 s apart.

        >>> work.progress(f"epoch {epoch + 1}", epoch, epochs)
        """
        if self._first_progress is None:
            self._first_progress = time.monotonic()
        self._progress(text, done, total)

    def log(self, **values: Any) -> None:
        """Add a row to the job's history, which the terminal and `preview` show as it grows.

        Give the counters first, as whole numbers or text, and then the measures. The rows are
        stored with the job, for `step.curves`. Log a row before you save the checkpoint that it
        describes: if a resumed job logs it again, the new one takes its place.

        >>> work.log(epoch=3, loss=0.41)
        """
        self._unshown = plain_row(values)
        self._log.add(self._unshown)
        if time.monotonic() >= self._next_shown:
            self._show_latest()

    @property
    def rows(self) -> list[Row]:
        """Return the rows so far. After a resume, the last may be from beyond the checkpoint."""
        return self._log.rows

    def _show_latest(self) -> None:
        if self._unshown:
            self._show(described(self._unshown))
            self._unshown = None
            self._next_shown = time.monotonic() + _SECONDS_BETWEEN_ROWS

    def _finish(self) -> None:
        self._show_latest()
        self._log.store(self.folder)

    @contextmanager
    def epoch_of(self, parameter: str) -> Iterator[None]:
        """Time an epoch of the stage whose length that parameter gives, for a trial's forecast.

        Only training in several stages needs it.

        >>> with work.epoch_of("second_epochs"):
        ...     train_one_epoch()
        """
        began = time.monotonic()
        yield
        before = self._stage_seconds.get(parameter, 0)
        self._stage_seconds[parameter] = round(before + time.monotonic() - began, 2)

    @contextmanager
    def saving_checkpoint(self) -> Iterator[Path]:
        """Give a temporary file that becomes the checkpoint, so that a kill leaves a whole one.

        >>> with work.saving_checkpoint() as path:
        ...     torch.save(state, path)
        """
        with replacing(self.checkpoint) as temporary:
            yield temporary
