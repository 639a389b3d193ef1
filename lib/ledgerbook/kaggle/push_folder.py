"""The launcher: a notebook that runs some steps on Kaggle. The `kaggle` command writes one."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError, first_few
from ledgerbook.gate.folders import is_of_this_machine, map_texts, paths_among, veiled
from ledgerbook.gate.hiding import Mark
from ledgerbook.gate.products import Gate, Product
from ledgerbook.kaggle import payload
from ledgerbook.kaggle.job import CARRIED, Job, WholeSize
from ledgerbook.kaggle.kernel import (
    Kernel,
    KernelFolder,
    check_names,
    say_how_to_push,
    write_folder,
)
from ledgerbook.kaggle.needed import Needs, needs_of
from ledgerbook.kaggle.sources import carried_folder, sources
from ledgerbook.kaggle.stand_ins import (
    StandIns,
    require_no_secrets,
    say_what_to_add,
    secret_variables,
)
from ledgerbook.kaggle.trial import as_trial
from ledgerbook.project.records import Record
from ledgerbook.project.runs import SETTINGS, Run
from ledgerbook.project.suite import OnKaggle, StepSpec
from ledgerbook.runner.budget import parse_budget
from ledgerbook.runner.gating import gate_of
from ledgerbook.share.outgoing import passed_record

_LONGEST_BUDGET = 11.5 * 3600
_ONLY_TO_RENDER = (
    "beautifulsoup4",
    "jupytext",
    "markdown-it-py",
    "pillow",
    "py-rattler",
    "pylatexenc",
    "pypdfium2",
)
_INTRODUCTION = """Written by ledgerbook, to run {targets}. Its output is
`{slug}.ledgerbook`, for `ledgerbook merge`, and each executed notebook as HTML. It shows as
complete even if the work failed: `{slug}.verdict.txt` says how that ended."""


@dataclass(frozen=True)
class Push:
    """The options of the `kaggle` command. `given` is what its flags attach and install."""

    kernel: str
    targets: Sequence[str]
    earlier: Sequence[str]
    given: OnKaggle
    budget: str
    gpu: bool
    trial: bool

    @property
    def slug(self) -> str:
        return self.kernel.partition("/")[2]

    @property
    def named(self) -> str:
        return ", ".join(self.targets) or "every study"


@dataclass(frozen=True)
class Order:
    """What `--on kaggle` adds to a `Push`, whose targets are then all the steps that are to run.

    Attributes:
        needs: What travels of the project.
        carried: The archive of results and stored work that travels, if any does.
        share: By step, the parts that this run takes on.
        forced: The steps that are stale here, for whatever reason.
    """

    needs: Needs
    carried: Path | None
    share: Mapping[str, list[int]]
    forced: list[str]
    jobs: int | None


def without_parts(run: Run) -> Run:
    """Return the run without the folds that it remembers, which are those of its last merge and are
    done.
    """
    steps = run.project.steps.values()
    parts = {f"{step.name}.{name}" for step in steps for name in step.part_parameters()}
    kept = {key: value for key, value in run.record.overrides.items() if key not in parts}
    return run.with_record(overrides=kept)


def check_budget(budget: str) -> None:
    if parse_budget(budget) > _LONGEST_BUDGET:
        raise InputError("Kaggle ends a run at 12 h, and packing comes last. Give at most 11h30m.")


def _check(push: Push) -> None:
    check_names(push.kernel, push.earlier)
    if push.trial and push.earlier:
        raise InputError("A trial times its folds from their start. Leave --resume out.")
    check_budget(push.budget)


def _packages(steps: Sequence[StepSpec]) -> tuple[list[str], list[str]]:
    """Return what must be new enough, and the frameworks, which need only be there."""
    extras = {extra for step in steps for extra in step.imports.values()}
    requirements = []
    frameworks = []
    for line in metadata.requires("ledgerbook") or ():
        requirement, _, marker = line.partition(";")
        if not marker and not requirement.startswith(_ONLY_TO_RENDER):
            requirements.append(requirement)
        elif extras & set(re.findall(r"\w+", marker)):
            frameworks.append(requirement)
    return requirements, frameworks


def _job(
    run: Run, steps: Sequence[StepSpec], push: Push, needed: OnKaggle, order: Order | None
) -> Job:
    share = order.share if order else {}
    requirements, frameworks = _packages(steps)
    if any(step.path.suffix != ".ipynb" for step in run.project.steps.values()):
        requirements.append("jupytext")
    settings = [
        f"{step.name}.{name}={json.dumps(share.get(step.name) or run.parameters(step)[name])}"
        for step in steps
        for name in step.part_parameters()
    ]
    return Job(
        run=run.name,
        kernel=push.kernel,
        slug=push.slug,
        targets=list(push.targets),
        settings=settings,
        earlier=[name.partition("/")[2] for name in push.earlier],
        requirements=[*requirements, *needed.pip],
        frameworks=frameworks,
        attached=[*needed.competitions, *needed.datasets, *needed.models],
        is_followed=order is not None,
        forced=order.forced if order else [],
        jobs=order.jobs if order else None,
    )


def _portable_settings(run: Run, steps: Sequence[StepSpec], gate: Gate, mark: Mark) -> Record:
    # A device is a choice that holds on Kaggle too. A folder of this machine is not there.
    overrides = dict(run.record.overrides)
    for name, spec in run.project.suite.folders.items():
        overrides.pop(spec.parameter, None)
        if folder := carried_folder(run, name):
            overrides[spec.parameter] = (
                folder.resolve().relative_to(run.project.root.resolve()).as_posix()
            )
    # Of the run's settings, only those of the steps that travel get their secrets back there.
    given = run.with_record(overrides=overrides).overrides
    names = {step.name for step in steps}
    own = {key: value for key, value in given.items() if key.rpartition(".")[0] in names}
    marked = gate.secrets.hide_parameters(own, mark)
    record = passed_record(run.with_record(overrides=overrides, merged={}).record, gate)
    record.overrides |= {key: map_texts(x, veiled) for key, x in marked.items() if x != own[key]}
    paths = [key for key in own if key in overrides and _names_a_folder_here(own[key])]
    if paths:
        terminal.warn(
            f"{first_few(paths)} is a path on this machine, which Kaggle lacks, and its folders "
            "are not sent. If the step reads there, give a path within the project."
        )
    return record


def _names_a_folder_here(value: object) -> bool:
    return any(map(is_of_this_machine, paths_among(value)))


def _say_what_stays(root: Path, needs: Needs, job: Job, record: Record) -> None:
    def names(paths: set[Path]) -> list[str]:
        return sorted(path.relative_to(root).as_posix() for path in paths)

    if needs.passed_over:
        terminal.say(
            f"No step is known to read {first_few(names(needs.passed_over))}, which stays here. To "
            "send a file, list it in the suite under its study's `kaggle: {files: [...]}`."
        )
    if job.is_followed:
        require_no_secrets(job, record, names(needs.credentials))
    else:
        say_what_to_add(job, record, names(needs.credentials))


def write_launcher(
    run: Run, push: Push, path: Path | None, order: Order | None = None
) -> KernelFolder:
    _check(push)
    steps = run.project.with_needs(push.targets)
    run.require_known_parts(steps)
    trial: dict[str, WholeSize] = {}
    if push.trial:
        run, trial = as_trial(run, steps)
    running = [step for step in steps if not order or step.name in push.targets]
    needed = sources(run, running, push.given, push.earlier)
    root = run.project.root
    needs = order.needs if order else needs_of(run, steps)
    gate = gate_of(run, Product.LAUNCHER)
    for file in needs.files | needs.credentials:
        gate.secrets.learn_file(file)
    stand_ins = StandIns()
    record = _portable_settings(run, steps, gate, stand_ins)
    settings = {f"runs/{run.name}/{SETTINGS}": record.model_dump_json().encode()}
    files = payload.project_files(root, needs.files, gate.secrets, stand_ins)
    files |= payload.suite_files(run.project, steps, gate.secrets, stand_ins)
    if order and order.carried:
        files[CARRIED] = order.carried
    job = _job(run, running, push, needed, order)
    job.trial = trial
    job.requirements = [gate.secrets.hide(x, mark=stand_ins) for x in job.requirements]
    job.secrets = stand_ins.places({**files, **settings})
    job.variables = sorted(set(secret_variables(needs)))
    kernel = Kernel(
        name=push.kernel,
        introduction=_INTRODUCTION.format(slug=push.slug, targets=push.named),
        parameters=[f"time_budget = {push.budget!r}"],
        call='functions["launch"](root, inputs, outputs, time_budget, began)',
        job=job,
        sources=needed,
        earlier=push.earlier,
        settings=settings,
        gpu=push.gpu,
        internet=True,
    )
    _say_what_stays(root, needs, job, record)
    return write_folder(kernel, files, gate, path)


def write_kernel(run: Run, push: Push, path: Path | None) -> None:
    """Write a launcher, and say how to push it by hand."""
    what = f"a trial of {push.named}" if push.trial else push.named
    purpose = f"to run {what} with the profile {Path(run.record.profile).stem}"
    say_how_to_push(write_launcher(run, push, path), run.project.root, purpose)
    terminal.say(f"Then:      kaggle kernels output {push.kernel} -p outputs")
    if push.trial:
        terminal.say(f"           cat outputs/{push.slug}.verdict.txt")
    else:
        terminal.say(f"           ledgerbook merge outputs/{push.slug}.ledgerbook")
