"""The `check` command."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.check.entries import ledger_faults
from ledgerbook.check.papers import paper_faults, paper_summary
from ledgerbook.check.table_cells import count_table_cells
from ledgerbook.check.verdict import Verdict
from ledgerbook.check.verdict_cache import verdicts
from ledgerbook.errors import LedgerbookError, first_few, listing
from ledgerbook.latex.paper import Paper
from ledgerbook.project.runs import Run
from ledgerbook.report.audit import audit
from ledgerbook.report.looks import count_ties
from ledgerbook.report.paper.export import listed_papers, watch_papers
from ledgerbook.report.quarto_project import PLACEHOLDERS, read_settings
from ledgerbook.report.rendered import FORMATS, USUAL, read_rendered, render_command, report_path
from ledgerbook.report.status import last_word
from ledgerbook.report.stitch import Stitched, stitch
from ledgerbook.runner.accept import UNOBSERVED
from ledgerbook.runner.results import Results, read_results


def _step_problems(results: Results) -> Iterator[str]:
    run = results.run
    fix = f"Use {run.command('run')}."
    if run.snapshot:
        fix = f"Where the run is, use {run.command('run')} and {run.command('snapshot')}."
    for name, result in results.steps.items():
        # One that cannot run here may stay, marked stale, as long as the text does not quote it.
        if result.plan.why_stale and not result.plan.missing_requirement:
            yield f"{name} is stale: {'; '.join(result.plan.why_stale)}. {fix}"
    for name in run.project.steps:
        if name in results.failed or (name not in results.steps and run.failed_copy(name).exists()):
            yield f"{name} failed when it last ran. Mend it, and use {run.command('run')}."


def _result_problems(results: Results, found: list[Verdict]) -> Iterator[str]:
    yield from _step_problems(results)
    yield from ledger_faults(results)
    yield from (fault for verdict in found for fault in verdict.faults)


def _stale_quotations(stitched: Stitched) -> Iterator[str]:
    results, document = stitched.results, stitched.document
    causes = [x.plan for x in results.steps.values() if x.plan.missing_requirement]
    sentences = [*document.sentences, *(claim.sentence for claim in document.claims)]
    places = {key: x.where for x in reversed(sentences) for key in x.keys if key in results.ledger}
    stale = [key for key in reversed(places) if "stale" in results.ledger[key].status]
    if stale:
        yield f"The text quotes the stale {first_few(f'{k} (in {places[k]})' for k in stale)}."
        for plan in (plan for plan in causes if plan.why_stale):
            accept = results.run.command(f"accept {plan.step.name} --why TEXT")
            yield (
                f"{plan.step.name} is stale ({'; '.join(plan.why_stale)}), and cannot run here. "
                f"{plan.missing_requirement} Or undo the change, or use {accept}."
            )


def _template_problems(root: Path) -> Iterator[str]:
    settings = read_settings(root)
    for field in ("title", "author"):
        if left := [words for words in PLACEHOLDERS if words in str(settings.get(field, ""))]:
            yield f"_quarto.yml still has the template's {field}, “{left[0]}”. Write your own."


def _unchecked_numbers(stitched: Stitched) -> Iterator[str]:
    results = stitched.results
    for step, ties in stitched.document.ties.items():
        if unchecked := [tie.typed for tie in ties if tie.source is None]:
            yield (
                f"{results.steps[step].plan.step.file}: {first_few(unchecked, 8)} are tied to no "
                f"result. Quote those that are results. "
                f"{results.run.command('check --mark-literal')} "
                "marks all the rest as literal."
            )


def _release_problems(results: Results) -> Iterator[str]:
    run = results.run
    for study in results.studies():
        if missing := results.missing(study):
            yield f"{study} lacks {', '.join(missing)}. Use {run.command('run')}."
    for name, result in results.steps.items():
        is_due = not (run.snapshot or result.plan.missing_requirement or run.is_merged(name))
        if is_due and not result.manifest.trace.is_fully_observed:
            yield f"{name} is not known to be fresh, as {UNOBSERVED}. Use {run.command('run')}."
    for mark, count in Counter(
        m for entry in results.ledger.values() for m in entry.status
    ).items():
        if mark != "quoted":
            yield f"{count} values are {mark}. A release needs fresh, whole runs on real data."


def _is_up_to_date(stitched: Stitched, suffix: str) -> bool:
    path = report_path(stitched.results.run, suffix)
    sources = read_rendered(stitched.results.run).sources
    return path.is_file() and sources.get(path.name) == stitched.digest(suffix)


def _file_problems(stitched: Stitched, suffix: str, release: bool) -> Iterator[str]:
    run = stitched.results.run
    path = report_path(run, suffix)
    fix = f"Use {render_command(run, suffix)}."
    record = read_rendered(run)
    if not path.is_file():
        yield f"{path.name} has not been rendered. {fix}"
    elif not _is_up_to_date(stitched, suffix):
        yield f"{path.name} is older than the prose or the results. {fix}"
    else:
        yield from record.faults.get(path.name, ())
        yield from record.font_gaps.get(path.name, ()) if release else ()
        if not (is_untouched := record.is_untouched(path)):
            yield f"{path.name} was changed after it was rendered. {fix} That keeps your version."
        # These very bytes passed their audit when they were rendered.
        if release or not is_untouched:
            yield from audit(path, stitched)
        for name in stitched.figures.named if suffix == "tex" else ():
            if not (run.output_folder / "figures" / f"{name}.pdf").is_file():
                yield f"figures/{name}.pdf, which {path.name} shows, is missing. {fix}"


def _export_problems(stitched: Stitched) -> Iterator[str]:
    run = stitched.results.run
    exports = {name: text.encode() for name, text in stitched.exports.items()}
    for name, content in (exports | stitched.figures.as_drawn).items():
        path = run.output_folder / name
        if not path.is_file() or path.read_bytes() != content:
            yield f"{name} is missing or differs from the results. Use {run.command('render')}."


def _summary(stitched: Stitched, found: list[Verdict], suffixes: list[str]) -> Iterator[str]:
    results = stitched.results
    entries = results.ledger.values()
    scores = sum(bool(x.metric) for x in entries)
    quoted = sum(bool(x.source) for x in entries)
    yield f"{scores} scores equal their recomputation from stored predictions."
    if intervals := [(x, x.interval) for x in entries if x.interval]:
        ends = {each for verdict in found for each in verdict.intervals}
        redone = sum(bool(x.metric) and (its.low, its.high) in ends for x, its in intervals)
        yield f"{redone} intervals were recomputed too, and {len(intervals) - redone} could not be."
    if stitched.document.shown_tables:
        redone, rest = count_table_cells(stitched.document, found)
        yield f"{redone} table cells are scores that were recomputed, and {rest} could not be."
    yield f"{len(entries) - scores - quoted} other values are traced to their step" + (
        f", and {quoted} to a publication." if quoted else "."
    )
    yield from filter(None, [count_ties(stitched.document.ties)])
    claims = stitched.document.claims
    untrue = sum(not claim.is_true for claim in claims)
    yield f"{len(claims) - untrue} claims hold." + (
        f" {untrue} on generated data or untrained models do not, and are marked." if untrue else ""
    )
    *others, last = map(str.upper, suffixes)
    audited = " and the ".join(filter(None, [", the ".join(others), last]))
    yield f"{len(stitched.quotes)} quotations agree with the {audited}."
    for suffix in (suffix for suffix in FORMATS if suffix not in suffixes):
        fix = f"Use {render_command(results.run, suffix)}."
        if report_path(results.run, suffix).is_file():
            yield f"The {suffix.upper()} is out of date. {fix}"
        elif suffix in USUAL:
            yield f"The {suffix.upper()} is not rendered. {fix}"
    if snapshot := results.run.snapshot:
        commit = f", taken at commit {snapshot.commit[:10]}" if snapshot.commit else ""
        yield f"The results are those of the snapshot in results/{results.run.name}{commit}."
    if stored := [name for name, result in results.steps.items() if result.plan.step.executed]:
        yield f"The outputs of {first_few(stored)} are as stored, and are not reproduced."
    if accepted := [name for name, x in results.steps.items() if x.manifest.trace.accepted]:
        yield f"The results of {first_few(accepted)} were accepted in spite of changes."
    if marks := sorted({mark for result in results.steps.values() for mark in result.status}):
        yield f"Some values are marked {', '.join(marks)}."


def _sources(stitched: Stitched) -> dict[str, Stitched]:
    """Return, by suffix, what each file is made from.

    A manuscript counts only once it has been made.
    """
    run = stitched.results.run
    bare = read_rendered(run).without_ledger
    return {
        suffix: stitch(stitched.results, with_ledger=False) if suffix in bare else stitched
        for suffix in FORMATS
        if suffix in USUAL or report_path(run, suffix).is_file()
    }


def check_run(run: Run, release: bool = False) -> Results:
    results = read_results(run)
    stitched = stitch(results)
    sources = _sources(stitched)
    current = [suffix for suffix, source in sources.items() if _is_up_to_date(source, suffix)]
    suffixes = list(sources) if release or not current else current
    papers = listed_papers(run.project, may_lack=not release)
    found = verdicts(results, afresh=release)
    problems = [
        *_result_problems(results, found),
        *_stale_quotations(stitched),
        *stitched.document.faults,
        *(_template_problems(run.project.root) if release else ()),
        *(_release_problems(results) if release else ()),
        *(_unchecked_numbers(stitched) if release else ()),
        *(x for suffix in suffixes for x in _file_problems(sources[suffix], suffix, release)),
    ]
    problems = list(dict.fromkeys(problems or _export_problems(stitched)))
    if problems := [*problems, *paper_faults(results, papers)]:
        raise LedgerbookError(listing(f"The check of '{run.name}' failed:", problems, 40))
    summary = [*_summary(stitched, found, suffixes), *(paper_summary(results, x) for x in papers)]
    terminal.say(listing("Check passed:", summary, len(summary)))
    return results


def check_papers(run: Run, papers: Sequence[Paper], release: bool = False) -> None:
    """Check the results and those papers, and none of the report's own files."""
    results = read_results(run)
    watch_papers(run, papers)
    problems = [
        *_result_problems(results, verdicts(results, afresh=release)),
        *(_release_problems(results) if release else ()),
        *paper_faults(results, papers),
    ]
    if problems:
        title = f"The check of '{run.name}' failed. Faults: {len(problems):,}"
        raise LedgerbookError(listing(title, problems, len(problems)))
    summary = [*(paper_summary(results, x) for x in papers), *filter(None, [last_word(results)])]
    terminal.say(listing("Check passed:", summary, len(summary)))
