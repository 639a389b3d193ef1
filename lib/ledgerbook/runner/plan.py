"""Compares what a step was made from with what it would be made from today."""

import importlib.util
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ledgerbook import datasets, folders, pretrained
from ledgerbook.formats import GENERATED_MARK, damaged_files, file_digest
from ledgerbook.ledger import Status
from ledgerbook.pretrained import UNTRAINED
from ledgerbook.project import StepSpec
from ledgerbook.runs import GENERATED, Manifest, Recipe, Run

_ABSENT = "absent"


def _is_generated(fingerprint: str) -> bool:
    """Data that the step generates has no digest after the word; a generated folder has one."""
    return fingerprint.startswith(GENERATED)


@dataclass(frozen=True)
class Plan:
    """A step is fresh when there are no `reasons`. It can run here when there is no `obstacle`."""

    step: StepSpec
    recipe: Recipe
    manifest: Manifest | None
    data: dict[str, dict[str, Path] | None]
    models: dict[str, Path | None]
    files: dict[str, Path]
    damaged: list[str]
    reasons: list[str]
    obstacle: str | None

    @property
    def loses_real_results(self) -> bool:
        """Whether generated data would take the place of real data."""
        before = self.manifest.recipe.data if self.manifest else {}
        generated = [name for name, digest in self.recipe.data.items() if _is_generated(digest)]
        return not all(_is_generated(before.get(name, GENERATED)) for name in generated)


def missing_extra(step: StepSpec) -> str | None:
    for module, extra in step.imports.items():
        if importlib.util.find_spec(module.partition(".")[0]) is None:
            return (
                f"{step.name} needs {module}, which is not installed. In the ledgerbook "
                f'checkout, run: pip install -e ".[{extra}]"'
            )
    return None


def _changed(before: Mapping[str, object], now: Mapping[str, object]) -> list[str]:
    absent = object()
    return [key for key in {**now, **before} if before.get(key, absent) != now.get(key, absent)]


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _reasons(run: Run, now: Recipe, manifest: Manifest, damaged: list[str]) -> Iterator[str]:
    before = manifest.recipe
    if cells := _changed(before.code, now.code):
        yield f"code changed in cell {_some(cells)}"
    elif list(before.code) != list(now.code):
        yield "code cells moved"
    for name in _changed(before.parameters, now.parameters):
        old, new = (
            repr(x.parameters[name]) if name in x.parameters else "unset" for x in (before, now)
        )
        yield f"{name} changed from {old} to {new}"
    if modules := _changed(before.library, now.library):
        yield f"library code changed in {_some(modules)}"
    for name in _changed(before.data, now.data):
        was_generated = before.data.get(name) == GENERATED and not _is_generated(
            now.data.get(name, GENERATED)
        )
        yield f"real {name} data takes over" if was_generated else f"the {name} data changed"
    for key in _changed(before.models, now.models):
        if before.parameters.get(key) == now.parameters.get(key):
            was_untrained = before.models.get(key) == UNTRAINED
            yield f"the pretrained {key} takes over" if was_untrained else f"the {key} changed"
    for key in _changed(before.files, now.files):
        yield f"the {key} file changed"
    for source, files in manifest.trace.inputs.items():
        current = run.manifest(source)
        stored = current.files if current else {}
        if names := [name for name, digest in files.items() if stored.get(name) != digest]:
            yield f"{source} changed {_some(names)}"
    if before.status != now.status:
        yield f"its status becomes {', '.join(now.status) or 'complete'}"
    if damaged:
        yield f"its stored {_some(damaged)} is damaged or missing"


def _find_data(run: Run, name: str, before: str) -> tuple[dict[str, Path] | None, str, str | None]:
    """The data set's files and fingerprint, and what the step lacks if it cannot do without."""
    dataset, policy = run.project.suite.data[name], run.profile.data
    files = None if policy == "generated" else datasets.find(name, dataset)
    if not files and (policy == "generated" or (policy == "auto" and before == GENERATED)):
        return None, GENERATED, None
    lack = None if files else f"the {name} data. {datasets.how_to_get(name, dataset)}"
    return files, datasets.fingerprint(dataset), lack


def _find_folder(
    run: Run, name: str, before: str
) -> tuple[dict[str, Path] | None, str, str | None]:
    """The same for a folder that the user supplies. An absent one keeps its fingerprint."""
    spec, policy = run.project.suite.folders[name], run.profile.data
    given = run.given_path(spec.parameter)
    if policy == "generated" and not given:
        return None, GENERATED, None
    if folder := folders.find(name, spec, given):
        mark = f"{GENERATED} " if (folder / GENERATED_MARK).exists() else ""
        return {"folder": folder}, mark + folders.fingerprint(folder, spec), None
    if policy == "auto" and before == GENERATED and not given:
        return None, GENERATED, None
    place = f", which is not in {given}" if given else ""
    lack = f"the {name} data{place}. {folders.how_to_get(name, spec)}"
    return None, _ABSENT if before == GENERATED else before, lack


def _find_model(run: Run, name: str, before: str) -> tuple[Path | None, str, str | None]:
    """The same for a pretrained model. An absent one keeps the fingerprint that it had."""
    root, policy = run.project.root, run.profile.data
    is_local = pretrained.is_local(name, root)
    if policy == "generated" and not is_local:
        return None, UNTRAINED, None
    if folder := pretrained.find(name, root):
        return folder, pretrained.fingerprint(folder), None
    if policy == "auto" and before == UNTRAINED and not is_local:
        return None, UNTRAINED, None
    lack = f"the model {name}. {pretrained.how_to_get(name, root)}"
    return None, _ABSENT if before == UNTRAINED else before, lack


def plan_step(run: Run, step: StepSpec) -> Plan:
    """Judge the step against the results that the steps it needs have now."""
    manifest, parameters = run.manifest(step.name), run.parameters(step)
    recipe = Recipe(
        code=step.code(), parameters=parameters, library=step.library(), data={}, status=[]
    )
    before, data, models, files, lacks = manifest.recipe if manifest else recipe, {}, {}, {}, []
    for name in step.data:
        find = _find_folder if name in run.project.suite.folders else _find_data
        data[name], recipe.data[name], lack = find(run, name, before.data.get(name, GENERATED))
        lacks.append(lack)
    for key in filter(parameters.get, step.models):
        models[parameters[key]], recipe.models[key], lack = _find_model(
            run, parameters[key], before.models.get(key, UNTRAINED)
        )
        lacks.append(lack)
    for key in filter(parameters.get, step.files):
        files[parameters[key]] = path = step.root / Path(parameters[key]).expanduser()
        recipe.files[key] = file_digest(path) if path.is_file() else _ABSENT
        lacks.append(None if path.is_file() else f"the file {path}. Restore it, or change {key}.")
    obstacle = next((f"{step.name} needs {lack}" for lack in lacks if lack), missing_extra(step))

    needed = [run.manifest(need) for need in step.needs]
    status: set[Status] = {mark for need in needed if need for mark in need.status}
    if any(map(_is_generated, recipe.data.values())):
        status.add("generated")
    is_cut = any(step.parameters[name].is_cut(value) for name, value in parameters.items())
    if is_cut or UNTRAINED in recipe.models.values():
        status.add("reduced")
    recipe.status = sorted(status)
    damaged = damaged_files(run.folder / step.name, manifest.files) if manifest else []
    reasons = list(_reasons(run, recipe, manifest, damaged)) if manifest else ["it has not run"]
    return Plan(step, recipe, manifest, data, models, files, damaged, reasons, obstacle)
