"""Executes one step's notebook through papermill, and commits it only if it ran to its end."""

import contextlib
import logging
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbformat import NotebookNode
from papermill.clientwrap import PapermillNotebookClient
from papermill.engines import Engine, papermill_engines

from ledgerbook import handover, terminal
from ledgerbook.errors import InputError, LedgerbookError, UnavailableError
from ledgerbook.formats import folder_digests, read_record, write_atomically, write_record
from ledgerbook.handover import Order, Receipt
from ledgerbook.notebooks import ASIDE, without_outputs
from ledgerbook.processes import stop_group
from ledgerbook.project import StepSpec
from ledgerbook.runner.plan import Plan
from ledgerbook.runs import MANIFEST, NOTEBOOK, VALUES, Manifest, Run

# By default, idle OpenMP threads spin so long that torch crawls beside any other busy process.
_PATIENT_THREADS = {"GOMP_SPINCOUNT": "10000"}


class _ThisInterpreter(KernelSpecManager):
    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=argv, language="python", display_name="ledgerbook")


class _Client(PapermillNotebookClient):  # type: ignore[misc]
    """papermill's client, with the kernel's life kept in our hands.

    nbclient's own handling turns Ctrl-C into a dead kernel, and waits for a busy one to leave.
    """

    @contextlib.contextmanager
    def setup_kernel(self, **launch: Any) -> Iterator[None]:
        self.km = manager = AsyncKernelManager(kernel_spec_manager=_ThisInterpreter(), log=self.log)
        try:
            self.start_new_kernel(**launch)
            self.start_new_kernel_client()
            yield
        except BaseException:
            if process := getattr(manager.provisioner, "process", None):
                stop_group(process)
            raise
        finally:
            if self.km:
                self._cleanup_kernel()


class _Engine(Engine):  # type: ignore[misc]
    @classmethod
    def execute_managed_notebook(
        cls, nb_man: Any, kernel_name: str, *, launch: dict[str, Any], keep: list[Any], **_: Any
    ) -> None:
        keep.append(nb_man.nb)
        client = _Client(nb_man, timeout=None, startup_timeout=120)
        client.execute(**launch)


papermill_engines.register("ledgerbook", _Engine)
logging.getLogger("papermill").setLevel(logging.ERROR)


def _cause(executed: NotebookNode, log: IO[bytes]) -> tuple[str | None, str]:
    """The id of the cell at which the notebook stopped, and why."""
    cells = [cell for cell in executed.cells if cell.cell_type == "code"]
    started = [cell for cell in cells if cell.metadata.get("papermill", {}).get("start_time")]
    if not started:
        log.seek(0)
        said = log.read().decode(errors="replace").strip().splitlines()[-1:]
        return None, " ".join(["The kernel did not start.", *said])
    for output in started[-1].outputs:
        if output.output_type == "error":
            early = " (a notebook must run to its last cell)" * (output.ename == "SystemExit")
            message = re.sub(r"\x1b\[[0-9;]*m", "", output.evalue).strip()
            return started[-1].id, ": ".join(filter(None, [output.ename, message])) + early
    return started[-1].id, (
        "The kernel died, most often for want of memory. Run again, perhaps with fewer --jobs; "
        "finished fits are kept."
    )


def _prepared(step: StepSpec) -> NotebookNode:
    # A copy saved from papermill holds parameters that would override the defaults unseen.
    notebook: NotebookNode = nbformat.reads(without_outputs(step.notebook.text), as_version=4)
    finish = "from ledgerbook.step import _finish\n_finish()"
    notebook.cells.append(nbformat.v4.new_code_cell(finish, id="ledgerbook-finish"))
    return notebook


def _run_papermill(plan: Plan, order: Order, log: IO[bytes]) -> NotebookNode:
    """The notebook as far as it got, whether or not that was its end."""
    defaults = plan.step.defaults()
    changed = {key: x for key, x in plan.recipe.parameters.items() if x != defaults[key]}
    variables = {
        handover.VARIABLE: order.model_dump_json(),
        "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        "PYTHONHASHSEED": "0",
    }
    launch = {"cwd": str(plan.step.path.parent), "env": _PATIENT_THREADS | os.environ | variables}
    kept: list[NotebookNode] = []
    with tempfile.TemporaryDirectory() as scratch:
        # papermill reads braces in a path as a template, so it is given none of the user's.
        source = Path(scratch) / NOTEBOOK
        nbformat.write(_prepared(plan.step), source)
        try:
            papermill.execute_notebook(
                source,
                None,
                changed,
                engine_name="ledgerbook",
                kernel_name="python3",
                language="python",
                progress_bar=False,
                launch=launch | {"stdout": log, "stderr": log},
                keep=kept,
            )
        except (papermill.PapermillExecutionError, RuntimeError):  # the latter for a dead kernel
            if not kept:
                raise
    kept[0].metadata.papermill.input_path = plan.step.file
    return kept[0]


def _make_relative(executed: NotebookNode, root: Path) -> None:
    """Take the project's folder out of what was printed, while it is known where that lies."""
    for output in (x for cell in executed.cells for x in cell.get("outputs", ())):
        for holder, name in ((output, "text"), (output.get("data", {}), "text/plain")):
            if name in holder and not output.get("metadata", {}).get(ASIDE):
                holder[name] = holder[name].replace(f"{root}/", "").replace(str(root), ".")


def execute(run: Run, plan: Plan, jobs: int | None, scheduler: str | None, draft: Path) -> Manifest:
    step, progress, began = plan.step, draft.with_suffix(".log"), time.monotonic()
    order = Order(
        root=step.root,
        run=run.name,
        step=step.name,
        jobs=jobs,
        scheduler=scheduler,
        folder=draft,
        progress=progress,
        **vars(plan.inputs),
    )
    progress.touch()
    with tempfile.TemporaryFile() as log, terminal.following(step.name, progress):
        executed = _run_papermill(plan, order, log)
        receipt = read_record(draft / handover.RECEIPT, Receipt)
        if receipt is None:
            cell_id, cause = _cause(executed, log)
            kind, _, reason = cause.partition(": ")
            if kind == UnavailableError.__name__:
                raise UnavailableError(reason)
            place = "".join(f", {cell.place}" for cell in step.notebook.cells if cell.id == cell_id)
            copy, is_input = run.failed_copy(step.name), kind == InputError.__name__
            message = (
                f"{step.name} failed in {step.file}{place}:\n  {reason if is_input else cause}"
            )
            with contextlib.suppress(OSError):  # A full disk must not hide the cause.
                write_atomically(copy, nbformat.writes(executed))
                message += f"\nThe executed copy is {copy}"
            raise (InputError if is_input else LedgerbookError)(message)

    executed.cells.pop()
    _make_relative(executed, step.root)
    nbformat.write(executed, draft / NOTEBOOK)
    write_record(draft / VALUES, receipt.values)
    (draft / handover.RECEIPT).unlink()
    files = folder_digests(draft)
    seconds = round(time.monotonic() - began, 1)
    manifest = Manifest(recipe=plan.recipe, trace=receipt.trace, files=files, seconds=seconds)
    write_record(draft / MANIFEST, manifest)
    run.commit(step.name, draft)
    return manifest
