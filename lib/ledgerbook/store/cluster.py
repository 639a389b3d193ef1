"""Sends stored work to a Dask cluster whose workers share the project's runs/ folder."""

import importlib.util
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ledgerbook import terminal
from ledgerbook.errors import InputError, LedgerbookError
from ledgerbook.store.entries import Build, Store
from ledgerbook.store.workers import make_one

_TIMEOUT_SECONDS = 10


def _connect(address: str) -> Any:
    if importlib.util.find_spec("distributed") is None:
        raise InputError("--scheduler needs Dask. Install ledgerbook with its `cluster` extra.")
    from distributed import Client

    try:
        return Client(address, timeout=_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that "
            "`dask scheduler` prints, such as tcp://HOST:8786."
        ) from None


def check_cluster(address: str, store: Store) -> None:
    """Refuse now a cluster on which the work would fail, or be stored out of sight."""

    # Nested, so that it is sent whole and runs where ledgerbook is not installed.
    def find_problem(marker: str) -> str | None:
        if importlib.util.find_spec("ledgerbook") is None:
            return "has no ledgerbook. Install this version of it there"
        folder = Path(marker).parent
        return None if Path(marker).exists() else f"cannot see {folder}. Mount it at that path"

    store.root.mkdir(parents=True, exist_ok=True)
    with _connect(address) as client, tempfile.NamedTemporaryFile(dir=store.root) as marker:
        answers = client.run(find_problem, marker.name)
    if problems := [f"The worker {worker} {why}." for worker, why in answers.items() if why]:
        raise InputError("\n  ".join(problems))
    if not answers:
        terminal.warn(f"{address} has no workers yet. Fits and folds will wait for one.")


def make_on_cluster(
    address: str, store: Store, kind: str, builds: Mapping[str, Build]
) -> Iterator[str]:
    """Yield each key as its work is stored. Dask gives a lost worker's task to another."""
    from distributed import KilledWorker, as_completed

    with _connect(address) as client:
        futures = [
            client.submit(make_one, store, kind, *item, pure=False, priority=-place)
            for place, item in enumerate(builds.items())
        ]
        try:
            yield from (future.result() for future in as_completed(futures, loop=client.loop))
        except KilledWorker:
            raise LedgerbookError(
                "One task ended several workers, most often for want of memory. Start them with "
                f"--memory-limit 0, and run again; finished {kind} are kept."
            ) from None
