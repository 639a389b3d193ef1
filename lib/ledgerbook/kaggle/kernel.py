"""The folder that `kaggle kernels push` takes: a notebook with our files in it, and metadata."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import nbformat

from ledgerbook import terminal
from ledgerbook.errors import InputError
from ledgerbook.gate.products import Gate, Product
from ledgerbook.gate.scanning import Content, size_of
from ledgerbook.git import ignored_by_git
from ledgerbook.kaggle import payload
from ledgerbook.kaggle.dataset import Dataset, write_dataset
from ledgerbook.kaggle.job import CARRIED, JOB, Job, Submission
from ledgerbook.keeping import write_ours
from ledgerbook.project.suite import OnKaggle
from ledgerbook.share.contents import list_files

_LAUNCHER = "launcher.ipynb"
_METADATA = "kernel-metadata.json"
_NAME = re.compile(r"[\w-]+/(?=.{5,50}$)[a-z0-9]+(-[a-z0-9]+)*")
# Beyond this size, a file is the first to travel apart.
_SMALL_BYTES = 20_000
_PARAMETERS = """inputs = "/kaggle/input"
outputs = "/kaggle/working"
scratch = "/tmp"  # Not saved, so the feature store stays out of the output."""
_UNPACK = """import base64, io, runpy, tarfile, tempfile, time

began = time.time()
root = tempfile.mkdtemp(prefix="ledgerbook-", dir=scratch)
with tarfile.open(fileobj=io.BytesIO(base64.b64decode(project))) as files:
    files.extractall(root, filter="data")
functions = runpy.run_path(f"{root}/lib/ledgerbook/kaggle/launch.py")"""


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """A notebook on Kaggle.

    Attributes:
        name: As USER/NAME.
        parameters: Lines to add to its cell of parameters.
        call: Its last cell, which calls one of the `functions` of launch.py.
        earlier: The notebooks whose outputs are attached.
        settings: Small files that it carries whatever else must travel apart.
    """

    name: str
    introduction: str
    parameters: Sequence[str]
    call: str
    job: Job | Submission
    sources: OnKaggle
    earlier: Sequence[str]
    settings: Mapping[str, Content]
    gpu: bool
    internet: bool

    @property
    def slug(self) -> str:
        return self.name.partition("/")[2]


@dataclass(frozen=True)
class KernelFolder:
    """A folder that is ready to be pushed.

    Attributes:
        datasets: Those that must be uploaded first.
        sizes: Those of the project's files that travel.
        attached: The sources and earlier outputs that Kaggle is to mount.
    """

    path: Path
    datasets: list[Dataset]
    sizes: dict[str, int]
    attached: list[str]


def default_folder(root: Path, slug: str) -> Path:
    return root / "runs" / "_kaggle" / slug


def check_names(kernel: str, earlier: Sequence[str]) -> None:
    for name in (*earlier, kernel):
        if not _NAME.fullmatch(name):
            raise InputError(
                f"'{name}' cannot name a Kaggle notebook. Write USER/NAME, where NAME has 5 to 50 "
                "lower-case letters, digits and hyphens."
            )
    if kernel in earlier:
        raise InputError(f"{kernel} would replace the output that it resumes. Give a new --kernel.")


def _notebook(kernel: Kernel, files: Mapping[str, Content], datasets: Sequence[Dataset]) -> str:
    job = kernel.job.model_copy(update={"files": [dataset.file for dataset in datasets]})
    own = {**dict(payload.library()), **kernel.settings, JOB: job.model_dump_json().encode()}
    project = f'project = """\n{payload.encode({**own, **files})}\n"""'
    parameters = "\n".join([_PARAMETERS, *kernel.parameters])
    new = nbformat.v4
    cells = [
        new.new_markdown_cell(f"# {kernel.slug}\n\n{kernel.introduction}", id="introduction"),
        new.new_code_cell(parameters, id="parameters", metadata={"tags": ["parameters"]}),
        new.new_code_cell(project, id="project", metadata={"_kg_hide-input": True}),
        new.new_code_cell(_UNPACK, id="unpack"),
        new.new_code_cell(kernel.call, id="launch"),
    ]
    spec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return str(nbformat.writes(new.new_notebook(cells=cells, metadata={"kernelspec": spec})))


def _fitted(
    kernel: Kernel, files: Mapping[str, Content], parent: Path, root: Path
) -> tuple[str, list[Dataset]]:
    """Return the notebook, and data sets with what it has no room for.

    Stored work gets one of its own, so that the data is not uploaded again whenever that grows.
    """
    work = files.keys() & {CARRIED}
    data = {name for name in files if not name.endswith((".py", ".ipynb", ".yml"))}
    large = {name for name in data if size_of(files[name]) > _SMALL_BYTES}
    for apart in dict.fromkeys(map(frozenset, [(), large & work, large, data, files])):
        kept = {name: content for name, content in files.items() if name not in apart}
        if sum(map(size_of, kept.values())) < 10 * payload.MOST_BYTES:
            notebook = _notebook(kernel, kept, [])
            if len(notebook) < payload.MOST_BYTES - 1000:
                break
    if not apart:
        return notebook, []
    owner = kernel.name.partition("/")[0]
    datasets = [
        write_dataset({name: files[name] for name in sorted(names)}, owner, parent, root)
        for names in (apart - work, apart & work)
        if names
    ]
    return _notebook(kernel, kept, datasets), datasets


def _metadata(kernel: Kernel, datasets: Sequence[Dataset]) -> str:
    about = {
        "id": kernel.name,
        "title": kernel.slug.replace("-", " "),
        "code_file": _LAUNCHER,
        "language": "python",
        "kernel_type": "notebook",
        "is_private": True,
        "enable_gpu": kernel.gpu,
        "machine_shape": "NvidiaTeslaT4" if kernel.gpu else "",
        "enable_internet": kernel.internet,
        "competition_sources": kernel.sources.competitions,
        "kernel_sources": list(kernel.earlier),
        "dataset_sources": [*kernel.sources.datasets, *(dataset.name for dataset in datasets)],
        "model_sources": kernel.sources.models,
    }
    return json.dumps(about, indent=2) + "\n"


def write_folder(
    kernel: Kernel, files: Mapping[str, Content], gate: Gate, path: Path | None
) -> KernelFolder:
    """Write it. `files` are the project's, by their paths from its root."""
    root = gate.root
    product = Product.LAUNCHER if isinstance(kernel.job, Job) else Product.SUBMISSION
    gate.let_out(product, {**files, **kernel.settings, JOB: kernel.job.model_dump_json().encode()})
    path = path or default_folder(root, kernel.slug)
    notebook, datasets = _fitted(kernel, files, path.absolute().parent, root)
    write_ours(root, path / _LAUNCHER, notebook)
    write_ours(root, path / _METADATA, _metadata(kernel, datasets))
    sizes = {name: size_of(content) for name, content in files.items() if name != CARRIED}
    sources = kernel.sources
    attached = [*sources.competitions, *sources.datasets, *sources.models, *kernel.earlier]
    return KernelFolder(path, datasets, sizes, attached)


def list_contents(folder: KernelFolder, root: Path) -> None:
    ignored = ignored_by_git(root, list(folder.sizes))
    list_files("Beside ledgerbook it carries", folder.sizes, ignored)
    if folder.datasets:
        terminal.say("Some files are too large for a notebook, and travel as a private data set.")


def say_how_to_push(folder: KernelFolder, root: Path, purpose: str) -> None:
    terminal.say(f"Wrote {folder.path}, {purpose}.", "green")
    list_contents(folder, root)
    for dataset in folder.datasets:
        terminal.say(f"Upload it: kaggle datasets create -p '{dataset.folder}'")
        terminal.say(f"           kaggle datasets status {dataset.name}    # until it is ready")
    terminal.say(f"Start it:  kaggle kernels push -p '{folder.path}'")
