"""The files that a launcher carries to Kaggle: the library, and what the steps need."""

import base64
import io
import json
import re
import tarfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path

from ledgerbook.gate.hiding import Mark, Secrets, as_hidden, finder_for, is_small_file
from ledgerbook.gate.scanning import Content, size_of
from ledgerbook.project.migrate import UPGRADED
from ledgerbook.project.notebooks import is_jupyters, read_notebook, without_outputs
from ledgerbook.project.observing import LIBRARY
from ledgerbook.project.suite import Project, StepSpec, quarto_settings

# Kaggle refuses a larger notebook, and a push uploads no other file.
MOST_BYTES = 1_000_000
# Colab notes here who ran a cell, and VS Code with which interpreter.
_PERSONAL = ("executionInfo", "colab", "outputId", "vscode")
# No step needs a secret that was commented out.
_COMMENT = re.compile(r"(?m)^[ \t]*#.*")


def library() -> Iterator[tuple[str, bytes]]:
    for path in sorted([*LIBRARY.rglob("*.py"), *LIBRARY.glob("project/*.json")]):
        if not (name := path.relative_to(LIBRARY).as_posix()).startswith(
            ("_template", "scaffold/_")
        ):
            yield f"lib/ledgerbook/{name}", path.read_bytes()
    about = f"Metadata-Version: 2.1\nName: ledgerbook\nVersion: {metadata.version('ledgerbook')}\n"
    yield "lib/ledgerbook-0.dist-info/METADATA", about.encode()


def _bare_notebook(text: str, secrets: Secrets, mark: Mark) -> bytes:
    notebook = json.loads(without_outputs(text)) | {"metadata": {}}
    for cell in notebook["cells"]:
        own_mark = mark if cell["cell_type"] == "code" else as_hidden
        source = _COMMENT.sub(lambda line: secrets.hide_in_code(line[0]), "".join(cell["source"]))
        cell["source"] = secrets.hide_in_code(source, own_mark)
        cell["metadata"] = {k: x for k, x in cell.get("metadata", {}).items() if k not in _PERSONAL}
    return json.dumps(notebook, indent=1).encode()


def _without_secrets(path: Path, secrets: Secrets, mark: Mark) -> Content:
    # Code and settings get stand-ins. The gate refuses any other file that holds a secret.
    if not ((find := finder_for(path)) and is_small_file(path)):
        return path
    text = path.read_bytes().decode(errors="surrogateescape")
    hidden = secrets.hide(text, find, mark)
    return path if hidden == text else hidden.encode(errors="surrogateescape")


def project_files(
    root: Path, paths: Iterable[Path], secrets: Secrets, mark: Mark
) -> dict[str, Content]:
    """Return them by their paths in the copy that is unpacked on Kaggle."""
    return {
        path.relative_to(root).as_posix(): _bare_notebook(read_notebook(path).text, secrets, mark)
        if is_jupyters(path)
        else _without_secrets(path, secrets, mark)
        for path in sorted(paths)
    }


def suite_files(
    project: Project, steps: Sequence[StepSpec], secrets: Secrets, mark: Mark
) -> dict[str, Content]:
    """Return what makes the copy a project. Only the `steps` that run there need their secrets."""
    root = project.root
    others = {
        root / "_quarto.yml",
        quarto_settings(root),
        *(step.path for step in project.steps.values()),
    }
    running = {root / "params/suite.yml", *(step.path for step in steps if step.needs_kernel)}
    others.update(root.glob(UPGRADED))
    files = project_files(root, others - running, secrets, as_hidden)
    return files | project_files(root, running, secrets, mark)


def add_to(archive: tarfile.TarFile, files: Mapping[str, Content]) -> None:
    for name, content in files.items():
        member = tarfile.TarInfo(name)
        member.size = size_of(content)
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as stream:
            archive.addfile(member, stream)


def encode(files: Mapping[str, Content]) -> str:
    """Return the files as a compressed tar file in Base64."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:xz") as archive:
        add_to(archive, files)
    text = base64.b64encode(buffer.getvalue()).decode()
    return "\n".join(text[start : start + 4000] for start in range(0, len(text), 4000))
