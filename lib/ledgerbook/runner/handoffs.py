"""The order between steps that follows from the files which they wrote and read."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from ledgerbook.errors import InputError, first_few
from ledgerbook.project.observing import absolute
from ledgerbook.project.records import MANIFEST, Trace
from ledgerbook.project.runs import Run, read_manifest
from ledgerbook.project.suite import StepSpec
from ledgerbook.supervisor.events import FOLDER, stamp_of
from ledgerbook.tracking import contents

# A writer, a reader, and the file between them.
_Edge = tuple[str, str, str]


def _trace(path: Path) -> Trace | None:
    try:
        manifest = read_manifest(path)
    except InputError:  # Whoever needs that step says what is wrong with it.
        return None
    return manifest.trace if manifest else None


def _latest_trace(others: Sequence[Path], step: str) -> Trace | None:
    paths = [folder / step / MANIFEST for folder in others]
    latest = max(paths, key=lambda path: (stamp_of(str(path)) or FOLDER)[1], default=None)
    return _trace(latest) if latest else None


def folder_of(name: str) -> str:
    return name.rpartition("/")[0] or "."


class Handoffs:
    """Learnt from the run's results. For a step that has none, another run or snapshot stands in.

    Attributes:
        traces: Those of the run's own results.
        writers: The steps that write each file, in the suite's order.
        sources: By step, those that it needs and those whose files it uses.
        before: The same, with the steps that go first only since it may use their files.
        faults: By step, the reasons why no order of the steps gives it a sound result.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._steps = steps = run.project.steps
        found = {name: _trace(run.folder / name / MANIFEST) for name in steps}
        self.traces = {name: trace for name, trace in found.items() if trace}
        root = run.project.root
        others = [
            x for x in (*root.glob("runs/[!_]*/"), *root.glob("results/*/")) if x != run.folder
        ]
        if others and not run.snapshot:
            found = {name: x or _latest_trace(others, name) for name, x in found.items()}
        self._known = {name: trace for name, trace in found.items() if trace}
        self.writers: dict[str, list[str]] = {}
        for name, trace in self._known.items():
            for file in trace.written:
                self.writers.setdefault(file, []).append(name)
        self.sources = {name: set(step.needs) for name, step in steps.items()}
        self.before = {name: set(step.needs) for name, step in steps.items()}
        self.faults: dict[str, list[str]] = {}
        for edge in self._certain_edges():
            if not self._add(edge):
                self._note_cycle(*edge)
        if self.writers:
            self._note_conflicts()
            for edge in self._likely_edges():
                self._add(edge)
            for edge in self._possible_edges():
                self._add(edge, is_source=False)

    def upstream(self, step: str) -> set[str]:
        """Return all the steps that go before this one."""
        found: set[str] = set()
        waiting = set(self.before[step])
        while waiting:
            found |= waiting
            waiting = {earlier for name in waiting for earlier in self.before[name]} - found
        return found

    def _add(self, edge: _Edge, is_source: bool = True) -> bool:
        """Return whether the writer now goes first, which it cannot if that makes a circle."""
        writer, reader, _ = edge
        if writer not in self.before[reader] and reader in {writer, *self.upstream(writer)}:
            return writer == reader
        self.before[reader].add(writer)
        if is_source:
            self.sources[reader].add(writer)
        return True

    def _declared(self, step: StepSpec) -> Iterator[str]:
        root = step.root
        given = filter(None, map(self._run.parameters(step).get, step.files)) if step.files else ()
        paths = (absolute(root / name) for name in given)
        return (x.relative_to(root).as_posix() for x in paths if x.is_relative_to(root))

    def _handed_on(self, step: str) -> list[str]:
        """Return the files of other steps whose content this one read."""
        trace = self._known.get(step) or Trace()
        read = (x for x in self.writers.keys() & trace.reads.keys() if x not in trace.written)
        declared = self.writers.keys() & self._declared(self._steps[step]) if self.writers else ()
        return sorted({*(x for x in read if not contents.is_look(trace.reads[x])), *declared})

    def _certain_edges(self) -> Iterator[_Edge]:
        for reader in self._steps:
            for file in self._handed_on(reader):
                yield from ((writer, reader, file) for writer in self.writers[file])
            inputs = self._known[reader].inputs if reader in self._known else {}
            for writer in (
                x for x in inputs if x in self._steps and x not in self.upstream(reader)
            ):
                yield writer, reader, first_few(inputs[writer], 1)

    def _edges_to(self, reader: str, files: Iterable[str]) -> Iterator[_Edge]:
        own = self._known[reader].written
        return ((x, reader, file) for file in files if file not in own for x in self.writers[file])

    def _likely_edges(self) -> Iterator[_Edge]:
        """Yield those of steps that asked about a file, listed its folder, or updated it."""
        for reader, trace in self._known.items():
            yield from self._edges_to(reader, sorted(self.writers.keys() & trace.reads.keys()))
            for file in trace.updated:
                earlier = self.writers[file][: self.writers[file].index(reader)]
                yield from ((writer, reader, file) for writer in earlier)
        for reader, trace in self._known.items():
            own_folders = self.folders_written_in(reader) if trace.listings else set()
            listed = (x for x in self.writers if trace.listings and folder_of(x) in trace.listings)
            for writer, _, file in self._edges_to(reader, listed):
                # Steps that each list a folder to choose a new name in it hand nothing on.
                if folder_of(file) not in own_folders & self._known[writer].listings.keys():
                    yield writer, reader, file
        for reader in self._unobserved():
            words = self._words_of(reader)
            named = (
                x for x in self.writers if {PurePosixPath(x).name, PurePosixPath(x).stem} & words
            )
            yield from self._edges_to(reader, named)

    def _unobserved(self) -> list[str]:
        return [name for name, trace in self._known.items() if trace.assumed_under]

    def _words_of(self, step: str) -> set[str]:
        spec = self._steps[step]
        texts = [*spec.quoted_words(), *map(str, self._run.parameters(spec).values())]
        return {word for text in texts for word in re.split(r"[/*?]", text)}

    def _possible_edges(self) -> Iterator[_Edge]:
        # Where reads were not seen, a step may have read whatever an earlier step wrote.
        places = {name: place for place, name in enumerate(self._steps)}
        for reader in self._unobserved():
            edges = self._edges_to(reader, self.writers)
            yield from (edge for edge in edges if places[edge[0]] < places[reader])
        for reader in self._unobserved():
            words = self._words_of(reader)
            yield from self._edges_to(
                reader, (x for x in self.writers if Path(x).parent.name in words)
            )

    def folders_written_in(self, step: str) -> set[str]:
        written = self._known[step].written if step in self._known else ()
        return {str(folder) for file in written for folder in PurePosixPath(file).parents}

    def _note_cycle(self, writer: str, reader: str, file: str) -> None:
        if writer in self.traces and reader in self.traces:
            self.faults.setdefault(reader, []).append(
                f"it reads {file} of {writer}, which itself comes after {reader}, so that they "
                "form a cycle. Have one of them do without the other's file"
            )

    def _note_conflicts(self) -> None:
        for reader, trace in self.traces.items():
            for file in [*self._handed_on(reader), *trace.reread]:
                writers = [name for name in self.writers[file] if name in self.traces]
                if len({self.traces[name].written[file] for name in writers}) > 1:
                    self.faults.setdefault(reader, []).append(
                        f"it reads {file}, which {first_few(writers, 6, ' and ')} each write. Give "
                        "each its own file, as `step.output` does"
                    )

    def take_turns(self, first: str, second: str) -> bool:
        """Return whether the steps write one file."""
        files = (
            self._known[x].written.keys() if x in self._known else set() for x in (first, second)
        )
        return not next(files).isdisjoint(next(files))

    def later_files(self, step: str) -> set[str]:
        """Return the files that the step itself writes, or a step that does not go before it."""
        earlier = self.upstream(step) if self.writers else set()
        return {file for file, writers in self.writers.items() if not earlier.issuperset(writers)}

    def in_order(self, wanted: Sequence[StepSpec]) -> list[StepSpec]:
        """Return the steps with all that go before them, each after those."""
        places = {name: place for place, name in enumerate(self._steps)}
        ordered: dict[str, StepSpec] = {}

        def visit(name: str) -> None:
            if name not in ordered:
                learnt = sorted(
                    self.before[name] - {*self._steps[name].needs}, key=places.__getitem__
                )
                for earlier in [*self._steps[name].needs, *learnt]:
                    visit(earlier)
                ordered[name] = self._steps[name]

        for step in wanted:
            visit(step.name)
        return list(ordered.values())


def handoffs_of(run: Run) -> Handoffs:
    """Return the run's. They are worked out anew after each commit."""
    known = run.project.handoffs_seen
    key = run.folder, id(run.project)
    if key not in known:
        known[key] = Handoffs(run)
    found: Handoffs = known[key]
    return found
