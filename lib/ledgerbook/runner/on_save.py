"""What `preview --execute` executes: the stale steps that train nothing."""

from collections.abc import Sequence
from dataclasses import replace

from ledgerbook.errors import LedgerbookError, OutOfTimeError
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.budget import time_limit
from ledgerbook.runner.command import run_steps
from ledgerbook.runner.plan import Plan, plan_step
from ledgerbook.store.progress import duration

# Training that does not go through `step.cached` can be told only by the time that it takes.
MOST_SECONDS = 120


def _execute(run: Run, plan: Plan) -> None:
    name = plan.step.name
    before = plan.manifest
    if before and (seconds := before.seconds - before.trace.stored_seconds) > MOST_SECONDS:
        raise LedgerbookError(
            f"{name} was not executed, as its own cells took {duration(seconds)}."
        )
    try:
        with run.exclusive("running", waits=False), time_limit(MOST_SECONDS):
            run_steps(replace(run, trains_nothing=True), run.project.with_needs([name]))
    except OutOfTimeError:
        raise LedgerbookError(f"{name} was stopped after {duration(MOST_SECONDS)}.") from None


def execute_quick_steps(run: Run, steps: Sequence[StepSpec]) -> list[str]:
    """Each of the steps comes after those that it needs. Return why some are left as they were."""
    troubles = []
    left: set[str] = set()
    for step in steps:
        if left.intersection(step.needs):
            left.add(step.name)
        elif (plan := plan_step(run, step)).reasons:
            try:
                _execute(run, plan)
            except LedgerbookError as error:
                left.add(step.name)
                troubles.append(f"{error}\nTo execute it, use {run.command(f'run {step.name}')}.")
    return troubles
