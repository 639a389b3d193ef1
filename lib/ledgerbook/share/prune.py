"""The `prune` command."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock, Timeout

from ledgerbook import terminal
from ledgerbook.errors import InputError
from ledgerbook.files import read_record
from ledgerbook.keeping import Keeper
from ledgerbook.project.journal import Journal, Piece, pieces_of
from ledgerbook.project.records import MANIFEST, Manifest
from ledgerbook.project.suite import Project
from ledgerbook.runner.defaults import DEFAULTS
from ledgerbook.share.contents import size_text
from ledgerbook.staging import clear_leftovers
from ledgerbook.store.entries import Store, keep_edits

# The report counts the models that have ever seen a test split by these.
_KEPT_FOR_GOOD = ("scorings", "recommendations")
_FIX = (
    "So it is not known which stored work its step uses, and nothing was deleted. Restore it, or "
    "run that step with --force."
)


def _in_use(project: Project) -> set[Piece]:
    """Return the work that is used by a result, by a step that is running or was cut short, or by a
    step without its --set.
    """
    runs = project.root / "runs"
    used: set[Piece] = set()
    for folder in runs.glob("[!_]*/[!_]*/"):
        if manifest := read_record(folder / MANIFEST, Manifest, _FIX):
            used |= pieces_of(manifest.trace.stored)
        elif folder.name in project.steps and folder.is_dir() and not (folder / MANIFEST).exists():
            raise InputError(f"{folder / MANIFEST} is missing. {_FIX}")
    for place in ("[!_]*/_journals", f"[!_]*/{DEFAULTS}", "_scratch/*/_journals"):
        for path in runs.glob(f"{place}/*.json"):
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
        if (folder.parent.name, folder.name) not in used
        and folder.parent.name not in _KEPT_FOR_GOOD
    ]
    resumable = {store.resume_folder(*piece) for piece in used}
    drafts = (x for x in store.root.glob("_drafts/*") if x.is_dir() and x not in resumable)
    return sorted([*finished, *filter(_is_abandoned, drafts)])


def _size(folders: Iterable[Path]) -> str:
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return size_text(sum(path.stat().st_size for path in files))


def _empty_bin(project: Project, binned: list[Path]) -> None:
    with Keeper(project.root) as keeper:
        for folder in binned:
            if folder.parent.name != "_drafts":
                keep_edits(folder, keeper)
            shutil.rmtree(folder)


def prune(project: Project, delete: bool) -> None:
    clear_leftovers(project.root)
    store = project.store
    # With this lock held, no step can take up a folder that is about to go.
    with store.claim_lock():
        used = _in_use(project)
        for kind, key in used if delete else ():
            store.restore(kind, key)
        unused, binned = _unused(store, used), sorted(store.bin.glob("*/*/"))
        for folder in unused:
            terminal.say(f"{_size([folder]):>12}  {folder.relative_to(project.root)}")
        later, now = _size(unused), _size(binned)
        if delete:
            _empty_bin(project, binned)
            for folder in unused:
                (place := store.bin / folder.parent.name).mkdir(parents=True, exist_ok=True)
                folder.rename(place / folder.name)
    terminal.say(f"No run uses {len(unused)} folders, of {later}.")
    shown = store.bin.relative_to(project.root)
    if binned:
        verb = "Emptied the bin, which freed" if delete else "--delete empties the bin, and frees"
        terminal.say(f"{verb} {now}.")
    if unused and delete:
        terminal.say(
            f"They are moved to the bin, {shown}, from which a run takes back what it asks for. "
            f"The next `ledgerbook prune --delete` frees their {later}."
        )
    elif unused:
        terminal.say("Add --delete to move them to the bin. A second --delete frees their space.")
