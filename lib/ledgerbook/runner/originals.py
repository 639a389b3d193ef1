"""Has the author's files kept aside before an adopted notebook first overwrites them."""

import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import first_few
from ledgerbook.keeping import KEPT
from ledgerbook.project.records import MANIFEST
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.project.written_files import files_of
from ledgerbook.runner.handoffs import handoffs_of
from ledgerbook.runner.step_watch import is_supervised
from ledgerbook.supervisor.originals import Originals
from ledgerbook.tracking.scope import Scope

ORIGINALS = f"{KEPT}/originals"


def _log_of(settings: Path) -> Path:
    return settings.with_name(f"{settings.name}.log")


def prepare_to_keep(run: Run, step: StepSpec, settings: Path, began: int) -> None:
    """Write the settings from which `Originals` is made. The command `began` at that time."""
    root = run.project.root
    written = {
        os.path.realpath(root / name): max(
            (run.folder / writer / MANIFEST).stat().st_mtime_ns for writer in writers
        )
        for name, writers in handoffs_of(run).writers.items()
    }
    ours = (f"{os.path.realpath(run.folder)}/", f"{os.path.realpath(root / 'runs')}/_")
    fields = {
        "root": str(root),
        "folder": str(root / ORIGINALS),
        "log": str(_log_of(settings)),
        "began": began,
        "written": written,
        "passed_over": [*Scope(root).passed_over(), *ours],
    }
    settings.write_text(json.dumps(fields), encoding="utf-8")
    if not is_supervised(step):  # Then the writes of compiled code and of commands go unseen.
        originals = Originals(str(settings))
        for name in files_of(map(step.executed_code, step.sources())).written:
            originals.keep(str(step.path.parent / name))


def say_what_was_kept(settings: Path) -> None:
    if (log := _log_of(settings)).exists():
        names = log.read_text(encoding="utf-8", errors="replace").splitlines()
        terminal.say(f"    It changed {first_few(names)}. What was there is kept in {ORIGINALS}.")


def move_to_originals(root: Path, names: Iterable[str]) -> None:
    """Make way for the files that adopted notebooks wrote on another machine."""
    moved = [x for x in names if (root / x).is_file() and not (root / ORIGINALS / x).exists()]
    for name in moved:
        (root / ORIGINALS / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(root / name, root / ORIGINALS / name)
    if moved:
        terminal.say(f"What {first_few(moved)} held before is kept in {ORIGINALS}.")
