"""The `kaggle` command: writes a folder for `kaggle kernels push`."""

import base64
import io
import json
import re
import tarfile
import textwrap
from collections.abc import Iterator, Sequence
from importlib import metadata, resources
from pathlib import Path

import nbformat

from ledgerbook import pretrained, terminal
from ledgerbook.errors import InputError
from ledgerbook.formats import write_atomically
from ledgerbook.notebooks import without_outputs
from ledgerbook.project import StepSpec
from ledgerbook.runner.budget import parse_budget
from ledgerbook.runs import Run

# Kaggle refuses a larger notebook, and a push uploads no other file.
_MOST_BYTES = 1_000_000
_LONGEST_BUDGET = 11.5 * 3600
_LAUNCHER, _METADATA = "launcher.ipynb", "kernel-metadata.json"
_KERNEL = re.compile(r"[\w-]+/(?=.{5,50}$)[a-z0-9]+(-[a-z0-9]+)*")
_ONLY_TO_RENDER = ("beautifulsoup4", "py-rattler", "pypdf")
_INTRODUCTION = """# {slug}

Written by `ledgerbook kaggle`, to run {targets}. Its output is `{slug}.ledgerbook`, for
`ledgerbook merge`, and each executed notebook as HTML."""
_PARAMETERS = """inputs = "/kaggle/input"
outputs = "/kaggle/working"
scratch = "/tmp"  # Not saved, so the feature store stays out of the output.
time_budget = {budget!r}"""
_UNPACK = """import base64, io, tarfile, tempfile, time

began, root = time.time(), tempfile.mkdtemp(prefix="ledgerbook-", dir=scratch)
with tarfile.open(fileobj=io.BytesIO(base64.b64decode(project))) as files:
    files.extractall(root, filter="data")"""
_LAUNCH = """import runpy

launch = runpy.run_path(f"{root}/lib/ledgerbook/transfer/launch.py")["launch"]
launch(root, inputs, outputs, time_budget, began)"""


def parse_parts(text: str) -> list[int]:
    """Numbers and ranges, as in 0-4,7."""
    if not re.fullmatch(r"\d{1,3}(-\d{1,3})?(,\d{1,3}(-\d{1,3})?)*", text := text.replace(" ", "")):
        raise InputError(f"--folds {text}: write numbers and ranges, as in 0-4 or 0,2,5.")
    ends = [[int(end) for end in part.split("-")] for part in text.split(",")]
    return sorted({number for pair in ends for number in range(min(pair), max(pair) + 1)})


def without_parts(run: Run) -> Run:
    """The folds that a run remembers are those of its last merge, which are done."""
    steps = run.project.steps.values()
    parts = {f"{s.name}.{name}" for s in steps for name, x in s.parameters.items() if x.is_part}
    return run.with_record(
        overrides={k: x for k, x in run.record.overrides.items() if k not in parts}
    )


def _requirements(steps: Sequence[StepSpec]) -> dict[str, list[str]]:
    """What must be new enough, and the frameworks, which need only be there."""
    extras = {extra for step in steps for extra in step.imports.values()}
    found: dict[str, list[str]] = {"requirements": [], "frameworks": []}
    for line in metadata.requires("ledgerbook") or ():
        requirement, _, marker = line.partition(";")
        if not marker and not requirement.startswith(_ONLY_TO_RENDER):
            found["requirements"].append(requirement)
        elif extras & set(re.findall(r"\w+", marker)):
            found["frameworks"].append(requirement)
    return found


def _files(run: Run, steps: Sequence[StepSpec]) -> Iterator[tuple[str, bytes]]:
    root, library = run.project.root, Path(str(resources.files("ledgerbook")))
    for path in sorted(library.rglob("*.py")):
        yield f"lib/ledgerbook/{path.relative_to(library).as_posix()}", path.read_bytes()
    about = f"Metadata-Version: 2.1\nName: ledgerbook\nVersion: {metadata.version('ledgerbook')}\n"
    yield "lib/ledgerbook-0.dist-info/METADATA", about.encode()
    for step in run.project.steps.values():
        yield step.file, without_outputs(step.notebook.text).encode()

    paths = [root / "_quarto.yml", *root.glob("params/*.yml"), *root.glob("notebooks/**/*.py")]
    for step in steps:
        values = run.parameters(step)
        local = [x for x in step.models if values[x] and pretrained.is_local(values[x], root)]
        for key in filter(values.get, [*step.files, *local]):
            path = (root / Path(values[key]).expanduser()).resolve()
            if not (path.is_relative_to(root.resolve()) and path.exists()):
                raise InputError(
                    f"{step.name} takes its {key} from {path}, which is not in the project, so "
                    "Kaggle would lack it. Move it into the project, or give a model's hub name."
                )
            paths += [root / values[key], *(root / values[key]).rglob("*")]
    for path in dict.fromkeys(path for path in paths if path.is_file()):
        if path.stat().st_size > 20 * _MOST_BYTES:
            raise InputError(
                f"{path} is too large for a Kaggle notebook, which must be under 1 MB."
            )
        yield path.relative_to(root).as_posix(), path.read_bytes()


def _payload(files: dict[str, bytes]) -> str:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:xz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return "\n".join(textwrap.wrap(base64.b64encode(buffer.getvalue()).decode(), 4000))


def _part_settings(run: Run, steps: Sequence[StepSpec], folds: list[int] | None) -> list[str]:
    """Given on Kaggle's command line, since merging earlier outputs widens the run's own."""
    values = {name: x for step in steps for name, x in run.parameters(step).items()}
    parts = [(step, name) for step in steps for name, x in step.parameters.items() if x.is_part]
    if folds and not parts:
        raise InputError("None of these steps has folds. Leave --folds out.")
    settings = []
    for step, name in parts:
        chosen, count = folds or run.parameters(step)[name], values.get(f"n_{name}")
        if chosen and count and not 0 <= min(chosen) <= max(chosen) < count:
            raise InputError(f"There are {count} {name}. Choose some from 0 to {count - 1}.")
        settings.append(f"{step.name}.{name}={json.dumps(chosen)}")
    return settings


def write_kernel(
    run: Run,
    targets: Sequence[str],
    kernel: str,
    earlier: Sequence[str],
    folds: list[int] | None,
    budget: str,
    gpu: bool,
    folder: Path | None,
) -> None:
    for name in (name for name in (kernel, *earlier) if not _KERNEL.fullmatch(name)):
        raise InputError(
            f"'{name}' cannot name a Kaggle notebook. Write USER/NAME, where NAME has 5 to 50 "
            "lower-case letters, digits and hyphens."
        )
    if kernel in earlier:
        raise InputError(f"{kernel} would replace the output that it resumes. Give a new --kernel.")
    if parse_budget(budget) > _LONGEST_BUDGET:
        raise InputError("Kaggle ends a run at 12 h, and packing comes last. Give at most 11h30m.")
    project, slug = run.project, kernel.partition("/")[2]
    steps = project.with_needs(targets)
    files = dict(_files(run, steps))

    # A device is a choice that holds on Kaggle too. A folder of this machine is not there.
    paths = {spec.parameter for spec in project.suite.folders.values()}
    overrides = {key: x for key, x in run.record.overrides.items() if key not in paths}
    # A profile from outside the project is not there either, so the run goes by its copy.
    record = run.with_record(overrides=overrides, merged={}).record
    files[f"runs/{run.name}/run.json"] = record.model_dump_json().encode()
    job = {
        "run": run.name,
        "slug": slug,
        "targets": list(targets),
        "settings": _part_settings(run, steps, folds),
        "earlier": [name.partition("/")[2] for name in earlier],
        **_requirements(steps),
    }
    files["job.json"] = json.dumps(job).encode()

    new = nbformat.v4
    named = ", ".join(targets) or "every study"
    cells = [
        new.new_markdown_cell(_INTRODUCTION.format(slug=slug, targets=named), id="introduction"),
        new.new_code_cell(_PARAMETERS.format(budget=budget), id="parameters"),
        new.new_code_cell(f'project = """\n{_payload(files)}\n"""', id="project"),
        new.new_code_cell(_UNPACK, id="unpack"),
        new.new_code_cell(_LAUNCH, id="launch"),
    ]
    cells[1].metadata.tags, cells[2].metadata["_kg_hide-input"] = ["parameters"], True
    spec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    text = nbformat.writes(new.new_notebook(cells=cells, metadata={"kernelspec": spec}))
    if len(text) >= _MOST_BYTES:
        largest = max(files, key=lambda name: len(files[name]))
        raise InputError(
            f"The launcher would be {len(text) / 1e6:.1f} MB, and Kaggle takes under 1 MB. The "
            f"largest file in it is {largest}. Shrink that, or run this study on another machine."
        )

    sources = [
        project.suite.folders[x].source for s in steps for x in s.data if x in project.suite.folders
    ]
    competitions = re.findall(r"kaggle\.com/(?:competitions|c)/([\w-]+)", " ".join(sources))
    about = {
        "id": kernel,
        "title": slug.replace("-", " "),
        "code_file": _LAUNCHER,
        "language": "python",
        "kernel_type": "notebook",
        "is_private": True,
        "enable_gpu": gpu,
        "machine_shape": "NvidiaTeslaT4" if gpu else "",
        "enable_internet": True,
        "competition_sources": sorted(set(competitions)),
        "kernel_sources": list(earlier),
        "dataset_sources": [],
        "model_sources": [],
    }
    folder = folder or project.root / "runs" / "_kaggle" / slug
    write_atomically(folder / _LAUNCHER, text)
    write_atomically(folder / _METADATA, json.dumps(about, indent=2) + "\n")
    terminal.say(
        f"Wrote {folder}, to run {named} with the profile {Path(record.profile).stem}.", "green"
    )
    terminal.say(f"Start it:  kaggle kernels push -p '{folder}'")
    terminal.say(f"Then:      kaggle kernels output {kernel} -p outputs")
    terminal.say(f"           ledgerbook merge outputs/{slug}.ledgerbook")
