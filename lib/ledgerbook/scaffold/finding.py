"""Finds the notebooks in a folder, names them, and puts them in order."""

import os
import re
import unicodedata
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path

from ledgerbook.git import ignored_by_git
from ledgerbook.project.fingerprints import imported_names
from ledgerbook.project.notebooks import Notebook, is_jupyters
from ledgerbook.project.written_files import files_of

_NOT_THE_AUTHORS = ("node_modules", "site-packages", "__pycache__", "_build", "_site", "_output")
_JUPYTEXT = r"^(# )? *jupytext:"
# By suffix, what tells a notebook in one of jupytext's formats from a module or a text.
_SIGNS = {
    ".py": rf"^# ?%%|^# In\[[\d ]*\]:|{_JUPYTEXT}",
    ".md": rf"^```+\{{code-cell\}}|{_JUPYTEXT}",
    **dict.fromkeys((".rmd", ".qmd"), r"^```\{python"),
}
_RUN = re.compile(r"""(?m)(?:^\s*%run|["']run["'],)\s*(?:-\w\s+)*["']?([^\s"']+)""")
# The report has sections with these labels already.
_RESERVED = ("environment", "ledger", "references")


def _in_reading_order(path: Path) -> list[object]:
    pieces = (re.split(r"(\d+)", part.casefold()) for part in path.parts)
    return [[int(x) if x.isdecimal() else x for x in each] for each in pieces]


def is_notebook(path: Path) -> bool:
    if (sign := _SIGNS.get(path.suffix.lower())) is None:
        return is_jupyters(path)
    is_text = path.is_file() and path.stat().st_size < 10**7 and not path.name.startswith("_")
    return is_text and bool(re.search(sign, path.read_text("utf-8", "replace"), re.MULTILINE))


def project_files(root: Path) -> Iterator[Path]:
    """Yield the author's files, and none of an environment, a tool or another project."""
    for name, folders, files in os.walk(root):
        folder = Path(name)
        folders[:] = [
            x
            for x in folders
            if not (x.startswith(".") or x in _NOT_THE_AUTHORS)
            and not any(
                (folder / x / y).exists() for y in ("pyvenv.cfg", "conda-meta", "params/suite.yml")
            )
            and not (folder == root and x in ("runs", "results") and _is_ours(folder / x))
        ]
        yield from (folder / x for x in files if not x.startswith("."))


def _is_ours(folder: Path) -> bool:
    return any(folder.glob("*/run.json")) or any(folder.glob("*/snapshot.json"))


def notebooks_among(root: Path, files: Sequence[Path]) -> tuple[list[Path], dict[Path, str]]:
    """Return the notebooks in the order of their names, and why each other one is left out."""
    found = sorted(filter(is_notebook, files), key=_in_reading_order)
    texts = [path for path in found if not is_jupyters(path)]
    ignored = ignored_by_git(root, [path.relative_to(root).as_posix() for path in found])
    kept = [path for path in found if path.relative_to(root).as_posix() not in ignored] or found
    left_out = {path: "git ignores it" for path in found if path not in kept}
    left_out |= {x: "it lies among the tests" for x in texts if x.parent.name in ("test", "tests")}
    for path in (x for x in texts if x in kept and x.with_suffix(".ipynb") in kept):
        left_out[path] = f"it is paired with {path.stem}.ipynb"
    return [path for path in found if path not in left_out], left_out


def _code(notebook: Notebook) -> list[str]:
    return [cell.source for cell in notebook.cells if cell.runs]


def helpers_among(notebooks: Mapping[Path, Notebook]) -> dict[Path, str]:
    """Return those that another one runs or imports, each with the words that say so."""
    found = {}
    for path, notebook in notebooks.items():
        code = _code(notebook)
        ran = {os.path.normpath(path.parent / x) for text in code for x in _RUN.findall(text)}
        imported = {x.rpartition(".")[2] for text in code for x in imported_names(text)}
        for other in (other for other in notebooks if other != path):
            if {str(other), str(other.with_suffix(""))} & ran:
                found[other] = f"{path.name} runs it"
            elif other.suffix == ".py" and other.stem in imported:
                found[other] = f"{path.name} imports it"
    return found


def _name_for(text: str, otherwise: str, taken: Container[str]) -> str:
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    words = "_".join(re.findall(r"[a-z0-9]+", letters))
    name = re.sub(r"^[\d_]+", "", words)[:40].rstrip("_") or f"{otherwise}_{words}".rstrip("_")
    others = (f"{name}_{number}" for number in range(2, 10**6))
    return name if name not in taken else next(x for x in others if x not in taken)


def step_names(paths: Sequence[Path], known: Mapping[str, Path]) -> dict[Path, str]:
    """Return a name for each. A folder is a study. `known` has the steps that there are."""
    studies = {path.parent: name.partition(".")[0] for name, path in known.items()}
    names: dict[Path, str] = {}
    for path in paths:
        if path.parent not in studies:
            taken = {*_RESERVED, *studies.values(), *(x.partition(".")[0] for x in known)}
            studies[path.parent] = _name_for(path.parent.name, "study", taken)
        study = studies[path.parent]
        steps = [
            x.partition(".")[2] for x in (*known, *names.values()) if x.startswith(f"{study}.")
        ]
        names[path] = f"{study}.{_name_for(path.stem, 'notebook', steps)}"
    return names


def needs_among(notebooks: Mapping[Path, Notebook]) -> dict[Path, list[Path]]:
    """Return, for each, those that seem to write a file that it reads. They form no circle."""
    files = {path: files_of(_code(notebook)) for path, notebook in notebooks.items()}
    written = {path: {Path(x).name for x in each.written} for path, each in files.items()}
    needs: dict[Path, list[Path]] = {path: [] for path in notebooks}

    def waits_for(reader: Path, writer: Path) -> bool:
        return reader == writer or any(waits_for(need, writer) for need in needs[reader])

    # The latest first, so that in doubt the order of the names stands.
    for reader in reversed(list(notebooks)):
        for name in sorted({Path(x).name for x in files[reader].read} - written[reader]):
            writers = [path for path in notebooks if name in written[path]]
            if len(writers) == 1 and writers[0] not in needs[reader]:
                needs[reader] += [] if waits_for(writers[0], reader) else writers
    return needs


def in_order(needs: Mapping[Path, Sequence[Path]]) -> list[Path]:
    ordered: dict[Path, None] = {}

    def visit(path: Path) -> None:
        for need in (need for need in needs[path] if need not in ordered):
            visit(need)
        ordered[path] = None

    for path in needs:
        visit(path)
    return list(ordered)
