"""What the runner does inside a step's kernel, before its first cell and after its last."""

import os
import re
import sys
import time
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from IPython.core.getipython import get_ipython

from ledgerbook.files import write_record
from ledgerbook.inputs.datasets import cache_folder
from ledgerbook.project.helpers import make_importable
from ledgerbook.project.ledger import Entry
from ledgerbook.project.library import LibraryCode, module_file
from ledgerbook.project.notebooks import read_notebook
from ledgerbook.project.observing import Observer, Scope, absolute, unobserved
from ledgerbook.project.records import Values
from ledgerbook.project.runs import Run, open_run
from ledgerbook.project.suite import Project, StepSpec
from ledgerbook.runner.cache import Cache, add_versions
from ledgerbook.runner.protocol import NOTICE_VARIABLE, RESULT_FILE, Notice, Request, Result
from ledgerbook.runner.warm_up import warm_up
from ledgerbook.store.environment import environment, other_packages


@dataclass
class Session:
    """`entries` are the step's ledger entries."""

    request: Request
    run: Run
    spec: StepSpec
    cache: Cache
    observer: Observer
    entries: dict[str, Entry] = field(default_factory=dict)
    failed_commands: list[str] = field(default_factory=list)


current: Session | None = None


def project_scope(root: Path) -> Scope:
    """Results and downloads are no project files, wherever they lie."""
    folders = [root / "runs", root / "runs" / "_store", root / "report" / "_output", cache_folder()]
    return Scope(root, [x for folder in folders for x in (absolute(folder), folder.resolve())])


def declared_inputs(request: Request) -> dict[Path, str]:
    """The digest of each input that the suite declares, by its path."""
    recipe = request.recipe
    inputs = request.inputs
    digests: dict[Path, str] = {}
    for name, files in inputs.data.items():
        digests |= {path: f"{recipe.data[name]} {key}" for key, path in (files or {}).items()}
    for key, digest in recipe.models.items():
        if path := inputs.models[recipe.parameters[key]].path:
            digests[path] = digest
    for key, digest in recipe.files.items():
        path = inputs.files[recipe.parameters[key]]
        digests[path] = f"{path.name} {digest}"
    return {absolute(path): digest for path, digest in digests.items()}


def _note_failed_commands(failed: list[str]) -> None:
    """IPython goes on after a `!command` that fails, and leaves its status in a variable."""
    shell: Any = get_ipython()

    def after(result: Any) -> None:
        commands = re.findall(r"(?m)^\s*!(.+)", result.info.raw_cell) if result else []
        if commands and shell.user_ns.get("_exit_code"):
            failed.append(commands[-1].strip())

    shell.events.register("post_run_cell", after)


def begin() -> None:
    global current
    notice = Notice.model_validate_json(os.environ.pop(NOTICE_VARIABLE))
    make_importable(notice.root)
    warnings.filterwarnings("ignore", "IProgress not found")  # tqdm's, of no use in a batch
    notebook = read_notebook(notice.notebook)
    early = Observer(project_scope(notice.root))
    with early:
        warm_up(notebook, notice.request.exists)
    while not notice.request.exists():
        time.sleep(0.01)
    request = Request.model_validate_json(notice.request.read_bytes())
    run = open_run(Project(request.root), name=request.run)
    spec = run.project.steps[request.step]
    spec.defaults()  # Reads the notebook now, which is no input of its own.
    known = declared_inputs(request)
    scope = project_scope(request.root)
    scope.declared = dict.fromkeys(known, request.inputs.looked_at)
    cache = Cache(run, spec.name, request, scope, lambda: request.inputs.missing_requirement)
    cache.known = known
    observer = Observer(scope, early.files)
    observer.start()
    for path in known:
        observer.expect(path)
    current = Session(request, run, spec, cache, observer)
    _note_failed_commands(current.failed_commands)


def finish() -> None:
    assert current
    request = current.request
    cache = current.cache
    observer = current.observer
    texts = [value for value in request.recipe.parameters.values() if isinstance(value, str)]
    observer.add_named({*current.spec.quoted_words(), *texts}, [current.spec.path.parent])
    observer.stop()
    with unobserved():
        cache.note_files(observer.files)
        imported = filter(module_file, list(sys.modules))
        cache.trace.library = LibraryCode.of(cache.modules.union(imported))
        add_versions(cache.trace.environment, environment())
        add_versions(cache.trace.packages, other_packages())
        cache.write_journal(is_final=True)
        untracked = sorted(observer.untracked | cache.untracked)
        result = Result(
            values=Values(entries=current.entries),
            trace=cache.trace,
            untracked=untracked,
            failed_commands=current.failed_commands,
        )
        write_record(request.folder / RESULT_FILE, result)
