"""Whether archives belong in one run, and the settings which that run then has."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ledgerbook.errors import InputError, listing, suggest
from ledgerbook.files import changed_keys
from ledgerbook.gate.hiding import as_shown
from ledgerbook.gate.products import stands_for
from ledgerbook.inputs.pretrained import UNTRAINED
from ledgerbook.inputs.requirements import is_generated
from ledgerbook.project import migrate, profiles
from ledgerbook.project.observing import ABSENT
from ledgerbook.project.records import GENERATED, Recipe
from ledgerbook.project.runs import SETTINGS, Run, open_run
from ledgerbook.project.suite import Project, StepSpec
from ledgerbook.runner.plan import plan_step
from ledgerbook.share.archive import Archive
from ledgerbook.store.entries import RECORD, StoreEntry
from ledgerbook.tracking import contents
from ledgerbook.tracking.scope import is_outside

HERE = "this project"


def refusal(problems: Sequence[str], fix: str) -> InputError:
    return InputError(f"{listing('Nothing was merged:', problems, 6)}\n  {fix}")


def _has_begun(run: Run, step: str) -> bool:
    return bool(run.manifest(step) or run.journal(step))


def _open(project: Project, profile: str | None, name: str | None, first: Archive) -> Run:
    # A new run takes the profile of the first archive.
    if not (name or profile or os.environ.get("LEDGERBOOK_RUN")):
        name = first.index.run
    run = open_run(project, profile, name)
    if profile or (run.folder / SETTINGS).exists():
        return run
    theirs = first.index.record
    own = re.fullmatch(r"params/([\w.-]+)\.yml", theirs.profile)
    if own and own[1] in profiles.profile_names(project):
        return open_run(project, own[1], run.name)
    # No file has this name, so the run goes by the copy.
    return run.with_record(profile=f"runs/{run.name}/_profile", profile_copy=theirs.profile_copy)


def _joint_overrides(run: Run, archives: Sequence[Archive]) -> dict[str, Any]:
    # A study that is new to the run takes the settings of its first archive.
    steps = run.project.steps
    overrides = dict(run.record.overrides)
    settled = {step.study for step in steps.values() if _has_begun(run, step.name)}
    for archive in archives:
        studies = {steps[step].study for step in archive.index.steps}
        given = profiles.expand(run.project, archive.index.record.overrides, str(archive.path))
        for key, value in given.items():
            owner, _, name = key.rpartition(".")
            parameter = steps[owner].parameters[name]
            is_shared = not (parameter.is_local or parameter.is_part)
            if is_shared and steps[owner].study in studies - settled:
                overrides.setdefault(key, value)
        settled |= studies
    return overrides


def _joint_parts(run: Run, archives: Sequence[Archive]) -> dict[str, list[int] | None]:
    """Return all the parts that any side took on. Only stored work can be joined, though."""
    joint = {}
    for step in run.project.steps.values():
        packed = {x: x.index.steps[step.name] for x in archives if step.name in x.index.steps}
        for name in step.part_parameters() if packed else ():
            choices = [run.parameters(step)[name]] if _has_begun(run, step.name) else []
            for archive, each in packed.items():
                theirs = each.recipe.parameters.get(name)
                choices.append(step.parameters[name].validate(theirs, str(archive.path)))
            union = None if None in choices else sorted(set().union(*choices))
            can_join = union in choices or any(x.journal.pieces() for x in packed.values())
            joint[f"{step.name}.{name}"] = union if can_join else choices[0]
    return joint


def merged_inputs(run: Run, archives: Sequence[Archive]) -> dict[str, str]:
    """Return the fingerprints of the data, models and files with which the archives were made."""
    merged: dict[str, str] = {}
    for step, recipe in ((k, x.recipe) for each in archives for k, x in each.index.steps.items()):
        if step not in run.project.steps:
            continue
        ours = run.parameters(run.project.steps[step])
        theirs = recipe.parameters
        given = theirs | {k: x for k, x in ours.items() if stands_for(theirs.get(k), x)}
        named = (recipe.models | recipe.files).items()
        paths = {str(given.get(key)): digest for key, digest in named}
        for source, digest in (recipe.data | paths).items():
            if digest not in (GENERATED, UNTRAINED, ABSENT):
                merged.setdefault(source, digest)
    return merged


def joint_run(
    project: Project, profile: str | None, name: str | None, archives: Sequence[Archive]
) -> Run:
    """Return the run as it will be after the merge."""
    for archive in archives:
        if unknown := sorted(archive.index.steps.keys() - project.steps.keys()):
            raise InputError(
                f"{archive.path} holds {unknown[0]}, which params/suite.yml lacks. Merge it in "
                f"the project that made it. {suggest(unknown[0], project.steps)}"
            )
    run = _open(project, profile, name, archives[0])
    for archive in archives:
        if left_out := sorted(archive.index.steps.keys() - run.project.steps.keys()):
            raise InputError(
                f"{archive.path} holds {left_out[0]}, which the profile of '{run.name}' leaves "
                "out. Add it to that profile's `include`, or name a new run with --run."
            )
    run = run.with_record(overrides=_joint_overrides(run, archives) | _joint_parts(run, archives))
    return run.with_record(merged=merged_inputs(run, archives) | run.record.merged)


def _shown(value: object) -> str:
    return re.sub(r"([0-9a-f]{12})[0-9a-f]{52}", r"\1…", str(value))


def _settings(step: StepSpec, recipe: Recipe) -> dict[str, Any]:
    own = {name for name, x in step.parameters.items() if x.is_local or x.is_part}
    return (
        {f"the {name} data": digest for name, digest in recipe.data.items()}
        | {name: value for name, value in recipe.parameters.items() if name not in own}
        | {f"the content of {name}": x for name, x in (recipe.models | recipe.files).items()}
    )


def _differing_steps(run: Run, archive: Archive) -> Iterator[str]:
    for name, packed in archive.index.steps.items():
        step = run.project.steps[name]
        plan = plan_step(run, step)
        ours = _settings(step, plan.recipe)
        theirs = _settings(step, packed.recipe)
        for field in changed_keys(ours, theirs):
            # A parameter that only one side declares is a change of code, not of a setting.
            if field in ours and field in theirs and not stands_for(theirs[field], ours[field]):
                yield (
                    f"{name}: {field} is {_shown(theirs[field])} in {archive.path}, and "
                    f"{_shown(as_shown(field, ours[field]))} in the run."
                )
        old = plan.manifest
        if old and not all(map(is_generated, old.recipe.data.values())):
            for source in changed_keys(old.recipe.data, packed.recipe.data):
                yield f"{name}: the {source} data in {archive.path} is not that of its results."


def _differing_reads(project: Project, archive: Archive) -> Iterator[str]:
    # Beside its work, an archive may hold some that was made from a file's earlier content.
    held = archive.folders("store", 2)
    for step, packed in archive.index.steps.items():
        versions: dict[str, set[str]] = {}
        for piece in held.keys() & map("/".join, packed.journal.pieces()):
            entry = archive.record(f"store/{piece}/{RECORD}", StoreEntry)
            for name, digest in migrate.reads_of(project.root, entry).items():
                versions.setdefault(name, set()).add(digest)
        for name, theirs in sorted(versions.items()):
            read = {digest for digest in theirs if not contents.is_look(digest)}
            ours = {contents.fingerprints(project.root, {name: x})[name] for x in read}
            if ours and not ours & {ABSENT, *theirs} and not is_outside(name):
                yield f"{step}: the work in {archive.path} was made from another {name}."


def _differing_series(run: Run, archives: Sequence[Archive]) -> Iterator[str]:
    journals = [(HERE, name, run.journal(name)) for name in run.project.steps]
    for archive in archives:
        journals += [(str(archive.path), n, x.journal) for n, x in archive.index.steps.items()]
    first_seen: dict[tuple[str, str], tuple[Any, str]] = {}
    for origin, name, journal in journals:
        place = f"{name} of {origin}"
        study = run.project.steps[name].study
        for series in journal.series if journal else ():
            for field, value in series.fields.items():
                first, where = first_seen.setdefault((study, field), (value, place))
                if not (value == first or stands_for(value, first)):
                    yield f"{field} is {_shown(value)} in {place}, and {_shown(first)} in {where}."


def require_agreement(run: Run, archives: Sequence[Archive]) -> None:
    problems = [problem for archive in archives for problem in _differing_steps(run, archive)]
    problems += [x for archive in archives for x in _differing_reads(run.project, archive)]
    problems += _differing_series(run, archives)
    if problems:
        raise refusal(
            list(dict.fromkeys(problems)),
            "Merge only runs of one study: with the same data, settings and training code. To "
            "keep an archive apart from the results here, name a new run with --run.",
        )
