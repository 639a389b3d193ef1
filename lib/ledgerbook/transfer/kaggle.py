"""The `kaggle` command: writes a folder for `kaggle kernels push`."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import nbformat

from ledgerbook import terminal
from ledgerbook.errors import InputError
from ledgerbook.files import write_atomically
from ledgerbook.project.runs import SETTINGS, Run
from ledgerbook.project.suite import OnKaggle, StepSpec
from ledgerbook.runner.budget import parse_budget
from ledgerbook.transfer import payload
from ledgerbook.transfer.dataset import Dataset, write_dataset
from ledgerbook.transfer.job import JOB, Job, WholeSize
from ledgerbook.transfer.payload import Content
from ledgerbook.transfer.sources import carried_folder, sources
from ledgerbook.transfer.trial import as_trial

_LONGEST_BUDGET = 11.5 * 3600
_LAUNCHER = "launcher.ipynb"
_METADATA = "kernel-metadata.json"
_KERNEL = re.compile(r"[\w-]+/(?=.{5,50}$)[a-z0-9]+(-[a-z0-9]+)*")
_ONLY_TO_RENDER = (
    "beautifulsoup4",
    "markdown-it-py",
    "pillow",
    "py-rattler",
    "pypdfium2",
    "watchfiles",
)
# Beyond this size, a file is the first to travel apart.
_SMALL_BYTES = 20_000
_INTRODUCTION = """# {slug}

Written by `ledgerbook kaggle`, to run {targets}. Its output is `{slug}.ledgerbook`, for
`ledgerbook merge`, and each executed notebook as HTML. It shows as complete even if the work
failed: `{slug}.verdict.txt` says how that ended."""
_PARAMETERS = """inputs = "/kaggle/input"
outputs = "/kaggle/working"
scratch = "/tmp"  # Not saved, so the feature store stays out of the output.
time_budget = {budget!r}"""
_UNPACK = """import base64, io, tarfile, tempfile, time

began = time.time()
root = tempfile.mkdtemp(prefix="ledgerbook-", dir=scratch)
with tarfile.open(fileobj=io.BytesIO(base64.b64decode(project))) as files:
    files.extractall(root, filter="data")"""
_LAUNCH = """import runpy

launch = runpy.run_path(f"{root}/lib/ledgerbook/transfer/launch.py")["launch"]
launch(root, inputs, outputs, time_budget, began)"""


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
    for name in (push.kernel, *push.earlier):
        if not _KERNEL.fullmatch(name):
            raise InputError(
                f"'{name}' cannot name a Kaggle notebook. Write USER/NAME, where NAME has 5 to 50 "
                "lower-case letters, digits and hyphens."
            )
    if push.kernel in push.earlier:
        raise InputError(
            f"{push.kernel} would replace the output that it resumes. Give a new --kernel."
        )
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


def _launcher(push: Push, files: dict[str, Content]) -> str:
    new = nbformat.v4
    introduction = _INTRODUCTION.format(slug=push.slug, targets=push.named)
    parameters = _PARAMETERS.format(budget=push.budget)
    project = f'project = """\n{payload.encode(files)}\n"""'
    cells = [
        new.new_markdown_cell(introduction, id="introduction"),
        new.new_code_cell(parameters, id="parameters", metadata={"tags": ["parameters"]}),
        new.new_code_cell(project, id="project", metadata={"_kg_hide-input": True}),
        new.new_code_cell(_UNPACK, id="unpack"),
        new.new_code_cell(_LAUNCH, id="launch"),
    ]
    spec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return str(nbformat.writes(new.new_notebook(cells=cells, metadata={"kernelspec": spec})))


def _fitted(
    run: Run, push: Push, job: Job, files: dict[str, Content], parent: Path
) -> tuple[str, Dataset | None]:
    """The launcher, and a data set with what it has no room for: the large data, or else all."""
    own = {**dict(payload.library()), f"runs/{run.name}/{SETTINGS}": _portable_settings(run)}
    data = [name for name in files if not name.endswith((".py", ".ipynb", ".yml"))]
    large = {name for name in data if payload.size_of(files[name]) > _SMALL_BYTES}

    def launcher(apart: Collection[str], dataset: Dataset | None = None) -> str:
        kept = {name: content for name, content in files.items() if name not in apart}
        described = job.model_copy(update={"files": dataset.file if dataset else None})
        return _launcher(push, {**own, **kept, JOB: described.model_dump_json().encode()})

    def fits(apart: Collection[str]) -> bool:
        size = sum(payload.size_of(x) for name, x in files.items() if name not in apart)
        return size < 10 * payload.MOST_BYTES and len(launcher(apart)) < payload.MOST_BYTES - 1000

    apart = next(filter(fits, [set(), large, set(data)]), set(files))
    if not apart:
        return launcher(apart), None
    owner = push.kernel.partition("/")[0]
    dataset = write_dataset({name: files[name] for name in sorted(apart)}, owner, parent)
    return launcher(apart, dataset), dataset


def _metadata(push: Push, needed: OnKaggle, dataset: Dataset | None) -> str:
    about = {
        "id": push.kernel,
        "title": push.slug.replace("-", " "),
        "code_file": _LAUNCHER,
        "language": "python",
        "kernel_type": "notebook",
        "is_private": True,
        "enable_gpu": push.gpu,
        "machine_shape": "NvidiaTeslaT4" if push.gpu else "",
        "enable_internet": True,
        "competition_sources": needed.competitions,
        "kernel_sources": list(push.earlier),
        "dataset_sources": [*needed.datasets, *([dataset.name] if dataset else [])],
        "model_sources": needed.models,
    }
    return json.dumps(about, indent=2) + "\n"


def write_kernel(run: Run, push: Push, folder: Path | None) -> None:
    _check(push)
    steps = run.project.with_needs(push.targets)
    run.require_known_parts(steps)
    trial: dict[str, WholeSize] = {}
    if push.trial:
        run, trial = as_trial(run, steps)
    needed = sources(run, steps, push.given, push.earlier)
    job = _job(run, steps, push, needed, trial)
    parent = folder.absolute().parent if folder else run.project.root / "runs" / "_kaggle"
    folder = folder or parent / push.slug
    launcher, dataset = _fitted(run, push, job, payload.carried_files(run, steps), parent)
    write_atomically(folder / _LAUNCHER, launcher)
    write_atomically(folder / _METADATA, _metadata(push, needed, dataset))
    what = f"a trial of {push.named}" if push.trial else push.named
    profile = Path(run.record.profile).stem
    terminal.say(f"Wrote {folder}, to run {what} with the profile {profile}.", "green")
    if dataset:
        terminal.say("Some files are too large for a notebook, and travel as a private data set.")
        terminal.say(f"Upload it: kaggle datasets create -p '{dataset.folder}'")
        terminal.say(f"           kaggle datasets status {dataset.name}    # until it is ready")
    terminal.say(f"Start it:  kaggle kernels push -p '{folder}'")
    terminal.say(f"Then:      kaggle kernels output {push.kernel} -p outputs")
    if push.trial:
        terminal.say(f"           cat outputs/{push.slug}.verdict.txt")
    else:
        terminal.say(f"           ledgerbook merge outputs/{push.slug}.ledgerbook")
