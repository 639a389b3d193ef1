"""The options that several commands take."""

from typing import Annotated, Any

import typer

from ledgerbook import terminal
from ledgerbook.errors import first_few
from ledgerbook.project.runs import Run, open_results
from ledgerbook.project.suite import OnKaggle, Project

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
    typer.Option("--time-budget", metavar="11h", help="Stop before then. On Kaggle, for each run."),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Send fits and folds to this Dask cluster.")
]
Folds = Annotated[
    str | None, typer.Option(metavar="0-4", help="The parts to take on. A run remembers them.")
]
Reset = Annotated[bool, typer.Option("--reset", help="Forget earlier --set values.")]
Yes = Annotated[bool, typer.Option("--yes", help="Repeat long work, or push, without asking.")]


def _for_kaggle(*names: str, **settings: Any) -> Any:
    return typer.Option(*names, rich_help_panel="On Kaggle", **settings)


On = Annotated[
    str | None, _for_kaggle(metavar="kaggle", help="Execute the stale steps there, to the end.")
]
Gpu = Annotated[bool, _for_kaggle(help="Ask for two T4s.")]
Trial = Annotated[
    bool, _for_kaggle("--trial", help="One epoch of two folds, and a forecast of the whole.")
]
Submit = Annotated[
    bool, _for_kaggle("--submit", help="Predict the competition's test rows, offline.")
]
Datasets = Annotated[
    list[str] | None, _for_kaggle(metavar="OWNER/NAME", help="Attach a Kaggle data set.")
]
Models = Annotated[
    list[str] | None, _for_kaggle(metavar="OWNER/…/VERSION", help="Attach a Kaggle model.")
]
Competitions = Annotated[
    list[str] | None, _for_kaggle(metavar="NAME", help="Attach a competition's data.")
]
Packages = Annotated[list[str] | None, _for_kaggle(metavar="NAME", help="Install a package there.")]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="Such as cp1250. By default, chardet decides.")
]
NoHeader = Annotated[
    bool, typer.Option("--no-header", help="The first row is data. Columns are numbered from 1.")
]


def sources_given(
    competitions: list[str] | None,
    datasets: list[str] | None,
    models: list[str] | None,
    pip: list[str] | None,
) -> OnKaggle:
    return OnKaggle(
        competitions=competitions or [], datasets=datasets or [], models=models or [], pip=pip or []
    )


def to_read(profile: str | None, name: str | None) -> Run:
    """Return the run that a command is only to read, from runs/ or from its snapshot."""
    run = open_results(Project(), profile, name)
    if hidden := run.only_in_snapshot():
        terminal.warn(
            f"runs/{run.name} lacks {first_few(hidden)}, which its snapshot has. To read the "
            "snapshot, move that folder away."
        )
    return run
