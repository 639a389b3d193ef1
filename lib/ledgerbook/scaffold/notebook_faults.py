"""All that is wrong with a notebook that is being added, found without running it."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ledgerbook.errors import InputError
from ledgerbook.gate.products import Gate
from ledgerbook.project.fingerprints import quoted_words
from ledgerbook.project.helpers import module_folders
from ledgerbook.project.notebooks import Notebook
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project, StepSpec
from ledgerbook.report.bibliography import citation_keys
from ledgerbook.report.cells.options import read_options
from ledgerbook.report.document import Document
from ledgerbook.report.prose.anchors import NUMBERED
from ledgerbook.report.prose.markup import front_matter
from ledgerbook.report.prose.scope import Scope
from ledgerbook.report.quarto_project import read_settings
from ledgerbook.runner.preflight import missing_modules, syntax_errors
from ledgerbook.runner.results import Results
from ledgerbook.scaffold.notebook_edits import Adapted

_HOSTED = ("/content/", "/kaggle/input/", "/kaggle/working")
# Prose with these needs results, so `render` judges it.
_NEEDS_RESULTS = re.compile(r"\{\{<|\{\s*\.(when|claim)\b")


def _obstacles_to_running(notebook: Notebook) -> Iterator[tuple[int, str]]:
    yield from ((cell.number, problem) for cell, problem in syntax_errors(notebook))
    for cell in (cell for cell in notebook.cells if cell.runs and not cell.may_fail):
        if re.search(r"(?m)^(from|import) +google\.colab\b", cell.code):
            yield cell.number, "google.colab works only in Colab. Read and write files beside it."
        if re.search(r"(?m)^(?![\s#]|def )[^#'\"]*(?<![\w.])input\(", cell.code):
            yield cell.number, "nobody could answer input(). Make the value a parameter."


def obstacles(notebook: Notebook, adapted: Adapted, executed: bool) -> Iterator[str]:
    """Yield why it can be no step on any machine."""
    code = [cell for cell in notebook.cells if cell.kind == "code" and cell.source.strip()]
    if executed:
        if code and not any(cell.outputs for cell in code):
            yield "it has no stored outputs. Save it with them, or leave --executed out."
    elif code and "python" not in adapted.language.lower():
        yield f"it is in {adapted.language}, and only Python is run."
    else:
        found = sorted(_obstacles_to_running(notebook))
        yield from (f"cell {number}: {problem}" for number, problem in found)


def _lacking_here(step: StepSpec) -> Iterator[str]:
    folders = [step.path.parent, *module_folders(step.root)]
    for cell, problem in missing_modules(step.notebook, folders):
        yield f"{cell.place}: {problem}"
    for cell in (cell for cell in step.notebook.cells if cell.runs):
        for word in sorted(quoted_words(step.executed_code(cell.code))):
            if len(word) > 250 or not word.isprintable() or (step.path.parent / word).exists():
                continue
            if word.startswith(_HOSTED):
                fix = (
                    "Put it into a folder here, and use `ledgerbook init . --adopt --map FROM=TO`."
                )
                yield f"{cell.place}: {word} is not on this machine. {fix}"
            elif word.startswith("../"):
                yield f"{cell.place}: {word} is not there, seen from the notebook's new folder."


def _faults_in_the_report(root: Path, step: StepSpec) -> Iterator[str]:
    document = Document(Results(open_run(Project(root)), {}, {}, Gate(root)))
    texts = [cell.source for cell in step.notebook.cells if cell.kind != "code"]
    document.scope = Scope(step.name, step.path.parent, texts)
    for cell in step.notebook.cells:
        if cell.kind == "code":
            try:
                read_options(cell, cell.place, partial(document.fault, cell.place))
            except InputError as error:
                yield str(error)
        elif cell.kind == "markdown" and not _NEEDS_RESULTS.search(cell.source):
            document.add_prose(front_matter(cell.source)[1], cell.place, cell.attachments)
    if not any(map(_NEEDS_RESULTS.search, texts)):
        document.resolve_links()
    # Another notebook, or an output, may have the label.
    document.references = [
        x for x in document.references if not re.match(f"(?i)({NUMBERED})-", x[0])
    ]
    cites = document.references
    yield from document.problems(citation_keys(root, read_settings(root)).keys() if cites else None)
    yield from document.faults


def shortcomings(root: Path, step: StepSpec) -> list[str]:
    """Return what would stop the added step on this machine, or fail `check`, cell by cell."""
    found = [
        *(_lacking_here(step) if step.needs_kernel else ()),
        *_faults_in_the_report(root, step),
    ]
    return sorted(dict.fromkeys(found), key=lambda line: int(re.findall(r"\d+|$", line)[0] or 0))
