"""How a running step gets its stored work: from the store, or made here, by workers or by Dask."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from ledgerbook.cluster import make_on_cluster
from ledgerbook.devices import working_gpus
from ledgerbook.errors import UnavailableError
from ledgerbook.fingerprint import imported_code
from ledgerbook.formats import write_record
from ledgerbook.handover import Order
from ledgerbook.journal import Journal, Series
from ledgerbook.progress import Line, Progress
from ledgerbook.runs import Run, Trace
from ledgerbook.store import made_with
from ledgerbook.workers import Build, make_all

# "here" is this process, with every core, and "cores" a worker for each. "gpus" is a worker for
# each GPU, and with none it is as its second half says. All but "here" go to a cluster.
Where = Literal["here", "cores", "gpus or cores", "gpus or here"]


class Workshop:
    """`obstacle` says why the step cannot make work of its own on this machine, if so."""

    def __init__(
        self, run: Run, order: Order | None, trace: Trace, obstacle: Callable[[], str | None]
    ) -> None:
        self._run, self._order, self._trace, self._obstacle = run, order, trace, obstacle
        self.store, self.scheduler = run.project.store, order.scheduler if order else None
        self._journal = Journal()
        self._earlier = (run.journal(order.step) if order else None) or Journal()

    def progress_line(self) -> Line:
        return Line(self._order.progress if self._order else None)

    def note_environment(self, found: Mapping[str, str]) -> None:
        """Work from several machines leaves every version on record."""
        for name, version in found.items():
            known = filter(None, self._trace.environment.get(name, "").split(", "))
            self._trace.environment[name] = ", ".join(sorted({*known, version}))

    def write_journal(self, is_final: bool = False) -> None:
        """Until its end, a step may yet ask for what an earlier attempt did."""
        if self._order:
            journal = self._journal if is_final else self._earlier.joined(self._journal)
            write_record(self._run.journal_file(self._order.step), journal)

    def take_on(self, series: Series, wanted: Sequence[int]) -> tuple[list[int], list[int]]:
        """The wanted parts that can be had on this machine, and those of them still to be made."""
        missing = [part for part in wanted if not self.store.find(series.kind, series.keys[part])]
        if missing and (obstacle := self._obstacle()):
            if len(missing) == len(wanted):
                raise UnavailableError(f"No stored {series.kind} fit these settings. {obstacle}")
            self.progress_line()(f"going on without {series.kind} {', '.join(map(str, missing))}")
            self._trace.absent[series.kind] = [series.keys[part] for part in missing]
            wanted, missing = [part for part in wanted if part not in missing], []
        self._journal.series = series
        self.write_journal()
        return list(wanted), missing

    def _make(self, kind: str, builds: Mapping[str, Build], where: Where) -> Iterator[object]:
        if self.scheduler and where != "here":
            return make_on_cluster(self.scheduler, self.store, kind, builds)
        gpus = working_gpus() if where.startswith("gpus") else []
        if where.endswith("here") and len(gpus) < 2:
            return (self.store.make(kind, *item) for item in builds.items())
        return make_all(self.store, kind, builds, self._order.jobs if self._order else None, gpus)

    def stored(
        self,
        kind: str,
        builds: Mapping[str, Build],
        label: str,
        where: Where = "cores",
        trainer: str | None = None,
        travels: bool = True,
    ) -> dict[str, Path]:
        """The folder of each piece of work, which is made where the store lacks it.

        `trainer` is the module whose code the keys cover. Work that `travels` goes in archives.
        """
        if travels:
            code = imported_code([f"import {trainer}"]) if trainer else {}
            self._journal = self._journal.joined(Journal(stored={kind: list(builds)}, code=code))
            self.write_journal()
        missing = {key: build for key, build in builds.items() if not self.store.find(kind, key)}
        reused, began = len(builds) - len(missing), time.monotonic()
        progress = Progress(label=label, unit=kind, total=len(builds), reused=reused)
        show = self.progress_line()
        show(str(progress))
        for _ in self._make(kind, missing, where) if missing else ():
            progress.made += 1
            progress.seconds = time.monotonic() - began
            show(str(progress))
        folders = {key: self.store.root / kind / key for key in builds}
        self._trace.stored[kind] = sorted({*self._trace.stored.get(kind, []), *builds})
        for folder in folders.values():
            self.note_environment(made_with(folder))
        return folders
