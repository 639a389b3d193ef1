"""Keeps a copy of a notebook before its outputs are taken out, since no run may have them."""

import hashlib
import time
from pathlib import Path

from ledgerbook.files import file_digest, json_digest, replacing
from ledgerbook.project.notebooks import parse_notebook, read_notebook

COPIES = "runs/_kept/notebooks"
# JupyterLab saves every two minutes, so only the latest runs of one cell can be kept.
_MOST_SUPERSEDED = 10


def _outputs(text: str) -> dict[str, str]:
    """Return a digest of each cell's outputs, by its id."""
    cells = parse_notebook(text, "a notebook").cells
    return {cell.id: json_digest(cell.outputs) for cell in cells if cell.outputs}


def _is_unchanged(copy: Path) -> bool:
    return copy.stem.endswith(file_digest(copy)[:8])


def _thin_out(folder: Path, latest: Path) -> None:
    """Delete the copies that add nothing, and the oldest of those whose cells all ran again."""
    newest = _outputs(read_notebook(latest).text)
    superseded = []
    for copy in sorted(folder.glob("*.ipynb"), key=lambda path: path.stat().st_mtime_ns):
        if copy != latest and _is_unchanged(copy):
            outputs = _outputs(read_notebook(copy).text)
            if outputs and outputs.items() <= newest.items():
                copy.unlink()
            elif outputs and outputs.keys() <= newest.keys():
                superseded.append(copy)
    for copy in superseded[:-_MOST_SUPERSEDED]:
        copy.unlink()


def keep_copy(root: Path, path: Path, text: str) -> Path:
    """Write the text of the project's notebook at `path` among its copies, and say where."""
    place = path.relative_to(root).as_posix().removeprefix("notebooks/").replace("../", "")
    folder = root / COPIES / place.removesuffix(".ipynb")
    content = text.encode(errors="replace")
    name = f"{time.strftime('%Y-%m-%d-%H%M%S')}-{hashlib.sha256(content).hexdigest()[:8]}.ipynb"
    with replacing(folder / name) as temporary:
        temporary.write_bytes(content)
    return folder / name


def keep_outputs(root: Path, path: Path, text: str) -> Path | None:
    """Keep a copy if the text has outputs, in place of those that it makes needless."""
    if not _outputs(text):
        return None
    copy = keep_copy(root, path, text)
    _thin_out(copy.parent, copy)
    return copy
