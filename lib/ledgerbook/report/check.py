"""The `check` command."""

from collections import Counter
from collections.abc import Iterator

from ledgerbook import terminal
from ledgerbook.errors import LedgerbookError, listing
from ledgerbook.files import file_digest
from ledgerbook.project.runs import Run
from ledgerbook.report.audit import audit
from ledgerbook.report.entries import ledger_faults
from ledgerbook.report.render import FORMATS, rendered, report_path
from ledgerbook.report.stitch import Stitched, stitch
from ledgerbook.runner.results import Results, read_results


def _step_problems(results: Results) -> Iterator[str]:
    run = results.run
    for name, result in results.steps.items():
        # A step that cannot run here stays marked stale, which only a release refuses.
        if result.plan.reasons and not result.plan.missing_requirement:
            yield f"{name} is stale: {'; '.join(result.plan.reasons)}. Use {run.command('run')}."
    for name in run.project.steps:
        if name not in results.steps and run.failed_copy(name).exists():
            yield f"{name} failed when it last ran. Mend it, and use {run.command('run')}."


def _release_problems(results: Results) -> Iterator[str]:
    run = results.run
    for study in results.studies():
        if missing := results.missing(study):
            yield f"{study} lacks {', '.join(missing)}. Use {run.command('run')}."
    for mark, count in Counter(
        m for entry in results.ledger.values() for m in entry.status
    ).items():
        if mark != "quoted":
            yield f"{count} values are {mark}. A release needs fresh, whole runs on real data."


def _file_problems(stitched: Stitched, suffix: str) -> Iterator[str]:
    run = stitched.results.run
    path = report_path(run, suffix)
    fix = f"Use {run.command('render')}."
    record = rendered(path)
    if not path.is_file():
        yield f"{path.name} has not been rendered. {fix}"
    elif record.sources.get(path.name) != stitched.digest:
        yield f"{path.name} is older than the prose or the results. {fix}"
    else:
        if record.files.get(path.name) != file_digest(path):
            yield f"{path.name} was changed after it was rendered. {fix}"
        yield from audit(path, stitched)


def _export_problems(stitched: Stitched) -> Iterator[str]:
    run = stitched.results.run
    for name, text in stitched.exports.items():
        path = report_path(run, "html").parent / name
        if not path.is_file() or path.read_bytes() != text.encode():
            yield f"{name} is missing or differs from the results. Use {run.command('render')}."


def check_run(run: Run, release: bool = False) -> None:
    results = read_results(run)
    stitched = stitch(results)
    present = [suffix for suffix in FORMATS if report_path(run, suffix).is_file()]
    suffixes = list(FORMATS) if release or not present else present
    problems = [
        *_step_problems(results),
        *ledger_faults(results),
        *stitched.document.faults,
        *(_release_problems(results) if release else ()),
        *(problem for suffix in suffixes for problem in _file_problems(stitched, suffix)),
    ]
    if problems := list(dict.fromkeys(problems or _export_problems(stitched))):
        raise LedgerbookError(listing(f"The check of '{run.name}' failed:", problems, 40))
    entries = results.ledger.values()
    claims = stitched.document.claims
    scores = sum(bool(x.metric) for x in entries)
    quoted = sum(bool(x.source) for x in entries)
    untrue = sum(not claim.is_true for claim in claims)
    marks = sorted({mark for result in results.steps.values() for mark in result.status})
    audited = " and the ".join(map(str.upper, suffixes))
    lines = [
        f"{scores} scores equal their recomputation from stored predictions.",
        f"{len(entries) - scores - quoted} other values are traced to their step"
        + (f", and {quoted} to a publication." if quoted else "."),
        f"{len(claims) - untrue} claims hold."
        + (f" {untrue} on generated data do not, and are marked." if untrue else ""),
        f"{len(stitched.quotes)} quotations agree with the {audited}.",
        *([f"Some values are marked {', '.join(marks)}."] if marks else []),
    ]
    terminal.say(listing("Check passed:", lines))
