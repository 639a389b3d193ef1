"""Runs one notebook through papermill, in a kernel of this interpreter."""

import contextlib
import json
import logging
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.util import run_sync
from nbformat import NotebookNode
from papermill.clientwrap import PapermillNotebookClient
from papermill.engines import Engine, papermill_engines
from papermill.execute import ERROR_MARKER_TAG

from ledgerbook.project.notebooks import without_outputs
from ledgerbook.project.parameters import is_same
from ledgerbook.project.records import NOTEBOOK
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.processes import stop_group, stop_leftovers
from ledgerbook.runner.protocol import NOTICE_VARIABLE, Notice
from ledgerbook.runner.step_watch import is_supervised
from ledgerbook.supervisor.events import SETTINGS
from ledgerbook.tracking.recording import SUPERVISOR
from ledgerbook.tracking.scope import Scope

# By default, idle threads of OpenMP and OpenBLAS spin on cores that other processes need.
_PATIENT_THREADS = {"GOMP_SPINCOUNT": "10000", "OPENBLAS_THREAD_TIMEOUT": "18"}
# By default, glibc hands a batch's arrays back to the system, and takes their pages anew for the
# next batch. With these, it keeps up to 256 MB of free memory.
_KEPT_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
    "MALLOC_TOP_PAD_": str(16 * 2**20),
}


class _ThisInterpreter(KernelSpecManager):
    is_supervised = False

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        # JupyterLab shows the answer to `name?` under the cell. Without this, it is not stored.
        argv.append("--InteractiveShell.display_page=True")
        if self.is_supervised:
            argv = [*SUPERVISOR, *argv]
        return KernelSpec(argv=argv, language="python", display_name="ledgerbook")


class _Client(PapermillNotebookClient):  # type: ignore[misc]
    """papermill's client, with the kernel's life kept in our hands.

    nbclient's own handling needs the main thread, and waits for a busy kernel to leave.
    """

    on_start: Callable[[Any], None]
    on_cell: Callable[[int], None]

    def execute_cell(self, cell: NotebookNode, index: int, **options: Any) -> Any:
        self.on_cell(index)
        return super().execute_cell(cell, index, **options)

    @contextlib.contextmanager
    def setup_kernel(self, **launch: Any) -> Iterator[None]:
        specs = _ThisInterpreter()
        specs.is_supervised = SETTINGS in launch["env"]
        self.km = manager = AsyncKernelManager(kernel_spec_manager=specs, log=self.log)
        process = None
        try:
            self.start_new_kernel(**launch)
            process = getattr(manager.provisioner, "process", None)
            self.on_start(process)
            self.start_new_kernel_client()
            yield
            # Asked to shut down, ipykernel would first wait for joblib's resource tracker, which
            # waits for the kernel. It would be killed seconds later, with its files unflushed.
            self.kc.execute("__import__('IPython').get_ipython().ask_exit()", silent=True)
            run_sync(manager.finish_shutdown)(pollinterval=0.01)
            if process:
                stop_leftovers(process)
        except BaseException:
            if process:
                stop_group(process)
            raise
        finally:
            if self.km:
                self._cleanup_kernel()


class _Engine(Engine):  # type: ignore[misc]
    @classmethod
    def execute_managed_notebook(
        cls, nb_man: Any, kernel_name: str, *, launch: dict[str, Any], kernel: "Kernel", **_: Any
    ) -> None:
        kernel.executed = nb_man.nb
        client = _Client(nb_man, timeout=None, startup_timeout=120)
        client.on_start = kernel.adopt
        client.on_cell = kernel.note_cell
        client.execute(**launch)


papermill_engines.register("ledgerbook", _Engine)
logging.getLogger("papermill").setLevel(logging.ERROR)


def _started_cells(executed: NotebookNode) -> list[NotebookNode]:
    cells = [cell for cell in executed.cells if cell.cell_type == "code"]
    return [cell for cell in cells if cell.metadata.get("papermill", {}).get("start_time")]


def cause_of_stop(executed: NotebookNode, log: IO[bytes]) -> tuple[str | None, str]:
    """Return the id of the cell at which the notebook stopped, and why."""
    started = _started_cells(executed)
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


def _calling(module: str, function: str) -> str:
    """Return a call that leaves no name in the notebook's namespace."""
    return f"__import__('importlib').import_module('ledgerbook.{module}').{function}()"


def _prepared(step: StepSpec) -> NotebookNode:
    # A copy saved from papermill holds parameters that would override the defaults unseen.
    saved = json.loads(without_outputs(step.notebook.text)) | {"nbformat_minor": 5}
    cells = [cell for cell in step.notebook.cells if "injected-parameters" not in cell.tags]
    for copy, cell in zip(saved["cells"], cells, strict=True):
        copy["id"] = cell.id
        if cell.kind == "code":
            tags = ["skip-execution"] * cell.is_skipped + ["raises-exception"] * cell.may_fail
            copy.setdefault("metadata", {})["tags"] = list(dict.fromkeys([*cell.tags, *tags]))
            copy["source"] = step.executed_code(cell.source)
            if cell.code.lstrip().startswith("%%"):  # It must be the first line.
                copy["source"] = re.sub(r"(?ms)\A.*?^(?=[ \t]*%%)", "", copy["source"])
    notebook: NotebookNode = nbformat.reads(json.dumps(saved), as_version=4)
    begin = _calling("runner.session", "begin")
    if step.keeps_scores:
        begin += f"; {_calling('evaluation.metric_calls', 'watch')}"
    first = nbformat.v4.new_code_cell(begin, id="ledgerbook-begin")
    last = nbformat.v4.new_code_cell(_calling("runner.session", "finish"), id="ledgerbook-finish")
    notebook.cells = [first, *notebook.cells, last]
    return notebook


def _restore_sources(executed: NotebookNode, step: StepSpec) -> None:
    """Put the author's code back in place of what was mapped or skipped."""
    sources = {x.id: x.source for x in step.notebook.cells if x.kind == "code"}
    for cell in executed.cells:
        if (source := sources.get(cell.id)) and step.executed_code(source) != source:
            cell.source = source


class Kernel:
    """Runs a notebook in one thread, and says in `cell_file` how far it is. Another may stop it."""

    def __init__(self, cell_file: Path) -> None:
        self._cell_file = cell_file
        cell_file.touch()
        self.executed: NotebookNode | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._is_stopped = False

    def adopt(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        if self._is_stopped:
            raise RuntimeError("stopped")

    def note_cell(self, index: int) -> None:
        assert self.executed is not None
        # The first and the last cell are ours.
        cells = enumerate(self.executed.cells[1:-1], start=1)
        places = [
            place
            for place, cell in cells
            if cell.cell_type == "code" and "injected-parameters" not in cell.metadata.tags
        ]
        with contextlib.suppress(OSError):
            self._cell_file.write_text(f"{sum(x <= index for x in places)} {len(places)}")

    def stop(self) -> None:
        self._is_stopped = True
        if self._process and self._process.poll() is None:
            stop_group(self._process)

    def run(
        self, step: StepSpec, parameters: dict[str, Any], notice: Notice, log: IO[bytes]
    ) -> NotebookNode:
        """Return the notebook as far as it got, whether or not that was its end."""
        executed = self._attempt(step, parameters, notice, log)
        if _started_cells(executed) or self._is_stopped:
            return executed
        # Jupyter picks free ports, which another process may take before the kernel opens them.
        return self._attempt(step, parameters, notice, log)

    def _attempt(
        self, step: StepSpec, parameters: dict[str, Any], notice: Notice, log: IO[bytes]
    ) -> NotebookNode:
        defaults = step.defaults()
        changed = {key: x for key, x in parameters.items() if not is_same(x, defaults[key])}
        variables = {
            NOTICE_VARIABLE: notice.model_dump_json(),
            "MPLBACKEND": "module://matplotlib_inline.backend_inline",
            "PYTHONHASHSEED": "0",
        }
        if is_supervised(step):
            variables[SETTINGS] = json.dumps(Scope(step.root).passed_over())
        variables = _PATIENT_THREADS | _KEPT_MEMORY | os.environ | variables
        launch = {"cwd": str(step.path.parent), "env": variables}
        with tempfile.TemporaryDirectory() as scratch:
            # papermill reads braces in a path as a template, so it is given none of the user's.
            source = Path(scratch) / NOTEBOOK
            nbformat.write(_prepared(step), source)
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
                    kernel=self,
                )
            except (papermill.PapermillExecutionError, RuntimeError):  # That of a dead kernel.
                if self.executed is None:
                    raise
        executed = self.executed
        assert executed is not None
        # papermill adds two cells that point to an error, even to one that was allowed.
        executed.cells = [
            cell for cell in executed.cells if ERROR_MARKER_TAG not in cell.metadata.get("tags", ())
        ]
        _restore_sources(executed, step)
        executed.metadata.papermill.input_path = step.file
        return executed
