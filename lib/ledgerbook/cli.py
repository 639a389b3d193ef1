"""The command line. Commands import their work late, so that each starts quickly."""

import gc
import inspect
import json
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ledgerbook import importing, terminal
from ledgerbook.errors import InputError, first_few, suggest
from ledgerbook.project.helpers import predictor_of
from ledgerbook.project.runs import Run, open_results, open_run
from ledgerbook.project.suite import OnKaggle, Project
from ledgerbook.runner.budget import parse_budget, time_limit
from ledgerbook.runner.execute import dry_run, run_steps
from ledgerbook.runner.overrides import name_overrides, settle_overrides
from ledgerbook.runner.preflight import warn_of_unused
from ledgerbook.runner.results import read_results
from ledgerbook.staging import clear_leftovers

app = typer.Typer(
    help="Run notebooks, and render them as a report whose numbers come from a checked ledger.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

Profile = Annotated[
    str | None,
    typer.Option("--profile", "-p", metavar="NAME|FILE", help="smoke, laptop, full or a file."),
]
RunName = Annotated[
    str | None, typer.Option("--run", metavar="NAME", help="By default, the profile's name.")
]
Targets = Annotated[
    list[str] | None, typer.Argument(metavar="[STUDY|STEP]...", help="By default, all.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a parameter; the run remembers it."),
]
Jobs = Annotated[int | None, typer.Option(min=1, help="Steps and fits at once; one a core.")]
TimeBudget = Annotated[
    str | None,
    typer.Option("--time-budget", metavar="11h", help="Stop before then, with exit status 75."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Send fits and folds to this Dask cluster.")
]
Folds = Annotated[
    str | None, typer.Option(metavar="0-4", help="The parts to take on. A run remembers them.")
]
Reset = Annotated[bool, typer.Option("--reset", help="Forget earlier --set values.")]
Yes = Annotated[bool, typer.Option("--yes", help="Repeat long work without asking.")]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="Such as cp1250. By default, chardet decides.")
]
NoHeader = Annotated[
    bool, typer.Option("--no-header", help="The first row is data. Columns are numbered from 1.")
]


class Format(StrEnum):
    html = "html"
    pdf = "pdf"
    docx = "docx"
    latex = "latex"


def _to_read(profile: str | None, name: str | None) -> Run:
    run = open_results(Project(), profile, name)
    if hidden := run.only_in_snapshot():
        terminal.warn(
            f"runs/{run.name} lacks {first_few(hidden)}, which its snapshot has. To read the "
            "snapshot, move that folder away."
        )
    return run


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


def _execute(
    choice: _Choice,
    jobs: int | None,
    budget: str | None,
    scheduler: str | None,
    dry: bool = False,
    force: bool = False,
    yes: bool = False,
) -> Run:
    with time_limit(None if budget is None else parse_budget(budget)):
        # This refuses a bad parameter before any folder is made or any lock is waited for.
        run = choice.open()
        steps = run.project.with_needs(choice.targets)
        named = [x for x in steps if not choice.targets or any(map(x.is_named, choice.targets))]
        warn_of_unused(run, steps)
        forced = {step.name for step in named} if force else set()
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


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    data: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your labelled texts, for both text studies."),
    ] = None,
    text: Annotated[str | None, typer.Option(metavar="COLUMN", help="Holds the texts.")] = None,
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="Holds the labels.")] = None,
    test: Annotated[Path | None, typer.Option(metavar="FILE", help="The test rows.")] = None,
    split: Annotated[str | None, typer.Option(metavar="COLUMN", help="Says train or test.")] = None,
    group: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Rows that share it stay on one side.")
    ] = None,
    identifier: Annotated[
        str | None, typer.Option("--id", metavar="COLUMN", help="Names a row among the suspects.")
    ] = None,
    out_of_scope: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Texts that no class covers.")
    ] = None,
    encoding: Encoding = None,
    delimiter: Annotated[
        str | None, typer.Option(metavar="SIGN", help="Parts the columns. By default, a guess.")
    ] = None,
    no_header: NoHeader = False,
    studies: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="intents or topics. By default, both.")
    ] = None,
    show_texts: Annotated[
        bool, typer.Option("--show-texts", help="Let the report quote rows of your data.")
    ] = False,
    blank: Annotated[
        bool, typer.Option("--blank", help="For a paper of your own: only one small example.")
    ] = False,
) -> None:
    """Write a project that you can edit. Nothing is overwritten."""
    from ledgerbook.own.init import init
    from ledgerbook.own.trying import OwnData

    options: dict[str, Any] = {"text": text, "label": label, "split": split, "group": group}
    options |= {"identifier": identifier, "test": test, "out_of_scope": out_of_scope}
    options |= {"encoding": encoding, "delimiter": "\t" if delimiter == "\\t" else delimiter}
    if (any(options.values()) or no_header or studies or show_texts) and not data:
        raise InputError("These options describe your data. Name its file with --data.")
    if blank and data:
        raise InputError("--data sets up the two text studies, which --blank leaves out. Give one.")
    own = (
        OwnData(file=data, header=not no_header, show_texts=show_texts, **options) if data else None
    )
    init(folder, own, blank, [name.strip() for name in ",".join(studies or ()).split(",") if name])


@app.command()
def add(
    notebook: Annotated[Path, typer.Argument(help="As Colab, Kaggle or Jupyter saves it.")],
    name: Annotated[str, typer.Option("--as", metavar="STUDY.STEP", help="The step to make.")],
    needs: Annotated[
        list[str] | None, typer.Option(metavar="STEP", help="A step whose results it reads.")
    ] = None,
    executed: Annotated[
        bool, typer.Option("--executed", help="Show its stored outputs, and never run it.")
    ] = False,
) -> None:
    """Copy a notebook into the project, and make it a step."""
    from ledgerbook.own.adding import add

    add(Project(), notebook, name, needs or [], executed)


@app.command()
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
) -> None:
    """Run, render and check, then print where the report is."""
    from ledgerbook.report.checking.check import check_run
    from ledgerbook.report.render import render_run, show_paths
    from ledgerbook.report.status import last_word

    choice = _Choice(Project(), targets or [], profile, name, assignments or [], folds, reset)
    run = _execute(choice, jobs, budget, scheduler, yes=yes)
    paths = render_run(run)
    results = check_run(run)
    show_paths(paths)
    if line := last_word(results):
        terminal.say(line, "bold yellow")


@app.command()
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
) -> None:
    """Execute the steps that are stale, and say why."""
    choice = _Choice(Project(), targets or [], profile, name, assignments or [], folds, reset)
    _execute(choice, jobs, budget, scheduler, dry, force, yes)


@app.command()
def accept(
    targets: Annotated[list[str], typer.Argument(metavar="STEP...")],
    why: Annotated[str, typer.Option(metavar="TEXT", help="The reason. The report prints it.")],
    profile: Profile = None,
    name: RunName = None,
) -> None:
    """Declare a stale step's results, and the fits behind them, valid for today's inputs."""
    from ledgerbook.runner.accepting import accept

    accept(open_run(Project(), profile, name), targets, why)


@app.command()
def reproduce(
    targets: Targets = None, profile: Profile = None, name: RunName = None, jobs: Jobs = None
) -> None:
    """Run a copy of the project from an empty store, and compare each value as printed."""
    from ledgerbook.runner.reproducing import reproduce

    reproduce(_to_read(profile, name), targets or [], jobs)


@app.command()
def render(
    profile: Profile = None,
    name: RunName = None,
    to: Annotated[Format | None, typer.Option(help="By default, html and pdf.")] = None,
    ledger: Annotated[bool, typer.Option(help="Whether docx and latex have the ledger.")] = True,
) -> None:
    """Build the report from today's prose and the stored results."""
    from ledgerbook.report.render import render_run, show_paths

    if not ledger and to not in (Format.docx, Format.latex):
        raise InputError(
            "--no-ledger goes with --to docx or --to latex. To leave the ledger out of every "
            "format, take ledger.md out of params/suite.yml."
        )
    suffix = "tex" if to is Format.latex else to.value if to else None
    show_paths(render_run(_to_read(profile, name), suffix, ledger))


@app.command()
def check(
    profile: Profile = None,
    name: RunName = None,
    release: Annotated[
        bool,
        typer.Option("--release", help="Also refuse generated, reduced, partial or stale values."),
    ] = False,
) -> None:
    """Audit the stored results, the prose and the rendered files."""
    from ledgerbook.report.checking.check import check_run

    check_run(_to_read(profile, name), release)


@app.command()
def values(
    prefix: Annotated[str, typer.Argument(help="Only the keys that start with this.")] = "",
    profile: Profile = None,
    name: RunName = None,
    as_json: Annotated[bool, typer.Option("--json", help="Whole entries, by key.")] = False,
) -> None:
    """List the ledger."""
    ledger = read_results(_to_read(profile, name)).ledger
    chosen = {key: entry for key, entry in ledger.items() if key.startswith(prefix)}
    if prefix and not chosen:
        raise InputError(f"No key starts with '{prefix}'. {suggest(prefix, ledger)}")
    if as_json:
        print(json.dumps({key: entry.model_dump() for key, entry in chosen.items()}, indent=1))
        return
    width = max(map(len, chosen), default=0)
    for key, entry in chosen.items():
        interval = f" ({entry.interval.text})" if entry.interval else ""
        status = f"  [{', '.join(entry.status)}]" if entry.status else ""
        other = entry.companion
        beside = f" ({other.description}: {other.text})" if other else ""
        print(f"{key:{width}}  {entry.text}{interval}{beside}{status}")


@app.command()
def snapshot(profile: Profile = None, name: RunName = None) -> None:
    """Write results/RUN, from which a clone can render and check with no data."""
    from ledgerbook.snapshot.write import write_snapshot

    write_snapshot(open_run(Project(), profile, name))


@app.command()
def diff(
    first: Annotated[str, typer.Argument(metavar="RUN|REVISION")],
    second: Annotated[str, typer.Argument(metavar="RUN")],
) -> None:
    """List what differs in a run from another, or from its snapshot in a commit."""
    from ledgerbook.report.diff import diff

    diff(Project(), first, second)


@app.command()
def preview(
    step: Annotated[str | None, typer.Argument(help="By default, the whole report.")] = None,
    profile: Profile = None,
    name: RunName = None,
    executes: Annotated[
        bool, typer.Option("--execute", help="Execute a saved step too, if that trains nothing.")
    ] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="By default, a free one.")] = 0,
) -> None:
    """Serve a chapter on this machine, and show each saved edit."""
    from ledgerbook.report.preview import preview

    preview(_to_read(profile, name), step, port, executes)


@app.command()
def strip(
    only_check: Annotated[
        bool, typer.Option("--check", help="Change nothing; fail if any has.")
    ] = False,
) -> None:
    """Remove the outputs from the project's notebooks, but for those added as executed."""
    from ledgerbook.own.stripping import strip

    strip(Project(), only_check)


@app.command()
def predict(
    study: Annotated[str, typer.Argument(help="The study whose model answers.")],
    source: Annotated[
        str,
        typer.Argument(
            metavar="INPUT",
            help="A table, one text a line (- for standard input), or a folder of recordings.",
        ),
    ],
    profile: Profile = None,
    name: RunName = None,
    model: Annotated[str | None, typer.Option(help="By default, the chosen one.")] = None,
    text: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of texts, if not 'text'.")
    ] = None,
    lines: Annotated[bool, typer.Option("--lines", help="Every line is a text.")] = False,
    encoding: Encoding = None,
    no_header: NoHeader = False,
    max_risk: Annotated[
        float | None,
        typer.Option(metavar="0.03", help="Decline enough to promise at most this error rate."),
    ] = None,
    output: Annotated[
        str | None, typer.Option(metavar="FILE", help="For recordings, if not submission.csv.")
    ] = None,
    skip_unusable: Annotated[
        bool, typer.Option("--skip-unusable", help="Give an unusable recording the prior.")
    ] = False,
) -> None:
    """Label new input with a stored model."""
    from ledgerbook.predicting import SavedRun

    run = open_run(Project(), profile, name)
    able = {key: x.predictor for key, x in run.project.suite.studies.items() if x.predictor}
    if study not in able:
        raise InputError(f"There is no study '{study}' that can predict. {suggest(study, able)}")
    options = {"model": model, "text": text, "lines": lines, "output": output}
    options |= {"skip_unusable": skip_unusable, "encoding": encoding, "no_header": no_header}
    given: dict[str, object] = {key: value for key, value in options.items() if value}
    if max_risk is not None:
        given["max_risk"] = max_risk
    notebooks = [step.file for step in run.project.steps.values() if step.study == study]
    with predictor_of(run.project.root, able[study], notebooks) as module:
        if unknown := sorted(given.keys() - inspect.signature(module.predict).parameters.keys()):
            raise InputError(
                f"--{unknown[0].replace('_', '-')} does not apply to {study}. Leave it out."
            )
        module.predict(SavedRun(run), source, **given)


@app.command()
def pack(
    targets: Targets = None,
    profile: Profile = None,
    name: RunName = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default, RUN.ledgerbook.")
    ] = None,
) -> None:
    """Write a run's finished steps, stored fits and folds, and checkpoints as one archive."""
    from ledgerbook.transfer.archive import SUFFIX
    from ledgerbook.transfer.pack import pack

    run = open_run(Project(), profile, name)
    pack(run, run.project.with_needs(targets or ()), output or Path(run.name + SUFFIX))


@app.command()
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
    from ledgerbook.transfer.merge import merge, say_what_is_next

    say_what_is_next(merge(Project(), archives, profile, name, keep_first))


@app.command()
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
    gpu: Annotated[bool, typer.Option(help="Ask for two T4s.")] = True,
    output: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, runs/_kaggle/NAME.")
    ] = None,
    trial: Annotated[
        bool, typer.Option("--trial", help="One epoch of two folds, and a forecast of the whole.")
    ] = False,
    dataset: Annotated[
        list[str] | None, typer.Option(metavar="OWNER/NAME", help="Attach a Kaggle data set.")
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="OWNER/…/VERSION", help="Attach a Kaggle model.")
    ] = None,
    pip: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Install a package there.")
    ] = None,
    competition: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Attach a competition's data.")
    ] = None,
    submit: Annotated[
        bool, typer.Option("--submit", help="Predict the competition's test rows, offline.")
    ] = False,
) -> None:
    """Write a folder for `kaggle kernels push`, with today's notebooks, params and library."""
    from ledgerbook.transfer.kaggle import Push, without_parts, write_kernel
    from ledgerbook.transfer.submission import write_submission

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
    given = OnKaggle(
        competitions=competition or [], datasets=dataset or [], models=model or [], pip=pip or []
    )
    write_kernel(run, Push(kernel, targets or [], resume or [], given, budget, gpu, trial), output)


@app.command()
def prune(
    delete: Annotated[
        bool, typer.Option("--delete", help="Move it to the bin, and empty the last.")
    ] = False,
) -> None:
    """List the stored work that no run uses."""
    from ledgerbook.transfer.prune import prune

    prune(Project(), delete)


@app.command()
def doctor() -> None:
    """Say what is installed, which data and GPU are found, and what to do about the rest."""
    from ledgerbook.doctor import diagnose

    diagnose()


def main() -> None:
    # Planning builds many syntax trees, and each collection would rescan all that was imported.
    gc.freeze()
    gc.set_threshold(50_000)
    importing.skip_address_parser()
    terminal.guarded(lambda: app(prog_name="ledgerbook"))
