"""Whether archives belong in one run, and the settings which that run then has."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ledgerbook import profiles
from ledgerbook.errors import InputError, suggest
from ledgerbook.inputs import ABSENT, is_generated
from ledgerbook.pretrained import UNTRAINED
from ledgerbook.project import Project, StepSpec
from ledgerbook.runner.plan import changed, plan_step
from ledgerbook.runs import GENERATED, Recipe, Run, open_run
from ledgerbook.transfer.archive import Archive

HERE = "this project"


def _has_begun(run: Run, step: str) -> bool:
    return bool(run.manifest(step) or run.journal(step))


def _open(project: Project, profile: str | None, name: str | None, first: Archive) -> Run:
    """A new run takes the profile of the first archive."""
    if not (name or profile or os.environ.get("LEDGERBOOK_RUN")):
        name = first.index.run
    run, theirs = open_run(project, profile, name), first.index.record
    if profile or (run.folder / "run.json").exists():
        return run
    own = re.fullmatch(r"params/([\w.-]+)\.yml", theirs.profile)
    if own and own[1] in profiles.profile_names(project):
        return open_run(project, own[1], run.name)
    # No file has this name, so the run goes by the copy.
    return run.with_record(profile=f"runs/{run.name}/_profile", profile_copy=theirs.profile_copy)


def joint_run(
    project: Project, profile: str | None, name: str | None, archives: Sequence[Archive]
) -> Run:
    """The run as it will be. A study that is new to it takes the settings of its first archive."""
    run = _open(project, profile, name, archives[0])
    overrides, merged = dict(run.record.overrides), dict(run.record.merged)
    settled = {step.study for step in project.steps.values() if _has_begun(run, step.name)}
    parts: dict[str, list[Any]] = {}
    for archive in archives:
        for unknown in sorted(archive.index.steps.keys() - project.steps.keys()):
            raise InputError(
                f"{archive.path} holds {unknown}, which params/suite.yml lacks. Merge it in the "
                f"project that made it. {suggest(unknown, project.steps)}"
            )
        studies = {project.steps[step].study for step in archive.index.steps}
        given = profiles.expand(project, archive.index.record.overrides, str(archive.path))
        for key, value in given.items():
            owner, _, own = key.rpartition(".")
            parameter = project.steps[owner].parameters[own]
            is_shared = not (parameter.is_local or parameter.is_part)
            if is_shared and project.steps[owner].study in studies - settled:
                overrides.setdefault(key, value)
        settled |= studies
        for step, packed in archive.index.steps.items():
            recipe, spec = packed.recipe, project.steps[step]
            models = {str(recipe.parameters.get(key)): x for key, x in recipe.models.items()}
            for source, digest in (recipe.data | models).items():
                if digest not in (GENERATED, UNTRAINED, ABSENT):
                    merged.setdefault(source, digest)
            for own, parameter in spec.parameters.items():
                if parameter.is_part:
                    before = [run.parameters(spec)[own]] * _has_begun(run, step)
                    theirs = parameter.validate(recipe.parameters.get(own), str(archive.path))
                    parts.setdefault(f"{step}.{own}", before).append(theirs)
    for key, lists in parts.items():
        overrides[key] = None if None in lists else sorted(set().union(*lists))
    return run.with_record(overrides=overrides, merged=merged)


def _shown(value: object) -> str:
    return re.sub(r"([0-9a-f]{12})[0-9a-f]{52}", r"\1…", str(value))


def _settings(step: StepSpec, recipe: Recipe) -> dict[str, Any]:
    own = {name for name, x in step.parameters.items() if x.is_local or x.is_part}
    return (
        {f"the {name} data": digest for name, digest in recipe.data.items()}
        | {name: value for name, value in recipe.parameters.items() if name not in own}
        | {f"the content of {name}": x for name, x in (recipe.models | recipe.files).items()}
    )


def _disagreements(run: Run, archives: Sequence[Archive]) -> Iterator[str]:
    steps, fields = run.project.steps, dict[tuple[str, str], tuple[Any, str]]()
    plans = {name: plan_step(run, steps[name]) for x in archives for name in x.index.steps}
    for archive in archives:
        for name, packed in archive.index.steps.items():
            ours, theirs = (_settings(steps[name], x.recipe) for x in (plans[name], packed))
            # A parameter that only one side declares is a change of code, not of a setting.
            for field in (x for x in changed(ours, theirs) if x in ours and x in theirs):
                yield (
                    f"{name}: {field} is {_shown(theirs[field])} in {archive.path}, and "
                    f"{_shown(ours[field])} in the run."
                )
            if modules := packed.journal.changed_code():
                yield f"{name}: the training code of {archive.path} differs in {modules[0]}."
            old = plans[name].manifest
            if old and not all(map(is_generated, old.recipe.data.values())):
                for source in changed(old.recipe.data, packed.recipe.data):
                    yield f"{name}: the {source} data in {archive.path} is not that of its results."

    journals = [(HERE, name, run.journal(name)) for name in steps]
    journals += [(str(x.path), n, p.journal) for x in archives for n, p in x.index.steps.items()]
    for origin, name, journal in journals:
        for field, value in journal.series.fields.items() if journal and journal.series else ():
            place = f"{name} of {origin}"
            first, where = fields.setdefault((steps[name].study, field), (value, place))
            if value != first:
                yield f"{field} is {_shown(value)} in {place}, and {_shown(first)} in {where}."


def require_agreement(run: Run, archives: Sequence[Archive]) -> None:
    if problems := list(dict.fromkeys(_disagreements(run, archives))):
        more = [f"and {len(problems) - 6} more."] * (len(problems) > 6)
        fix = (
            "Merge only runs of one study: with the same data, settings and training code. To "
            "keep an archive apart from the results here, name a new run with --run."
        )
        raise InputError("\n  ".join(["Nothing was merged:", *problems[:6], *more, fix]))
