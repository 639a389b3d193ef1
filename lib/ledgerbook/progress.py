"""What a running notebook tells whoever runs it. None of it reaches the report."""

import sys
import time
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ledgerbook.notebooks import ASIDE, RECORDED

_SECONDS_BETWEEN_LINES = 10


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


class Line:
    """One changing line: under the cell, and in the `log` that the terminal follows."""

    def __init__(self, log: Path | None) -> None:
        self._log, self._shown = log, aside("", display_id=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return Line, (self._log,)  # A worker has the log, and no cell.

    def __call__(self, text: str) -> None:
        if self._shown:
            self._shown.update({"text/plain": text}, raw=True, metadata={ASIDE: True})
        if self._log:
            with self._log.open("a", encoding="utf-8") as log:
                print(text, file=log)


class Ticker:
    """Shows how far one long piece of work is, every few seconds."""

    def __init__(self, show: Line) -> None:
        self._show, self._last = show, 0.0
        self._first: tuple[float, int] | None = None

    def __call__(self, text: str, done: int, total: int) -> None:
        now = time.monotonic()
        if self._first is None:
            self._first, self._last = (now, done), now
            self._show(text)
        elif now - self._last >= _SECONDS_BETWEEN_LINES and self._first[1] < done < total:
            self._last, pace = now, (now - self._first[0]) / (done - self._first[1])
            self._show(f"{text}, about {duration(pace * (total - done))} left")


class Progress(BaseModel):
    label: str
    unit: str
    total: int
    reused: int
    made: int = 0
    seconds: float = 0

    def __str__(self) -> str:
        done = self.reused + self.made
        text = f"{self.label}: {done} of {self.total} {self.unit}"
        if self.reused:
            text += f" ({self.reused} reused)"
        if self.made and done < self.total:
            text += f", about {duration(self.seconds / self.made * (self.total - done))} left"
        return text
