"""The faults of a LaTeX paper that an author wrote, and of the export that it uses."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from ledgerbook.check.paper_numbers import advice, typed_numbers
from ledgerbook.errors import InputError, first_few
from ledgerbook.latex.exported import MACROS
from ledgerbook.latex.paper import Paper, Source, Use, read_paper
from ledgerbook.report.paper.export import Export
from ledgerbook.report.paper.quotations import QUOTING, quoted_entry
from ledgerbook.report.prose.conditions import grounds, holds, keys_in, look_up
from ledgerbook.runner.results import Results

_OURS = (*QUOTING, "ledgerclaim")


def given_papers(paths: Sequence[Path]) -> list[Paper]:
    """Return the papers that the command names."""
    for path in paths:
        if not (path.is_file() and path.suffix.lower() == ".tex"):
            raise InputError(f"{path} is no .tex file. Name a paper's main file, as in main.tex.")
    return list(map(read_paper, paths))


def _beside(source: Source, use: Use, command: str) -> set[str]:
    """Return the keys that the command names in the same paragraph."""
    paragraph = source.paragraph(use.at)
    uses = (x for x in source.uses if x.command == command and source.paragraph(x.at) == paragraph)
    return {key.strip() for each in uses for key in each.argument.split(",")}


def _quotation_faults(source: Source, use: Use, results: Results) -> Iterator[str]:
    key, entry = use.argument, quoted_entry(use, results)
    if (other := entry.companion) and other.key not in _beside(source, use, "ledger"):
        yield f"{key} needs its companion. Add \\ledger{{{other.key}}} to the same paragraph."
    if entry.source and entry.source not in _beside(source, use, "cite"):
        yield f"{key} is a published figure. Put \\cite{{{entry.source}}} beside it."


def _claim_faults(condition: str, results: Results) -> Iterator[str]:
    entries = [look_up(key, results) for key in keys_in(condition)]
    is_true = holds(condition, results)
    if not entries:
        yield f"the claim `{condition}` rests on no value. Give it a key to test."
    elif not (is_true or any(map(results.is_of_a_stand_in, entries))):
        found = ", ".join(grounds(condition, results))
        yield f"the claim `{condition}` is false, as {found}. Rewrite its sentence and condition."


def _use_faults(source: Source, use: Use, results: Results) -> Iterator[str]:
    is_claim = use.command == "ledgerclaim"
    try:
        if is_claim:
            yield from _claim_faults(use.argument, results)
        else:
            yield from _quotation_faults(source, use, results)
    except ValueError as error:
        yield str(error)
        return
    for key in keys_in(use.argument) if is_claim else [use.argument]:
        if "stale" in (entry := results.ledger[key]).status:
            yield f"{key} is stale. Use {results.run.command('run')}, or accept {entry.step}."


def _source_faults(source: Source, results: Results) -> Iterator[str]:
    faults = [(x.start, advice(source, x)) for x in typed_numbers(source, results.ledger)]
    for use in (use for use in source.uses if use.command in _OURS):
        faults += [(use.at, fault) for fault in _use_faults(source, use, results)]
    return (f"{source.where(at)}: {fault}" for at, fault in sorted(faults, key=lambda x: x[0]))


def _input_faults(paper: Paper) -> Iterator[str]:
    for where, path in paper.missing:
        yield f"{where}: {os.path.relpath(path)} is not there. Give its path, with no macro in it."
    if paper.body and not paper.export:
        for source, use in list(paper.uses(*_OURS))[:1]:
            yield (
                f"{source.where(use.at)}: \\{use.command} needs {MACROS}. Export it beside the "
                "paper, and put \\input{ledger} into the preamble."
            )


def _export_faults(results: Results, papers: Sequence[Paper]) -> Iterator[str]:
    """Yield a fault for each folder that a paper takes something from, and that is outdated."""
    folders: dict[Path, str] = {}
    for paper in papers:
        for where, path in paper.exported:
            folders.setdefault(path.parent if path.name == MACROS else path.parent.parent, where)
    for folder, where in folders.items():
        if outdated := list(Export(results, folder, papers).outdated()):
            command = results.run.command(f"export {shlex.quote(os.path.relpath(folder))}")
            yield (
                f"{where}: the export is older than the results, or was changed: "
                f"{first_few(outdated)}. Use {command}."
            )


def paper_faults(results: Results, papers: Sequence[Paper]) -> Iterator[str]:
    """Yield each fault of the papers, after its file and its line."""
    yield from _export_faults(results, papers)
    results = results.with_variables(paper.as_markdown() for paper in papers)
    for paper in papers:
        yield from _input_faults(paper)
    for source in {x.path: x for paper in papers for x in paper.sources}.values():
        yield from _source_faults(source, results)


def paper_summary(results: Results, paper: Paper) -> str:
    """Return what was checked in a paper that has passed."""
    results = results.with_variables([paper.as_markdown()])
    verdicts = [holds(use.argument, results) for _, use in paper.uses("ledgerclaim")]
    marked = f" {verdicts.count(False)} on stand-ins do not, and are marked." * (not all(verdicts))
    return (
        f"{os.path.relpath(paper.main)} types no result. It quotes "
        f"{len(list(paper.uses(*QUOTING)))} values, and {sum(verdicts)} claims hold.{marked}"
    )
