"""The `prune` command."""

import shutil

from ledgerbook import terminal
from ledgerbook.formats import read_record
from ledgerbook.journal import Journal
from ledgerbook.project import Project
from ledgerbook.runs import MANIFEST, Manifest
from ledgerbook.store import checkpoint_of

# The report counts the models that have ever seen a test split by these.
_KEPT_FOR_GOOD = "scorings"


def prune(project: Project, delete: bool) -> None:
    store, runs, used = project.store, project.root / "runs", set[tuple[str, str]]()
    for path in runs.glob(f"[!_]*/*/{MANIFEST}"):
        if manifest := read_record(path, Manifest):
            used |= Journal(stored=manifest.trace.stored).pieces()
    for path in runs.glob("[!_]*/_journals/*.json"):
        used |= (read_record(path, Journal) or Journal()).pieces()
    drafts = {checkpoint_of(store.draft(*piece)).parent for piece in used}
    unused = [
        *(x for x in store.root.glob("[!_]*/*/") if (x.parent.name, x.name) not in used),
        *(x for x in store.root.glob("_drafts/*.resume/") if x not in drafts),
    ]
    unused = sorted(folder for folder in unused if folder.parent.name != _KEPT_FOR_GOOD)
    total = 0
    for folder in unused:
        total += (size := sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()))
        terminal.say(f"{size / 1e6:9,.1f} MB  {folder.relative_to(project.root)}")
        if delete:
            shutil.rmtree(folder)
    fate = " They are deleted." if delete else " Add --delete to delete them."
    terminal.say(
        f"No run uses {len(unused)} folders, of {total / 1e6:,.0f} MB.{fate * bool(unused)}"
    )
