"""The command that puts a stored model to use."""

import inspect
from typing import Annotated

import typer

from ledgerbook.cli.options import Encoding, NoHeader, Profile, RunName
from ledgerbook.errors import InputError, suggest
from ledgerbook.project import migrate
from ledgerbook.project.helpers import predictor_of
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project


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
    migrate.require_upgraded(run.project)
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
