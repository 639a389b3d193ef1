"""The `prune` command."""

import shutil
from pathlib import Path

from filelock import FileLock, Timeout

from ledgerbook import terminal
from ledgerbook.errors import InputError
from ledgerbook.files import read_record
from ledgerbook.project.journal import Journal, Piece, pieces_of
from ledgerbook.project.records import MANIFEST, Manifest
from ledgerbook.project.suite import Project
from ledgerbook.staging import clear_leftovers
from ledgerbook.store.entries import Store

# The report counts the models that have ever seen a test split by these.
_KEPT_FOR_GOOD = "scorings"
_FIX = (
    "So it is not known which stored work its step uses, and nothing was deleted. Restore it, or "
    "run that step with --force."
)


def _in_use(project: Project) -> set[Piece]:
    """By a result, or by a step that is running or was cut short, in a run or in JupyterLab."""
    runs = project.root / "runs"
    used: set[Piece] = set()
    for folder in runs.glob("[!_]*/[!_]*/"):
        if manifest := read_record(folder / MANIFEST, Manifest, _FIX):
            used |= pieces_of(manifest.trace.stored)
        elif folder.name in project.steps and folder.is_dir() and not (folder / MANIFEST).exists():
            raise InputError(f"{folder / MANIFEST} is missing. {_FIX}")
    for pattern in ("[!_]*/_journals/*.json", "_scratch/*/_journals/*.json"):
        for path in runs.glob(pattern):
            if journal := read_record(path, Journal, _FIX):
                used |= journal.pieces() | pieces_of(journal.local)
    return used


def _is_abandoned(staging: Path) -> bool:
    try:
        with FileLock(staging.with_suffix(".lock"), timeout=0):
            return True
    except Timeout:
        return False


def _unused(store: Store, used: set[Piece]) -> list[Path]:
    finished = [
        folder
        for folder in store.root.glob("[!_]*/*/")
        if (folder.parent.name, folder.name) not in used and folder.parent.name != _KEPT_FOR_GOOD
    ]
    resumable = {store.resume_folder(*piece) for piece in used}
    drafts = (x for x in store.root.glob("_drafts/*") if x.is_dir() and x not in resumable)
    return sorted([*finished, *filter(_is_abandoned, drafts)])


def prune(project: Project, delete: bool) -> None:
    clear_leftovers(project.root)
    total = 0
    # With this lock held, no step can take up a folder that is about to go.
    with project.store.claim_lock():
        unused = _unused(project.store, _in_use(project))
        for folder in unused:
            size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
            total += size
            terminal.say(f"{size / 1e6:9,.1f} MB  {folder.relative_to(project.root)}")
            if delete:
                shutil.rmtree(folder)
    summary = f"No run uses {len(unused)} folders, of {total / 1e6:,.0f} MB."
    if unused:
        summary += " They are deleted." if delete else " Add --delete to delete them."
    terminal.say(summary)
