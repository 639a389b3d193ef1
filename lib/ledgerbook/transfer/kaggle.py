"""The `kaggle` command: a notebook that runs some steps there."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError
from ledgerbook.project.runs import SETTINGS, Run
from ledgerbook.project.suite import OnKaggle, StepSpec
from ledgerbook.runner.budget import parse_budget
from ledgerbook.transfer import payload
from ledgerbook.transfer.job import Job, WholeSize
from ledgerbook.transfer.kernel import Kernel, check_names, write_folder
from ledgerbook.transfer.sources import carried_folder, sources
from ledgerbook.transfer.trial import as_trial

_LONGEST_BUDGET = 11.5 * 3600
_ONLY_TO_RENDER = (
    "beautifulsoup4",
    "markdown-it-py",
    "pillow",
    "py-rattler",
    "pypdfium2",
    "watchfiles",
)
_INTRODUCTION = """Written by `ledgerbook kaggle`, to run {targets}. Its output is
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


def without_parts(run: Run) -> Run:
    """The folds that a run remembers are those of its last merge, which are done."""
    steps = run.project.steps.values()
    parts = {f"{step.name}.{name}" for step in steps for name in step.part_parameters()}
    kept = {key: value for key, value in run.record.overrides.items() if key not in parts}
    return run.with_record(overrides=kept)


def _check(push: Push) -> None:
    check_names(push.kernel, push.earlier)
    if push.trial and push.earlier:
        raise InputError("A trial times its folds from their start. Leave --resume out.")
    if parse_budget(push.budget) > _LONGEST_BUDGET:
        raise InputError("Kaggle ends a run at 12 h, and packing comes last. Give at most 11h30m.")


def _packages(steps: Sequence[StepSpec]) -> tuple[list[str], list[str]]:
    """What must be new enough, and the frameworks, which need only be there."""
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
    run: Run, steps: Sequence[StepSpec], push: Push, needed: OnKaggle, trial: dict[str, WholeSize]
) -> Job:
    requirements, frameworks = _packages(steps)
    settings = [
        f"{step.name}.{name}={json.dumps(run.parameters(step)[name])}"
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
        trial=trial,
    )


def _portable_settings(run: Run) -> bytes:
    """A device is a choice that holds on Kaggle too. A folder of this machine is not there."""
    overrides = dict(run.record.overrides)
    for name, spec in run.project.suite.folders.items():
        overrides.pop(spec.parameter, None)
        if folder := carried_folder(run, name):
            overrides[spec.parameter] = (
                folder.resolve().relative_to(run.project.root.resolve()).as_posix()
            )
    return run.with_record(overrides=overrides, merged={}).record.model_dump_json().encode()


def write_kernel(run: Run, push: Push, folder: Path | None) -> None:
    _check(push)
    steps = run.project.with_needs(push.targets)
    run.require_known_parts(steps)
    trial: dict[str, WholeSize] = {}
    if push.trial:
        run, trial = as_trial(run, steps)
    needed = sources(run, steps, push.given, push.earlier)
    kernel = Kernel(
        name=push.kernel,
        introduction=_INTRODUCTION.format(slug=push.slug, targets=push.named),
        parameters=[f"time_budget = {push.budget!r}"],
        call='functions["launch"](root, inputs, outputs, time_budget, began)',
        job=_job(run, steps, push, needed, trial),
        sources=needed,
        earlier=push.earlier,
        settings={f"runs/{run.name}/{SETTINGS}": _portable_settings(run)},
        gpu=push.gpu,
        internet=True,
    )
    what = f"a trial of {push.named}" if push.trial else push.named
    purpose = f"to run {what} with the profile {Path(run.record.profile).stem}"
    write_folder(kernel, payload.carried_files(run, steps), run.project.root, folder, purpose)
    terminal.say(f"Then:      kaggle kernels output {push.kernel} -p outputs")
    if push.trial:
        terminal.say(f"           cat outputs/{push.slug}.verdict.txt")
    else:
        terminal.say(f"           ledgerbook merge outputs/{push.slug}.ledgerbook")
