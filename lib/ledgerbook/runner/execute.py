"""The `run` command: executes what is stale, in order, and says why."""

from collections import Counter
from collections.abc import Sequence

from ledgerbook import datasets, terminal
from ledgerbook.errors import UnavailableError
from ledgerbook.progress import duration
from ledgerbook.project import StepSpec
from ledgerbook.runner.plan import Plan, plan_step
from ledgerbook.runner.supplies import prepare, wanted_data, wanted_models
from ledgerbook.runs import Run


def _forecast(run: Run, plan: Plan, waits: list[str]) -> tuple[str, str]:
    """What a run would do with the step, and why. `waits` are its needs that might run first."""
    absent = [*(f"the {name} data" for name in wanted_data(run, plan)), *wanted_models(run, plan)]
    wanted = [] if datasets.offline() else absent
    if plan.loses_real_results:
        return "cannot run", "generated data would replace its real results"
    if plan.reasons and plan.obstacle and not (wanted or plan.replays):
        return "cannot run", f"{'; '.join(plan.reasons)}. {plan.obstacle}"
    if plan.reasons:
        return "would run", "; ".join(plan.reasons)
    if wanted:
        return "may run", f"if {' and '.join(wanted)} can be downloaded"
    if waits:
        return "may run", f"if what it takes from {' or '.join(waits)} changes"
    return "fresh", ""


def dry_run(run: Run, steps: Sequence[StepSpec]) -> None:
    fates: dict[str, str] = {}
    width = max(len(step.name) for step in steps)
    for step in steps:
        waits = [need for need in step.needs if fates[need] in ("would run", "may run")]
        fate, why = _forecast(run, plan_step(run, step), waits)
        fates[step.name] = fate
        line = f"{step.name:{width}}  {fate:12}{why}".rstrip()
        terminal.say(line, "dim" if fate == "fresh" else None)
    counts = Counter(fates.values())
    terminal.say(
        f"{counts['would run']} of {len(steps)} steps would run, and {counts['may run']} may."
    )


def run_steps(run: Run, steps: Sequence[StepSpec], jobs: int | None, scheduler: str | None) -> None:
    """The caller holds the run's lock."""
    with run.steady():
        planned = prepare(run, steps)
    run.remember()
    if run.profile.data == "generated" and any(step.data for step in steps):
        terminal.say(
            "This profile uses generated data: its numbers only show the pipeline working."
        )
    executed = kept = 0
    for number, step in enumerate(steps, start=1):
        # Judged only now, since a step that ran again often hands on the same files as before.
        plan = plan_step(run, step) if executed or step.name not in planned else planned[step.name]
        if not plan.reasons:
            continue
        try:
            if plan.obstacle and not plan.replays:
                raise UnavailableError(plan.obstacle)
            from ledgerbook.runner.kernel import execute  # slow to import, and seldom needed

            terminal.say(f"[{number}/{len(steps)}] {step.name}: {'; '.join(plan.reasons)}", "bold")
            with run.drafting() as draft:
                manifest = execute(run, plan, jobs, scheduler, draft)
        except UnavailableError as error:
            if not plan.manifest:
                raise
            terminal.warn(f"{step.name} keeps its old results, marked stale. {error}")
            kept += 1
            continue
        except KeyboardInterrupt:
            terminal.warn(
                f"Stopped in {step.name}. Finished steps and fits are kept for next time."
            )
            raise
        terminal.say(f"    done in {duration(manifest.seconds)}")
        executed += 1
    stale = f", {kept} stale" if kept else ""
    terminal.say(
        f"Run '{run.name}': {executed} executed, {len(steps) - executed - kept} fresh{stale}."
    )
