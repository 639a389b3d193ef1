"""What the runner does inside a step's kernel, before its first cell and after its last."""

import os
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from IPython.core.getipython import get_ipython

from ledgerbook.files import write_record
from ledgerbook.project.helpers import make_importable
from ledgerbook.project.ledger import Entry
from ledgerbook.project.library import LibraryCode, module_file
from ledgerbook.project.notebooks import read_notebook
from ledgerbook.project.observing import unobserved
from ledgerbook.project.records import Values
from ledgerbook.project.runs import Run, open_run
from ledgerbook.project.suite import Project, StepSpec
from ledgerbook.project.variables import VARIABLES
from ledgerbook.runner.cache import Cache, add_versions
from ledgerbook.runner.kernel_secrets import SecretsNote
from ledgerbook.runner.kernel_variables import VariableWatch
from ledgerbook.runner.protocol import NOTICE_VARIABLE, RESULT_FILE, Notice, Request, Result
from ledgerbook.runner.shell import Shell
from ledgerbook.runner.warm_up import warm_up
from ledgerbook.store.environment import environment, other_packages
from ledgerbook.tracking import generators, module_state, packages, recording, variables


@dataclass
class Session:
    """`entries` are the step's ledger entries, and `read_variables` grows as it runs.

    `returned` has, by key, the object that the notebook got for a score that it did not record.
    """

    request: Request
    run: Run
    spec: StepSpec
    cache: Cache
    shell: Shell
    log: recording.Recording
    read_variables: set[str]
    numbers: VariableWatch
    entries: dict[str, Entry] = field(default_factory=dict)
    returned: dict[str, object] = field(default_factory=dict)
    before_finish: list[Callable[[], None]] = field(default_factory=list)


current: Session | None = None
# What a notebook that is run by hand has recorded, until JupyterLab's extension takes it.
recorded_by_hand: dict[str, Entry] = {}


def watch_notebook() -> None:
    """Start to note the state that a notebook sets, which its jobs must be sent."""
    recording.install_hook()
    variables.install_hook()
    generators.install_hook()
    module_state.install_hook()
    module_state.note_loaded_modules()


def begin() -> None:
    global current
    notice = Notice.model_validate_json(os.environ.pop(NOTICE_VARIABLE))
    make_importable(notice.root)
    warnings.filterwarnings("ignore", "IProgress not found")  # tqdm's, of no use in a batch
    notebook = read_notebook(notice.notebook)
    packages.tools()
    watch_notebook()
    log = recording.Recording(notice.log, is_step=True)
    warm_up(notebook, notice.request.exists)
    with unobserved():
        while not notice.request.exists():
            time.sleep(0.01)
        request = Request.model_validate_json(notice.request.read_bytes())
        run = open_run(Project(request.root), name=request.run)
        spec = run.project.steps[request.step]
        cells = [replace(x, source=spec.executed_code(x.source)) for x in notebook.cells]
        shell = Shell(get_ipython(), replace(notebook, cells=cells), spec.may_fail)
        if request.originals:
            log.keep_originals(request.originals)
        scope = request.scope(run.project)
        cache = Cache(run, spec.name, request, scope, lambda: request.inputs.missing_requirement)
    cache.known = request.declared_inputs()
    cache.running_cell = lambda: shell.cell.id if shell.cell else None
    ipython = get_ipython()
    assert ipython
    numbers = VariableWatch(ipython.user_ns, cache.running_cell)
    current = Session(request, run, spec, cache, shell, log, variables.start_reading(), numbers)
    named = variables.named_in(spec.sources())
    note = SecretsNote(request.secrets, ipython.user_ns, named, current.read_variables)
    ipython.events.register("post_run_cell", note.update)
    ipython.events.register("post_run_cell", numbers.update)


def _write_variables(running: Session) -> None:
    scores = {key: x.value for key, x in running.entries.items() if x.metric} | running.returned
    found = running.numbers.variables({id(value): key for key, value in scores.items()})
    if found.changes:
        write_record(running.request.folder / VARIABLES, found)


def finish() -> None:
    assert current
    current.log.flush()
    cache = current.cache
    trace = cache.trace
    with unobserved():
        trace.variables |= dict.fromkeys(current.read_variables, "")  # The runner has the values.
        for action in current.before_finish:
            action()
        _write_variables(current)
        imported = filter(module_file, list(sys.modules))
        trace.library = LibraryCode.of(cache.modules.union(imported))
        trace.tolerated = current.shell.tolerated
        add_versions(trace.environment, environment())
        add_versions(trace.packages, other_packages())
        add_versions(trace.distributions, packages.loaded_distributions())
        cache.write_journal(is_final=True)
        scheduler = current.request.scheduler
        result = Result(
            values=Values(entries=current.entries),
            trace=trace,
            search_path=list(map(os.path.abspath, sys.path)),
            unversioned=packages.unversioned_files(set(sys.modules) - packages.tools()),
            own_ports=[scheduler.rpartition(":")[2]] if scheduler else [],
        )
        write_record(current.request.folder / RESULT_FILE, result)
