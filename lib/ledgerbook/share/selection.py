"""Which archive supplies each step, fit and checkpoint of a merge."""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field

from ledgerbook.files import changed_keys, read_record
from ledgerbook.gate.products import Gate, Product
from ledgerbook.project import migrate
from ledgerbook.project.journal import Piece, pieces_of
from ledgerbook.project.ledger import Value
from ledgerbook.project.records import MANIFEST, NOTEBOOK, VALUES, Manifest, Values
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import Project, StepSpec
from ledgerbook.runner.gating import changed_values, gate_of
from ledgerbook.runner.plan import Plan, differences, plan_step
from ledgerbook.share.agreement import HERE, refusal, require_agreement
from ledgerbook.share.archive import Archive
from ledgerbook.store.entries import RECORD, Store, StoreEntry, read_entry
from ledgerbook.store.resuming import is_further, progress_of
from ledgerbook.tracking.validity import Circumstances, keys_to_try

_Offer = tuple[Archive, Manifest]


@dataclass
class Selection:
    """What a merge takes, and what it does not.

    Attributes:
        taken: The archive that supplies each folder, by the folder's name there.
        places: For the stored work among them, its step, and its kind and key in this store.
        conflicts: Sentences on work that was done twice, with different results.
        unjoinable: Sentences on parts that a step did without `step.cached`.
        passed_over: The keys of an archive's work that lost to a duplicate, or gets another key.
        to_rerun: The steps whose results in the archives do not fit the run.
        ordered: The steps that were executed elsewhere at this run's request. Their results are
            newer than those here.
    """

    taken: dict[str, Archive] = field(default_factory=dict)
    places: dict[str, tuple[str, Piece]] = field(default_factory=dict)
    conflicts: list[str] = field(default_factory=list)
    unjoinable: list[str] = field(default_factory=list)
    passed_over: set[tuple[Archive, str]] = field(default_factory=set)
    to_rerun: list[str] = field(default_factory=list)
    ordered: Set[str] = frozenset()


def _require_whole(
    archive: Archive, folder: str, found: Mapping[str, str], own: str, listed: Mapping[str, str]
) -> None:
    if names := changed_keys({name: x for name, x in found.items() if name != own}, listed):
        raise archive.refusal(f"{folder}/{names[0]} does not match its checksum")


def _key_here(project: Project, kind: str, key: str, entry: StoreEntry) -> str:
    """Return the key at which a job will look for the work.

    Older work may hold the one that it had.
    """
    today = Circumstances(project.root, is_in_git=project.is_in_git)
    if today.differences(entry, is_merged=True):
        return key
    return keys_to_try(project.store, kind, key, today)[-1]


def _select_work(project: Project, archives: Sequence[Archive], selection: Selection) -> None:
    # By kind and key, the entry that the store will have, and where it comes from.
    held: dict[Piece, tuple[StoreEntry, str]] = {}
    for archive in archives:
        steps = archive.index.steps
        owners = {"/".join(x): name for name in steps for x in steps[name].journal.pieces()}
        folders = archive.folders("store", 2)
        if strays := sorted({*folders, *archive.index.checkpoints} - owners.keys()):
            raise archive.refusal(f"no step asks for {strays[0]}")
        for name, files in folders.items():
            entry = archive.record(f"store/{name}/{RECORD}", StoreEntry)
            _require_whole(archive, f"store/{name}", files, RECORD, entry.files)
            kind, key = name.split("/")
            piece = kind, _key_here(project, kind, key, entry)
            if (
                piece not in held
                and (at := project.store.find(*piece))
                and (ours := read_entry(at))
            ):
                held[piece] = ours, HERE
            if piece[1] != key:
                selection.passed_over.add((archive, key))
            if piece not in held:
                held[piece] = entry, str(archive.path)
                selection.taken[f"store/{name}"] = archive
                selection.places[f"store/{name}"] = owners[name], piece
                continue
            first, origin = held[piece]
            if first.files != entry.files:
                selection.passed_over.add((archive, key))
            if first.files != entry.files and first.reads == entry.reads:
                what = f"{steps[owners[name]].journal.name_of(kind, key)} of {owners[name]}"
                selection.conflicts.append(f"{what}: {origin} and {archive.path} differ.")


def _select_checkpoints(store: Store, archives: Sequence[Archive], selection: Selection) -> None:
    furthest: dict[str, int] = {}
    for archive in archives:
        for piece, progress in archive.index.checkpoints.items():
            kind, key = piece.split("/")
            if f"store/{piece}" in selection.taken or store.find(kind, key):
                continue
            resume = migrate.resume_folder(store, kind, key)
            ours = furthest.get(piece) or progress_of(resume)
            if archive.holds(f"checkpoints/{piece}") and is_further(progress, ours):
                furthest[piece] = progress
                selection.taken[f"checkpoints/{piece}"] = archive


def _offers(step: StepSpec, archives: Sequence[Archive]) -> Iterator[_Offer]:
    folder = f"steps/{step.name}"
    for archive in archives:
        files = archive.folders("steps", 1).get(step.name)
        if files and step.name in archive.index.steps:
            manifest = archive.record(f"{folder}/{MANIFEST}", Manifest)
            _require_whole(archive, folder, files, MANIFEST, manifest.files)
            if NOTEBOOK not in files:
                raise archive.refusal(f"{folder} has no {NOTEBOOK}")
            yield archive, manifest


def _is_same(first: Value, second: Value) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=1e-9, abs_tol=1e-12)
    return first == second


def _differing_values(step: str, ours: Values | None, offers: Sequence[_Offer]) -> Iterator[str]:
    """Yield the differences between results that cover all the parts."""
    whole = [(HERE, ours.entries)] if ours else []
    for archive, manifest in offers:
        if "partial" not in manifest.status:
            values = archive.record(f"steps/{step}/{VALUES}", Values)
            whole.append((str(archive.path), values.entries))
    for origin, second in whole[1:]:
        place, first = whole[0]
        for key in first:
            if key in second and not _is_same(first[key].value, second[key].value):
                here = f"{first[key].value} in {place}"
                yield f"{key} is {here}, and {second[key].value} in {origin}."
                break


def _unjoinable_parts(plan: Plan, offers: Sequence[_Offer]) -> Iterator[str]:
    for archive, manifest in offers:
        if archive.index.steps[plan.step.name].journal.pieces():
            continue
        for name in plan.step.part_parameters():
            ours = plan.recipe.parameters[name]
            theirs = manifest.recipe.parameters.get(name)
            if ours is not None and not set(theirs or ()) <= set(ours):
                yield f"{plan.step.name} has {name} {theirs} in {archive.path}, beside {ours}."


def _fits_inputs(manifest: Manifest, held: Mapping[str, Manifest]) -> bool:
    return all(
        source in held and files.items() <= held[source].files.items()
        for source, files in manifest.trace.inputs.items()
    )


def _can_stand(
    offer: _Offer, plan: Plan, held: Mapping[str, Manifest], selection: Selection
) -> bool:
    """Return whether the result is of the run's inputs, its parts and the stored work that it
    keeps.
    """
    archive, manifest = offer
    changed = changed_keys(manifest.recipe.parameters, plan.recipe.parameters)
    work = {(archive, key) for _, key in pieces_of(manifest.trace.stored)}
    has_other_parts = set(plan.step.part_parameters()).intersection(changed)
    return _fits_inputs(manifest, held) and not (has_other_parts or work & selection.passed_over)


def _select_step(
    run: Run,
    gate: Gate,
    plan: Plan,
    offers: Sequence[_Offer],
    held: dict[str, Manifest],
    selection: Selection,
) -> None:
    name = plan.step.name
    ours = plan.manifest
    awaited = pieces_of(ours.trace.absent) if ours else set()
    gains_parts = any(f"store/{kind}/{key}" in selection.taken for kind, key in awaited)
    is_fresh = ours is not None and not (plan.reasons or gains_parts) and _fits_inputs(ours, held)
    is_whole = ours is not None and is_fresh and "partial" not in ours.status
    own_values = read_record(run.folder / name / VALUES, Values) if is_whole else None
    if own_values:  # As an archive would have them.
        own_values = changed_values(own_values, gate.clean)
    is_newer = name in selection.ordered
    selection.conflicts += _differing_values(name, None if is_newer else own_values, offers)
    selection.unjoinable += _unjoinable_parts(plan, offers)
    if is_fresh and not is_newer:
        return
    for offer in offers:
        if _can_stand(offer, plan, held, selection):
            archive, manifest = offer
            is_current = not differences(run, plan.step, manifest, plan.recipe, "archive").reasons
            # A stale result is better than none, and a damaged one is mended by its own copy.
            is_better = is_current and (manifest != ours or plan.damaged)
            if name not in held or is_better or (is_newer and not is_fresh):
                held[name] = manifest
                selection.taken[f"steps/{name}"] = archive
            if is_current:
                return
    if f"steps/{name}" not in selection.taken:
        selection.to_rerun.append(name)


def select_all(run: Run, archives: Sequence[Archive], ordered: Set[str] = frozenset()) -> Selection:
    """Take all that the run can use, and refuse nothing for being of other code or settings."""
    selection = Selection(ordered=ordered)
    _select_work(run.project, archives, selection)
    _select_checkpoints(run.project.store, archives, selection)
    gate = gate_of(run, Product.ARCHIVE)
    # The result that each step will have.
    held: dict[str, Manifest] = {}
    for step in run.project.with_needs():
        if ours := run.manifest(step.name):
            held[step.name] = ours
        if offers := list(_offers(step, archives)):
            _select_step(run, gate, plan_step(run, step), offers, held, selection)
    return selection


def select(run: Run, archives: Sequence[Archive], keep_first: bool) -> Selection:
    require_agreement(run, archives)
    selection = select_all(run, archives)
    if selection.unjoinable and not keep_first:
        raise refusal(
            selection.unjoinable,
            "Only parts that were made with `step.cached` can be joined; see docs/extending.md. "
            "To keep these results, merge each archive into a run of its own with --run. To keep "
            "just the first, add --keep-first.",
        )
    if selection.conflicts and not keep_first:
        raise refusal(
            selection.conflicts,
            "The same work was done twice, with different results. To keep what is here, or else "
            "what the earlier archive has, add --keep-first.",
        )
    return selection
