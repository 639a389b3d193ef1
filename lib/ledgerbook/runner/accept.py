"""The `accept` command, which declares a stale step's results valid for today's inputs."""

import ast
import sys
from collections.abc import Sequence

from ledgerbook import terminal
from ledgerbook.errors import InputError, first_few
from ledgerbook.files import write_record
from ledgerbook.project.fingerprints import code_digest, parse, tree_digest
from ledgerbook.project.library import LibraryCode
from ledgerbook.project.observing import ABSENT, UNSETTLED
from ledgerbook.project.records import MANIFEST, Manifest, Trace
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.handoffs import handoffs_of
from ledgerbook.runner.plan import FORCED, CellEdit, Plan, plan_step
from ledgerbook.runner.reads import places_of
from ledgerbook.store.aliases import Acceptance
from ledgerbook.store.entries import MERGED
from ledgerbook.tracking import assuming, variables
from ledgerbook.tracking.changes import as_of_today
from ledgerbook.tracking.scope import Names, Scope

UNOBSERVED = "it ran under a release that saw only some of its reads"


def _statements(step: StepSpec) -> dict[str, list[tuple[str, int]]]:
    """Return, by cell id, the digest and the last line of each statement."""
    found = {}
    for cell in (x for x in step.notebook.cells if x.id in step.code()):
        tree = parse(cell.source.lstrip("\n"))
        nodes: list[ast.stmt] = (
            tree.body if tree and not cell.code.lstrip().startswith("%%") else []
        )
        lines = [(tree_digest(node), node.end_lineno or 0) for node in nodes]
        found[cell.id] = lines or [(code_digest(cell.source), sys.maxsize)]
    return found


def vouched_lines(plan: Plan) -> dict[str, int]:
    """Return, by cell id, the last line up to which the step would do just what was accepted.

    The jobs that it asks for until then are the accepted ones, though their keys may be new.
    """
    accepted = plan.manifest and plan.manifest.accepted_code
    if not accepted or not all(x is FORCED or isinstance(x, CellEdit) for x in plan.reasons):
        return {}
    vouched: dict[str, int] = {}
    cells = zip(_statements(plan.step).items(), accepted.values(), strict=False)
    for (cell, statements), digests in cells:
        for (digest, line), before in zip(statements, digests, strict=False):
            if digest != before:
                return vouched
            vouched[cell] = line
        if len(statements) != len(digests):
            break
    return vouched


def _trace_of_today(run: Run, step: StepSpec, old: Trace) -> Trace:
    root = step.root
    trace = old.model_copy(deep=True)
    # The name of a declared input that changed stands here only to make the step stale.
    trace.reads = {k: x for k, x in old.reads.items() if x != UNSETTLED or (root / k).exists()}
    if not old.is_fully_observed:
        names = Names(Scope(root))
        trace.assumed_under = sorted(
            assuming.places_to_assume(names, places_of(run, step, names), ())
        )
        trace.variables = dict.fromkeys(variables.named_in(step.sources()), "")
        trace.is_fully_observed = True
    today = as_of_today(root, trace)
    if run.is_merged(step.name):  # What this machine never had stays as it was.
        today.reads |= {k: trace.reads[k] for k, x in today.reads.items() if x == ABSENT}
        today.written = trace.written
    trace = trace.model_copy(update=dict(today))
    for source, files in trace.inputs.items():
        manifest = run.manifest(source)
        files |= {name: manifest.files.get(name, ABSENT) if manifest else ABSENT for name in files}
    if trace.needs is not None:
        trace.needs = sorted(need.name for need in run.project.with_needs([step.name])[:-1])
    trace.docstrings = trace.docstrings and step.docstring_digest()
    trace.tolerated = {}
    trace.library = LibraryCode.of(trace.library.modules)
    return trace


def _require_acceptable(run: Run, plan: Plan) -> Manifest:
    name, again = plan.step.name, run.command(f"run {plan.step.name}")
    if plan.manifest is None:
        raise InputError(f"{name} has no results to accept. Use {again}.")
    if plan.damaged:
        raise InputError(f"The stored {first_few(plan.damaged)} of {name} is damaged. Use {again}.")
    if plan.manifest.recipe.status != plan.recipe.status:
        then, now = (", ".join(x.status) or "complete" for x in (plan.manifest.recipe, plan.recipe))
        raise InputError(
            f"The results of {name} are {then}, and cannot pass for {now}. Use {again}."
        )
    if plan.faults:
        raise InputError(f"{name} cannot be accepted, as {plan.faults[0]}.")
    return plan.manifest


def _accept_step(run: Run, plan: Plan, old: Manifest, why: str) -> None:
    step = plan.step
    changes = [*map(str, plan.reasons), *([] if old.trace.is_fully_observed else [UNOBSERVED])]
    if not changes:
        terminal.say(f"{step.name} has no changes of its own to accept.")
        return
    trace = _trace_of_today(run, step, old.trace)
    trace.accepted.append(Acceptance(changes=changes, why=why))
    code = {cell: [digest for digest, _ in each] for cell, each in _statements(step).items()}
    manifest = old.model_copy(update={"recipe": plan.recipe, "trace": trace, "accepted_code": code})
    if run.is_merged(step.name):
        (run.folder / step.name / MERGED).touch()
    write_record(run.folder / step.name / MANIFEST, manifest)
    run.project.handoffs_seen.clear()
    if journal := run.journal(step.name):
        today = journal.model_copy(update={"recipe": plan.recipe})
        write_record(run.journal_file(step.name), today)
    terminal.say(f"Accepted {step.name}: {'; '.join(changes)}.", "green")
    if plan.reasons and trace.stored and not trace.calls:
        terminal.warn(
            f"An earlier release did not record which job of {step.name} each fit is. So when it "
            "next runs, a job whose own inputs have changed is done again."
        )


def accept(run: Run, targets: Sequence[str], why: str) -> None:
    if not (why := " ".join(why.split())):
        raise InputError("Say with --why why the results still hold. The report prints that.")
    run.require_results()
    with run.exclusive("running"), run.commit_lock():
        ordered = handoffs_of(run).in_order(run.project.with_needs(targets))
        steps = [step for step in ordered if any(map(step.is_named, targets))]
        for step in steps:
            _require_acceptable(run, plan_step(run, step))
        for step in steps:
            plan = plan_step(run, step)
            _accept_step(run, plan, _require_acceptable(run, plan), why)
        if stale := [step.name for step in ordered if plan_step(run, step).reasons]:
            terminal.warn(f"{first_few(stale)} is still stale. Run it, or accept it too.")
