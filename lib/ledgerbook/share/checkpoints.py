"""The state of an unfinished job, as it travels in an archive."""

import os
import shutil
from pathlib import Path

from safetensors import SafetensorError, safe_open

from ledgerbook.project import migrate
from ledgerbook.store.entries import CHECKPOINT, MERGED


def _files(path: Path) -> list[Path]:
    found = [path] if path.is_file() else sorted(x for x in path.rglob("*") if x.is_file())
    return [file for file in found if not file.name.startswith(f".{CHECKPOINT}.")]


def _saved_epoch(checkpoint: Path) -> int | None:
    try:
        with safe_open(checkpoint, "np") as file:
            return int(file.metadata()["epoch"])
    except (OSError, SafetensorError, KeyError, TypeError, ValueError):
        return None


def progress_of(resume: Path) -> int:
    """Return a number that grows as the job goes on, or 0 where there is no checkpoint.

    It is the epoch, if the checkpoint gives one, and else the time at which it was written.
    """
    checkpoint = resume / CHECKPOINT
    if (epoch := _saved_epoch(checkpoint)) is not None:
        return epoch
    return max((file.stat().st_mtime_ns for file in _files(checkpoint)), default=0)


def is_further(theirs: int, ours: int) -> bool:
    """Return whether their checkpoint is further.

    One that should give its epoch gives only a time once it is damaged.
    """
    most_epochs = 10**9
    if ours and (theirs < most_epochs) != (ours < most_epochs):
        return theirs < most_epochs
    return theirs > ours


def members(resume: Path) -> dict[str, Path]:
    return {
        file.relative_to(resume).as_posix(): file for file in _files(resume) if file.name != MERGED
    }


def install(unpacked: Path, progress: int, resume: Path) -> None:
    """Replace the job's state with that from an archive."""
    draft = resume.with_suffix(".merged")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    for name, source in migrate.checkpoint_files(unpacked).items():
        shutil.move(source, draft / name)
    if _saved_epoch(draft / CHECKPOINT) is None:
        for file in _files(draft / CHECKPOINT):
            os.utime(file, ns=(progress, progress))
    shutil.rmtree(resume, ignore_errors=True)
    draft.rename(resume)
