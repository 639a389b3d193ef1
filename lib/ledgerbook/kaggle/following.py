"""Passes a run's log, and the rows that its jobs log, from Kaggle to this machine."""

import contextlib
import json
import math
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ledgerbook.store.curves import as_lines, by_job, running_lines
from ledgerbook.store.entries import Store

# A line of the log that begins so holds rows, and is not for people.
_ROWS = "ledgerbook-rows "
_MOST_ROWS_A_LINE = 20
# After so long a silence, the connection may have been cut by a sleep.
_SILENT_SECONDS = 600
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


def _print_new_rows(store: Store, n_sent: dict[str, int]) -> None:
    for job, rows in by_job(running_lines(store)).items():
        if new := rows[n_sent.get(job, 0) :]:
            thinned = new[:: -math.ceil(len(new) / _MOST_ROWS_A_LINE)][::-1]
            numbers = [{k: x for k, x in row.items() if not isinstance(x, str)} for row in thinned]
            print(f"{_ROWS}{json.dumps([job, numbers])}\n", end="", flush=True)
        n_sent[job] = len(rows)


@contextlib.contextmanager
def printing_rows(store: Store) -> Iterator[None]:
    """On Kaggle, write what the running jobs log into the notebook's log, which alone is live."""
    is_done = threading.Event()
    began = time.monotonic()

    def keep_printing() -> None:
        n_sent: dict[str, int] = {}
        while not is_done.wait(min(0.5 + (time.monotonic() - began) / 100, 30)):
            _print_new_rows(store, n_sent)

    threading.Thread(target=keep_printing, daemon=True).start()
    try:
        yield
    finally:
        is_done.set()


class Follower:
    """Copies one run's log to the file `log`, and the rows in it to the file `rows`.

    `read` yields the log's lines from its start, and `on_end` is called when a connection ends
    that has brought any new.
    """

    def __init__(
        self, read: Callable[[], Iterable[str]], log: Path, rows: Path, on_end: Callable[[], None]
    ) -> None:
        self._read = read
        self.log = log
        self.rows = rows
        self._on_end = on_end
        self._n_lines = 0
        self._heard_at = time.time()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._is_closed = False
        for path in (log, rows):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"")

    def _append(self, line: str) -> None:
        path, text = self.log, f"{_CONTROL.sub('', line)}\n"
        if line.startswith(_ROWS):
            path, text = self.rows, ""
            with contextlib.suppress(ValueError):
                job, rows = json.loads(line.removeprefix(_ROWS))
                text = as_lines({"job": job, "row": row} for row in rows)
        with path.open("a", encoding="utf-8", errors="replace") as file:
            file.write(text)

    def take(self, lines: Iterable[str]) -> bool:
        """Add those lines of the whole log that are new, and return whether there were any."""
        before = self._n_lines
        for number, line in enumerate(lines, start=1):
            with self._lock:
                if number > self._n_lines and not self._is_closed:
                    self._n_lines = number
                    self._heard_at = time.time()
                    self._append(line)
        return self._n_lines > before

    def keep_up(self) -> None:
        """Connect again if the connection has ended or fallen silent."""

        def follow() -> None:
            if self.take(self._read()):
                self._on_end()

        is_silent = time.time() - self._heard_at > _SILENT_SECONDS
        if is_silent or not (self._thread and self._thread.is_alive()):
            self._heard_at = time.time()
            self._thread = threading.Thread(target=follow, daemon=True)
            self._thread.start()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self.rows.unlink(missing_ok=True)
