"""The `doctor` command."""

import importlib.util
import platform
import shutil
import subprocess
from collections.abc import Iterator
from importlib import metadata

from ledgerbook import terminal
from ledgerbook.errors import InputError, LedgerbookError
from ledgerbook.inputs import datasets, folders, pretrained
from ledgerbook.inputs.requirements import missing_extra
from ledgerbook.project.suite import Project
from ledgerbook.report.quarto import find_quarto
from ledgerbook.store.devices import probe_gpus

# A verdict ("ok", "note" or "problem"), what it is about, and the details.
_Finding = tuple[str, str, str]


def _gpu() -> _Finding:
    tool = shutil.which("nvidia-smi")
    if tool is None:
        return "note", "GPU", "no NVIDIA GPU found"
    query = [tool, "--query-gpu=name,memory.total", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return "note", "GPU", "nvidia-smi fails. Check the driver if a study needs a GPU."
    cards = answer.stdout.strip().splitlines()
    listed = "; ".join(cards)
    if importlib.util.find_spec("torch") is None:
        return "ok", "GPU", listed
    n_working, described = probe_gpus()
    if n_working == 0:
        return "note", "GPU", f"{listed}, but torch would use the {described}"
    return "ok", "GPU", f"{listed}; torch can use {n_working} of {len(cards)}"


def _machine() -> Iterator[_Finding]:
    from joblib import cpu_count

    yield "ok", "Python", f"{platform.python_version()}, {cpu_count()} cores"
    for package in ("ledgerbook", "papermill", "scikit-learn"):
        yield "ok", package, metadata.version(package)
    if quarto := find_quarto():
        yield "ok", "Quarto", f"{quarto.version} at {quarto.path}"
    else:
        yield "note", "Quarto", "1.9 or newer not found; the first render installs it"
    yield _gpu()


def _project() -> Iterator[_Finding]:
    project = Project()
    for step in project.steps.values():
        step.defaults()
    yield "ok", "Project", f"{len(project.steps)} steps in {project.root}"
    for step in project.steps.values():
        if missing := missing_extra(step):
            yield "note", "Extra", missing
        elif step.imports:
            yield "ok", "Extra", f"{step.name} has {' and '.join(step.imports)}"
    fate = "LEDGERBOOK_OFFLINE is set" if datasets.offline() else "a run will download it"
    named = ((step, key) for step in project.steps.values() for key in step.models)
    for name in dict.fromkeys(filter(None, (step.defaults()[key] for step, key in named))):
        if folder := pretrained.find(name, project.root):
            yield "ok", "Model", f"{name} in {folder}"
        else:
            yield (
                "note",
                "Model",
                f"{name} is absent; {fate}. {pretrained.how_to_get(name, project.root)}",
            )
    if (given := datasets.user_folder()) and not given.is_dir():
        yield "note", "Data", f"LEDGERBOOK_DATA names {given}, which is not a folder"
    for name, dataset in project.suite.data.items():
        try:
            files = datasets.find(name, dataset)
        except InputError as error:
            yield "problem", "Data", str(error)
            continue
        if files:
            yield "ok", "Data", f"{name} verified in {next(iter(files.values())).parent}"
        else:
            yield "note", "Data", f"{name} is absent; {fate}. {datasets.how_to_get(name, dataset)}"
    for name, spec in project.suite.folders.items():
        if folder := folders.find(name, spec, None):
            yield "ok", "Data", f"{name} found in {folder}"
        else:
            yield "note", "Data", f"{name} is absent. {folders.how_to_get(name, spec)}"


def diagnose() -> None:
    findings = list(_machine())
    try:
        findings += _project()
    except InputError as error:
        findings.append(("problem", "Project", str(error)))
    for verdict, subject, details in findings:
        style = {"note": "yellow", "problem": "red"}.get(verdict)
        terminal.say(f"{verdict:8}{subject:14}{details}", style)
    if any(verdict == "problem" for verdict, _, _ in findings):
        raise LedgerbookError("Mend the problems above before you run.")
