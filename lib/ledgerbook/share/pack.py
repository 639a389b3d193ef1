"""The `pack` command. It goes by what the run recorded, and never looks at the data."""

import zipfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError, first_few
from ledgerbook.gate.products import Gate, Product
from ledgerbook.gate.scanning import Content, size_of
from ledgerbook.project import migrate
from ledgerbook.project.journal import Journal, pieces_of
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.gating import gate_of
from ledgerbook.runner.plan import plan_step
from ledgerbook.share import checkpoints
from ledgerbook.share.archive import SUFFIX, Index, Packed, Verdict, write_archive
from ledgerbook.share.contents import list_files, size_text
from ledgerbook.share.outgoing import (
    passed_journal,
    passed_recipe,
    passed_record,
    step_files,
    veiled_file,
)
from ledgerbook.staging import clear_leftovers
from ledgerbook.store.entries import READS, RECORD, Store, read_entry
from ledgerbook.store.resuming import progress_of


@dataclass
class Contents:
    """`files` are by their names in the archive. `kinds` has that of each step, fit or fold."""

    index: Index
    gate: Gate
    files: dict[str, Content] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)

    def add(self, folder: str, kind: str, files: Mapping[str, Content], what: str) -> bool:
        """Add the files, unless one holds a secret. Hiding that would change a result."""
        if folder in self.kinds:
            return True
        objections = (self.gate.objection(name, content) for name, content in files.items())
        if objection := next(filter(None, objections), None):
            _warn_of_secret(what, objection)
            return False
        self.files |= {f"{folder}/{name}": content for name, content in files.items()}
        self.kinds[folder] = kind
        return True


def _warn_of_secret(what: str, objection: str) -> None:
    terminal.warn(f"{what} is left out, as {objection}. Have the code save no secret.")


def tally(kinds: Iterable[str]) -> str:
    return ", ".join(f"{kind} {count}" for kind, count in Counter(kinds).items()) or "nothing"


def _add_work(contents: Contents, store: Store, kind: str, key: str, what: str) -> bool:
    """Add the job's results, or else its checkpoint. Returns whether its results are whole."""
    folder = store.find(kind, key)
    if folder and (entry := read_entry(folder)):
        files = {name: folder / name for name in entry.files}
        contents.add(
            f"store/{kind}/{key}", kind, {**files, RECORD: veiled_file(folder / RECORD)}, what
        )
        return True
    resume = migrate.resume_folder(store, kind, key)
    if progress := progress_of(resume):
        members = checkpoints.members(resume).items()
        state = {name: veiled_file(path) if name == READS else path for name, path in members}
        if contents.add(f"checkpoints/{kind}/{key}", "checkpoints", state, what):
            contents.index.checkpoints[f"{kind}/{key}"] = progress
    return False


def _add_step(contents: Contents, run: Run, step: StepSpec, warns_of_stale: bool) -> None:
    plan = plan_step(run, step, "nothing")
    journal = run.journal(step.name)
    unshareable = set(plan.manifest.trace.unshareable if plan.manifest else ())
    if plan.manifest and plan.reasons:
        if warns_of_stale:
            stale = f"{step.name} is stale ({plan.reasons[0]})"
            terminal.warn(f"{stale}, so only its stored work is packed.")
    elif plan.manifest and (own := unshareable & plan.manifest.files.keys()):
        _warn_of_secret(step.name, f"{first_few(sorted(own))} holds a secret")
    elif plan.manifest:
        files = step_files(run, step, plan.manifest, contents.gate)
        contents.add(f"steps/{step.name}", "steps", files, step.name)
    if journal is None and plan.reasons:
        return
    journal = passed_journal(journal or Journal(), contents.gate)
    recipe = passed_recipe(plan.recipe, contents.gate)
    contents.index.steps[step.name] = Packed(recipe=recipe, journal=journal)

    store = run.project.store
    used = pieces_of(plan.manifest.trace.stored) if plan.manifest else set()
    lost = []
    for piece in sorted(journal.pieces()):
        what = f"{journal.name_of(*piece)} of {step.name}"
        if "/".join(piece) in unshareable:
            _warn_of_secret(what, "it holds a secret")
            continue
        is_whole = _add_work(contents, store, *piece, what)
        if not is_whole and (piece in used or store.folder(*piece).exists()):
            lost.append(journal.name_of(*piece))
    if lost:
        terminal.warn(
            f"{step.name}: its stored {first_few(lost, 12)} is damaged or missing, and is not "
            f"packed. Merge its archive again, or use {run.command(f'run {step.name}')}."
        )


def sizes_by_piece(sizes: Mapping[str, int]) -> dict[str, int]:
    """Return the sizes of the steps' files, and of the stored work by its kind."""
    totals: Counter[str] = Counter()
    for name, size in sizes.items():
        top, kind, *_ = name.split("/")
        totals[name.removeprefix("steps/") if top == "steps" else f"{top}: {kind}"] += size
    return totals


def gather(
    run: Run, steps: Sequence[StepSpec], verdict: Verdict | None = None, warns_of_stale: bool = True
) -> Contents:
    """Return what an archive of the steps would hold. The caller holds the run's commit lock."""
    gate = gate_of(run, Product.ARCHIVE)
    if verdict:
        cleaned = {"cause": gate.clean(verdict.cause), "traceback": gate.clean(verdict.traceback)}
        verdict = verdict.model_copy(update=cleaned)
    index = Index(run=run.name, record=passed_record(run.record, gate), verdict=verdict)
    contents = Contents(index, gate)
    for step in steps:
        _add_step(contents, run, step, warns_of_stale)
    gate.let_out(Product.ARCHIVE, {"its index": index.model_dump_json().encode()})
    return contents


def pack(run: Run, steps: Sequence[StepSpec], path: Path, verdict: Verdict | None = None) -> bool:
    """Write the archive, and return whether there was anything to pack.

    Only one with a verdict may be empty.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --output the name of a file.")
    if path.exists() and path.suffix != SUFFIX and not zipfile.is_zipfile(path):
        raise InputError(f"{path} exists, and is no archive. Give --output another name.")
    for folder in {run.project.root, path.parent}:
        clear_leftovers(folder)
    with run.commit_lock():
        contents = gather(run, steps, verdict)
        if not (contents.files or verdict):
            raise InputError(f"Run '{run.name}' has nothing to pack. Use {run.command('run')}.")
        sizes = {name: size_of(content) for name, content in contents.files.items()}
        write_archive(path, contents.index, contents.files, run.project.root)
    if contents.files:
        list_files("The archive holds", sizes_by_piece(sizes))
        size = size_text(path.stat().st_size)
        terminal.say(f"Packed {path} ({size}): {tally(contents.kinds.values())}.", "green")
    return bool(contents.files)
