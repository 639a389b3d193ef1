"""The `pack` command."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from safetensors import SafetensorError, safe_open

from ledgerbook import terminal
from ledgerbook.errors import InputError
from ledgerbook.journal import Journal
from ledgerbook.project import StepSpec
from ledgerbook.runner.plan import plan_step
from ledgerbook.runs import MANIFEST, Run
from ledgerbook.store import RECORD, checkpoint_of, read_entry
from ledgerbook.transfer.archive import Index, Packed, write_archive


def saved_epoch(checkpoint: Path) -> int:
    """The last epoch that a checkpoint holds, or 0 where there is none."""
    try:
        with safe_open(checkpoint, "np") as file:
            return int(file.metadata()["epoch"])
    except (OSError, SafetensorError, KeyError, TypeError, ValueError):
        return 0


def tally(kinds: Iterable[str]) -> str:
    return ", ".join(f"{kind} {count}" for kind, count in Counter(kinds).items()) or "nothing"


def pack(run: Run, steps: Sequence[StepSpec], path: Path) -> None:
    store, files, kinds = run.project.store, dict[str, Path](), []
    index = Index(run=run.name, record=run.record, steps={}, checkpoints={}, files={})
    with run.steady():
        for step in steps:
            plan, journal = plan_step(run, step), run.journal(step.name)
            if journal and (modules := journal.changed_code()):
                terminal.warn(f"{step.name} is left out: {modules[0]} changed after it trained.")
                continue
            if plan.manifest and plan.reasons:
                terminal.warn(f"{step.name} is stale, so only its stored work is packed.")
            elif plan.manifest:
                for name in (*plan.manifest.files, MANIFEST):
                    files[f"steps/{step.name}/{name}"] = run.folder / step.name / name
                kinds.append("steps")
            if journal or not plan.reasons:
                index.steps[step.name] = Packed(recipe=plan.recipe, journal=journal or Journal())

        for kind, key in sorted(
            {x for each in index.steps.values() for x in each.journal.pieces()}
        ):
            checkpoint = checkpoint_of(store.draft(kind, key))
            if (folder := store.find(kind, key)) and (entry := read_entry(folder)):
                files |= {f"store/{kind}/{key}/{x}": folder / x for x in (*entry.files, RECORD)}
                kinds.append(kind)
            elif epoch := saved_epoch(checkpoint):
                files[f"checkpoints/{kind}/{key}"] = checkpoint
                index.checkpoints[f"{kind}/{key}"] = epoch
                kinds.append("checkpoints")
        if not files:
            raise InputError(f"Run '{run.name}' has nothing to pack. Use {run.command('run')}.")
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give --output the name of a file.")
        write_archive(path, index, files)
    terminal.say(f"Packed {path} ({path.stat().st_size / 1e6:,.1f} MB): {tally(kinds)}.", "green")
