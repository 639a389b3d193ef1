"""Writes the files that lie beside the report: the exports, the figures and the steps' own."""

import shutil
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError, first_few
from ledgerbook.files import replacing
from ledgerbook.report.parts import MANUSCRIPTS
from ledgerbook.report.quarto_project import support_files
from ledgerbook.report.rendered import FORMATS, report_path
from ledgerbook.report.stitch import Stitched

_OURS = ("tables/tbl-*.csv", "figures/fig-*", "figures/picture-*.pdf")


def _is_there(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def _files(stitched: Stitched, suffix: str | None) -> dict[str, bytes]:
    run = stitched.results.run
    files = {name: text.encode() for name, text in stitched.exports.items()}
    files |= stitched.figures.as_drawn()
    if suffix in MANUSCRIPTS:
        files |= stitched.figures.pdfs
    if suffix == "tex":  # For `cite-method: natbib` and for a journal's class.
        paths = support_files(run.project.root)
        needed = (x for x in paths if x.suffix in (".bib", ".bst", ".cls", ".sty"))
        for path in needed:
            name = path.as_posix() if path.suffix == ".bib" else path.name
            files[name] = (run.project.root / path).read_bytes()
    return files


def _still_true(stitched: Stitched) -> set[str]:
    """The PDFs, from an earlier manuscript, of the figures that have not changed since."""
    folder = stitched.results.run.output_folder
    drawn = stitched.figures.as_drawn()
    changed = {Path(name).stem for name, x in drawn.items() if not _is_there(folder / name, x)}
    return {f"figures/{name}.pdf" for name in stitched.figures.named.keys() - changed}


def _copy_from_steps(stitched: Stitched, taken: set[str]) -> None:
    run = stitched.results.run
    steps = stitched.results.steps
    wanted = [(step, name) for step, result in steps.items() for name in result.plan.step.exports]
    if run.snapshot and wanted:
        terminal.say(f"Not exported, as no snapshot has it: {first_few(x for _, x in wanted)}.")
        return
    for step, name in wanted:
        if name in taken:
            raise InputError(f"{step} exports {name}, which is taken. Give it another name.")
        taken.add(name)
        with replacing(run.output_folder / name) as temporary:
            shutil.copyfile(run.verified(step, name), temporary)


def write_beside(stitched: Stitched, suffix: str | None) -> None:
    """`suffix` is that of the one file that was asked for."""
    run = stitched.results.run
    folder = run.output_folder
    files = _files(stitched, suffix)
    kept = _still_true(stitched).union(files)
    for old in (path for pattern in _OURS for path in folder.glob(pattern)):
        if old.relative_to(folder).as_posix() not in kept:
            old.unlink()
    for name, content in files.items():
        with replacing(folder / name) as temporary:
            temporary.write_bytes(content)
    _copy_from_steps(stitched, {*files, *(report_path(run, each).name for each in FORMATS)})
