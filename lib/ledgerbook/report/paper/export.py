"""The `export` command, and the test of whether an export still holds."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError, first_few
from ledgerbook.files import replacing, write_record
from ledgerbook.gate.products import Product
from ledgerbook.git import ignored_by_git
from ledgerbook.keeping import Keeper
from ledgerbook.latex.exported import (
    MACROS,
    RECORD,
    ExportRecord,
    content_digest,
    read_export_record,
)
from ledgerbook.latex.paper import OURS, Paper
from ledgerbook.latex.reading import read_paper
from ledgerbook.project.observing import absolute
from ledgerbook.project.renumbering import note_papers
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import Project
from ledgerbook.report.figures import Figures
from ledgerbook.report.paper.macros import macros, style_from_latex
from ledgerbook.report.paper.quotations import quoted_entry
from ledgerbook.report.paper.tabulars import tabulars
from ledgerbook.report.prose.conditions import holds
from ledgerbook.report.status import last_word
from ledgerbook.report.stitch import compose, verified
from ledgerbook.runner.results import Results, read_results


def listed_papers(project: Project, may_lack: bool = True) -> list[Paper]:
    """Return the papers under `report.papers` in the suite.

    One that git ignores is a repository of its own, which a clone of the project `may_lack`.
    """
    papers = []
    for name, path in zip(project.suite.report.papers, project.papers(), strict=True):
        if path.is_file() and path.suffix.lower() == ".tex":
            papers.append(read_paper(path))
        elif may_lack and not path.parent.exists() and ignored_by_git(project.root, [name]):
            terminal.warn(f"{name} is not in this clone, so it is neither exported nor checked.")
        else:
            raise InputError(
                f"params/suite.yml lists the paper {name}, and there is no such .tex file. Give "
                "its main file from the project's folder, as in paper/main.tex."
            )
    return papers


def _papers_using(folder: Path, project: Project, known: Sequence[Paper]) -> list[Paper]:
    """Return the papers that input the folder's ledger.tex: the listed ones, and those near it."""
    papers = {paper.main: paper for paper in known}
    near = [path for x in [folder, *folder.parents[:2]] for path in sorted(x.glob("*.tex"))]
    for path in (path for path in [*project.papers(), *near] if path not in papers):
        with contextlib.suppress(InputError, OSError):  # `check` says what is wrong with a paper.
            if re.search(rb"\\documentclass\b", path.read_bytes()):
                papers[path] = read_paper(path)
    return [paper for paper in papers.values() if paper.export == folder]


def watch_papers(run: Run, papers: Sequence[Paper]) -> None:
    """Have the run notice when a score that they quote by its number gets another."""
    if not run.snapshot:
        note_papers(run.project, run.folder, (paper.main for paper in papers))


class Export:
    """What belongs in one folder, for the papers that use it."""

    def __init__(self, results: Results, folder: Path, known: Sequence[Paper] = ()) -> None:
        self.folder = absolute(folder)
        self._papers = _papers_using(self.folder, results.run.project, known)
        self._results = results.with_variables(paper.as_markdown() for paper in self._papers)
        self._document = document = verified(compose(self._results))
        self._figures = Figures(
            [*document.parts, *document.left_out], document.assets, document.marks
        )

    def _macros(self) -> bytes:
        """Return ledger.tex. What a paper gets wrong is left out, and `check` names it."""
        styles, false_claims = [], []
        for paper in self._papers:
            for _, use in paper.uses(*OURS):
                with contextlib.suppress(ValueError):
                    if use.command == "ledgerclaim":
                        false_claims += [] if holds(use.argument, self._results) else [use.argument]
                    elif use.style and quoted_entry(use, self._results):
                        styles.append((use.argument, style_from_latex(use.style)))
        return macros(self._results.ledger, styles, false_claims).encode()

    @cached_property
    def texts(self) -> dict[str, bytes]:
        """Return the files of LaTeX, by name."""
        return {MACROS: self._macros(), **tabulars(self._document)}

    @cached_property
    def _pictures(self) -> dict[str, str]:
        """Return, by the name of a figure's PDF, the digest of the picture that it is made of."""
        drawn = self._figures.as_drawn.items()
        return {Path(k).with_suffix(".pdf").as_posix(): content_digest(k, x) for k, x in drawn}

    @property
    def names(self) -> list[str]:
        """Return the names of all its files."""
        return sorted([*self.texts, *self._pictures])

    def _digest(self, name: str) -> str | None:
        path = self.folder / name
        return content_digest(name, path.read_bytes()) if path.is_file() else None

    def _obsolete(self, record: ExportRecord) -> list[str]:
        # The record comes through git, and is not to lead anywhere else.
        ours = filter(re.compile(r"(tables|figures)/\w[\w.-]*").fullmatch, record.files)
        return [x for x in ours if x not in self.texts | self._pictures and self._digest(x)]

    def outdated(self) -> Iterator[str]:
        """Yield the name of each file that is missing, edited or older than the results."""
        record = read_export_record(self.folder)
        for name, content in self.texts.items():
            if self._digest(name) != content_digest(name, content):
                yield name
        # Another version of Quarto makes other bytes of the same picture.
        for name, picture in self._pictures.items():
            if (picture, self._digest(name)) != (record.pictures.get(name), record.files.get(name)):
                yield name
        yield from self._obsolete(record)

    def write(self) -> None:
        """Write what is outdated. A file that is not as it was exported is moved out of the way."""
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(
                f"{os.path.relpath(self.folder)} is a file. Name a folder to export to."
            )
        if self.folder.is_relative_to(self._results.run.output_folder.parent):
            raise InputError(
                "`render` writes report/_output/ in its own way. Export to a folder of your paper, "
                "and input ledger.tex from there."
            )
        before = read_export_record(self.folder)
        due = list(self.outdated())
        files = self.texts | (self._figures.pdfs if self._pictures.keys() & set(due) else {})
        files = {name: files[name] for name in due if name in files}
        self._results.gate.let_out(Product.PAPER, self._figures.as_drawn | files)
        with Keeper(self._results.run.project.root) as keeper:
            for name in due:
                path = self.folder / name
                new = content_digest(name, files[name]) if name in files else None
                if self._digest(name) not in (None, before.files.get(name), new):
                    keeper.keep(path)
                if name in files:
                    with replacing(path) as temporary:
                        temporary.write_bytes(files[name])
                else:
                    path.unlink(missing_ok=True)
        digests = {name: self._digest(name) or "" for name in self.names}
        if (record := ExportRecord(files=digests, pictures=self._pictures)) != before:
            write_record(self.folder / RECORD, record)
        watch_papers(self._results.run, self._papers)
        if untabled := [x for x in self._document.tabulars if f"tables/{x}.tex" not in self.texts]:
            terminal.warn(f"Not exported, as it is text and no table: {first_few(untabled)}.")
        terminal.say(
            f"Exported {len(self._results.ledger):,} values, {len(self.texts) - 1} tables and "
            f"{len(self._pictures)} figures to {os.path.relpath(self.folder)}. "
            f"Files changed: {len(due)}.",
            "green",
        )


def _export_for(papers: Sequence[Paper], results: Results) -> None:
    for folder in dict.fromkeys(paper.export_folder for paper in papers):
        Export(results, folder, papers).write()


def export_listed(run: Run) -> None:
    """Export for each paper that the suite lists."""
    if papers := listed_papers(run.project):
        _export_for(papers, read_results(run))


def export(run: Run, folder: Path | None) -> None:
    """Export to the folder, or else for the papers that the suite lists."""
    results = read_results(run)
    if folder:
        Export(results, folder).write()
    elif run.project.suite.report.papers:
        _export_for(listed_papers(run.project), results)
    else:
        raise InputError(
            "Name a folder, as in `ledgerbook export paper`, or list your paper under "
            "`report: papers:` in params/suite.yml."
        )
    if line := last_word(results):
        terminal.warn(f"{line} The export marks them.")
