"""The `kaggle` command: writes a folder for `kaggle kernels push`."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path, PurePosixPath

import nbformat

from ledgerbook import terminal
from ledgerbook.errors import InputError
from ledgerbook.files import write_atomically
from ledgerbook.inputs import kaggle
from ledgerbook.project.runs import SETTINGS, Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.budget import parse_budget
from ledgerbook.transfer import payload
from ledgerbook.transfer.job import JOB, Job, WholeSize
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
_SOURCES = {
    "datasets": ("--dataset", "OWNER/NAME"),
    "models": ("--model", "OWNER/MODEL/FRAMEWORK/VARIATION/VERSION"),
}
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
    """The options of the `kaggle` command. `sources` has the attached ones by their kind."""

    kernel: str
    targets: Sequence[str]
    earlier: Sequence[str]
    sources: dict[str, list[str]]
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
    for kind, names in push.sources.items():
        flag, form = _SOURCES[kind]
        for name in names:
            if not re.fullmatch("/".join([r"[\w.-]+"] * kaggle.NAME_PARTS[kind]), name):
                raise InputError(f"{flag} {name}: write it as {form}.")


def _sources(run: Run, steps: Sequence[StepSpec], push: Push) -> dict[str, list[str]]:
    """Those that were asked for, and those in which a step's model lies."""
    sources = {kind: set(names) for kind, names in push.sources.items()}
    given = {name.split("/")[1] for names in sources.values() for name in names}
    for step in steps:
        for key in step.models:
            path = run.parameters(step)[key]
            if not (path and kaggle.is_attached(path)):
                continue
            if source := kaggle.source_of(path):
                sources[source[0]].add(source[1])
            elif not given.intersection(PurePosixPath(path).relative_to(kaggle.MOUNT).parts[:1]):
                flags = " or ".join(" ".join(each) for each in _SOURCES.values())
                raise InputError(
                    f"{step.name} takes its {key} from {path}, and that does not say whose it is. "
                    f"Attach it with {flags}."
                )
    return {kind: sorted(names) for kind, names in sources.items()}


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


def _job(run: Run, steps: Sequence[StepSpec], push: Push, trial: dict[str, WholeSize]) -> Job:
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
        requirements=requirements,
        frameworks=frameworks,
        trial=trial,
    )


def _portable_settings(run: Run) -> bytes:
    """A device is a choice that holds on Kaggle too. A folder of this machine is not there."""
    paths = {spec.parameter for spec in run.project.suite.folders.values()}
    overrides = {key: x for key, x in run.record.overrides.items() if key not in paths}
    return run.with_record(overrides=overrides, merged={}).record.model_dump_json().encode()


def _launcher(push: Push, files: dict[str, bytes]) -> str:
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
    text = str(nbformat.writes(new.new_notebook(cells=cells, metadata={"kernelspec": spec})))
    if len(text) >= payload.MOST_BYTES:
        largest = max(files, key=lambda name: len(files[name]))
        raise InputError(
            f"The launcher would be {len(text) / 1e6:.1f} MB, and Kaggle takes under 1 MB. The "
            f"largest file in it is {largest}. Shrink that, or run this study on another machine."
        )
    return text


def _metadata(run: Run, steps: Sequence[StepSpec], push: Push) -> str:
    folders = run.project.suite.folders
    addresses = [folders[name].source for step in steps for name in step.data if name in folders]
    competitions = re.findall(r"kaggle\.com/(?:competitions|c)/([\w-]+)", " ".join(addresses))
    sources = _sources(run, steps, push)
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
        "competition_sources": sorted(set(competitions)),
        "kernel_sources": list(push.earlier),
        "dataset_sources": sources["datasets"],
        "model_sources": sources["models"],
    }
    return json.dumps(about, indent=2) + "\n"


def write_kernel(run: Run, push: Push, folder: Path | None) -> None:
    _check(push)
    steps = run.project.with_needs(push.targets)
    run.require_known_parts(steps)
    trial: dict[str, WholeSize] = {}
    if push.trial:
        run, trial = as_trial(run, steps)
    about = _metadata(run, steps, push)
    files = payload.carried_files(run, steps)
    files[f"runs/{run.name}/{SETTINGS}"] = _portable_settings(run)
    files[JOB] = _job(run, steps, push, trial).model_dump_json().encode()

    folder = folder or run.project.root / "runs" / "_kaggle" / push.slug
    write_atomically(folder / _LAUNCHER, _launcher(push, files))
    write_atomically(folder / _METADATA, about)
    what = f"a trial of {push.named}" if push.trial else push.named
    profile = Path(run.record.profile).stem
    terminal.say(f"Wrote {folder}, to run {what} with the profile {profile}.", "green")
    terminal.say(f"Start it:  kaggle kernels push -p '{folder}'")
    terminal.say(f"Then:      kaggle kernels output {push.kernel} -p outputs")
    if push.trial:
        terminal.say(f"           cat outputs/{push.slug}.verdict.txt")
    else:
        terminal.say(f"           ledgerbook merge outputs/{push.slug}.ledgerbook")
