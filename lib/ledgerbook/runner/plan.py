"""Compares what a step was made from with what it would be made from today."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ledgerbook.errors import first_few
from ledgerbook.files import changed_keys
from ledgerbook.gate.hiding import as_shown
from ledgerbook.gate.products import stands_for
from ledgerbook.inputs.digests import digests_under
from ledgerbook.inputs.pretrained import UNTRAINED
from ledgerbook.inputs.requirements import Inputs, Look, find_inputs, is_generated
from ledgerbook.project import migrate
from ledgerbook.project.journal import pieces_of
from ledgerbook.project.ledger import Status
from ledgerbook.project.observing import ABSENT
from ledgerbook.project.parameters import is_same
from ledgerbook.project.records import GENERATED, NOTEBOOK, Manifest, Recipe, Trace
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.handoffs import handoffs_of
from ledgerbook.runner.reads import Edit, Origin, Verdict, judge_reads, unrecorded_changes
from ledgerbook.store.entries import read_entry


class CellEdit(Edit):
    """An edit to the notebook's own cells."""

    __slots__ = ()


FORCED = Edit("forced")


@dataclass(frozen=True)
class Plan:
    """A step is fresh when there are no `reasons`.

    It can run here when there is no `missing_requirement`. One that `runs_from_cache` is worth
    trying even so, since the store holds work of its own. `faults` make its result stale too,
    though running it again would not mend them.
    """

    step: StepSpec
    recipe: Recipe
    manifest: Manifest | None
    inputs: Inputs
    damaged: list[str]
    reasons: list[str]
    runs_from_cache: bool
    faults: list[str] = field(default_factory=list)

    @property
    def why_stale(self) -> list[str]:
        return [*self.reasons, *self.faults]

    @property
    def missing_requirement(self) -> str | None:
        return self.inputs.missing_requirement

    @property
    def can_run(self) -> bool:
        return self.runs_from_cache or not self.missing_requirement

    @property
    def loses_real_results(self) -> bool:
        """Return whether generated data would take the place of real data."""
        before = self.manifest.recipe.data if self.manifest else {}
        generated = [name for name, digest in self.recipe.data.items() if is_generated(digest)]
        return not all(is_generated(before.get(name, GENERATED)) for name in generated)


def _parameter_changes(
    step: StepSpec, before: Recipe, now: Recipe, origin: Origin
) -> Iterator[str]:
    is_alike = is_same if origin == "here" else stands_for
    for name in now.parameters | before.parameters:
        values = [x.parameters[name] for x in (before, now) if name in x.parameters]
        is_local = name in step.parameters and step.parameters[name].is_local
        if not (is_local or (len(values) == 2 and is_alike(*values))):
            old, new = (
                repr(as_shown(name, x.parameters[name])) if name in x.parameters else "unset"
                for x in (before, now)
            )
            yield Edit(f"{name} changed" if old == new else f"{name} changed from {old} to {new}")


def _recipe_changes(step: StepSpec, before: Recipe, now: Recipe, origin: Origin) -> Iterator[str]:
    if cells := changed_keys(before.code, now.code):
        yield CellEdit(f"code changed in cell {first_few(cells)}")
    elif list(before.code) != list(now.code):
        yield CellEdit("code cells moved")
    elif before.displays is not None and (
        cells := changed_keys(before.displays, now.displays or {})
    ):
        yield CellEdit(f"what cell {first_few(cells)} displays changed")
    yield from _parameter_changes(step, before, now, origin)
    for name in changed_keys(before.data, now.data):
        is_real_now = not is_generated(now.data.get(name, GENERATED))
        if before.data.get(name) == GENERATED and is_real_now:
            yield f"real {name} data takes over"
        else:
            yield f"the {name} data changed"
    for key in changed_keys(before.models, now.models):
        if before.parameters.get(key) == now.parameters.get(key):
            was_untrained = before.models.get(key) == UNTRAINED
            yield f"the pretrained {key} takes over" if was_untrained else f"the {key} changed"
    for key in changed_keys(before.files, now.files):
        yield f"the {key} file changed"


def _withdrawn_allowances(step: StepSpec, trace: Trace) -> Iterator[str]:
    for cell in step.notebook.cells:
        allowed = {*step.may_fail, *([""] if cell.may_fail else [])}
        if not allowed.issuperset(trace.tolerated.get(cell.id, ())):
            yield Edit(f"a command that failed in cell {cell.id} is no longer allowed to")


def differences(
    run: Run, step: StepSpec, manifest: Manifest, now: Recipe, origin: Origin
) -> Verdict:
    """Return how the code, settings and outside inputs of a result differ from today's."""
    trace = manifest.trace
    migrate.complete(manifest, step, None)
    verdict = judge_reads(run, step.name, trace, origin)
    reasons = [*_recipe_changes(step, manifest.recipe, now, origin), *verdict.reasons]
    if not reasons and trace.docstrings not in (None, step.docstring_digest()):
        reasons.append(CellEdit("a docstring changed"))
    reasons += _withdrawn_allowances(step, trace)
    if parts := trace.library.upgraded_since():
        reasons.append(f"the library has a new version of its {first_few(parts)}")
    return Verdict(reasons, verdict.elsewhere)


def other_needs(run: Run, step: StepSpec, manifest: Manifest) -> Iterator[str]:
    if manifest.trace.needs is not None:
        needs = {need.name for need in run.project.with_needs([step.name])[:-1]}
        if others := sorted(needs.symmetric_difference(manifest.trace.needs)):
            yield Edit(f"its needs changed in {first_few(others)}")


def _events(run: Run, now: Recipe, manifest: Manifest, can_train: bool) -> Iterator[str]:
    for source, files in manifest.trace.inputs.items():
        current = run.manifest(source)
        stored = current.files if current else {}
        if names := [name for name, digest in files.items() if stored.get(name, ABSENT) != digest]:
            yield f"{source} changed {first_few(names)}"
    for kind, keys in manifest.trace.absent.items():
        if set(keys) & set(run.project.store.keys(kind)):
            yield f"the missing {kind} are now in the store"
        elif can_train:
            yield f"the missing {kind} can be made here"
    if manifest.recipe.status != now.status:
        yield f"its status becomes {', '.join(now.status) or 'complete'}"


def _damaged_files(run: Run, folder: Path, expected: dict[str, str]) -> list[str]:
    runs = run.folder.parent
    prefix = f"{folder.relative_to(runs).as_posix()}/"
    found = digests_under(runs).of(prefix + name for name in expected)
    return [name for name, digest in expected.items() if found.get(prefix + name) != digest]


def lost_work(run: Run, step: str) -> list[str]:
    """Return the stored fits and folds of the step's result that are damaged or
    missing, by name.
    """
    manifest = run.manifest(step)
    journal = run.journal(step)
    if manifest is None or journal is None:
        return []
    lost = []
    for kind, key in pieces_of(manifest.trace.stored) & journal.pieces():
        folder = run.project.store.folder(kind, key)
        entry = read_entry(folder)
        if entry is None or _damaged_files(run, folder, entry.files):
            lost.append(journal.name_of(kind, key))
    return sorted(lost)


def _status(run: Run, step: StepSpec, recipe: Recipe) -> list[Status]:
    needed = [run.manifest(need) for need in handoffs_of(run).sources[step.name]]
    status: set[Status] = {mark for need in needed if need for mark in need.status}
    if any(map(is_generated, recipe.data.values())):
        status.add("generated")
    whole = run.protocol(step)
    is_cut = any(
        step.parameters[name].is_cut(x, whole[name]) for name, x in recipe.parameters.items()
    )
    if is_cut or UNTRAINED in recipe.models.values():
        status.add("reduced")
    return sorted(status)


def plan_step(run: Run, step: StepSpec, look: Look = "content") -> Plan:
    """Judge the step against the results that the steps it needs have now."""
    manifest = run.manifest(step.name)
    journal = run.journal(step.name)
    before = manifest.recipe if manifest else None
    if look == "nothing" and journal and journal.recipe:
        before = journal.recipe
    recipe, inputs = find_inputs(run, step, before, look)
    recipe.status = _status(run, step, recipe)

    damaged = []
    reasons = ["it has not run"]
    if manifest:
        damaged = _damaged_files(run, run.folder / step.name, manifest.files)
        copy = None if NOTEBOOK in damaged else run.folder / step.name / NOTEBOOK
        migrate.complete(manifest, step, copy)
        origin: Origin = "archive" if run.is_merged(step.name) else "here"
        verdict = differences(run, step, manifest, recipe, origin)
        if (elsewhere := verdict.elsewhere) and not inputs.missing_requirement:
            inputs.missing_requirement = (
                f"{step.name} needs {first_few(sorted(elsewhere))}, which its archive did not "
                "bring. Put that in the project, or run the step where it is."
            )
        reasons = [
            *verdict.reasons,
            *_events(run, recipe, manifest, not inputs.missing_requirement),
            *other_needs(run, step, manifest),
        ]
        if not inputs.missing_requirement and (edited := manifest.trace.library.edited_since()):
            reasons.append(Edit(f"library code changed in {first_few(edited)}"))
        if not (manifest.trace.is_fully_observed or reasons or origin == "archive"):
            reasons += unrecorded_changes(run, step, manifest.trace)
        if damaged:
            reasons.append(f"its stored {first_few(damaged)} is damaged or missing")
    may_try = (
        step.from_store and inputs.missing_requirement and not migrate.needs_removed_name(step)
    )
    pieces = journal.pieces() if journal and may_try else ()
    runs_from_cache = any(run.project.store.folder(*piece).is_dir() for piece in pieces)
    faults = handoffs_of(run).faults.get(step.name, [])
    return Plan(step, recipe, manifest, inputs, damaged, reasons, runs_from_cache, faults)
