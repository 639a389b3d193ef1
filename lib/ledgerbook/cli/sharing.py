"""The commands that move results between machines, and clear the store."""

from pathlib import Path
from typing import Annotated

import typer

from ledgerbook.cli.options import (
    Competitions,
    Datasets,
    Folds,
    Gpu,
    Models,
    Packages,
    Profile,
    RunName,
    Submit,
    Targets,
    Trial,
    sources_given,
)
from ledgerbook.errors import InputError
from ledgerbook.project import migrate
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project
from ledgerbook.runner.overrides import name_overrides, settle_overrides
from ledgerbook.runner.preflight import warn_of_unused


def snapshot(profile: Profile = None, name: RunName = None) -> None:
    """Write results/RUN, from which a clone can render and check with no data."""
    from ledgerbook.share.snapshot.write import write_snapshot

    write_snapshot(open_run(Project(), profile, name))


def pack(
    targets: Targets = None,
    profile: Profile = None,
    name: RunName = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default, RUN.ledgerbook.")
    ] = None,
) -> None:
    """Write a run's finished steps, stored fits and folds, and checkpoints as one archive."""
    from ledgerbook.share.archive import SUFFIX
    from ledgerbook.share.pack import pack

    run = open_run(Project(), profile, name)
    pack(run, run.project.with_needs(targets or ()), output or Path(run.name + SUFFIX))


def merge(
    archives: Annotated[list[Path], typer.Argument(metavar="ARCHIVE...")],
    profile: Profile = None,
    name: Annotated[
        str | None, typer.Option("--run", metavar="NAME", help="By default, the first archive's.")
    ] = None,
    keep_first: Annotated[
        bool, typer.Option("--keep-first", help="Of conflicting duplicates, keep the first.")
    ] = False,
) -> None:
    """Add archives to a run, if they agree with it and with each other."""
    from ledgerbook.share.merge import merge, say_what_is_next

    say_what_is_next(merge(Project(), archives, profile, name, keep_first))


def kaggle(
    targets: Targets = None,
    kernel: Annotated[
        str | None, typer.Option(metavar="USER/NAME", help="The notebook to be made.")
    ] = None,
    profile: Annotated[
        str | None, typer.Option("--profile", "-p", metavar="NAME|FILE", help="By default, full.")
    ] = None,
    name: RunName = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a parameter.")
    ] = None,
    folds: Folds = None,
    resume: Annotated[
        list[str] | None, typer.Option(metavar="USER/NAME", help="Attach an earlier output.")
    ] = None,
    budget: Annotated[str, typer.Option("--time-budget", help="When to stop and pack.")] = "11h",
    gpu: Gpu = True,
    output: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, runs/_kaggle/NAME.")
    ] = None,
    trial: Trial = False,
    dataset: Datasets = None,
    model: Models = None,
    pip: Packages = None,
    competition: Competitions = None,
    submit: Submit = False,
) -> None:
    """Write a folder for `kaggle kernels push`, with today's notebooks, params and library."""
    from ledgerbook.kaggle.push_folder import Push, without_parts, write_kernel
    from ledgerbook.kaggle.submission_folder import write_submission

    migrate.require_upgraded(Project())
    if submit:
        unused = {"--set": assignments, "--folds": folds, "--trial": trial, "--pip": pip}
        unused |= {"--dataset": dataset, "--model": model, "--competition": competition}
        if flag := next(filter(unused.get, unused), None):
            raise InputError(f"A submission has only what it resumes. Leave {flag} out.")
        write_submission(Project(), targets or [], kernel, resume or [], gpu, output)
        return
    if kernel is None:
        raise InputError("Name the notebook that is to be made, with --kernel USER/NAME.")
    remembered = open_run(Project(), profile or (None if name else "full"), name)
    run = without_parts(remembered).with_assignments(assignments or ())
    run = run.with_parts(run.project.with_needs(targets or ()), folds)
    run = settle_overrides(run).laid_over(run)
    name_overrides(run)
    warn_of_unused(run, run.project.with_needs(targets or ()))
    given = sources_given(competition, dataset, model, pip)
    write_kernel(run, Push(kernel, targets or [], resume or [], given, budget, gpu, trial), output)


def prune(
    delete: Annotated[
        bool, typer.Option("--delete", help="Move it to the bin, and empty the last.")
    ] = False,
) -> None:
    """List the stored work that no run uses."""
    from ledgerbook.share.prune import prune

    prune(Project(), delete)
