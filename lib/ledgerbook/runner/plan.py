"""Compares what a step was made from with what it would be made from today."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ledgerbook.formats import damaged_files
from ledgerbook.inputs import Inputs, find_inputs, is_generated
from ledgerbook.ledger import Status
from ledgerbook.pretrained import UNTRAINED
from ledgerbook.project import StepSpec
from ledgerbook.runs import GENERATED, Manifest, Recipe, Run


@dataclass(frozen=True)
class Plan:
    """A step is fresh when there are no `reasons`.

    It can run here when there is no `obstacle`. One that `replays` is worth trying even so,
    since the store holds work of its own.
    """

    step: StepSpec
    recipe: Recipe
    manifest: Manifest | None
    inputs: Inputs
    damaged: list[str]
    reasons: list[str]
    replays: bool

    @property
    def obstacle(self) -> str | None:
        return self.inputs.obstacle

    @property
    def loses_real_results(self) -> bool:
        """Whether generated data would take the place of real data."""
        before = self.manifest.recipe.data if self.manifest else {}
        generated = [name for name, digest in self.recipe.data.items() if is_generated(digest)]
        return not all(is_generated(before.get(name, GENERATED)) for name in generated)


def changed(before: Mapping[str, object], now: Mapping[str, object]) -> list[str]:
    absent = object()
    return [key for key in {**now, **before} if before.get(key, absent) != now.get(key, absent)]


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def differences(step: StepSpec, before: Recipe, now: Recipe) -> Iterator[str]:
    if cells := changed(before.code, now.code):
        yield f"code changed in cell {_some(cells)}"
    elif list(before.code) != list(now.code):
        yield "code cells moved"
    for name in changed(before.parameters, now.parameters):
        old, new = (
            repr(x.parameters[name]) if name in x.parameters else "unset" for x in (before, now)
        )
        if not (name in step.parameters and step.parameters[name].is_local):
            yield f"{name} changed from {old} to {new}"
    if modules := changed(before.library, now.library):
        yield f"library code changed in {_some(modules)}"
    for name in changed(before.data, now.data):
        was_generated = before.data.get(name) == GENERATED and not is_generated(
            now.data.get(name, GENERATED)
        )
        yield f"real {name} data takes over" if was_generated else f"the {name} data changed"
    for key in changed(before.models, now.models):
        if before.parameters.get(key) == now.parameters.get(key):
            was_untrained = before.models.get(key) == UNTRAINED
            yield f"the pretrained {key} takes over" if was_untrained else f"the {key} changed"
    for key in changed(before.files, now.files):
        yield f"the {key} file changed"


def _events(run: Run, now: Recipe, manifest: Manifest, obstacle: str | None) -> Iterator[str]:
    for source, files in manifest.trace.inputs.items():
        current = run.manifest(source)
        stored = current.files if current else {}
        if names := [name for name, digest in files.items() if stored.get(name) != digest]:
            yield f"{source} changed {_some(names)}"
    for kind, keys in manifest.trace.absent.items():
        if not obstacle or set(keys) & set(run.project.store.keys(kind)):
            yield f"{kind} that it lacked can now be had"
    if manifest.recipe.status != now.status:
        yield f"its status becomes {', '.join(now.status) or 'complete'}"


def _has_stored_parts(run: Run, step: StepSpec) -> bool:
    journal = run.journal(step.name)
    series = journal.series if journal else None
    return bool(series and set(series.keys.values()) & set(run.project.store.keys(series.kind)))


def plan_step(run: Run, step: StepSpec) -> Plan:
    """Judge the step against the results that the steps it needs have now."""
    manifest = run.manifest(step.name)
    recipe, inputs = find_inputs(run, step, manifest.recipe if manifest else None)
    needed = [run.manifest(need) for need in step.needs]
    status: set[Status] = {mark for need in needed if need for mark in need.status}
    if any(map(is_generated, recipe.data.values())):
        status.add("generated")
    is_cut = any(step.parameters[name].is_cut(x) for name, x in recipe.parameters.items())
    if is_cut or UNTRAINED in recipe.models.values():
        status.add("reduced")
    recipe.status = sorted(status)

    damaged, reasons = [], ["it has not run"]
    if manifest:
        damaged = damaged_files(run.folder / step.name, manifest.files)
        reasons = [
            *differences(step, manifest.recipe, recipe),
            *_events(run, recipe, manifest, inputs.obstacle),
            *([f"its stored {_some(damaged)} is damaged or missing"] if damaged else []),
        ]
    replays = bool(inputs.obstacle) and step.from_store and _has_stored_parts(run, step)
    return Plan(step, recipe, manifest, inputs, damaged, reasons, replays)
