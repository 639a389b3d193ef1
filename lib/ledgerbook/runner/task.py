"""One job of `step.cached`, as it runs in the notebook's process or in a worker."""

import contextlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from ledgerbook import importing
from ledgerbook.errors import InputError, LedgerbookError, first_few
from ledgerbook.files import changed_keys, read_record, write_record
from ledgerbook.project import observing
from ledgerbook.project.fingerprints import code_digest
from ledgerbook.project.library import LibraryCode
from ledgerbook.project.observing import Observer, Scope, module_source
from ledgerbook.store.entries import CHECKPOINT, Provenance
from ledgerbook.store.progress import Progress
from ledgerbook.store.slots import Slots
from ledgerbook.store.work import Work

# Beside a checkpoint: the project files that were read on the way to it.
READS = "reads.json"
Call = tuple[Callable[..., object], Mapping[str, Any]]


def fingerprints_now(root: Path, reads: Mapping[str, str]) -> dict[str, str]:
    return {name: observing.fingerprint(root / name) for name in reads}


@dataclass(frozen=True)
class Code:
    """The code that a job's key covers: the digests of the user's modules, and the library's.

    `words` are its texts, which may name files. Code that `is_dynamic` imports modules by name.
    """

    modules: dict[Path, str]
    library: LibraryCode
    words: set[str]
    is_dynamic: bool

    def require_unchanged(self) -> None:
        """Work must not be stored under the key of other code than made it."""
        edited = [
            x.name for x, digest in self.modules.items() if code_digest(module_source(x)) != digest
        ]
        if edited := edited or self.library.edited_since():
            raise LedgerbookError(
                f"The code of {first_few(edited)} is not the same here as in the notebook's "
                "kernel. Run again, after restarting any Dask workers or the kernel in JupyterLab."
            )


@dataclass(frozen=True)
class Task:
    """Fills a folder of the store by calling the user's function, and notes what that reads."""

    call: Call | bytes
    code: Code
    scope: Scope
    paths: set[Path]
    resume: Path
    wants_gpu: bool
    one_thread: bool
    progress: Progress
    slots: Slots | None = None
    search_path: list[str] = field(default_factory=lambda: list(map(os.path.abspath, sys.path)))
    working_folder: Path = field(default_factory=Path.cwd)

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker can unpickle the function only once it can import the project's modules.
        call = self.call if isinstance(self.call, bytes) else cloudpickle.dumps(self.call)
        return Task, tuple(vars(replace(self, call=call)).values())

    def _load(self) -> Call:
        if not isinstance(self.call, bytes):
            return self.call
        own = [x for x in self.search_path if not observing.is_installed(x + os.sep)]
        sys.path[:0] = [place for place in own if place not in sys.path]
        with contextlib.suppress(FileNotFoundError):  # A Dask worker may share only runs/.
            os.chdir(self.working_folder)
        observing.watch_imports()
        observing.forget_edited_modules(self.scope.root)
        with importing.quickly():
            function, arguments = cloudpickle.loads(self.call)
        return function, arguments

    def _earlier_reads(self) -> dict[str, str]:
        """What the checkpoint was made from. It is dropped if any of that has changed."""
        earlier = read_record(self.resume / READS, Provenance) or Provenance()
        if changed := changed_keys(earlier.reads, fingerprints_now(self.scope.root, earlier.reads)):
            self.progress(f"starting anew, since {first_few(changed)} changed", 0, 0)
            shutil.rmtree(self.resume)
            return {}
        return earlier.reads

    def __call__(self, folder: Path) -> Provenance:
        with self.slots.one() if self.slots else contextlib.nullcontext():
            return self._fill(folder)

    def _fill(self, folder: Path) -> Provenance:
        began = time.monotonic()
        function, arguments = self._load()
        self.code.require_unchanged()
        earlier = self._earlier_reads()
        self.resume.mkdir(parents=True, exist_ok=True)
        work = Work(folder, self.resume / CHECKPOINT, self.wants_gpu, self.progress)

        def keep_reads(files: dict[str, str]) -> None:
            write_record(self.resume / READS, Provenance(reads=files))

        observer = Observer(self.scope, earlier, keep_reads)
        # The order of a threaded sum depends on the thread count, so one thread keeps results
        # the same for any number of workers.
        with threadpool_limits(1) if self.one_thread else contextlib.nullcontext(), observer:
            for path in self.paths:
                observer.expect(path)
            function(work, **arguments)
            observer.add_named(
                self.code.words, [Path.cwd(), *(x.parent for x in self.code.modules)]
            )
            if self.code.is_dynamic:
                observer.add_imported()
        self.code.require_unchanged()
        if not any(folder.iterdir()):
            raise InputError(
                "The cached function wrote nothing, and what it returns is not kept. Save its "
                "results in work.folder."
            )
        return Provenance(
            reads=observer.files,
            untracked=sorted(observer.untracked),
            seconds=round(time.monotonic() - began, 2),
            startup_seconds=round((work._first_progress or began) - began, 2),
            stage_seconds=work._stage_seconds,
        )
