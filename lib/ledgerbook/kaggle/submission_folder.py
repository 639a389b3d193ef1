"""`kaggle --submit`: a competition's notebook, which predicts from the outputs of earlier runs."""

from collections.abc import Sequence
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError, suggest
from ledgerbook.gate.hiding import as_hidden
from ledgerbook.gate.products import Product
from ledgerbook.inputs import kaggle
from ledgerbook.kaggle.job import SUBMISSION, Submission
from ledgerbook.kaggle.kernel import Kernel, check_names, write_folder
from ledgerbook.kaggle.needed import modules_to_predict
from ledgerbook.kaggle.payload import project_files
from ledgerbook.project.helpers import predictor_of
from ledgerbook.project.migrate import UPGRADED
from ledgerbook.project.profiles import Profile
from ledgerbook.project.records import Record
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import Folder, OnKaggle, Project, StepSpec
from ledgerbook.runner.gating import gate_of

_INTRODUCTION = f"""Written by `ledgerbook kaggle --submit`. It predicts the competition's test rows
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


def write_submission(
    project: Project,
    targets: Sequence[str],
    name: str | None,
    earlier: Sequence[str],
    gpu: bool,
    folder: Path | None,
) -> None:
    study, step = _target(project, targets)
    competition, data = _competition(project, study)
    predictor = project.suite.studies[study].predictor
    if not (predictor and _can_submit(project, study, predictor)):
        raise InputError(
            f"Give {study} a `predictor` with a function `submit`. See docs/kaggle.md."
        )
    if not earlier:
        raise InputError("Name the run that trained the model, with --resume USER/NAME.")
    name = name or f"{earlier[0].partition('/')[0]}/{study.replace('_', '-')}-submission"
    check_names(name, earlier)
    # The modules beside the last notebook are found first.
    by_precedence = sorted(project.steps.values(), key=lambda each: each.study == study)
    job = Submission(
        predictor=predictor,
        step=step.name if step else None,
        earlier=list(earlier),
        competition=competition,
        mounts=list(filter(kaggle.is_attached, kaggle.mounts_of(data))),
        notebooks={each.name: each.file for each in by_precedence},
    )
    kernel = Kernel(
        name=name,
        introduction=_INTRODUCTION,
        parameters=[],
        call='functions["submit"](root, inputs, outputs)',
        job=job,
        sources=OnKaggle(competitions=[competition]),
        earlier=earlier,
        settings={},
        gpu=gpu,
        internet=False,
    )
    plain = Run(project, "submission", Record(profile="", profile_copy=Profile(), overrides={}))
    steps = [each for each in project.steps.values() if each.study == study]
    modules = modules_to_predict(plain, steps, predictor) | {*project.root.glob(UPGRADED)}
    gate = gate_of(plain, Product.SUBMISSION)
    # With the internet off, the notebook could use no secret.
    files = project_files(project.root, modules, gate.secrets, as_hidden)
    write_folder(kernel, files, gate, folder, f"to submit {targets[0]}")
    terminal.say("Once it has ended, enter the VERSION that the push printed:")
    terminal.say(
        f"           kaggle competitions submit {competition} -k {name} -v VERSION -f {SUBMISSION} "
        f"-m '{targets[0]} from {', '.join(earlier)}'"
    )
