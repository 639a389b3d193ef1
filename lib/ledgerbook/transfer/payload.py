"""The files that a launcher carries to Kaggle: the library, and what the steps read."""

import base64
import io
import os
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path

from ledgerbook.errors import InputError
from ledgerbook.files import read_record
from ledgerbook.inputs import kaggle, pretrained
from ledgerbook.project.notebooks import without_outputs
from ledgerbook.project.observing import LIBRARY, absolute, named_paths
from ledgerbook.project.records import MANIFEST, Manifest
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.tracking.scope import Names, Scope, is_outside
from ledgerbook.transfer.sources import carried_folder, folders_of

# Kaggle refuses a larger notebook, and a push uploads no other file.
MOST_BYTES = 1_000_000
# A file's bytes, or its place.
Content = bytes | Path
_NO_HELPERS = {"runs", "report", "tests", "node_modules", "build", "site-packages"}


def library() -> Iterator[tuple[str, bytes]]:
    for path in sorted([*LIBRARY.rglob("*.py"), *LIBRARY.glob("project/*.json")]):
        if not (name := path.relative_to(LIBRARY).as_posix()).startswith(
            ("_template", "own/_blank")
        ):
            yield f"lib/ledgerbook/{name}", path.read_bytes()
    about = f"Metadata-Version: 2.1\nName: ledgerbook\nVersion: {metadata.version('ledgerbook')}\n"
    yield "lib/ledgerbook-0.dist-info/METADATA", about.encode()


def python_files(root: Path) -> Iterator[Path]:
    """A step that has never run here may import any of them."""

    def may_hold_helpers(folder: Path) -> bool:
        is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
        is_left_out = folder.parent == root and folder.name in _NO_HELPERS
        is_library = folder == root / "lib" / "ledgerbook"
        return not (folder.name.startswith(".") or is_environment or is_left_out or is_library)

    for parent, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if may_hold_helpers(Path(parent, name)))
        yield from (Path(parent, name) for name in sorted(files) if name.endswith(".py"))


def _declared(run: Run, step: StepSpec) -> Iterator[Path]:
    root = run.project.root
    values = run.parameters(step)
    models = [key for key in step.models if values[key] and pretrained.is_local(values[key], root)]
    for key in filter(values.get, [*step.files, *models]):
        if kaggle.is_attached(values[key]):
            continue
        path = (root / Path(values[key]).expanduser()).resolve()
        if not (path.is_relative_to(root.resolve()) and path.exists()):
            raise InputError(
                f"{step.name} takes its {key} from {path}, which is not in the project, so "
                "Kaggle would lack it. Move it into the project, or give its path under "
                f"{kaggle.MOUNT}. For a model, you may also give its hub name."
            )
        yield root / values[key]
        yield from (root / values[key]).rglob("*")


def _read_or_named(run: Run, step: StepSpec) -> Iterator[Path]:
    """The project files that the step read in any run, and those that its code names."""
    root = run.project.root
    for file in root.glob(f"runs/[!_]*/{step.name}/{MANIFEST}"):
        manifest = read_record(file, Manifest)
        read = manifest.trace.reads.keys() | manifest.trace.reread if manifest else ()
        yield from (root / x for x in sorted(read) if not (is_outside(x) or x.startswith("runs/")))
    texts = [value for value in run.parameters(step).values() if isinstance(value, str)]
    names = Names(Scope(root))

    def is_inside(path: Path) -> bool:
        return not is_outside(names.of(str(path)) or "/")

    for path in filter(is_inside, named_paths([*step.quoted_words(), *texts], step.path.parent)):
        yield path
        if path.is_dir() and not step.path.is_relative_to(path):
            yield from filter(is_inside, sorted(path.rglob("*")))


def carried_files(run: Run, steps: Sequence[StepSpec]) -> dict[str, Content]:
    """The project's, by their paths in the copy that is unpacked on Kaggle."""
    root = run.project.root
    files: dict[str, Content] = {}
    for step in run.project.steps.values():
        text = step.notebook.text
        files[step.file] = (text if step.executed else without_outputs(text)).encode()
    paths = [root / "_quarto.yml", *root.glob("params/*.yml"), *python_files(root)]
    for step in steps:
        paths += [*_declared(run, step), *_read_or_named(run, step)]
    for folder in filter(None, (carried_folder(run, name) for name in folders_of(run, steps))):
        paths += sorted(folder.rglob("*"))
    for path in filter(Path.is_file, paths):
        files.setdefault(absolute(path).relative_to(root).as_posix(), path)
    return files


def size_of(content: Content) -> int:
    return content.stat().st_size if isinstance(content, Path) else len(content)


def add_to(archive: tarfile.TarFile, files: Mapping[str, Content]) -> None:
    for name, content in files.items():
        member = tarfile.TarInfo(name)
        member.size = size_of(content)
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as stream:
            archive.addfile(member, stream)


def encode(files: Mapping[str, Content]) -> str:
    """As a compressed tar file in Base64."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:xz") as archive:
        add_to(archive, files)
    text = base64.b64encode(buffer.getvalue()).decode()
    return "\n".join(text[start : start + 4000] for start in range(0, len(text), 4000))
