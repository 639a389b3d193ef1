"""One job of `step.cached`, as it runs in the notebook's process or in a worker."""

import contextlib
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from ledgerbook import importing
from ledgerbook.errors import InputError, first_few
from ledgerbook.files import read_record
from ledgerbook.project import migrate, observing
from ledgerbook.project.helpers import make_importable
from ledgerbook.store.entries import CHECKPOINT, MERGED, READS, Dependencies, Provenance
from ledgerbook.store.progress import Progress
from ledgerbook.store.slots import Slots
from ledgerbook.store.work import Work
from ledgerbook.tracking import configurations, module_state, packages, variables
from ledgerbook.tracking.jobs import Keeper, Watch
from ledgerbook.tracking.keys import Code
from ledgerbook.tracking.parcel import Call, Parcel, Unsent
from ledgerbook.tracking.scope import Scope
from ledgerbook.tracking.validity import Circumstances

_UNDEFINED = re.compile(r"'(\w+)' is not defined|^'(\w+)'$")


def _notebook_names() -> set[str]:
    return {name for name in vars(sys.modules["__main__"]) if not name.startswith("_")}


@dataclass(frozen=True)
class Task:
    """Fills a folder of the store by calling a function, and notes what that depends on.

    `at_hand` has further arguments, which a job in the notebook's process gets uncopied.
    """

    call: Call | Unsent | Parcel
    key: str
    code: Code
    scope: Scope
    today: Circumstances
    paths: set[Path]
    resume: Path
    wants_gpu: bool
    one_thread: bool
    progress: Progress
    step: str
    title: str
    show: Callable[[str], None]
    environment: Mapping[str, str | None]
    at_hand: Mapping[str, Any] = field(default_factory=dict)
    slots: Slots | None = None
    search_path: list[str] = field(default_factory=lambda: list(map(os.path.abspath, sys.path)))
    working_folder: Path = field(default_factory=Path.cwd)
    notebook_names: set[str] = field(default_factory=_notebook_names)

    def __reduce__(self) -> tuple[Any, ...]:
        return Task, tuple(vars(replace(self, call=self._parcel())).values())

    def _parcel(self) -> Parcel:
        assert isinstance(self.call, Unsent | Parcel)
        return self.call.parcel() if isinstance(self.call, Unsent) else self.call

    def _prepare_process(self, undo: contextlib.ExitStack) -> None:
        """Give the process the notebook's folder and search path, and none of a job's leavings."""
        undo.callback(sys.path.__setitem__, slice(None), list(sys.path))
        undo.callback(os.chdir, Path.cwd())
        if isinstance(self.call, Parcel):
            here = list(map(os.path.abspath, sys.path))
            # A Dask worker has its own installation.
            usable = (
                x for x in self.search_path if x in here or not observing.is_installed(f"{x}/")
            )
            sys.path[:] = dict.fromkeys([*usable, *here])
            with contextlib.suppress(FileNotFoundError):  # A Dask worker may share only runs/.
                os.chdir(self.working_folder)
            make_importable(self.scope.root)
        undo.enter_context(module_state.hook_paused())
        undo.enter_context(observing.own_modules_set_aside())

    def _load(self, parcel: Parcel, undo: contextlib.ExitStack) -> Call:
        with importing.quickly():
            call = parcel.opened()
        undo.callback(sys.modules.__setitem__, "__main__", sys.modules["__main__"])
        sys.modules["__main__"] = call.as_main()
        undo.enter_context(configurations.applied(call.surroundings.options))
        for setting in call.surroundings.settings:
            setting.apply(undo)
        return call

    def _earlier_reads(self) -> Dependencies:
        """Return what the checkpoint was made from. It is dropped if any of that has changed."""
        earlier = read_record(self.resume / READS, Dependencies) or Dependencies()
        if changed := self.today.differences(earlier, (self.resume / MERGED).exists()):
            self.progress(f"starting anew, since {first_few(changed)} changed", 0, 0)
            shutil.rmtree(self.resume)
            return Dependencies()
        return earlier.model_copy(update={"reads": migrate.reads_of(self.scope.root, earlier)})

    def _work(self, folder: Path) -> Work:
        def show(row: str) -> None:
            self.show(f"{self.title}: {row}")

        title = f"{self.step}: {self.title}"
        with observing.unobserved():
            migrate.take_history_from_checkpoint(self.resume, title)
            return Work(
                folder, self.resume / CHECKPOINT, self.wants_gpu, self.progress, title, show
            )

    def _run(self, call: Call, work: Work) -> dict[str, str]:
        """Return the digests of the global random generators that it drew from."""
        seeds = self.today.seeds
        with contextlib.ExitStack() as stack:
            drawn: dict[str, str] = {}
            if seeds:
                drawn = stack.enter_context(seeds.for_job(self.key, self.wants_gpu))
            # The order of a threaded sum depends on the thread count, so one thread keeps results
            # the same for any number of workers.
            if self.one_thread:
                stack.enter_context(threadpool_limits(1))
            try:
                call.function(work, **call.arguments, **self.at_hand)
            except Exception as error:
                self._explain_missing_name(error)
                raise
        return drawn

    def _explain_missing_name(self, error: Exception) -> None:
        is_lookup = not isinstance(error, KeyError) or any(
            "globals(" in x for x in self.code.sources
        )
        found = _UNDEFINED.search(str(error))
        if is_lookup and found and (name := found[1] or found[2]) in self.notebook_names:
            raise InputError(
                f"A job looked for the notebook's `{name}`, which its code does not name and so "
                "was not sent to it. Pass it as an argument."
            ) from error

    def __call__(self, folder: Path) -> Provenance:
        with self.slots.one() if self.slots else contextlib.nullcontext():
            return self._fill(folder)

    def _fill(self, folder: Path) -> Provenance:
        began = time.monotonic()
        packages.tools()
        # Once the user's modules are set aside, their classes could no longer be pickled by name.
        parcel = self._parcel()
        with contextlib.ExitStack() as undo:
            self._prepare_process(undo)
            read_variables = undo.enter_context(variables.for_job(self.environment))
            earlier = self._earlier_reads()
            self.resume.mkdir(parents=True, exist_ok=True)
            work = self._work(folder)
            watch = Watch(self.code, self.scope, self.today, self.paths, earlier, read_variables)
            undo.callback(watch.stop)
            seeded = self.today.seeds.states if self.today.seeds else ()
            keeper = Keeper(watch, self.resume / READS, {x: self.today.context(x) for x in seeded})
            undo.callback(keeper.stop)
            work._before_checkpoint = keeper.update
            call = self._load(parcel, undo)
            self.code.require_unchanged()
            drawn = self._run(call, work)
            self.code.require_unchanged()
            dependencies = watch.dependencies()
            dependencies.context |= drawn
        with observing.unobserved():
            work._finish()
        if not any(folder.iterdir()):
            raise InputError(
                "The cached function wrote nothing, and what it returns is not kept. Save its "
                "results in work.folder."
            )
        return Provenance(
            **dict(dependencies),
            distributions=packages.loaded_distributions(),
            seconds=round(time.monotonic() - began, 2),
            startup_seconds=round((work._first_progress or began) - began, 2),
            stage_seconds=work._stage_seconds,
        )
