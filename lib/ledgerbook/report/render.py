"""The `render` command. A file reaches the output folder only after it has passed its audit."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import LedgerbookError, listing
from ledgerbook.files import file_digest, replacing
from ledgerbook.gate.credentials import is_credentials_file
from ledgerbook.gate.scanning import Content
from ledgerbook.keeping import Keeper
from ledgerbook.project.runs import Run
from ledgerbook.report.audit import audit
from ledgerbook.report.fonts import beyond_latex, font_gaps
from ledgerbook.report.parts import MANUSCRIPTS, notebook
from ledgerbook.report.quarto import Quarto, get_quarto
from ledgerbook.report.quarto_project import support_files
from ledgerbook.report.rendered import (
    PRODUCTS,
    USUAL,
    read_rendered,
    report_path,
    write_rendered,
)
from ledgerbook.report.side_files import write_beside
from ledgerbook.report.stitch import Stitched, stitch
from ledgerbook.report.typeset import Built, typeset
from ledgerbook.runner.results import read_results


def _is_current(stitched: Stitched, suffix: str) -> bool:
    path = report_path(stitched.results.run, suffix)
    record = read_rendered(stitched.results.run)
    same_source = record.sources.get(path.name) == stitched.digest(suffix)
    # A font may have been installed since.
    return same_source and record.is_untouched(path) and not record.font_gaps.get(path.name)


def _publish(quarto: Quarto, built: Built, stitched: Stitched) -> None:
    run = stitched.results.run
    suffix = built.path.suffix[1:]
    if problems := audit(built.path, stitched):
        raise LedgerbookError(
            listing(f"The {suffix.upper()} is wrong, and was not kept:", problems)
        )
    gaps = font_gaps(quarto, stitched, built.path.parent) if suffix == "pdf" else []
    if suffix == "tex":
        gaps = beyond_latex(built.path)
    target = report_path(run, suffix)
    record = read_rendered(run)
    with Keeper(run.project.root) as keeper, replacing(target) as temporary:
        shutil.copyfile(built.path, temporary)
        keeper.keep_unless(target, record.files.get(target.name))
    record.sources[target.name] = stitched.digest(suffix)
    record.files[target.name] = file_digest(target)
    record.faults[target.name] = built.faults
    record.font_gaps[target.name] = gaps
    record.without_ledger.discard(suffix)
    if suffix in MANUSCRIPTS and not stitched.with_ledger:
        record.without_ledger.add(suffix)
    write_rendered(run, record)


def _ingredients(stitched: Stitched, suffix: str) -> dict[str, Content]:
    """Return what the file is made of, in which a secret is easier to find than once it is set."""
    root = stitched.results.run.project.root
    paths = [Path("_quarto.yml"), *support_files(root)]
    # Prose and modules reach the report only through its text.
    settings = [x for x in paths if x.suffix not in (".md", ".py") and not is_credentials_file(x)]
    text = notebook(stitched.parts, stitched.front, suffix)
    return {"the report's text": text} | {path.as_posix(): root / path for path in settings}


def _render(stitched: Stitched, suffixes: Sequence[str]) -> list[str]:
    """Keep each file that can be made. Return what went wrong with the others."""
    for suffix in suffixes:
        stitched.results.gate.let_out(PRODUCTS[suffix], _ingredients(stitched, suffix))
    terminal.say(f"Rendering {' and '.join(map(str.upper, suffixes))}", "bold")
    quarto = get_quarto()
    failures = []
    with tempfile.TemporaryDirectory() as scratch, terminal.following("Quarto is rendering"):
        # The PDF is ready first, and is audited while Quarto finishes the HTML.
        for built in typeset(quarto, stitched, suffixes[::-1], Path(scratch)):
            try:
                if isinstance(built, LedgerbookError):
                    raise built
                _publish(quarto, built, stitched)
            except LedgerbookError as error:
                failures.append(str(error))
    return failures


def _warn(stitched: Stitched, made: Sequence[Path]) -> None:
    record = read_rendered(stitched.results.run)
    gaps = [gap for path in made for gap in record.font_gaps.get(path.name, ())]
    faults = [fault for path in made for fault in record.faults.get(path.name, ())]
    for title, lines in (
        ("The report does not show all that the notebooks do:", [*stitched.document.notes, *gaps]),
        ("This is a draft, which `check` will refuse:", [*stitched.document.faults, *faults]),
    ):
        if lines:
            terminal.warn(listing(title, list(dict.fromkeys(lines)), 40))


def render_run(run: Run, only: str | None = None, with_ledger: bool = True) -> list[Path]:
    run.require_results()
    paths = {suffix: report_path(run, suffix) for suffix in ([only] if only else USUAL)}
    with run.exclusive("rendering"):
        stitched = stitch(read_results(run), with_ledger)
        steps = stitched.results.steps
        if stale := [name for name, result in steps.items() if "stale" in result.status]:
            terminal.warn(f"The report marks these steps as stale: {', '.join(stale)}.")
        if any("generated" in result.status for result in steps.values()):
            terminal.warn("The report uses generated data, and says so.")
        due = [suffix for suffix in paths if not _is_current(stitched, suffix)]
        failures = _render(stitched, due) if due else []
        sources = read_rendered(run).sources
        made = [x for suffix, x in paths.items() if sources.get(x.name) == stitched.digest(suffix)]
        if made:
            write_beside(stitched, only)
        _warn(stitched, made)
    if failures:
        show_paths(made)
        raise LedgerbookError("\n".join(failures))
    return made


def show_paths(paths: Sequence[Path]) -> None:
    for path in paths:
        terminal.say(f"{path.suffix[1:].upper() + ':':6}{path}", "green")
