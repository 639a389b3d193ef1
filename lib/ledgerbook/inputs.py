"""Finds what a step takes from outside its run: data, pretrained models, files and extras."""

import importlib.util
from dataclasses import dataclass, field
from pathlib import Path

from ledgerbook import datasets, folders, pretrained
from ledgerbook.formats import GENERATED_MARK, file_digest
from ledgerbook.pretrained import UNTRAINED, Pretrained
from ledgerbook.project import StepSpec
from ledgerbook.runs import GENERATED, Recipe, Run

ABSENT = "absent"
_Files = dict[str, Path] | None


def is_generated(fingerprint: str) -> bool:
    """Data that the step generates has no digest after the word; a generated folder has one."""
    return fingerprint.startswith(GENERATED)


def how_to_install(module: str, extra: str) -> str:
    """The end of a sentence that says what needs the module."""
    return (
        f"{module}, which is not installed. Install ledgerbook again with the extra '{extra}', "
        f'as in: pip install "CHECKOUT_OR_WHEEL[{extra}]"'
    )


def missing_extra(step: StepSpec) -> str | None:
    for module, extra in step.imports.items():
        if importlib.util.find_spec(module.partition(".")[0]) is None:
            return f"{step.name} needs {how_to_install(module, extra)}"
    return None


def find_data(run: Run, name: str, before: Recipe | None) -> tuple[_Files, str, str | None]:
    """The data's files and fingerprint, and what a step lacks if it cannot do without.

    Data that is absent keeps the fingerprint that it had `before`.
    """
    suite, policy = run.project.suite, run.profile.data
    known = (before.data if before else run.record.merged).get(name, GENERATED)
    spec = suite.folders.get(name)
    given = run.given_path(spec.parameter) if spec else None
    if policy == "generated" and not given:
        return None, GENERATED, None
    if spec and (folder := folders.find(name, spec, given)):
        mark = f"{GENERATED} " if (folder / GENERATED_MARK).exists() else ""
        return {"folder": folder}, mark + folders.fingerprint(folder, spec), None
    if not spec and (files := datasets.find(name, suite.data[name])):
        return files, datasets.fingerprint(suite.data[name]), None
    if policy == "auto" and known == GENERATED and not given:
        return None, GENERATED, None
    if not spec:
        lack = f"the {name} data. {datasets.how_to_get(name, suite.data[name])}"
        return None, datasets.fingerprint(suite.data[name]), lack
    place = f", which is not in {given}" if given else ""
    lack = f"the {name} data{place}. {folders.how_to_get(name, spec)}"
    return None, ABSENT if known == GENERATED else known, lack


def find_model(run: Run, name: str, before: Recipe | None) -> tuple[Pretrained, str | None]:
    """The same for a pretrained model."""
    root, policy = run.project.root, run.profile.data
    used = {before.parameters[k]: x for k, x in before.models.items()} if before else {}
    known = (run.record.merged | used).get(name, UNTRAINED)
    shown, is_local = pretrained.shown_name(name, root), pretrained.is_local(name, root)
    if policy == "generated" and not is_local:
        return Pretrained(shown, None), None
    if folder := pretrained.find(name, root):
        return Pretrained(shown, folder), None
    # Results from a pretrained model are not given up for those of an untrained one.
    if policy == "auto" and {known, *used.values()} == {UNTRAINED} and not is_local:
        return Pretrained(shown, None), None
    lack = f"the model {name}. {pretrained.how_to_get(name, root)}"
    return Pretrained(shown, None, ABSENT if known == UNTRAINED else known), lack


@dataclass
class Inputs:
    """By the names that the notebook uses. The step can do all its work if there is no obstacle."""

    data: dict[str, _Files] = field(default_factory=dict)
    models: dict[str, Pretrained] = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)
    obstacle: str | None = None


def find_inputs(run: Run, step: StepSpec, before: Recipe | None) -> tuple[Recipe, Inputs]:
    """The step's recipe today, but for its status, and the inputs that it describes."""
    parameters, found, lacks = run.parameters(step), Inputs(), []
    recipe = Recipe(
        code=step.code(), parameters=parameters, library=step.library(), data={}, status=[]
    )
    for name in step.data:
        found.data[name], recipe.data[name], lack = find_data(run, name, before)
        lacks.append(lack)
    for key in filter(parameters.get, step.models):
        model, lack = find_model(run, parameters[key], before)
        found.models[parameters[key]], recipe.models[key] = model, model.digest
        lacks.append(lack)
    for key in filter(parameters.get, step.files):
        found.files[parameters[key]] = path = step.root / Path(parameters[key]).expanduser()
        recipe.files[key] = file_digest(path) if path.is_file() else ABSENT
        lacks.append(None if path.is_file() else f"the file {path}. Restore it, or change {key}.")
    found.obstacle = next((f"{step.name} needs {x}" for x in lacks if x), missing_extra(step))
    return recipe, found
