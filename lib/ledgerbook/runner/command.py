"""The `run` command: executes what is stale, and says why."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace

from ledgerbook import terminal
from ledgerbook.errors import AdoptedStepsError, first_few
from ledgerbook.inputs import datasets
from ledgerbook.project import migrate
from ledgerbook.project.records import GENERATED, Manifest
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.accept import UNOBSERVED
from ledgerbook.runner.downloads import prepare, wanted_data, wanted_models
from ledgerbook.runner.handoffs import handoffs_of
from ledgerbook.runner.long_work import Consent
from ledgerbook.runner.passes import held_up, run_until_settled
from ledgerbook.runner.plan import FORCED, Plan, lost_work, plan_step
from ledgerbook.runner.preflight import require_runnable
from ledgerbook.runner.schedule import Outcome
from ledgerbook.store.progress import duration
from ledgerbook.tracking import packages

_DUE = ("would run", "may run")


def _is_due_to_be_observed(plan: Plan) -> bool:
    is_observed = plan.manifest is None or plan.manifest.trace.is_fully_observed
    return not (is_observed or plan.missing_requirement)


def _for_running(run: Run, plan: Plan, forced: Set[str]) -> Plan:
    """Return the plan with the reasons to run that leave the step's values as good as they were."""
    name = plan.step.name
    reasons = list(plan.reasons)
    if lost := lost_work(run, name):
        loss = f"its stored {first_few(lost)} is damaged or missing"
        if plan.missing_requirement:
            # Run from what is left, it would give up whole results for partial ones.
            terminal.warn(f"{name}: {loss}, and cannot be made here. Merge its archive again.")
            return replace(plan, reasons=reasons, runs_from_cache=False)
        reasons.append(loss)
    if name in forced and not reasons:
        reasons.append(FORCED)
    if _is_due_to_be_observed(plan) and not (reasons or run.trains_nothing):
        reasons.append(UNOBSERVED)
    return replace(plan, reasons=reasons)


def _forecast(run: Run, plan: Plan, waits: list[str]) -> tuple[str, str]:
    """Return what a run would do with the step, and why.

    `waits` are its needs that might run first.
    """
    absent = [*(f"the {name} data" for name in wanted_data(run, plan)), *wanted_models(run, plan)]
    wanted = [] if datasets.offline() else absent
    if plan.loses_real_results:
        return "cannot run", "generated data would replace its real results"
    if plan.reasons and not (wanted or plan.can_run):
        return "cannot run", f"{'; '.join(plan.reasons)}. {plan.missing_requirement}"
    if plan.reasons:
        return "would run", "; ".join(plan.reasons)
    if plan.faults:
        return "cannot run", "; ".join(plan.faults)
    if wanted:
        return "may run", f"if {' and '.join(wanted)} can be downloaded"
    if waits:
        return "may run", f"if what it takes from {' or '.join(waits)} changes"
    return "fresh", ""


def _last_time(manifests: Sequence[Manifest]) -> str:
    text = f"took {duration(sum(manifest.seconds for manifest in manifests))} last time"
    if stored := sum(manifest.trace.stored_seconds for manifest in manifests):
        text += f", with stored work that took {duration(stored)} to make"
    return text


def dry_run(run: Run, steps: Sequence[StepSpec], forced: Set[str]) -> None:
    migrate.require_upgraded(run.project)
    fates: dict[str, str] = {}
    redone = []
    handoffs = handoffs_of(run)
    steps = handoffs.in_order(steps)
    width = max(len(step.name) for step in steps)
    for step in steps:
        waits = [x for x in fates if x in handoffs.before[step.name] and fates[x] in _DUE]
        plan = _for_running(run, plan_step(run, step), forced)
        fate, why = _forecast(run, plan, waits)
        fates[step.name] = fate
        if plan.manifest and fate in _DUE:
            why += f" ({_last_time([plan.manifest])})"
        if plan.manifest and fate == "would run":
            redone.append(plan.manifest)
        line = f"{step.name:{width}}  {fate:12}{why}".rstrip()
        terminal.say(line, "dim" if fate == "fresh" else None)
    counts = Counter(fates.values())
    terminal.say(
        f"{counts['would run']} of {len(steps)} steps would run, and {counts['may run']} may."
    )
    if redone:
        terminal.say(f"What would run again {_last_time(redone)}.")
    if any(manifest.trace.stored_seconds for manifest in redone):
        terminal.say("Stored work is made again only where its own code or inputs have changed.")


def _has_new_code(run: Run, step: StepSpec) -> bool:
    manifest = run.manifest(step.name)
    return manifest is None or manifest.recipe.code != step.code()


def _name_other_versions(run: Run, steps: Sequence[StepSpec]) -> None:
    manifests = filter(None, (run.manifest(step.name) for step in steps))
    if others := packages.other_versions(x.trace.distributions for x in manifests):
        terminal.say(
            f"Some results were made with other versions: {first_few(others, 6)}. That is no "
            f"reason to run them again, but {run.command('reproduce')} shows whether it matters."
        )


def run_steps(
    run: Run,
    steps: Sequence[StepSpec],
    jobs: int | None = None,
    scheduler: str | None = None,
    forced: Set[str] = frozenset(),
    yes: bool = False,
) -> None:
    """Execute the stale ones among the steps, and among those whose files they read.

    The caller holds the run's lock. The steps named in `forced` run even if they are fresh. With
    `yes`, long work is repeated without a question.
    """
    migrate.require_upgraded(run.project)
    with run.commit_lock():
        for path in (path for name in forced for path in run.set_aside_damaged(name)):
            terminal.warn(f"What could not be read was moved to {path}.")
        steps = handoffs_of(run).in_order(steps)
        planned = prepare(run, steps, forced)
    run.remember()
    data = [digest for plan in planned.values() for digest in plan.recipe.data.values()]
    if run.profile.data == "generated" and GENERATED in data:
        terminal.say(
            "This profile uses generated data: its numbers only show the pipeline working."
        )
    # An adopted notebook is left to fail in its own chapter.
    due = [x for x in steps if not x.adopted and (x.name in forced or _has_new_code(run, x))]
    require_runnable([x for x in due if x.name not in planned or planned[x.name].can_run])

    def judge(step: StepSpec, outcome: Outcome) -> Plan:
        is_known = step.name in planned and not (outcome.executed or outcome.retried)
        plan = planned[step.name] if is_known else plan_step(run, step)
        return _for_running(run, plan, forced - outcome.executed)

    steps, outcome = run_until_settled(run, steps, judge, jobs, scheduler, Consent(run, yes))
    undone = held_up(run, steps, outcome)
    fresh = len({step.name for step in steps} - outcome.executed - outcome.kept - undone)
    counts = {
        "stale": outcome.kept,
        "failed": outcome.postponed.keys(),
        "held up by that": undone - outcome.postponed.keys(),
    }
    others = "".join(f", {len(names)} {fate}" for fate, names in counts.items() if names)
    _name_other_versions(run, steps)
    terminal.say(f"Run '{run.name}': {len(outcome.executed)} executed, {fresh} fresh{others}.")
    if outcome.postponed:
        raise AdoptedStepsError("\n".join(str(error) for error, _ in outcome.postponed.values()))
