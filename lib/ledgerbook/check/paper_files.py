"""Whether the files that a LaTeX paper takes from the results are there, and are today's."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from ledgerbook.errors import first_few, suggest
from ledgerbook.latex.exported import MACROS, RECORD
from ledgerbook.latex.paper import OURS, Paper
from ledgerbook.report.paper.export import Export
from ledgerbook.runner.results import Results


def _export_of(path: Path) -> Path | None:
    """Return the folder of the export in which the file lies, as far as its place tells."""
    if path.name == MACROS:
        return path.parent
    is_table = path.parent.name == "tables" and path.suffix == ".tex"
    is_figure = path.parent.name == "figures" and (path.parent.parent / RECORD).is_file()
    return path.parent.parent if is_table or is_figure else None


def _absence(path: Path, names: Sequence[str]) -> str:
    """Say that the file is not there. `names` are those of the files in an export."""
    if "\\" in str(path):
        return f"{os.path.relpath(path)} cannot be found. Give its path with no macro in it."
    labels = [Path(name).stem for name in names if name.endswith(path.suffix) and name != MACROS]
    is_ours = path.name.startswith(("tbl-", "fig-")) and path.stem not in labels
    fix = suggest(path.stem, labels) if is_ours else "Mend its path, or export to that folder."
    return f"{os.path.relpath(path)} is not there. {fix}"


def _copy(path: Path, name: str) -> str:
    return (
        f"{os.path.relpath(path)} is named as a result, but lies in no export, so it will not "
        f"follow the results. Take {name} from the export, or give this file another name."
    )


def _faults_of(paper: Paper, export: Export) -> Iterator[str]:
    for where, path in paper.missing:
        yield f"{where}: {_absence(path, export.names)}"
    for where, path in paper.exported:
        if not _export_of(path):
            yield f"{where}: {_copy(path, f'tables/{path.name}')}"
    for where, path in paper.pictures:
        name = f"figures/{path.stem}.pdf"
        if not path.is_file() and path.name.startswith("fig-") and paper.export:
            yield f"{where}: {_absence(path, export.names)}"
        elif path.is_file() and name in export.names and not _export_of(path):
            yield f"{where}: {_copy(path, name)}"
    if paper.body and not paper.export:
        for source, use in list(paper.uses(*OURS))[:1]:
            yield (
                f"{source.where(use.at)}: \\{use.command} needs {MACROS}. Export it beside the "
                "paper, and put \\input{ledger} into the preamble."
            )


def file_faults(results: Results, papers: Sequence[Paper]) -> Iterator[str]:
    """Yield a fault for each export that is outdated, and each file that is absent or a copy."""
    places: dict[Path, str] = {}
    for where, path in (x for paper in papers for x in (*paper.exported, *paper.pictures)):
        if folder := _export_of(path):
            places.setdefault(folder, where)
    folders = [*places, *(paper.export_folder for paper in papers)]
    exports = {folder: Export(results, folder, papers) for folder in dict.fromkeys(folders)}
    for folder, where in places.items():
        if outdated := list(exports[folder].outdated()):
            command = results.run.command(f"export {shlex.quote(os.path.relpath(folder))}")
            yield (
                f"{where}: the export is older than the results, or was changed: "
                f"{first_few(outdated)}. Use {command}."
            )
    for paper in papers:
        yield from _faults_of(paper, exports[paper.export_folder])
