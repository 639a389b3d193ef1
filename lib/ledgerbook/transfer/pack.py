"""The `pack` command. It goes by what the run recorded, and never looks at the data."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError, first_few
from ledgerbook.project.journal import Journal, pieces_of
from ledgerbook.project.records import MANIFEST
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.plan import plan_step
from ledgerbook.staging import clear_leftovers
from ledgerbook.store.entries import RECORD, Store, read_entry
from ledgerbook.transfer import checkpoints
from ledgerbook.transfer.archive import Index, Packed, Verdict, write_archive


@dataclass
class _Contents:
    """`files` are by their names in the archive. `kinds` has that of each step, fit or fold."""

    index: Index
    files: dict[str, Path] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)

    def add(self, folder: str, kind: str, files: dict[str, Path]) -> None:
        self.files |= {f"{folder}/{name}": path for name, path in files.items()}
        self.kinds[folder] = kind


def tally(kinds: Iterable[str]) -> str:
    return ", ".join(f"{kind} {count}" for kind, count in Counter(kinds).items()) or "nothing"


def _add_work(contents: _Contents, store: Store, kind: str, key: str) -> bool:
    """Add the job's results, or else its checkpoint. Returns whether its results are whole."""
    folder = store.find(kind, key)
    if folder and (entry := read_entry(folder)):
        contents.add(f"store/{kind}/{key}", kind, {x: folder / x for x in (*entry.files, RECORD)})
        return True
    resume = store.resume_folder(kind, key)
    if progress := checkpoints.progress_of(resume):
        contents.add(f"checkpoints/{kind}/{key}", "checkpoints", checkpoints.members(resume))
        contents.index.checkpoints[f"{kind}/{key}"] = progress
    return False


def _add_step(contents: _Contents, run: Run, step: StepSpec) -> None:
    plan = plan_step(run, step, "nothing")
    journal = run.journal(step.name)
    if journal and (modules := journal.library.edited_since()):
        terminal.warn(f"{step.name} is left out: {first_few(modules)} changed after it trained.")
        return
    if plan.manifest and plan.reasons:
        terminal.warn(
            f"{step.name} is stale ({plan.reasons[0]}), so only its stored work is packed."
        )
    elif plan.manifest:
        files = {x: run.folder / step.name / x for x in (*plan.manifest.files, MANIFEST)}
        contents.add(f"steps/{step.name}", "steps", files)
    if journal is None and plan.reasons:
        return
    journal = (journal or Journal()).model_copy(update={"local": {}, "recipe": None})
    contents.index.steps[step.name] = Packed(recipe=plan.recipe, journal=journal)

    store = run.project.store
    used = pieces_of(plan.manifest.trace.stored) if plan.manifest else set()
    lost = []
    for piece in sorted(journal.pieces()):
        is_whole = _add_work(contents, store, *piece)
        if not is_whole and (piece in used or store.folder(*piece).exists()):
            lost.append(journal.name_of(*piece))
    if lost:
        terminal.warn(
            f"{step.name}: its stored {first_few(lost, 12)} is damaged or missing, and is not "
            f"packed. Merge its archive again, or use {run.command(f'run {step.name}')}."
        )


def pack(run: Run, steps: Sequence[StepSpec], path: Path, verdict: Verdict | None = None) -> bool:
    """Returns whether there was anything to pack. Only an archive with a verdict may be empty."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --output the name of a file.")
    for folder in {run.project.root, path.parent}:
        clear_leftovers(folder)
    contents = _Contents(Index(run=run.name, record=run.record, verdict=verdict))
    with run.commit_lock():
        for step in steps:
            _add_step(contents, run, step)
        if not (contents.files or verdict):
            raise InputError(f"Run '{run.name}' has nothing to pack. Use {run.command('run')}.")
        write_archive(path, contents.index, contents.files)
    if contents.files:
        size = f"{path.stat().st_size / 1e6:,.1f} MB"
        terminal.say(f"Packed {path} ({size}): {tally(contents.kinds.values())}.", "green")
    return bool(contents.files)
