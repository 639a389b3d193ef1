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
from ledgerbook.kaggle.job import JOB, Job, Submission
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


def check_names(kernel: str, earlier: Sequence[str]) -> None:
    for name in (*earlier, kernel):
        if not _NAME.fullmatch(name):
            raise InputError(
                f"'{name}' cannot name a Kaggle notebook. Write USER/NAME, where NAME has 5 to 50 "
                "lower-case letters, digits and hyphens."
            )
    if kernel in earlier:
        raise InputError(f"{kernel} would replace the output that it resumes. Give a new --kernel.")


def _notebook(kernel: Kernel, files: Mapping[str, Content], dataset: Dataset | None) -> str:
    job = kernel.job.model_copy(update={"files": dataset.file if dataset else None})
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
) -> tuple[str, Dataset | None]:
    """Return the notebook, and a data set with what it has no room for: the large data, or else
    all.
    """
    data = {name for name in files if not name.endswith((".py", ".ipynb", ".yml"))}
    large = {name for name in data if size_of(files[name]) > _SMALL_BYTES}
    for apart in dict.fromkeys(map(frozenset, [(), large, data, files])):
        kept = {name: content for name, content in files.items() if name not in apart}
        if sum(map(size_of, kept.values())) < 10 * payload.MOST_BYTES:
            notebook = _notebook(kernel, kept, None)
            if len(notebook) < payload.MOST_BYTES - 1000:
                break
    if not apart:
        return notebook, None
    owner = kernel.name.partition("/")[0]
    dataset = write_dataset({name: files[name] for name in sorted(apart)}, owner, parent, root)
    return _notebook(kernel, kept, dataset), dataset


def _metadata(kernel: Kernel, dataset: Dataset | None) -> str:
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
        "dataset_sources": [*kernel.sources.datasets, *([dataset.name] if dataset else [])],
        "model_sources": kernel.sources.models,
    }
    return json.dumps(about, indent=2) + "\n"


def write_folder(
    kernel: Kernel, files: Mapping[str, Content], gate: Gate, folder: Path | None, purpose: str
) -> None:
    """Write it, and say how to push it. `files` are the project's, by their paths from its root."""
    root = gate.root
    product = Product.LAUNCHER if isinstance(kernel.job, Job) else Product.SUBMISSION
    gate.let_out(product, {**files, **kernel.settings, JOB: kernel.job.model_dump_json().encode()})
    parent = folder.absolute().parent if folder else root / "runs" / "_kaggle"
    folder = folder or parent / kernel.slug
    notebook, dataset = _fitted(kernel, files, parent, root)
    write_ours(root, folder / _LAUNCHER, notebook)
    write_ours(root, folder / _METADATA, _metadata(kernel, dataset))
    terminal.say(f"Wrote {folder}, {purpose}.", "green")
    sizes = {name: size_of(content) for name, content in files.items()}
    list_files("Beside ledgerbook it carries", sizes, ignored_by_git(root, list(files)))
    if dataset:
        terminal.say("Some files are too large for a notebook, and travel as a private data set.")
        terminal.say(f"Upload it: kaggle datasets create -p '{dataset.folder}'")
        terminal.say(f"           kaggle datasets status {dataset.name}    # until it is ready")
    terminal.say(f"Start it:  kaggle kernels push -p '{folder}'")
