"""`kaggle --submit`: a competition's notebook, which predicts from the outputs of earlier runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ledgerbook import terminal
from ledgerbook.errors import InputError, suggest
from ledgerbook.gate.hiding import as_hidden
from ledgerbook.gate.products import Product
from ledgerbook.inputs import kaggle
from ledgerbook.kaggle.job import CARRIED, SUBMISSION, Submission
from ledgerbook.kaggle.kernel import (
    Kernel,
    KernelFolder,
    check_names,
    say_how_to_push,
    write_folder,
)
from ledgerbook.kaggle.needed import modules_to_predict
from ledgerbook.kaggle.payload import project_files
from ledgerbook.project.helpers import predictor_of
from ledgerbook.project.migrate import UPGRADED
from ledgerbook.project.profiles import Profile
from ledgerbook.project.records import Record
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import Folder, OnKaggle, Project, StepSpec
from ledgerbook.runner.gating import gate_of

_INTRODUCTION = f"""Written by ledgerbook. It predicts the competition's test rows
with the checkpoints in the attached outputs, and writes `{SUBMISSION}`. It needs no internet."""


def _target(project: Project, targets: Sequence[str]) -> tuple[str, StepSpec | None]:
    """Return the study, and the step if one is named."""
    if len(targets) != 1:
        raise InputError("Name the one study, or the one step, whose model is to be submitted.")
    [target] = targets
    if step := project.steps.get(target):
        return step.study, step
    if target not in project.suite.studies:
        known = [*project.suite.studies, *project.steps]
        raise InputError(f"There is no study or step '{target}'. {suggest(target, known)}")
    return target, None


def _can_submit(project: Project, study: str, predictor: str) -> bool:
    notebooks = [step.file for step in project.steps.values() if step.study == study]
    with predictor_of(project.root, predictor, notebooks) as module:
        return hasattr(module, "submit")


def _competition(project: Project, study: str) -> tuple[str, Folder]:
    names = {name for step in project.steps.values() if step.study == study for name in step.data}
    for name, folder in project.suite.folders.items():
        kind, slug = kaggle.source_at(folder.source) or ("", "")
        if name in names and kind == "competitions":
            return slug, folder
    raise InputError(f"No data of {study} comes from a competition, so there is none to enter.")


class Entry(NamedTuple):
    """What is to be submitted. `step` is the one whose model answers, if the user named one."""

    study: str
    step: str | None
    predictor: str
    competition: str
    data: Folder


def entry_of(project: Project, targets: Sequence[str]) -> Entry:
    study, step = _target(project, targets)
    competition, data = _competition(project, study)
    predictor = project.suite.studies[study].predictor
    if not (predictor and _can_submit(project, study, predictor)):
        raise InputError(
            f"Give {study} a `predictor` with a function `submit`. See docs/kaggle.md."
        )
    return Entry(study, step.name if step else None, predictor, competition, data)


def _plain_run(project: Project) -> Run:
    return Run(project, "submission", Record(profile="", profile_copy=Profile(), overrides={}))


def modules_of(project: Project, entry: Entry) -> set[Path]:
    steps = [step for step in project.steps.values() if step.study == entry.study]
    modules = modules_to_predict(_plain_run(project), steps, entry.predictor)
    return modules | {*project.root.glob(UPGRADED)}


def write_notebook(
    project: Project,
    entry: Entry,
    name: str,
    earlier: Sequence[str],
    gpu: bool,
    path: Path | None,
    carried: Path | None = None,
) -> KernelFolder:
    """Write the folder. The results in a `carried` archive take the place of the outputs' own."""
    check_names(name, earlier)
    # The modules beside the last notebook are found first.
    by_precedence = sorted(project.steps.values(), key=lambda each: each.study == entry.study)
    job = Submission(
        predictor=entry.predictor,
        step=entry.step,
        earlier=list(earlier),
        competition=entry.competition,
        mounts=list(filter(kaggle.is_attached, kaggle.mounts_of(entry.data))),
        notebooks={each.name: each.file for each in by_precedence},
    )
    kernel = Kernel(
        name=name,
        introduction=_INTRODUCTION,
        parameters=[],
        call='functions["submit"](root, inputs, outputs)',
        job=job,
        sources=OnKaggle(competitions=[entry.competition]),
        earlier=earlier,
        settings={},
        gpu=gpu,
        internet=False,
    )
    gate = gate_of(_plain_run(project), Product.SUBMISSION)
    # With the internet off, the notebook could use no secret.
    files = project_files(project.root, modules_of(project, entry), gate.secrets, as_hidden)
    return write_folder(kernel, files | ({CARRIED: carried} if carried else {}), gate, path)


def write_submission(
    project: Project,
    targets: Sequence[str],
    name: str | None,
    earlier: Sequence[str],
    gpu: bool,
    path: Path | None,
) -> None:
    """Write a competition's notebook, and say how to push it and enter it by hand."""
    entry = entry_of(project, targets)
    if not earlier:
        raise InputError("Name the run that trained the model, with --resume USER/NAME.")
    name = name or f"{earlier[0].partition('/')[0]}/{entry.study.replace('_', '-')}-submission"
    folder = write_notebook(project, entry, name, earlier, gpu, path)
    say_how_to_push(folder, project.root, f"to submit {targets[0]}")
    terminal.say("Once it has ended, enter the VERSION that the push printed:")
    terminal.say(
        f"           kaggle competitions submit {entry.competition} -k {name} -v VERSION "
        f"-f {SUBMISSION} -m '{targets[0]} from {', '.join(earlier)}'"
    )
