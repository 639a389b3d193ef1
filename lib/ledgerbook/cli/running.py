"""The commands that execute steps."""

from dataclasses import dataclass
from typing import Annotated

import typer

from ledgerbook import terminal
from ledgerbook.cli.options import (
    Assignments,
    Competitions,
    Datasets,
    Folds,
    Gpu,
    Jobs,
    Models,
    On,
    Packages,
    Profile,
    Reset,
    RunName,
    Scheduler,
    Submit,
    Targets,
    TimeBudget,
    Trial,
    Yes,
    sources_given,
    to_read,
)
from ledgerbook.errors import AdoptedStepsError, InputError, LedgerbookError
from ledgerbook.project.runs import Run, open_run
from ledgerbook.project.suite import OnKaggle, Project, StepSpec
from ledgerbook.runner.budget import parse_budget, time_limit
from ledgerbook.runner.command import dry_run, run_steps
from ledgerbook.runner.overrides import name_overrides, settle_overrides
from ledgerbook.runner.preflight import warn_of_unused
from ledgerbook.staging import clear_leftovers


@dataclass(frozen=True)
class _Choice:
    """The options that say which steps of which run are meant."""

    project: Project
    targets: list[str]
    profile: str | None
    name: str | None
    assignments: list[str]
    folds: str | None
    reset: bool = False

    def open(self) -> Run:
        run = open_run(self.project, self.profile, self.name, self.assignments, self.reset)
        steps = run.project.with_needs(self.targets)
        run = run.with_parts(steps, self.folds)
        run.require_known_parts(steps)
        return run

    def named(self, steps: list[StepSpec]) -> list[str]:
        """Return those of the steps that the user named, and not their needs."""
        return [x.name for x in steps if not self.targets or any(map(x.is_named, self.targets))]


@dataclass(frozen=True)
class _Place:
    """The options that say where the work is done."""

    on: str | None
    scheduler: str | None
    given: OnKaggle
    gpu: bool
    trial: bool
    submit: bool

    def __post_init__(self) -> None:
        if self.on is None:
            flags = {"--no-gpu": not self.gpu, "--trial": self.trial, "--submit": self.submit}
            flags |= {f"--{kind.removesuffix('s')}": bool(names) for kind, names in self.given}
            if flag := next(filter(flags.get, flags), None):
                raise InputError(f"{flag} is for runs on Kaggle. Add --on kaggle, or leave it out.")
        elif self.on.lower() != "kaggle":
            raise InputError(f"--on takes kaggle, and not '{self.on}'. To run here, leave it out.")
        elif self.scheduler:
            raise InputError("Kaggle cannot reach a Dask cluster. Give --on or --scheduler.")


def _execute_on_kaggle(
    choice: _Choice,
    place: _Place,
    jobs: int | None,
    budget: str | None,
    dry: bool = False,
    force: bool = False,
    yes: bool = False,
) -> Run:
    from ledgerbook.kaggle.command import run_on_kaggle
    from ledgerbook.kaggle.ordering import Wishes

    run = choice.open()
    steps = run.project.with_needs(choice.targets)
    warn_of_unused(run, steps)
    run = settle_overrides(run, only_warns=dry).laid_over(run)
    name_overrides(run)
    clear_leftovers(run.project.root)
    wishes = Wishes(
        targets=choice.targets,
        given=place.given,
        budget=budget or "11h",
        gpu=place.gpu,
        trial=place.trial,
        submit=place.submit,
        forced=choice.named(steps) if force else [],
        jobs=jobs,
        yes=yes,
        dry=dry,
    )
    return run_on_kaggle(run, wishes)


def _execute(
    choice: _Choice,
    place: _Place,
    jobs: int | None,
    budget: str | None,
    dry: bool = False,
    force: bool = False,
    yes: bool = False,
) -> Run:
    if place.on:
        return _execute_on_kaggle(choice, place, jobs, budget, dry, force, yes)
    scheduler = place.scheduler
    with time_limit(None if budget is None else parse_budget(budget)):
        # This refuses a bad parameter before any folder is made or any lock is waited for.
        run = choice.open()
        steps = run.project.with_needs(choice.targets)
        warn_of_unused(run, steps)
        forced = set(choice.named(steps)) if force else set()
        settled = settle_overrides(run, only_warns=dry)
        if dry:
            name_overrides(run)
            with run.commit_lock():
                dry_run(run, steps, forced)
            return run
        if scheduler:
            from ledgerbook.store.cluster import check_cluster

            check_cluster(scheduler, run.project.store)
        clear_leftovers(run.project.root)
        with run.exclusive("running"):
            # Whoever held the lock may have changed what the run remembers.
            run = settled.laid_over(choice.open())
            name_overrides(run)
            run_steps(run, steps, jobs, scheduler, forced, yes)
    return run


def report(
    targets: Targets = None,
    profile: Profile = None,
    name: RunName = None,
    assignments: Assignments = None,
    jobs: Jobs = None,
    budget: TimeBudget = None,
    scheduler: Scheduler = None,
    folds: Folds = None,
    reset: Reset = False,
    yes: Yes = False,
    on: On = None,
    gpu: Gpu = True,
    trial: Trial = False,
    submit: Submit = False,
    dataset: Datasets = None,
    model: Models = None,
    competition: Competitions = None,
    pip: Packages = None,
) -> None:
    """Run, render and check, then print where the report is."""
    from ledgerbook.check.command import check_run
    from ledgerbook.report.paper.export import export_listed
    from ledgerbook.report.render import render_run, show_paths
    from ledgerbook.report.status import last_word

    choice = _Choice(Project(), targets or [], profile, name, assignments or [], folds, reset)
    place = _Place(
        on, scheduler, sources_given(competition, dataset, model, pip), gpu, trial, submit
    )
    try:
        run = _execute(choice, place, jobs, budget, yes=yes)
    except AdoptedStepsError as failure:
        try:
            show_paths(render_run(open_run(choice.project, name=choice.open().name)))
        except LedgerbookError as error:
            raise AdoptedStepsError(f"{failure}\n{error}") from None
        raise
    if trial:
        return
    export_listed(run)
    paths = render_run(run)
    results = check_run(run)
    show_paths(paths)
    if line := last_word(results):
        terminal.say(line, "bold yellow")


def run(
    targets: Targets = None,
    profile: Profile = None,
    name: RunName = None,
    assignments: Assignments = None,
    reset: Reset = False,
    dry: Annotated[bool, typer.Option("--dry-run", help="Only say what would run.")] = False,
    jobs: Jobs = None,
    budget: TimeBudget = None,
    scheduler: Scheduler = None,
    folds: Folds = None,
    force: Annotated[
        bool, typer.Option("--force", help="Execute the named steps anyway, on their stored fits.")
    ] = False,
    yes: Yes = False,
    on: On = None,
    gpu: Gpu = True,
    trial: Trial = False,
    submit: Submit = False,
    dataset: Datasets = None,
    model: Models = None,
    competition: Competitions = None,
    pip: Packages = None,
) -> None:
    """Execute the steps that are stale, and say why."""
    choice = _Choice(Project(), targets or [], profile, name, assignments or [], folds, reset)
    place = _Place(
        on, scheduler, sources_given(competition, dataset, model, pip), gpu, trial, submit
    )
    _execute(choice, place, jobs, budget, dry, force, yes)


def accept(
    targets: Annotated[list[str], typer.Argument(metavar="STEP...")],
    why: Annotated[str, typer.Option(metavar="TEXT", help="The reason. The report prints it.")],
    profile: Profile = None,
    name: RunName = None,
) -> None:
    """Declare a stale step's results, and the fits behind them, valid for today's inputs."""
    from ledgerbook.runner.accept import accept

    accept(open_run(Project(), profile, name), targets, why)


def reproduce(
    targets: Targets = None, profile: Profile = None, name: RunName = None, jobs: Jobs = None
) -> None:
    """Run a copy of the project from an empty store, and compare each value as printed."""
    from ledgerbook.runner.reproduce import reproduce

    reproduce(to_read(profile, name), targets or [], jobs)
