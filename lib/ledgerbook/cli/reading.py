"""The commands that show and audit stored results."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ledgerbook.cli.options import Profile, RunName, to_read
from ledgerbook.errors import InputError, suggest
from ledgerbook.project.suite import Project
from ledgerbook.runner.results import read_results


class Format(StrEnum):
    html = "html"
    pdf = "pdf"
    docx = "docx"
    latex = "latex"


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
    show_paths(render_run(to_read(profile, name), suffix, ledger))


def export(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="By default, that of each listed paper.")
    ] = None,
    profile: Profile = None,
    name: RunName = None,
) -> None:
    """Write the values, tables and figures for a LaTeX paper of your own."""
    from ledgerbook.report.paper.export import export

    export(to_read(profile, name), folder)


def check(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE.tex]...", help="Papers to check, in place of the report."),
    ] = None,
    profile: Profile = None,
    name: RunName = None,
    release: Annotated[
        bool,
        typer.Option("--release", help="Also refuse generated, reduced, partial or stale values."),
    ] = False,
    fix: Annotated[
        bool, typer.Option("--fix", help="First quote each typed number that just one value fits.")
    ] = False,
    marks: Annotated[
        bool, typer.Option("--mark-literal", help="First mark the unchecked typed numbers.")
    ] = False,
    lists: Annotated[
        bool, typer.Option("--typed", help="First list what each typed number is tied to.")
    ] = False,
) -> None:
    """Audit the stored results, the prose, the rendered files and your own papers."""
    from ledgerbook.check import fixing, paper_numbers
    from ledgerbook.check.command import check_papers, check_run
    from ledgerbook.check.papers import given_papers
    from ledgerbook.report.paper.export import listed_papers

    if files and (marks or lists):
        raise InputError(
            "--mark-literal and --typed serve adopted notebooks. Name no file with them."
        )
    if fix and (papers := given_papers(files) if files else listed_papers(Project())):
        paper_numbers.quote_typed_numbers(to_read(profile, name), papers)
    if files:
        check_papers(to_read(profile, name), given_papers(files), release)
        return
    has_edited = fix and fixing.quote_typed_numbers(to_read(profile, name))
    has_edited |= marks and fixing.mark_unchecked_numbers(to_read(profile, name))
    if has_edited:
        from ledgerbook.report.render import render_run

        render_run(to_read(profile, name))
    if lists:
        fixing.list_typed_numbers(to_read(profile, name))
    check_run(to_read(profile, name), release)


def values(
    prefix: Annotated[str, typer.Argument(help="Only the keys that start with this.")] = "",
    profile: Profile = None,
    name: RunName = None,
    as_json: Annotated[bool, typer.Option("--json", help="Whole entries, by key.")] = False,
) -> None:
    """List the ledger."""
    ledger = read_results(to_read(profile, name)).ledger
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


def diff(
    first: Annotated[str, typer.Argument(metavar="RUN|REVISION")],
    second: Annotated[str, typer.Argument(metavar="RUN")],
) -> None:
    """List what differs in a run from another, or from its snapshot in a commit."""
    from ledgerbook.report.diff import diff

    diff(Project(), first, second)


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

    preview(to_read(profile, name), step, port, executes)
