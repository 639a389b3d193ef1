"""Finds what a step takes from outside its run: data, pretrained models, files and extras."""

import importlib.util
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from ledgerbook.files import GENERATED_MARK, file_digest
from ledgerbook.gate.products import is_withheld
from ledgerbook.inputs import datasets, folders, kaggle, pretrained
from ledgerbook.inputs.pretrained import UNTRAINED, Pretrained
from ledgerbook.project import migrate
from ledgerbook.project.observing import ABSENT, named_paths
from ledgerbook.project.records import GENERATED, Recipe
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import OWN_DATA, StepSpec

__all__ = ["how_to_install"]

# How closely data and models are looked at. What is not looked at keeps its recorded fingerprint.
Look = Literal["content", "presence", "nothing"]


class FoundData(NamedTuple):
    """`missing` says what a step lacks, if it cannot do without. It ends "STEP needs …"."""

    files: dict[str, Path] | None
    fingerprint: str
    missing: str | None = None


def is_generated(fingerprint: str) -> bool:
    # Data that the step generates has no digest after the word; a generated folder has one.
    return fingerprint.startswith(GENERATED)


def how_to_install(module: str, extra: str) -> str:
    """Return the end of a sentence that says what needs the module, and which extra brings it.

    >>> raise InputError(f"This model needs {how_to_install('torch', 'intents')}")
    """
    return (
        f"{module}, which is not installed. Install ledgerbook again with the extra '{extra}', "
        f'as in: pip install "CHECKOUT_OR_WHEEL[{extra}]"'
    )


def missing_extra(step: StepSpec) -> str | None:
    for module, extra in step.imports.items():
        if importlib.util.find_spec(module.partition(".")[0]) is None:
            return f"{step.name} needs {how_to_install(module, extra)}"
    return None


def _find_folder(run: Run, name: str, known: str, look: Look) -> FoundData:
    spec = run.project.suite.folders[name]
    given = run.given_path(spec.parameter)
    if run.profile.data == "generated" and not given:
        if run.record.merged.get(name) != known:
            return FoundData(None, GENERATED)
        # The results came in an archive, from a machine on which a folder was supplied.
        return FoundData(
            None, known, f"the {name} data. Name it with --set {spec.parameter}=FOLDER."
        )
    if folder := folders.find(name, spec, given):
        if look == "presence":
            return FoundData({"folder": folder}, known)
        mark = f"{GENERATED} " if (folder / GENERATED_MARK).exists() else ""
        return FoundData({"folder": folder}, mark + folders.fingerprint(run.project, folder, spec))
    if run.profile.data == "auto" and known == GENERATED and not given:
        return FoundData(None, GENERATED)
    place = f", which is not in {given}" if given else ""
    missing = f"the {name} data{place}. {folders.how_to_get(name, spec)}"
    return FoundData(None, ABSENT if known == GENERATED else known, missing)


def _find_dataset(run: Run, name: str, known: str) -> FoundData:
    dataset = run.project.suite.data[name]
    if run.profile.data == "generated":
        return FoundData(None, GENERATED)
    if files := datasets.find(name, dataset):
        return FoundData(files, datasets.fingerprint(dataset))
    if run.profile.data == "auto" and known == GENERATED:
        return FoundData(None, GENERATED)
    missing = f"the {name} data. {datasets.how_to_get(name, dataset)}"
    return FoundData(None, datasets.fingerprint(dataset), missing)


def find_data(run: Run, name: str, before: Recipe | None, look: Look = "content") -> FoundData:
    """Find a data set. One that is absent keeps the fingerprint that it had `before`."""
    known = (before.data if before else run.record.merged).get(name, GENERATED)
    if look == "nothing":
        return FoundData(None, known, f"the {name} data.")
    if name in run.project.suite.folders:
        return _find_folder(run, name, known, look)
    return _find_dataset(run, name, known)


def _has_own_data(run: Run, step: StepSpec) -> bool:
    """Return whether the step works on data that is neither a published data set nor generated."""
    steps = run.project.with_needs([step.name])
    folders = run.project.suite.folders
    supplied = (run.given_path(folders[x].parameter) for s in steps for x in s.data if x in folders)
    if any(path and not (path / GENERATED_MARK).exists() for path in supplied):
        return True
    if any(each.data for each in steps) and all(each.name != OWN_DATA for each in steps):
        return False
    for each in steps:
        given = run.parameters(each)
        texts = {x for key, x in given.items() if isinstance(x, str) and key not in each.models}
        named = named_paths(each.quoted_words() | texts, each.path.parent)
        data = (x for x in named if not each.path.is_relative_to(x) and x.suffix != ".py")
        if any(map(given.get, each.files)) or any(path.exists() for path in data):
            return True
    return False


def find_model(
    run: Run, step: StepSpec, name: str, before: Recipe | None, look: Look = "content"
) -> tuple[Pretrained, str | None]:
    """Find a pretrained model. One that is absent keeps the fingerprint that it had `before`."""
    root = run.project.root
    used = {before.parameters[key]: x for key, x in before.models.items()} if before else {}
    known = (run.record.merged | used).get(name, UNTRAINED)
    shown = pretrained.shown_name(name, root)
    is_local = pretrained.is_local(name, root)
    if look == "nothing":
        return Pretrained(shown, None, known), f"the model {name}."
    if run.profile.data == "generated" and not is_local:
        return Pretrained(shown, None), None
    if folder := pretrained.find(name, root, known):
        return Pretrained(shown, folder), None
    # Results from a pretrained model are not given up for those of an untrained one.
    may_stand_in = run.profile.data == "auto" and {known, *used.values()} == {UNTRAINED}
    if may_stand_in and not (is_local or _has_own_data(run, step)):
        return Pretrained(shown, None), None
    missing = f"the model {name}. {pretrained.how_to_get(name, root)}"
    return Pretrained(shown, None, ABSENT if known == UNTRAINED else known), missing


@dataclass
class Inputs:
    """By the names that the notebook uses.

    The step can do all its work unless there is a `missing_requirement`. `looked_at` is when the
    first of the inputs was read, in nanoseconds.
    """

    data: dict[str, dict[str, Path] | None] = field(default_factory=dict)
    models: dict[str, Pretrained] = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)
    missing_requirement: str | None = None
    looked_at: int = field(default_factory=time.time_ns)


def file_path(root: Path, name: str) -> Path:
    return kaggle.locate(name) if kaggle.is_attached(name) else root / Path(name).expanduser()


def _merged_file(run: Run, before: Recipe | None, key: str, name: str) -> str:
    # A file that only Kaggle or a co-author has keeps the fingerprint that it had there.
    is_same = before and before.parameters.get(key) == name and key in before.files
    if before and is_same and kaggle.is_attached(name):
        return before.files[key]
    return run.record.merged.get(name, ABSENT)


def find_inputs(
    run: Run, step: StepSpec, before: Recipe | None, look: Look = "content"
) -> tuple[Recipe, Inputs]:
    """Return the step's recipe today, but for its status, and the inputs that it describes."""
    parameters = run.parameters(step)
    recipe = Recipe(code=step.code(), displays=step.displays(), parameters=parameters)
    inputs = Inputs()
    lacking = []
    for name in step.data:
        inputs.data[name], recipe.data[name], missing = find_data(run, name, before, look)
        lacking.append(missing)
        for path in run.project.folders_seen.keys() & (inputs.data[name] or {}).values():
            inputs.looked_at = min(inputs.looked_at, run.project.folders_seen[path][1])
    for key in filter(parameters.get, step.models):
        model, missing = find_model(run, step, parameters[key], before, look)
        inputs.models[parameters[key]] = model
        recipe.models[key] = model.digest
        lacking.append(missing)
    for key in filter(parameters.get, step.files):
        inputs.files[parameters[key]] = path = file_path(step.root, parameters[key])
        if look == "nothing" and before and key in before.files:
            recipe.files[key] = before.files[key]
        elif path.is_file():
            recipe.files[key] = file_digest(path)
        else:
            recipe.files[key] = _merged_file(run, before, key, parameters[key])
            lacking.append(f"the file {path}. Restore it, or change {key}.")
    for key in (name for name, value in parameters.items() if is_withheld(value)):
        lacking.append(f"the secret in {key}, which did not travel. Give it with --set.")
    needs = (f"{step.name} needs {missing}" for missing in lacking if missing)
    inputs.missing_requirement = (
        migrate.needs_removed_name(step) or next(needs, None) or missing_extra(step)
    )
    return recipe, inputs
