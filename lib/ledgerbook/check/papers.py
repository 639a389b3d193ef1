"""The faults of a LaTeX paper that an author wrote."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ledgerbook.check.paper_files import file_faults
from ledgerbook.check.paper_numbers import advice, candidates, typed_numbers
from ledgerbook.errors import InputError
from ledgerbook.latex.paper import OURS, QUOTING, Paper, Source, Use
from ledgerbook.latex.reading import read_paper
from ledgerbook.project.ledger import Entry
from ledgerbook.project.renumbering import renumbered
from ledgerbook.report.paper.quotations import quoted_entry
from ledgerbook.report.prose.conditions import grounds, holds, keys_in, look_up
from ledgerbook.runner.results import Results


def given_papers(paths: Sequence[Path]) -> list[Paper]:
    """Return the papers that the command names."""
    for path in paths:
        if not (path.is_file() and path.suffix.lower() == ".tex"):
            raise InputError(f"There is no .tex file {path}. Name a paper's main file.")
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


def _source_faults(
    source: Source, results: Results, quotable: Mapping[str, Entry], moved: Mapping[str, str]
) -> Iterator[str]:
    """Yield the file's faults by line. `moved` has that of each key which was renumbered."""
    faults = [(x.start, advice(source, x)) for x in typed_numbers(source, quotable)]
    for use in (use for use in source.uses if use.command in OURS):
        faults += [(use.at, fault) for fault in _use_faults(source, use, results)]
        faults += [(use.at, moved[key]) for key in keys_in(use.argument) if key in moved]
    return (f"{source.where(at)}: {fault}" for at, fault in sorted(faults, key=lambda x: x[0]))


def paper_faults(results: Results, papers: Sequence[Paper]) -> Iterator[str]:
    """Yield each fault of the papers, after its file and its line."""
    if not papers:
        return
    yield from file_faults(results, papers)
    results = results.with_variables(paper.as_markdown() for paper in papers)
    run, quotable = results.run, candidates(results)
    moved = dict(x for step in results.steps for x in renumbered(run.project, run.folder, step))
    for source in {x.path: x for paper in papers for x in paper.sources}.values():
        yield from _source_faults(source, results, quotable, moved)


def paper_summary(results: Results, paper: Paper) -> str:
    """Return what was checked in a paper that has passed."""
    results = results.with_variables([paper.as_markdown()])
    verdicts = [holds(use.argument, results) for _, use in paper.uses("ledgerclaim")]
    marked = f" {verdicts.count(False)} on stand-ins do not, and are marked." * (not all(verdicts))
    return (
        f"{os.path.relpath(paper.main)} types no result. It quotes "
        f"{len(list(paper.uses(*QUOTING)))} values, and {sum(verdicts)} claims hold.{marked}"
    )
