"""The `run` command: executes what is stale, and says why."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace

from ledgerbook import terminal
from ledgerbook.errors import first_few
from ledgerbook.inputs import datasets
from ledgerbook.project.records import GENERATED, Manifest
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.downloads import prepare, wanted_data, wanted_models
from ledgerbook.runner.plan import Plan, lost_work, plan_step
from ledgerbook.runner.preflight import require_runnable
from ledgerbook.runner.schedule import Schedule
from ledgerbook.store.progress import duration


def _for_running(run: Run, plan: Plan, forced: Set[str]) -> Plan:
    """With the reasons to run that leave the step's values as good as they were."""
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
        reasons.append("forced")
    return replace(plan, reasons=reasons)


def _forecast(run: Run, plan: Plan, waits: list[str]) -> tuple[str, str]:
    """What a run would do with the step, and why. `waits` are its needs that might run first."""
    absent = [*(f"the {name} data" for name in wanted_data(run, plan)), *wanted_models(run, plan)]
    wanted = [] if datasets.offline() else absent
    if plan.loses_real_results:
        return "cannot run", "generated data would replace its real results"
    if plan.reasons and not (wanted or plan.can_run):
        return "cannot run", f"{'; '.join(plan.reasons)}. {plan.missing_requirement}"
    if plan.reasons:
        return "would run", "; ".join(plan.reasons)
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
    fates: dict[str, str] = {}
    redone = []
    width = max(len(step.name) for step in steps)
    for step in steps:
        waits = [need for need in step.needs if fates[need] in ("would run", "may run")]
        plan = _for_running(run, plan_step(run, step), forced)
        fate, why = _forecast(run, plan, waits)
        fates[step.name] = fate
        if plan.manifest and fate in ("would run", "may run"):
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


def run_steps(
    run: Run,
    steps: Sequence[StepSpec],
    jobs: int | None = None,
    scheduler: str | None = None,
    forced: Set[str] = frozenset(),
) -> None:
    """The caller holds the run's lock. The steps named in `forced` run even if they are fresh."""
    with run.commit_lock():
        for path in (path for name in forced for path in run.set_aside_damaged(name)):
            terminal.warn(f"What could not be read was moved to {path}.")
        planned = prepare(run, steps, forced)
    run.remember()
    data = [digest for plan in planned.values() for digest in plan.recipe.data.values()]
    if run.profile.data == "generated" and GENERATED in data:
        terminal.say(
            "This profile uses generated data: its numbers only show the pipeline working."
        )
    due = [x for x in steps if x.name in forced or _has_new_code(run, x)]
    require_runnable([x for x in due if x.name not in planned or planned[x.name].can_run])

    def judge(step: StepSpec) -> Plan:
        is_known = step.name in planned and not schedule.executed
        return _for_running(run, planned[step.name] if is_known else plan_step(run, step), forced)

    with run.staging_folder() as folder, terminal.Board() as board:
        schedule = Schedule(run, steps, judge, jobs, scheduler, folder, board)
        schedule.carry_out()
    fresh = len(steps) - schedule.executed - schedule.kept
    stale = f", {schedule.kept} stale" if schedule.kept else ""
    terminal.say(f"Run '{run.name}': {schedule.executed} executed, {fresh} fresh{stale}.")
