"""Writes the files that lie beside the report: the exports, the figures and the steps' own."""

import shutil
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError, first_few
from ledgerbook.files import file_digest, replacing
from ledgerbook.gate.products import Product
from ledgerbook.gate.scanning import Content
from ledgerbook.keeping import Keeper
from ledgerbook.report import bibliography
from ledgerbook.report.manuscript.latex import LATEXMKRC
from ledgerbook.report.parts import MANUSCRIPTS
from ledgerbook.report.quarto_project import read_settings, support_files
from ledgerbook.report.rendered import FORMATS, read_rendered, report_path, write_rendered
from ledgerbook.report.stitch import Stitched


def _is_there(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def _files(stitched: Stitched, suffix: str | None) -> dict[str, Content]:
    run = stitched.results.run
    files: dict[str, Content] = {name: text.encode() for name, text in stitched.exports.items()}
    files |= stitched.figures.as_drawn
    if suffix in MANUSCRIPTS:
        files |= stitched.figures.pdfs
    if suffix == "tex":  # For `cite-method: natbib` and for a journal's class.
        root = run.project.root
        needed = (x for x in support_files(root) if x.suffix in (".bst", ".cls", ".sty"))
        files |= {path.name: (root / path).read_bytes() for path in needed}
        files |= bibliography.copies(root, read_settings(root), for_latex=True)
        files[".latexmkrc"] = LATEXMKRC
    return files


def _still_true(stitched: Stitched) -> set[str]:
    """Return the PDFs, from an earlier manuscript, of the figures that have not changed since."""
    folder = stitched.results.run.output_folder
    drawn = stitched.figures.as_drawn
    changed = {Path(name).stem for name, x in drawn.items() if not _is_there(folder / name, x)}
    return {f"figures/{name}.pdf" for name in stitched.figures.named.keys() - changed}


def _from_steps(stitched: Stitched, taken: set[str]) -> dict[str, Content]:
    run = stitched.results.run
    steps = stitched.results.steps
    wanted = [(step, name) for step, result in steps.items() for name in result.plan.step.exports]
    if run.snapshot and wanted:
        terminal.say(f"Not exported, as no snapshot has it: {first_few(x for _, x in wanted)}.")
        return {}
    files: dict[str, Content] = {}
    for step, name in wanted:
        if name in taken or name in files:
            raise InputError(f"{step} exports {name}, which is taken. Give it another name.")
        path = run.verified(step, name)
        objection = stitched.results.gate.objection(name, path)
        if name in steps[step].manifest.trace.unshareable:
            objection = f"{name} holds a secret"
        if objection:
            terminal.warn(f"Not exported from {step}, as {objection}.")
        else:
            files[name] = path
    return files


def _outdated(stitched: Stitched, written: Iterable[str]) -> set[str]:
    """Return the tables and figures that an earlier report may have left, and that do not hold."""
    pictures = {f"figures/{name}.pdf" for name in stitched.figures.named}
    ours = {name for name in written if name.startswith(("tables/", "figures/"))}
    return (ours | pictures) - _still_true(stitched)


def _digest(content: Content) -> str:
    return file_digest(content) if isinstance(content, Path) else sha256(content).hexdigest()


def write_beside(stitched: Stitched, suffix: str | None) -> None:
    """Write the files beside the report. `suffix` is that of the one file that was asked for."""
    run = stitched.results.run
    folder = run.output_folder
    files = _files(stitched, suffix)
    stitched.results.gate.let_out(Product.EXPORTS, files)
    theirs = _from_steps(stitched, {*files, *(report_path(run, each).name for each in FORMATS)})
    record = read_rendered(run)
    with Keeper(run.project.root) as keeper:
        for name in sorted(_outdated(stitched, record.beside) - {*files, *theirs}):
            keeper.keep_unless(folder / name, record.beside.pop(name, None))
            (folder / name).unlink(missing_ok=True)
        for name, content in (files | theirs).items():
            digest, before = _digest(content), record.beside.get(name)
            # A step's file, such as a list of labels to check, is there to be worked on.
            if name in theirs and digest == before and (folder / name).exists():
                continue
            with replacing(folder / name) as temporary:
                if isinstance(content, Path):
                    shutil.copyfile(content, temporary)
                else:
                    temporary.write_bytes(content)
                keeper.keep_unless(folder / name, before, digest)
            record.beside[name] = digest
    write_rendered(run, record)
