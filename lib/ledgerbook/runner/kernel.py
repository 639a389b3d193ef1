"""Executes one step's notebook through papermill, and commits it only if it ran to its end."""

import contextlib
import json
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
from papermill.execute import ERROR_MARKER_TAG

from ledgerbook import terminal
from ledgerbook.errors import InputError, LedgerbookError, UnavailableError, first_few
from ledgerbook.files import folder_digests, read_record, write_atomically, write_record
from ledgerbook.project.notebooks import without_outputs
from ledgerbook.project.observing import UNSETTLED
from ledgerbook.project.records import MANIFEST, NOTEBOOK, VALUES, Manifest
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.plan import Plan
from ledgerbook.runner.processes import stop_group
from ledgerbook.runner.protocol import REQUEST_VARIABLE, RESULT_FILE, Request, Result
from ledgerbook.store.progress import ASIDE

# By default, idle OpenMP threads spin so long that torch crawls beside any other busy process.
_PATIENT_THREADS = {"GOMP_SPINCOUNT": "10000"}


class _ThisInterpreter(KernelSpecManager):
    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        # JupyterLab shows the answer to `name?` under the cell. Without this, it is not stored.
        argv.append("--InteractiveShell.display_page=True")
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
        last_words = log.read().decode(errors="replace").strip().splitlines()[-1:]
        return None, " ".join(["The kernel did not start.", *last_words])
    for output in started[-1].outputs:
        if output.output_type == "error":
            is_exit = output.ename == "SystemExit"
            early = " (a notebook must run to its last cell)" if is_exit else ""
            message = re.sub(r"\x1b\[[0-9;]*m", "", output.evalue).strip()
            return started[-1].id, ": ".join(filter(None, [output.ename, message])) + early
    # IPython prints the error of a magic, and leaves no output of the kind "error".
    printed = "".join(x.text for x in started[-1].outputs if x.get("name") == "stderr")
    if started[-1].metadata.papermill.get("exception") and "UsageError" in printed:
        return started[-1].id, printed[printed.rindex("UsageError") :].strip()
    return started[-1].id, (
        "The kernel died, most often for want of memory. Run again, perhaps with fewer --jobs; "
        "finished fits are kept."
    )


def _prepared(step: StepSpec) -> NotebookNode:
    # A copy saved from papermill holds parameters that would override the defaults unseen.
    saved = json.loads(without_outputs(step.notebook.text)) | {"nbformat_minor": 5}
    cells = [cell for cell in step.notebook.cells if "injected-parameters" not in cell.tags]
    for copy, cell in zip(saved["cells"], cells, strict=True):
        copy["id"] = cell.id
        if cell.kind == "code":
            tags = ["skip-execution"] * cell.is_skipped + ["raises-exception"] * cell.may_fail
            copy.setdefault("metadata", {})["tags"] = list(dict.fromkeys([*cell.tags, *tags]))
            if cell.code.lstrip().startswith("%%"):  # It must be the first line.
                copy["source"] = re.sub(r"(?ms)\A.*?^(?=[ \t]*%%)", "", cell.source)
    notebook: NotebookNode = nbformat.reads(json.dumps(saved), as_version=4)
    first, last = (
        # Written so that it leaves no name in the notebook's namespace.
        nbformat.v4.new_code_cell(
            f"__import__('importlib').import_module('ledgerbook.runner.session').{function}()",
            id=f"ledgerbook-{function}",
        )
        for function in ("begin", "finish")
    )
    notebook.cells = [first, *notebook.cells, last]
    return notebook


def _run_papermill(plan: Plan, request: Request, log: IO[bytes]) -> NotebookNode:
    """The notebook as far as it got, whether or not that was its end."""
    defaults = plan.step.defaults()
    changed = {key: x for key, x in plan.recipe.parameters.items() if x != defaults[key]}
    variables = {
        REQUEST_VARIABLE: request.model_dump_json(),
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
    # papermill adds two cells that point to an error, even to one that was allowed.
    kept[0].cells = [x for x in kept[0].cells if ERROR_MARKER_TAG not in x.metadata.get("tags", ())]
    kept[0].metadata.papermill.input_path = plan.step.file
    return kept[0]


def _make_relative(executed: NotebookNode, root: Path) -> None:
    """Take the project's folder out of what was printed, while it is known where that lies."""
    for output in (x for cell in executed.cells for x in cell.get("outputs", ())):
        for holder, name in ((output, "text"), (output.get("data", {}), "text/plain")):
            if name in holder and not output.get("metadata", {}).get(ASIDE):
                holder[name] = holder[name].replace(f"{root}/", "").replace(str(root), ".")


def _failure(run: Run, step: StepSpec, executed: NotebookNode, log: IO[bytes]) -> LedgerbookError:
    cell_id, cause = _cause(executed, log)
    kind, _, reason = cause.partition(": ")
    if kind == UnavailableError.__name__:
        return UnavailableError(reason)
    if kind in (InputError.__name__, LedgerbookError.__name__):
        cause = reason
    place = "".join(f", {cell.place}" for cell in step.notebook.cells if cell.id == cell_id)
    message = f"{step.name} failed in {step.file}{place}:\n  {cause}"
    with contextlib.suppress(OSError):  # A full disk must not hide the cause.
        write_atomically(run.failed_copy(step.name), nbformat.writes(executed))
        message += f"\nThe executed copy is {run.failed_copy(step.name)}"
    return InputError(message) if kind == InputError.__name__ else LedgerbookError(message)


def _warn_of_inputs(step: str, result: Result) -> None:
    if unsettled := [name for name, x in result.trace.files.items() if x == UNSETTLED]:
        terminal.warn(f"{first_few(unsettled)} changed while {step} ran, so it is stale.")
    if result.untracked:
        terminal.warn(
            f"{step} read {first_few(result.untracked)}, outside the project, where a change "
            "goes unnoticed. Move it into the project, or list it under the step's files."
        )


def execute(
    run: Run, plan: Plan, jobs: int | None, scheduler: str | None, folder: Path
) -> Manifest:
    """Run the step in the staging `folder`, and make that its result."""
    step = plan.step
    began = time.monotonic()
    request = Request(
        root=step.root,
        run=run.name,
        step=step.name,
        jobs=jobs,
        scheduler=scheduler,
        folder=folder,
        progress=folder.with_suffix(".log"),
        recipe=plan.recipe,
        inputs=plan.inputs,
    )
    request.progress.touch()
    with tempfile.TemporaryFile() as log, terminal.following(step.name, request.progress):
        executed = _run_papermill(plan, request, log)
        result = read_record(folder / RESULT_FILE, Result)
        if result is None:
            raise _failure(run, step, executed, log)

    executed.cells = executed.cells[1:-1]
    _make_relative(executed, step.root)
    nbformat.write(executed, folder / NOTEBOOK)
    write_record(folder / VALUES, result.values)
    (folder / RESULT_FILE).unlink()
    files = folder_digests(folder)
    seconds = round(time.monotonic() - began, 1)
    manifest = Manifest(recipe=plan.recipe, trace=result.trace, files=files, seconds=seconds)
    write_record(folder / MANIFEST, manifest)
    run.commit(step.name, folder)
    _warn_of_inputs(step.name, result)
    return manifest
