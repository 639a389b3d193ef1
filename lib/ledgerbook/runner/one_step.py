"""Executes one step, and commits it only if it ran to its end."""

import contextlib
import json
import time
from collections.abc import Iterator, Set
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO

import nbformat
from joblib import cpu_count
from nbformat import NotebookNode

from ledgerbook.errors import InputError, LedgerbookError, LongWorkError, UnavailableError
from ledgerbook.files import folder_digests, read_record, write_atomically, write_record
from ledgerbook.gate.folders import without_root
from ledgerbook.gate.hiding import Secrets
from ledgerbook.gate.outputs import hidden_notebook
from ledgerbook.gate.scanning import secret_in
from ledgerbook.keeping import write_ours
from ledgerbook.project.journal import pieces_of
from ledgerbook.project.notebooks import FAILURE, SCORES
from ledgerbook.project.records import MANIFEST, NOTEBOOK, VALUES, Manifest, Trace, Values
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.accept import vouched_lines
from ledgerbook.runner.defaults import forget_work_of_defaults, note_work_of_defaults
from ledgerbook.runner.gating import changed_values, secrets_of, without_texts
from ledgerbook.runner.handoffs import handoffs_of
from ledgerbook.runner.kernel import Kernel, cause_of_stop
from ledgerbook.runner.kernel_secrets import read_note
from ledgerbook.runner.originals import prepare_to_keep, say_what_was_kept
from ledgerbook.runner.plan import Plan
from ledgerbook.runner.protocol import RESULT_FILE, Notice, Past, Request, Result
from ledgerbook.runner.running_now import CELL, LOG
from ledgerbook.runner.step_watch import StepWatch
from ledgerbook.store.entries import Dependencies, Store
from ledgerbook.store.progress import ASIDE
from ledgerbook.store.slots import Slots


def _make_relative(executed: NotebookNode, root: Path) -> None:
    """Take the project's folder out of what was printed, while it is known where that lies."""
    for output in (x for cell in executed.cells for x in cell.get("outputs", ())):
        for holder, name in ((output, "text"), (output.get("data", {}), "text/plain")):
            if name in holder and not output.get("metadata", {}).get(ASIDE):
                holder[name] = without_root(holder[name], root)


def _without_secrets(executed: NotebookNode, secrets: Secrets) -> NotebookNode:
    hidden: NotebookNode = nbformat.from_dict(hidden_notebook(executed, secrets, secrets.hide))
    return hidden


def _holders(secrets: Secrets, folder: Path, trace: Trace, store: Store) -> Iterator[str]:
    """Yield the files of a step, and its stored work, that hold one of the secrets."""
    places = {x.relative_to(folder).as_posix(): [x] for x in folder.rglob("*")}
    for piece in pieces_of(trace.stored):
        places["/".join(piece)] = list(store.folder(*piece).rglob("*"))
    for name, paths in sorted(places.items()):
        if any(path.is_file() and secret_in(path, secrets) for path in paths):
            yield name


def _failure(
    run: Run, step: StepSpec, executed: NotebookNode, log: IO[bytes], secrets: Secrets
) -> LedgerbookError:
    cell_id, cause = cause_of_stop(executed, log)
    cause = secrets.hide(cause)
    kind, _, reason = cause.partition(": ")
    if kind == LongWorkError.__name__:
        return LongWorkError(reason)
    if kind == UnavailableError.__name__:
        return UnavailableError(reason)
    if kind in (InputError.__name__, LedgerbookError.__name__):
        cause = reason
    place = "".join(f", {cell.place}" for cell in step.notebook.cells if cell.id == cell_id)
    message = f"{step.name} failed in {step.file}{place}:\n  {cause}"
    with contextlib.suppress(OSError):  # A full disk must not hide the cause.
        copy = _without_secrets(executed, secrets)
        copy.metadata[FAILURE] = f"It stopped{place.replace(',', ' in', 1)}: {cause}"
        write_ours(step.root, run.failed_copy(step.name), nbformat.writes(copy))
        message += f"\nThe executed copy is {run.failed_copy(step.name)}"
    return InputError(message) if kind == InputError.__name__ else LedgerbookError(message)


def _as_saved(step: StepSpec) -> NotebookNode:
    """Return the notebook of a step that needs no kernel.

    No ledger stands behind what an earlier run recorded.
    """
    saved = json.loads(step.notebook.text) | {"nbformat_minor": 5}
    for copy, cell in zip(saved["cells"], step.notebook.cells, strict=True):
        copy["id"] = cell.id
        if cell.kind == "code":
            outputs = [
                x for x in cell.outputs if step.executed and ASIDE not in x.get("metadata", {})
            ]
            for output in outputs:
                output.get("metadata", {}).pop(SCORES, None)
            copy["outputs"] = outputs
    notebook: NotebookNode = nbformat.reads(json.dumps(saved), as_version=4)
    return notebook


def _keep_early_outputs(executed: NotebookNode) -> None:
    """Drop our first and last cells. What an early import printed goes to the first of the rest."""
    first, *executed.cells, _ = executed.cells
    for cell in executed.cells:
        if cell.cell_type == "code" and "import" in cell.source:
            cell.outputs[:0] = first.outputs
            break


def _past(plan: Plan, most_seconds: float | None) -> Past:
    if plan.manifest is None:
        return Past()
    trace = plan.manifest.trace
    vouched = vouched_lines(plan)
    return Past(
        calls=trace.calls,
        seconds_a_job=trace.stored_seconds / max(1, sum(map(len, trace.stored.values()))),
        never_made={key for keys in trace.absent.values() for key in keys},
        most_seconds=most_seconds,
        acceptance=trace.accepted[-1] if vouched else None,
        vouched=vouched,
    )


class Execution:
    """Its kernel starts at once, in a thread, and waits with the notebook's cells until `begin`."""

    def __init__(self, run: Run, step: StepSpec, drafts: Path, command_began: int) -> None:
        self._command_began = command_began
        self._run = run
        self._step = step
        self._drafts = drafts
        self._folder = drafts / step.name
        self._folder.mkdir()
        self._notice = Notice(
            root=step.root,
            notebook=step.path,
            request=self._beside("json"),
            log=self._beside("events"),
        )
        self._notice.log.touch()
        self.watch: StepWatch | None = None
        # What it read and wrote, even if it failed.
        self.trace = Trace()
        self._log = self._beside("kernel").open("w+b")
        self._kernel = Kernel(self._beside(CELL))
        self._began = 0.0
        self._thread = ThreadPoolExecutor(1)
        self.future: Future[NotebookNode] = (
            self._thread.submit(
                self._kernel.run, step, run.parameters(step), self._notice, self._log
            )
            if step.needs_kernel
            else self._thread.submit(_as_saved, step)
        )

    def _beside(self, suffix: str) -> Path:
        return self._drafts / f"{self._step.name}.{suffix}"

    def begin(
        self, plan: Plan, jobs: int | None, scheduler: str | None, most_seconds: float | None
    ) -> Path:
        """Return the log of its progress. It may repeat `most_seconds` of its stored work."""
        self._began = time.monotonic()
        request = Request(
            root=self._step.root,
            run=self._run.name,
            step=self._step.name,
            jobs=jobs,
            scheduler=scheduler,
            folder=self._folder,
            progress=self._beside(LOG),
            secrets=self._beside("secrets"),
            recipe=plan.recipe,
            inputs=plan.inputs,
            slots=Slots(self._drafts, jobs or cpu_count()),
            past=_past(plan, most_seconds),
            later_files=handoffs_of(self._run).later_files(self._step.name),
            originals=self._beside("originals") if self._step.adopted else None,
            trains_nothing=self._run.trains_nothing,
        )
        if request.originals:
            prepare_to_keep(self._run, self._step, request.originals, self._command_began)
        if self._step.needs_kernel:
            scope = request.scope(self._run.project)
            self.watch = StepWatch(self._run, plan, self._notice.log, scope)
        note_work_of_defaults(self._run, self._step)
        request.progress.touch()
        write_atomically(self._notice.request, request.model_dump_json())
        return request.progress

    def stop(self) -> None:
        if self.watch:
            self.watch.stop()
        self._kernel.stop()
        self._thread.shutdown()
        self._log.close()
        self._beside(CELL).unlink(missing_ok=True)
        say_what_was_kept(self._beside("originals"))

    def _secrets(self) -> Secrets:
        secrets = secrets_of(self._run, self.trace.reads)
        secrets.names |= read_note(self._beside("secrets")).names
        return secrets

    def _note_failed_reads(self, secrets: Secrets) -> None:
        reads = without_texts(self.trace.reads, secrets.hide)
        used = Dependencies(reads=reads, listings=self.trace.listings, written=self.trace.written)
        with contextlib.suppress(OSError):
            write_record(self._run.failed_reads(self._step.name), used)

    def _result(self, executed: NotebookNode, changed_by_others: Set[str]) -> Result:
        if self.watch is None:
            return Result(values=Values(entries={}), trace=self.trace)
        result = read_record(self._folder / RESULT_FILE, Result)
        self.trace = self.watch.trace(result, changed_by_others)
        if result is None:
            secrets = self._secrets()
            self._note_failed_reads(secrets)
            raise _failure(self._run, self._step, executed, self._log, secrets)
        (self._folder / RESULT_FILE).unlink()
        _keep_early_outputs(executed)
        _make_relative(executed, self._step.root)
        return result

    def commit(self, plan: Plan, changed_by_others: Set[str]) -> Manifest:
        """Once the `future` is done, make what it wrote the step's result.

        `changed_by_others` has the files that the steps beside it wrote.
        """
        executed = self.future.result()
        result = self._result(executed, changed_by_others)
        # A later command may not know these secrets, and could not hide them.
        secrets = self._secrets()
        nbformat.write(_without_secrets(executed, secrets), self._folder / NOTEBOOK)
        write_record(self._folder / VALUES, changed_values(result.values, secrets.hide))
        self.trace.reads = without_texts(self.trace.reads, secrets.hide)
        if (noted := read_note(self._beside("secrets"))).names:
            store = self._run.project.store
            self.trace.unshareable = list(_holders(noted, self._folder, self.trace, store))
        files = folder_digests(self._folder)
        seconds = round(time.monotonic() - self._began, 1)
        manifest = Manifest(recipe=plan.recipe, trace=self.trace, files=files, seconds=seconds)
        write_record(self._folder / MANIFEST, manifest)
        self._run.commit(self._step.name, self._folder)
        forget_work_of_defaults(self._run, self._step)
        return manifest
