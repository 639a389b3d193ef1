"""Watches one job, and says what it has depended on."""

import multiprocessing
import os
import resource
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping, Set
from pathlib import Path

from ledgerbook.files import write_record
from ledgerbook.project.observing import UNSETTLED, unobserved
from ledgerbook.store.entries import Dependencies
from ledgerbook.tracking import assuming, contents, variables
from ledgerbook.tracking.activity import Activity, touched_inputs
from ledgerbook.tracking.changes import add_to
from ledgerbook.tracking.keys import Code
from ledgerbook.tracking.recording import Recording
from ledgerbook.tracking.scope import Names, Scope
from ledgerbook.tracking.validity import WORKING_FOLDER, Circumstances


def assumed_for(
    code: Code, scope: Scope, later_files: Set[str], touched: Iterable[str] = ()
) -> Dependencies:
    """Return what a job is taken to read where its reads are not all seen."""
    names = Names(scope)
    named = assuming.named_places(names, code.words, Path.cwd())
    places = assuming.places_to_assume(names, named, touched)
    files = assuming.assumed_files(scope.root, places)
    return Dependencies(
        assumed={name: x for name, x in files.items() if name not in later_files},
        assumed_under=sorted(places),
    )


def _traces_of_children() -> tuple[int, bool]:
    """Return something that changes when a child process runs, though its reads go unseen."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
    return ended, bool(multiprocessing.active_children())


class Watch:
    """What a job reads from now until `stop`.

    `earlier` is what its checkpoint was made from, and `read_variables` grows as it runs.
    """

    def __init__(
        self,
        code: Code,
        scope: Scope,
        today: Circumstances,
        paths: Set[Path],
        earlier: Dependencies,
        read_variables: Set[str],
    ) -> None:
        self._code = code
        self._scope = scope
        self._today = today
        self._paths = paths
        self._earlier = earlier
        self._read_variables = read_variables
        self._environment: Mapping[str, str] = dict(os.environ)
        self._search_path = list(map(os.path.abspath, sys.path))
        self._children = _traces_of_children()
        self._lock = threading.Lock()
        self._n_variables = -1
        with unobserved():
            self._log = tempfile.NamedTemporaryFile(prefix="ledgerbook-")  # noqa: SIM115
            self._activity = Activity(Path(self._log.name), scope)
        self._recording = Recording(Path(self._log.name))
        with unobserved():
            self._activity.follow()
            self._assumed = self._assume(with_code=True) if self._is_unseen else Dependencies()
        for file in code.unversioned:
            self._activity.add_module(file)

    @property
    def _is_unseen(self) -> bool:
        return not self._activity.is_complete

    def _assume(self, with_code: bool, touched: Iterable[str] = ()) -> Dependencies:
        found = assumed_for(self._code, self._scope, self._today.later_files, touched)
        if with_code:
            found.assumed_under.append(assuming.WITH_CODE)
            files = assuming.assumed_files(self._scope.root, found.assumed_under)
            found.assumed |= {name: x for name, x in files.items() if name.endswith(".py")}
        return found

    def has_news(self) -> bool:
        with self._lock, unobserved():
            self._recording.flush()
            return self._activity.follow() or len(self._read_variables) != self._n_variables

    def dependencies(self) -> Dependencies:
        """Return those so far."""
        with self._lock, unobserved():
            self._recording.flush()
            self._n_variables = len(self._read_variables)
            return self._dependencies()

    def _dependencies(self) -> Dependencies:
        activity, root = self._activity, self._scope.root
        summary = activity.summary(self._code.sources, self._search_path)
        found = summary.dependencies
        found.reads |= {name: summary.written[name] for name in summary.reread | summary.updated}
        # It is not held to the content of a log.
        results = summary.replaced - summary.reread
        found.written = {name: x if name in results else "" for name, x in summary.written.items()}
        for path, digest in self._code.modules.items():  # The key covers these.
            if found.reads.get(name := activity.names.of(str(path)) or "") == digest:
                del found.reads[name]
        touched = touched_inputs(self._scope, activity.declared, self._paths)
        found.reads |= dict.fromkeys(touched, UNSETTLED)
        names = {*self._read_variables, *variables.named_in(summary.sources)}
        found.variables = variables.fingerprints(names, self._environment, root)
        if self._is_unseen:
            had_children = self._children[1] or _traces_of_children() != self._children
            opened = [name for name, x in found.reads.items() if not contents.is_look(x)]
            more = self._assume(had_children, opened)
            found.assumed_under = more.assumed_under
            # Those that were taken at the start show a file that has changed since.
            kept = more.assumed.keys() - summary.written.keys()
            found.assumed = {x: self._assumed.assumed.get(x, more.assumed[x]) for x in kept}
        # The same relative path leads elsewhere from another notebook's folder.
        paths = [
            *(x for x in found.reads if not x.endswith(".py")),
            *found.listings,
            *found.assumed,
        ]
        if paths:
            found.context[WORKING_FOLDER] = self._today.folder
        add_to(found, self._earlier)
        return found

    def stop(self) -> None:
        self._recording.stop()
        with unobserved():
            self._log.close()


class Keeper:
    """Keeps a job's dependencies beside its checkpoint, from when it first asks for that.

    A job may hold on to the path and write there at any time, so a thread goes on looking.
    """

    def __init__(self, watch: Watch, file: Path, context: Mapping[str, str]) -> None:
        self._watch = watch
        self._file = file
        self._context = dict(context)
        self._is_done = threading.Event()
        self._thread: threading.Thread | None = None
        self._process = os.getpid()

    def _write(self) -> None:
        if self._watch.has_news():
            found = self._watch.dependencies()
            found.context |= self._context
            found.written = {}  # It has not finished writing them.
            with unobserved():
                write_record(self._file, found)

    def _follow(self) -> None:
        wait = 1.0
        while not self._is_done.wait(wait):
            began = time.monotonic()
            self._write()
            wait = max(1, 20 * (time.monotonic() - began))

    def update(self) -> None:
        if os.getpid() == self._process:
            self._write()
            if self._thread is None:
                self._thread = threading.Thread(target=self._follow, daemon=True)
                self._thread.start()

    def stop(self) -> None:
        self._is_done.set()
        if self._thread:
            self._thread.join()
            self._write()
