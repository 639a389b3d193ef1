"""The `merge` command. All is decided and verified before anything in the project changes."""

import math
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError
from ledgerbook.formats import read_record, write_record
from ledgerbook.journal import Journal
from ledgerbook.ledger import Value
from ledgerbook.project import Project, StepSpec
from ledgerbook.runner.plan import changed, differences, plan_step
from ledgerbook.runs import MANIFEST, NOTEBOOK, VALUES, Manifest, Run, Values
from ledgerbook.store import RECORD, StoreEntry, checkpoint_of, read_entry
from ledgerbook.transfer.agreement import HERE, joint_run, require_agreement
from ledgerbook.transfer.archive import Archive
from ledgerbook.transfer.pack import saved_epoch, tally


@dataclass
class _Choice:
    """`taken` has the archive that supplies each folder or checkpoint, by its name there."""

    taken: dict[str, Archive] = field(default_factory=dict)
    conflicts: list[str] = field(default_factory=list)
    passed_over: set[tuple[Archive, str]] = field(default_factory=set)


def _require_whole(
    archive: Archive, folder: str, found: Mapping[str, str], own: str, listed: Mapping[str, str]
) -> None:
    if names := changed({name: x for name, x in found.items() if name != own}, listed):
        raise archive.refusal(f"{folder}/{names[0]} does not match its checksum")


def _choose_work(run: Run, archives: Sequence[Archive], choice: _Choice) -> None:
    store, held = run.project.store, dict[str, tuple[dict[str, str], str]]()
    for archive in archives:
        steps = archive.index.steps
        owners = {"/".join(x): name for name in steps for x in steps[name].journal.pieces()}
        folders = archive.folders("store", 2)
        for piece in sorted({*folders, *archive.index.checkpoints} - owners.keys()):
            raise archive.refusal(f"no step asks for {piece}")
        for piece, files in folders.items():
            entry = archive.record(f"store/{piece}/{RECORD}", StoreEntry)
            _require_whole(archive, f"store/{piece}", files, RECORD, entry.files)
            kind, key = piece.split("/")
            if piece not in held and (at := store.find(kind, key)) and (ours := read_entry(at)):
                held[piece] = ours.files, HERE
            if piece not in held:
                held[piece] = entry.files, str(archive.path)
                choice.taken[f"store/{piece}"] = archive
            elif held[piece][0] != entry.files:
                series = steps[owners[piece]].journal.series
                parts = [part for part, x in series.keys.items() if x == key] if series else []
                what = f"{kind} {parts[0] if parts else key[:12]} of {owners[piece]}"
                choice.conflicts.append(f"{what}: {held[piece][1]} and {archive.path} differ.")
                choice.passed_over.add((archive, key))

    epochs: dict[str, int] = {}
    for archive in archives:
        for piece, epoch in archive.index.checkpoints.items():
            kind, key = piece.split("/")
            furthest = epochs.get(piece) or saved_epoch(checkpoint_of(store.draft(kind, key)))
            is_there = f"checkpoints/{piece}" in archive.index.files
            if is_there and epoch > furthest and piece not in held and not store.find(kind, key):
                epochs[piece], choice.taken[f"checkpoints/{piece}"] = epoch, archive


def _is_same(first: Value, second: Value) -> bool:
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=1e-9, abs_tol=1e-12)
    return first == second


def _offers(step: StepSpec, archives: Sequence[Archive]) -> Iterator[tuple[Archive, Manifest]]:
    for archive in archives:
        if step.name in archive.index.steps and (
            files := archive.folders("steps", 1).get(step.name)
        ):
            folder = f"steps/{step.name}"
            manifest = archive.record(f"{folder}/{MANIFEST}", Manifest)
            _require_whole(archive, folder, files, MANIFEST, manifest.files)
            if NOTEBOOK not in files:
                raise archive.refusal(f"{folder} has no {NOTEBOOK}")
            yield archive, manifest


def _choose_steps(run: Run, archives: Sequence[Archive], choice: _Choice) -> None:
    """A step that fits neither its inputs nor the run's parts is left to run from the store."""
    held: dict[str, Manifest] = {}

    def fits(manifest: Manifest) -> bool:
        return all(
            source in held and files.items() <= held[source].files.items()
            for source, files in manifest.trace.inputs.items()
        )

    def gains(manifest: Manifest) -> bool:
        absent = manifest.trace.absent
        return any(f"store/{kind}/{x}" in choice.taken for kind in absent for x in absent[kind])

    for step in run.project.with_needs():
        if ours := run.manifest(step.name):
            held[step.name] = ours
        if not (offers := list(_offers(step, archives))):
            continue
        plan = plan_step(run, step)
        is_fresh = ours is not None and not (plan.reasons or gains(ours)) and fits(ours)
        whole = [
            (str(archive.path), archive.record(f"steps/{step.name}/{VALUES}", Values))
            for archive, manifest in offers
            if "partial" not in manifest.status
        ]
        own = read_record(run.folder / step.name / VALUES, Values)
        if ours and own and is_fresh and "partial" not in ours.status:
            whole.insert(0, (HERE, own))
        for origin, values in whole[1:]:
            first, second = whole[0][1].entries, values.entries
            keys = [
                x for x in first if x in second and not _is_same(first[x].value, second[x].value)
            ]
            choice.conflicts += [
                f"{x} is {first[x].value} in {whole[0][0]}, and {second[x].value} in {origin}."
                for x in keys[:1]
            ]

        parts = [name for name, parameter in step.parameters.items() if parameter.is_part]
        for archive, manifest in () if is_fresh else offers:
            theirs = manifest.recipe
            keys = [key for each in manifest.trace.stored.values() for key in each]
            if (
                not fits(manifest)
                or set(parts) & set(changed(theirs.parameters, plan.recipe.parameters))
                or choice.passed_over & {(archive, key) for key in keys}
            ):
                continue
            is_current = not any(differences(step, theirs, plan.recipe))
            if (is_current and manifest != ours) or step.name not in held:
                held[step.name], choice.taken[f"steps/{step.name}"] = manifest, archive
            if is_current:
                break


def _decide(run: Run, archives: Sequence[Archive], keep_first: bool) -> dict[str, Archive]:
    require_agreement(run, archives)
    _choose_work(run, archives, choice := _Choice())
    _choose_steps(run, archives, choice)
    if choice.conflicts and not keep_first:
        fix = (
            "The same work was done twice, with different results. To keep what is here, or else "
            "what the earlier archive has, add --keep-first."
        )
        more = [f"and {len(choice.conflicts) - 6} more."] * (len(choice.conflicts) > 6)
        raise InputError("\n  ".join(["Nothing was merged:", *choice.conflicts[:6], *more, fix]))
    return choice.taken


def _move_files(source: Path, folder: Path) -> None:
    for path in source.iterdir():
        shutil.move(path, folder)


def _commit(run: Run, archives: Sequence[Archive], names: Sequence[str], staged: Path) -> None:
    store = run.project.store
    if read_record(run.folder / "run.json", type(run.record)) != run.record:
        run.remember()
    for archive in archives:
        for step, packed in archive.index.steps.items():
            ours = run.journal(step)
            if (joined := (ours or Journal()).joined(packed.journal)) != ours:
                write_record(run.journal_file(step), joined)
    for name in names:
        match name.split("/"):
            case ["store", kind, key]:
                store.make(kind, key, partial(_move_files, staged / name))
            case ["checkpoints", kind, key]:
                (target := checkpoint_of(store.draft(kind, key))).parent.mkdir(
                    parents=True, exist_ok=True
                )
                Path(shutil.move(staged / name, target.with_suffix(".draft"))).replace(target)
            case ["steps", step]:
                with run.drafting() as draft:
                    _move_files(staged / name, draft)
                    run.commit(step, draft)


def say_what_is_next(run: Run) -> None:
    studies = {x.study for x in run.project.steps.values() if run.journal(x.name)}
    steps = [step for step in run.project.steps.values() if step.study in studies]
    plans = {step.name: plan_step(run, step) for step in steps}
    for name in plans:
        if (journal := run.journal(name)) and (series := journal.series):
            stored = run.project.store.keys(series.kind)
            if missing := [str(part) for part, key in series.keys.items() if key not in stored]:
                terminal.warn(f"{name} lacks {series.kind} {', '.join(missing)}, so it is partial.")
    blocked = {n for n, x in plans.items() if x.obstacle and not (x.manifest or x.replays)}
    for name in sorted(blocked):
        terminal.warn(f"{name} has no results yet, and cannot run on this machine.")
    able = [n for n in plans if not blocked & {x.name for x in run.project.with_needs([n])}]
    if able:
        targets = " ".join(able if blocked else sorted(studies))
        terminal.say(f"Next: {run.command(f'report {targets}')}")


def merge(
    project: Project,
    paths: Sequence[Path],
    profile: str | None,
    name: str | None,
    keep_first: bool = False,
) -> Run:
    with ExitStack() as stack:
        archives = [stack.enter_context(closing(Archive(path))) for path in paths]
        run = joint_run(project, profile, name, archives)
        taken = _decide(run, archives, keep_first)
        needed = sum(archive.size for archive in set(taken.values()))
        if needed > (free := shutil.disk_usage(project.root).free):
            raise InputError(
                f"Merging needs {needed / 1e6:,.0f} MB, and {free / 1e6:,.0f} MB are free in "
                f"{project.root}. Make room."
            )
        staged = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix=".merging-", dir=project.root))
        )
        for archive in archives:
            archive.unpack(staged, tuple(name for name, x in taken.items() if x is archive))
        # Taken only now, since the lock makes the run's folder.
        with run.exclusive("running"):
            run = joint_run(project, profile, name, archives)
            if _decide(run, archives, keep_first) != taken:
                raise InputError(f"Run '{run.name}' changed meanwhile. Merge again.")
            _commit(run, archives, list(taken), staged)
    kinds = [name.split("/")[name.startswith("store/")] for name in taken]
    terminal.say(f"Merged into '{run.name}': {tally(kinds)}{'' if kinds else ' is new'}.", "green")
    return run
