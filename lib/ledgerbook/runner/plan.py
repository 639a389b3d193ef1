"""Compares what a step was made from with what it would be made from today."""

from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ledgerbook.errors import first_few
from ledgerbook.files import changed_keys
from ledgerbook.inputs.digests import Digests
from ledgerbook.inputs.pretrained import UNTRAINED
from ledgerbook.inputs.requirements import Inputs, Look, find_inputs, is_generated
from ledgerbook.project import first_release, observing
from ledgerbook.project.journal import pieces_of
from ledgerbook.project.ledger import Status
from ledgerbook.project.notebooks import read_notebook
from ledgerbook.project.observing import ABSENT, UNSETTLED
from ledgerbook.project.records import GENERATED, NOTEBOOK, Manifest, Recipe
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.store.entries import read_entry


@dataclass(frozen=True)
class Plan:
    """A step is fresh when there are no `reasons`.

    It can run here when there is no `missing_requirement`. One that `runs_from_cache` is worth
    trying even so, since the store holds work of its own.
    """

    step: StepSpec
    recipe: Recipe
    manifest: Manifest | None
    inputs: Inputs
    damaged: list[str]
    reasons: list[str]
    runs_from_cache: bool

    @property
    def missing_requirement(self) -> str | None:
        return self.inputs.missing_requirement

    @property
    def can_run(self) -> bool:
        return self.runs_from_cache or not self.missing_requirement

    @property
    def loses_real_results(self) -> bool:
        """Whether generated data would take the place of real data."""
        before = self.manifest.recipe.data if self.manifest else {}
        generated = [name for name, digest in self.recipe.data.items() if is_generated(digest)]
        return not all(is_generated(before.get(name, GENERATED)) for name in generated)


# One record of a folder's digests is read once, and each use asks the disk about the files again.
_digests = cache(Digests)


def _recipe_changes(step: StepSpec, before: Recipe, now: Recipe) -> Iterator[str]:
    if cells := changed_keys(before.code, now.code):
        yield f"code changed in cell {first_few(cells)}"
    elif list(before.code) != list(now.code):
        yield "code cells moved"
    elif before.displays is not None and (
        cells := changed_keys(before.displays, now.displays or {})
    ):
        yield f"what cell {first_few(cells)} displays changed"
    for name in changed_keys(before.parameters, now.parameters):
        old = repr(before.parameters[name]) if name in before.parameters else "unset"
        new = repr(now.parameters[name]) if name in now.parameters else "unset"
        if not (name in step.parameters and step.parameters[name].is_local):
            yield f"{name} changed from {old} to {new}"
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


def _file_changes(root: Path, files: dict[str, str]) -> Iterator[str]:
    data = [name for name in files if not name.endswith(".py") and (root / name).is_file()]
    now = _digests(root).of(data)
    now |= {name: observing.fingerprint(root / name) for name in files.keys() - now.keys()}
    changed = [name for name in files if files[name] != now[name]]
    if unsettled := [name for name in changed if files[name] == UNSETTLED]:
        yield f"{first_few(unsettled)} changed while it ran"
    if missing := [name for name in changed if now[name] == ABSENT and name not in unsettled]:
        yield f"{first_few(missing)} is missing"
    if edited := [name for name in changed if name not in unsettled + missing]:
        yield f"{first_few(edited)} changed"


def _unrecorded_files(step: StepSpec, recorded: dict[str, str]) -> Iterator[str]:
    """The first release did not see what `%run` or pandas read. The code may name it, though."""
    words = [word for word in step.quoted_words() if len(word) < 250 and word.isprintable()]
    paths = {
        observing.absolute(step.path.parent / x) for word in words for x in (word, f"{word}.py")
    }
    names = [x.relative_to(step.root).as_posix() for x in paths if x.is_relative_to(step.root)]
    if found := sorted(x for x in names if x not in recorded and (step.root / x).is_file()):
        yield f"its results do not record {first_few(found)}"


def files_elsewhere(run: Run, manifest: Manifest) -> set[str]:
    """Those that a merged result read on its own machine, and that this one never had."""
    merged = manifest.trace.files.items() & run.record.merged.items()
    return {name for name, _ in merged if not (run.project.root / name).exists()}


def differences(
    step: StepSpec, manifest: Manifest, now: Recipe, elsewhere: Set[str]
) -> Iterator[str]:
    """How the code, settings and outside inputs of a result differ from today's.

    The files that are `elsewhere` are taken to be as they were.
    """
    yield from _recipe_changes(step, manifest.recipe, now)
    library = manifest.trace.library
    files = manifest.trace.files
    if library is None:
        recorded = manifest.recipe.library
        library = first_release.library_code(recorded, "recordings" in manifest.trace.stored)
        files = first_release.project_files(recorded, step.path, step.root)
        yield from _unrecorded_files(step, files)
    yield from _file_changes(step.root, {k: x for k, x in files.items() if k not in elsewhere})
    if modules := library.edited_since():
        yield f"library code changed in {first_few(modules)}"
    if parts := library.upgraded_since():
        yield f"the library has a new version of its {first_few(parts)}"


def other_needs(run: Run, step: StepSpec, manifest: Manifest) -> Iterator[str]:
    if manifest.trace.needs is not None:
        needs = {need.name for need in run.project.with_needs([step.name])[:-1]}
        if others := sorted(needs.symmetric_difference(manifest.trace.needs)):
            yield f"its needs changed in {first_few(others)}"


def _events(run: Run, now: Recipe, manifest: Manifest, can_train: bool) -> Iterator[str]:
    for source, files in manifest.trace.inputs.items():
        current = run.manifest(source)
        stored = current.files if current else {}
        if names := [name for name, digest in files.items() if stored.get(name) != digest]:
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
    found = _digests(runs).of(prefix + name for name in expected)
    return [name for name, digest in expected.items() if found.get(prefix + name) != digest]


def lost_work(run: Run, step: str) -> list[str]:
    """The stored fits and folds of the step's result that are damaged or missing, by name."""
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
    needed = [run.manifest(need) for need in step.needs]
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
        if manifest.recipe.displays is None and NOTEBOOK not in damaged:
            manifest.recipe.displays = read_notebook(run.folder / step.name / NOTEBOOK).displays()
        if (elsewhere := files_elsewhere(run, manifest)) and not inputs.missing_requirement:
            inputs.missing_requirement = (
                f"{step.name} needs {first_few(sorted(elsewhere))}, which its archive did not "
                "bring. Put that in the project, or run the step where it is."
            )
        reasons = [
            *differences(step, manifest, recipe, elsewhere),
            *_events(run, recipe, manifest, not inputs.missing_requirement),
            *other_needs(run, step, manifest),
        ]
        if damaged:
            reasons.append(f"its stored {first_few(damaged)} is damaged or missing")
    pieces = journal.pieces() if journal and step.from_store and inputs.missing_requirement else ()
    runs_from_cache = any(run.project.store.folder(*piece).is_dir() for piece in pieces)
    return Plan(step, recipe, manifest, inputs, damaged, reasons, runs_from_cache)
