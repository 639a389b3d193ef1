"""The commands that write and examine a project's own files."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ledgerbook.cli.options import Encoding, NoHeader
from ledgerbook.errors import InputError
from ledgerbook.project.suite import Project

_Maps = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="FROM=TO", help="Lead another machine's path to a folder here."),
]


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
    adopts: Annotated[
        bool, typer.Option("--adopt", help="Make steps of the notebooks in DIR, as they are.")
    ] = False,
    maps: _Maps = None,
) -> None:
    """Write a project that you can edit. Nothing is overwritten."""
    options: dict[str, Any] = {"text": text, "label": label, "split": split, "group": group}
    options |= {"identifier": identifier, "test": test, "out_of_scope": out_of_scope}
    options |= {"encoding": encoding, "delimiter": "\t" if delimiter == "\\t" else delimiter}
    if (any(options.values()) or no_header or studies or show_texts) and not data:
        raise InputError("These options describe your data. Name its file with --data.")
    if blank and data:
        raise InputError("--data sets up the two text studies, which --blank leaves out. Give one.")
    if maps and not adopts:
        raise InputError("--map is for notebooks that are there already. Add --adopt.")
    if adopts and (blank or data):
        raise InputError("--adopt takes your own notebooks. Leave --blank and --data out.")
    if adopts:
        from ledgerbook.scaffold.adopt import adopt

        adopt(folder, maps or [])
        return

    from ledgerbook.scaffold.init import init
    from ledgerbook.scaffold.own_data import OwnData

    own = (
        OwnData(file=data, header=not no_header, show_texts=show_texts, **options) if data else None
    )
    init(folder, own, blank, [name.strip() for name in ",".join(studies or ()).split(",") if name])


def add(
    notebook: Annotated[Path, typer.Argument(help="As Colab, Kaggle or Jupyter saves it.")],
    name: Annotated[str, typer.Option("--as", metavar="STUDY.STEP", help="The step to make.")],
    needs: Annotated[
        list[str] | None, typer.Option(metavar="STEP", help="A step whose results it reads.")
    ] = None,
    executed: Annotated[
        bool, typer.Option("--executed", help="Show its stored outputs, and never run it.")
    ] = False,
    maps: _Maps = None,
) -> None:
    """Make a notebook a step. One from outside the project is copied into it."""
    from ledgerbook.scaffold.add import add

    add(Project(), notebook, name, needs or [], executed, maps or [])


def upgrade() -> None:
    """Bring a project of an earlier release up to date. Its results and fits are kept."""
    from ledgerbook.scaffold.upgrade import upgrade

    upgrade(Project())


def strip(
    only_check: Annotated[
        bool, typer.Option("--check", help="Change nothing; fail if any has.")
    ] = False,
) -> None:
    """Remove the outputs from the project's notebooks, but for adopted and executed ones."""
    from ledgerbook.scaffold.strip import strip

    strip(Project(), only_check)


def doctor() -> None:
    """Say what is installed, which data and GPU are found, and what to do about the rest."""
    from ledgerbook.cli.doctor import diagnose

    diagnose()
