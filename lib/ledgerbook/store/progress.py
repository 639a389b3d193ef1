"""What a running notebook tells whoever runs it. None of it reaches the report."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Outputs with this in their metadata are for whoever runs the notebook, and stay out of the report.
ASIDE = "ledgerbook_aside"
# The echo of a recorded value gives its key under this name.
RECORDED = "ledgerbook_key"
_SECONDS_BETWEEN_LINES = 10

# Called with what is being done, how many units of it are done, and how many there are.
Progress = Callable[[str, int, int], None]


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def aside(text: str, key: str | None = None, **options: Any) -> Any:
    """Show the text under the cell, if there is one. `key` is that of a recorded value."""
    ipython = sys.modules.get("IPython")
    if ipython is None or ipython.get_ipython() is None:
        return None
    metadata = {ASIDE: True, RECORDED: key} if key else {ASIDE: True}
    return ipython.display.display({"text/plain": text}, raw=True, metadata=metadata, **options)


class StatusLine:
    """One changing line: under the cell, and in the `log` that the terminal follows."""

    def __init__(self, log: Path | None) -> None:
        self._log = log
        self._display = aside("", display_id=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return StatusLine, (self._log,)  # A worker has the log, and no cell.

    def __call__(self, text: str) -> None:
        if self._display:
            self._display.update({"text/plain": text}, raw=True, metadata={ASIDE: True})
        if self._log:
            with self._log.open("a", encoding="utf-8") as log:
                print(text, file=log)


class ProgressReporter:
    """A progress callback that shows its first call, and then the time left every few seconds."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._first_call: tuple[float, int] | None = None
        self._last_shown = 0.0

    def __call__(self, text: str, done: int, total: int) -> None:
        now = time.monotonic()
        if self._first_call is None:
            self._first_call = now, done
            self._last_shown = now
            self._show(text)
            return
        began, done_at_first = self._first_call
        if now - self._last_shown >= _SECONDS_BETWEEN_LINES and done_at_first < done < total:
            self._last_shown = now
            pace = (now - began) / (done - done_at_first)
            self._show(f"{text}, about {duration(pace * (total - done))} left")


def count_jobs(label: str, kind: str, total: int, reused: int, made: int, seconds: float) -> str:
    """Return how far one call of `step.cached` is, after making `made` jobs in `seconds`."""
    done = reused + made
    text = f"{label}: {done} of {total} {kind}"
    if reused:
        text += f" ({reused} reused)"
    if made and done < total:
        text += f", about {duration(seconds / made * (total - done))} left"
    return text
