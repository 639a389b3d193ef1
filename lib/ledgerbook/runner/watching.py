"""Tells when anything that a run's results or its prose depend on has changed.

It compares stamps, so it also notices what lies in a folder that does not exist yet, or on a disk
that sends no events.
"""

import contextlib
import sysconfig
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from ledgerbook.errors import LedgerbookError
from ledgerbook.files import read_record
from ledgerbook.inputs import datasets, folders, pretrained
from ledgerbook.inputs.requirements import file_path
from ledgerbook.project.records import MANIFEST, SNAPSHOT
from ledgerbook.project.runs import SETTINGS, Run, read_manifest, snapshot_folder
from ledgerbook.project.suite import SUITE, StepSpec
from ledgerbook.store.entries import Dependencies
from ledgerbook.supervisor.events import FOLDER, stamp_of
from ledgerbook.tracking import assuming, contents

# The inputs may be many thousands of files, so at most this share of the time goes to them.
_SHARE_OF_TIME = 0.05
# A file's clock is coarser than the process's.
_TICK_NANOSECONDS = 20_000_000
_Stamper = Callable[[], object]


def _stamp(path: Path) -> object:
    """Return a file's stamp, or the names in a folder."""
    stamp = stamp_of(str(path))
    if stamp is FOLDER:
        with contextlib.suppress(OSError):
            return contents.names_in((x.name for x in path.iterdir()), path.name)
    return stamp


def _stamps(paths: Iterable[Path]) -> object:
    return {path: _stamp(path) for path in paths}


def _data_files(run: Run, name: str) -> Iterable[Path]:
    if name in run.project.suite.data:
        return (
            folder / x for folder in datasets.places(name) for x in run.project.suite.data[name]
        )
    spec = run.project.suite.folders[name]
    with contextlib.suppress(LedgerbookError):
        if folder := folders.find(name, spec, run.given_path(spec.parameter)):
            return (path for pattern in spec.files for path in folder.glob(pattern))
    return ()


def _model_files(root: Path, name: str) -> Iterable[Path]:
    with contextlib.suppress(LedgerbookError):
        if path := pretrained.find(name, root):
            return path.iterdir() if path.is_dir() else [path]
    return ()


def _uses(run: Run, step: StepSpec) -> Iterator[Dependencies]:
    """Yield what the step used for its result, and in an attempt that has failed since."""
    with contextlib.suppress(LedgerbookError):
        if manifest := read_manifest(run.folder / step.name / MANIFEST):
            yield manifest.trace
    if attempt := read_record(run.failed_reads(step.name), Dependencies):
        yield attempt


class Watch:
    """Watches the settings of the project at `root`, and all that `follow` adds.

    A change is named by its path, or by words such as "the reuters data".

    Attributes:
        read: The paths that the steps read or look for.
        written: The files that the steps write into the project, and their folders.
    """

    def __init__(self, root: Path, prose: Callable[[], Iterable[Path]] = tuple) -> None:
        self.read: set[Path] = set()
        self.written: set[Path] = set()
        self._root = root
        self._prose = prose
        # What an author edits, and what steps read. Each has its stamper and its latest stamp.
        self._sources: dict[Path | str, tuple[_Stamper, object]] = {}
        self._inputs: dict[Path | str, tuple[_Stamper, object]] = {}
        self._next_look = 0.0
        self._looked_at = time.time_ns()
        self._add(self._sources, [root / SUITE, root / "params", root / "_quarto.yml"])
        self._add_sources()

    def _add(self, group: dict[Path | str, tuple[_Stamper, object]], paths: Iterable[Path]) -> None:
        for path in paths:
            if path not in self._sources and path not in group:
                stamp = _stamp(path)
                # One that changed since the last look may have been read before that.
                is_late = isinstance(stamp, tuple) and stamp[2] > self._looked_at
                group[path] = partial(_stamp, path), None if is_late else stamp

    def _add_group(self, name: str, paths: Callable[[], Iterable[Path]]) -> None:
        def stamper() -> object:
            return _stamps(paths())

        known = self._inputs.get(name)
        self._inputs[name] = stamper, known[1] if known else stamper()

    def _add_sources(self) -> None:
        self._add(self._sources, [*self._root.glob("params/*"), *self._prose()])

    def _add_inputs_of(self, run: Run, step: StepSpec) -> None:
        root = self._root
        for used in _uses(run, step):
            written = [root / name for name in used.written]
            self.written.update(written, (path.parent for path in written))
            names = [*used.reads, *used.listings, *used.written, *used.assumed]
            names += (x for x in used.assumed_under if x != assuming.WITH_CODE)
            self.read.update(paths := [root / name for name in names])
            self._add(self._inputs, paths)
        for name in step.data:
            self._add_group(f"the {name} data", partial(_data_files, run, name))
        with contextlib.suppress(LedgerbookError):  # Its notebook is watched, and says more.
            given = run.parameters(step) if step.files or step.models else {}
            for name in filter(None, map(given.get, step.models)):
                self._add_group(f"the model {name}", partial(_model_files, root, name))
            named = filter(None, map(given.get, step.files))
            self._add(self._inputs, (file_path(root, name) for name in named))

    def follow(self, run: Run) -> None:
        """Also watch the run's notebooks and results, and all that its steps have read."""
        own = self._root / "runs" / run.name
        steps = run.project.steps.values()
        self._add_sources()
        self._add(self._sources, (step.path for step in steps))
        self._add(self._sources, [own / SETTINGS, self._root / run.record.profile])
        self._add(self._sources, [snapshot_folder(run.project, run.name) / SNAPSHOT])
        self._add(self._sources, (own / step.name / MANIFEST for step in steps))
        self._add(self._sources, (run.failed_copy(step.name) for step in steps))
        self._add_group("the installed packages", lambda: [Path(sysconfig.get_path("purelib"))])
        for step in steps:
            self._add_inputs_of(run, step)

    def changes(self) -> set[Path | str]:
        """Return what has changed since the last call."""
        self._looked_at = time.time_ns() - _TICK_NANOSECONDS
        found = _restamp(self._sources)
        if (began := time.monotonic()) >= self._next_look:
            found |= _restamp(self._inputs)
            self._next_look = began + (time.monotonic() - began) / _SHARE_OF_TIME
        return found


def _restamp(group: dict[Path | str, tuple[_Stamper, object]]) -> set[Path | str]:
    changed: set[Path | str] = set()
    for name, (stamper, before) in group.items():
        if (now := stamper()) != before:
            group[name] = stamper, now
            changed.add(name)
    return changed
