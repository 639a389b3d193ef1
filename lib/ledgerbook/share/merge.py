"""The `merge` command. All is decided and verified before anything in the project changes."""

import shutil
from collections.abc import Sequence, Set
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError, LedgerbookError, first_few, listing
from ledgerbook.files import read_record, write_record
from ledgerbook.project.journal import Journal
from ledgerbook.project.records import MANIFEST, Record
from ledgerbook.project.runs import SETTINGS, Run, open_run
from ledgerbook.project.suite import Project
from ledgerbook.runner.plan import plan_step
from ledgerbook.share import checkpoints
from ledgerbook.share.agreement import joint_run, merged_inputs
from ledgerbook.share.archive import Archive
from ledgerbook.share.outgoing import unveil_file
from ledgerbook.share.pack import tally
from ledgerbook.share.selection import Selection, select, select_all
from ledgerbook.staging import clear_leftovers, staging_folder
from ledgerbook.store.entries import MERGED, READS, RECORD


def _move_files(source: Path, record: str, folder: Path) -> None:
    for path in source.iterdir():
        if path.name == record:
            unveil_file(path)
        shutil.move(path, folder)
    (folder / MERGED).touch()


def _commit(run: Run, archives: Sequence[Archive], selection: Selection, staged: Path) -> None:
    taken = selection.taken
    store = run.project.store
    if read_record(run.folder / SETTINGS, Record) != run.record:
        run.remember()
    for archive in archives:
        for step, packed in archive.index.steps.items():
            ours = run.journal(step)
            joined = (ours or Journal()).joined(packed.journal)
            for owner, (kind, key) in selection.places.values():
                if owner == step and (kind, key) not in packed.journal.pieces():
                    joined = joined.joined(Journal(stored={kind: [key]}))
            if joined.recipe is None or f"steps/{step}" in taken:
                joined.recipe = packed.recipe
            if joined != ours:
                with store.claim_lock():
                    write_record(run.journal_file(step), joined)
    for name, archive in taken.items():
        match name.split("/"):
            case ["store", _, _]:
                _, (kind, key) = selection.places[name]
                store.make(kind, key, partial(_move_files, staged / name, RECORD))
            case ["checkpoints", kind, key]:
                progress = archive.index.checkpoints[f"{kind}/{key}"]
                checkpoints.install(staged / name, progress, store.resume_folder(kind, key))
                (store.resume_folder(kind, key) / MERGED).touch()
                if (reads := store.resume_folder(kind, key) / READS).is_file():
                    unveil_file(reads)
            case ["steps", step]:
                with run.staging_folder() as folder:
                    _move_files(staged / name, MANIFEST, folder)
                    run.commit(step, folder)


def _warn_of_missing_parts(run: Run, step: str) -> None:
    journal = run.journal(step)
    for series in journal.series if journal else ():
        stored = set(run.project.store.keys(series.kind))
        if missing := [part for part, keys in sorted(series.keys.items()) if set(keys) - stored]:
            terminal.warn(f"{step} lacks {series.kind} {first_few(missing, 20)}, so it is partial.")


def say_what_is_next(run: Run) -> None:
    project = run.project
    studies = {step.study for step in project.steps.values() if run.journal(step.name)}
    steps = [step for step in project.steps.values() if step.study in studies]
    blocked = set()
    for step in steps:
        _warn_of_missing_parts(run, step.name)
        plan = plan_step(run, step, "presence")
        if not (plan.manifest or plan.can_run):
            terminal.warn(f"{step.name} has no results yet, and cannot run on this machine.")
            blocked.add(step.name)
    able = [
        step.name
        for step in steps
        if not any(need.name in blocked for need in project.with_needs([step.name]))
    ]
    if able:
        targets = " ".join(able if blocked else sorted(studies))
        terminal.say(f"Next: {run.command(f'report {targets}')}")


def _unfinished(archive: Archive) -> str | None:
    """Return what went wrong in the run on Kaggle that wrote the archive, which shows
    as complete.
    """
    verdict = archive.index.verdict
    if verdict is None or verdict.outcome == "FINISHED":
        return None
    if verdict.outcome == "OUT OF TIME":
        words = [f"The run that wrote {archive.path} ran OUT OF TIME.", verdict.cause]
        return " ".join(filter(None, [*words, "Go on from it with --resume."]))
    return f"The run that wrote {archive.path} FAILED: {verdict.cause}"


def _require_space(project: Project, selection: Selection) -> None:
    needed = sum(archive.size for archive in set(selection.taken.values()))
    free = shutil.disk_usage(project.root).free
    if needed > free:
        raise InputError(
            f"Merging needs {needed / 1e6:,.0f} MB, and {free / 1e6:,.0f} MB are free in "
            f"{project.root}. Make room."
        )


def _unpack(archives: Sequence[Archive], selection: Selection, staged: Path) -> None:
    for archive in archives:
        archive.unpack(staged, [x for x, source in selection.taken.items() if source is archive])


def _say_what_was_taken(run: Run, selection: Selection) -> None:
    kinds = [name.removeprefix("store/").partition("/")[0] for name in selection.taken]
    terminal.say(
        f"Merged into '{run.name}': {tally(kinds) if kinds else 'nothing is new'}.", "green"
    )


def _summarise(run: Run, selection: Selection) -> None:
    _say_what_was_taken(run, selection)
    if left_out := [*selection.unjoinable, *selection.conflicts]:
        terminal.warn(listing("Only the first was kept of each of these:", left_out))
    if selection.to_rerun:
        terminal.say(
            f"{first_few(selection.to_rerun, 12)} will run again here, on the stored work. No "
            "single archive has results for all of the run's folds and today's notebooks."
        )


def merge(
    project: Project,
    paths: Sequence[Path],
    profile: str | None,
    name: str | None,
    keep_first: bool = False,
) -> Run:
    clear_leftovers(project.root)
    with ExitStack() as stack:
        opened = [stack.enter_context(closing(Archive(path))) for path in paths]
        troubles = list(filter(None, map(_unfinished, opened)))
        archives = [archive for archive in opened if archive.index.files]
        if not archives:
            raise LedgerbookError("\n".join([*troubles, "It left no work to merge."]))
        for trouble in troubles:
            terminal.warn(trouble)

        run = joint_run(project, profile, name, archives)
        selection = select(run, archives, keep_first)
        _require_space(project, selection)
        staged = stack.enter_context(staging_folder(project.root, "merging"))
        _unpack(archives, selection, staged)
        # Taken only now, since the lock makes the run's folder.
        with run.exclusive("running"):
            run = joint_run(project, profile, name, archives)
            if select(run, archives, keep_first).taken != selection.taken:
                raise InputError(f"Run '{run.name}' changed meanwhile. Merge again.")
            _commit(run, archives, selection, staged)
    _summarise(run, selection)
    return run


def merge_own(run: Run, paths: Sequence[Path], ordered: Set[str] = frozenset()) -> Run:
    """Add archives that this run sent or ordered. `ordered` is as for a `Selection`.

    They may be of earlier code, and the run keeps its settings. That is safe, since stored work is
    found only under its key, and a result that does not fit is stale.
    """
    with ExitStack() as stack:
        archives = [stack.enter_context(closing(Archive(path))) for path in paths]
        stack.enter_context(run.exclusive("running"))
        run = open_run(run.project, name=run.name)
        run = run.with_record(merged=run.record.merged | merged_inputs(run, archives))
        selection = select_all(run, archives, ordered)
        _require_space(run.project, selection)
        staged = stack.enter_context(staging_folder(run.project.root, "merging"))
        _unpack(archives, selection, staged)
        _commit(run, archives, selection, staged)
    _say_what_was_taken(run, selection)
    return run
