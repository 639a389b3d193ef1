"""Goes through a command's steps again until no file that they hand on leaves one stale."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ledgerbook import terminal
from ledgerbook.errors import InputError, LedgerbookError, LongWorkError, listing
from ledgerbook.project.observing import UNSETTLED
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.handoffs import handoffs_of
from ledgerbook.runner.long_work import LONG_SECONDS, Consent
from ledgerbook.runner.plan import Plan
from ledgerbook.runner.schedule import Outcome, Schedule, as_one
from ledgerbook.tracking.changes import changes_since

# A pass learns which files the steps hand on, and the next runs them in that order. This many may
# do nothing but run steps again, as they must where a new input makes a step read other files.
_MOST_PASSES = 4


def _ask_early(
    run: Run, steps: Sequence[StepSpec], judge: Callable[[StepSpec], Plan], consent: Consent
) -> None:
    """Ask what can be foreseen before the first step starts, while the user is still there."""
    for step in steps:
        manifest = run.manifest(step.name)
        if manifest and manifest.seconds > LONG_SECONDS:
            plan = judge(step)
            if plan.reasons and plan.can_run:
                consent.require_for_cells(plan, terminal.ask)


def _retry_failures(run: Run, steps: Sequence[StepSpec], outcome: Outcome) -> set[str]:
    """Release the failed steps that may now succeed, and raise the failures if there is none.

    Those of adopted notebooks wait until the other steps have settled.

    Returns:
        The steps that write what those lacked, and have not had their turn.
    """
    handoffs = handoffs_of(run)
    tried = {step.name for step in steps if not run.is_merged(step.name)}
    tried |= outcome.executed | outcome.kept | outcome.postponed.keys()
    writers: set[str] = set()
    outcome.retried = {}
    for name, (error, attempt) in list(outcome.postponed.items()):
        files = handoffs.writers.keys() & attempt.reads.keys()
        untried = {x for file in files for x in handoffs.writers[file]} - tried
        writers |= untried
        inputs = ((run.manifest(x), names) for x, names in attempt.inputs.items())
        has_new_inputs = any(x and not names.items() <= x.files.items() for x, names in inputs)
        has_news = has_new_inputs or changes_since(run.project.root, attempt)
        if isinstance(error, LongWorkError) or untried or (has_news and outcome.has_advanced):
            outcome.retried[name] = outcome.postponed.pop(name)[0]
    if not (outcome.retried or all(run.project.steps[x].adopted for x in outcome.postponed)):
        raise as_one([error for error, _ in outcome.postponed.values()])
    return writers


def held_up(run: Run, steps: Sequence[StepSpec], outcome: Outcome) -> set[str]:
    """Return the steps that have failed, and those that depend on one."""
    failed, upstream = outcome.postponed.keys(), handoffs_of(run).upstream
    return {x.name for x in steps if failed and failed & {x.name, *upstream(x.name)}}


def _unsettled(
    run: Run, steps: Sequence[StepSpec], judge: Callable[[StepSpec], Plan], outcome: Outcome
) -> list[str]:
    """Return a line for each step that needs another pass."""
    if outcome.retried:
        return [f"{name}: {error}" for name, error in outcome.retried.items()]
    if not (outcome.executed and outcome.has_handed_on):
        return []
    left = outcome.kept | outcome.disturbed | held_up(run, steps, outcome)
    names = [step.name for step in steps if step.name not in left]
    plans = [plan for name in names if (plan := judge(run.project.steps[name])).reasons]
    traces = handoffs_of(run).traces
    # Steps that ran at once may have been mistaken for writers of one file.
    has_clash = any(UNSETTLED in traces[x].reads.values() for x in names if x in traces)
    if not has_clash and outcome.executed.issuperset(plan.step.name for plan in plans):
        _require_no_faults(run, steps)
    return [f"{plan.step.name}: {'; '.join(plan.reasons)}" for plan in plans]


def _require_no_faults(run: Run, steps: Sequence[StepSpec]) -> None:
    faults = handoffs_of(run).faults
    if lines := [f"{x.name}: {fault}." for x in steps for fault in faults.get(x.name, ())]:
        raise InputError(listing("No order of the steps gives these a sound result:", lines))


def run_until_settled(
    run: Run,
    steps: Sequence[StepSpec],
    plan_of: Callable[[StepSpec, Outcome], Plan],
    jobs: int | None,
    scheduler: str | None,
    consent: Consent,
) -> tuple[Sequence[StepSpec], Outcome]:
    """Return the steps, with any that they turned out to depend on, and what became of them."""
    outcome = Outcome()
    # Merged steps whose files a step here has looked for.
    awaited: set[str] = set()

    def judge(step: StepSpec) -> Plan:
        plan = plan_of(step, outcome)
        if step.name in awaited - outcome.executed:
            plan = replace(
                plan, reasons=[*plan.reasons, "a step here reads a file that it wrote elsewhere"]
            )
        return plan

    _ask_early(run, steps, judge, consent)
    passes_left = _MOST_PASSES
    while True:
        n_executed = len(outcome.executed)
        with run.staging_folder() as folder, terminal.Board() as board:
            schedule = Schedule(run, steps, judge, jobs, scheduler, folder, board, consent, outcome)
            schedule.carry_out()
        writers = _retry_failures(run, steps, outcome)
        awaited.update(name for name in writers if run.is_merged(name))
        steps = handoffs_of(run).in_order([*steps, *(run.project.steps[x] for x in writers)])
        if not (unsettled := _unsettled(run, steps, judge, outcome)):
            break
        if len(outcome.executed) == n_executed:
            passes_left -= 1
        if not passes_left:
            problem = listing("These steps keep changing each other's inputs:", unsettled)
            raise LedgerbookError(f"{problem}\nHave each write its own files, with `step.output`.")
    _require_no_faults(run, steps)
    return steps, outcome
