"""Judges a step of a snapshot, in a project that may lack the data, the models and the store."""

from ledgerbook.errors import LedgerbookError
from ledgerbook.files import damaged_files, file_digest, read_record
from ledgerbook.inputs import datasets
from ledgerbook.inputs.requirements import Inputs, file_path, is_generated
from ledgerbook.project.records import MANIFEST, Recipe, SnapshotManifest
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.plan import Plan, differences, other_needs


def _manifest(run: Run, step: str) -> SnapshotManifest | None:
    assert run.snapshot
    if step not in run.snapshot.steps:
        return None
    if damaged_files(run.folder / step, {MANIFEST: run.snapshot.steps[step]}):
        raise LedgerbookError(
            f"{run.folder / step / MANIFEST} is missing, or does not belong to this snapshot. "
            f"{run.remedy()}"
        )
    return read_record(run.folder / step / MANIFEST, SnapshotManifest, run.remedy())


def _recipe(run: Run, step: StepSpec, before: Recipe) -> Recipe:
    # An input that is not in the project is taken to be as it was.
    parameters = run.parameters(step)
    recipe = before.model_copy(deep=True)
    recipe.code = step.code()
    recipe.displays = step.displays()
    recipe.parameters = parameters
    for name, dataset in run.project.suite.data.items():
        if name in step.data and not is_generated(before.data.get(name, "")):
            recipe.data[name] = datasets.fingerprint(dataset)
    for key in filter(parameters.get, step.files):
        if (path := file_path(step.root, parameters[key])).is_file():
            recipe.files[key] = file_digest(path)
    return recipe


def plan_from_snapshot(run: Run, step: StepSpec) -> Plan:
    manifest = _manifest(run, step.name)
    if manifest is None:
        return Plan(step, Recipe(code={}, parameters={}), None, Inputs(), [], [], False)
    recipe = _recipe(run, step, manifest.recipe)
    reasons = [
        *manifest.stale,
        *differences(run, step, manifest, recipe, "snapshot").reasons,
        *other_needs(run, step, manifest),
    ]
    damaged = damaged_files(run.folder / step.name, manifest.files)
    return Plan(step, recipe, manifest, Inputs(), damaged, list(dict.fromkeys(reasons)), False)
