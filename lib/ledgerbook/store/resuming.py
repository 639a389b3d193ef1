"""How far an unfinished job is, as told by its checkpoint."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from ledgerbook.store.entries import CHECKPOINT

# A progress below this is an epoch, and any other is a time in nanoseconds.
MOST_EPOCHS = 10**9


def files_of(path: Path) -> list[Path]:
    """Return the file, or those under the folder, without a checkpoint that is half written."""
    found = [path] if path.is_file() else sorted(x for x in path.rglob("*") if x.is_file())
    return [file for file in found if not file.name.startswith(f".{CHECKPOINT}.")]


def notes_of(checkpoint: Path) -> dict[str, str]:
    """Return the metadata of a checkpoint that is a safetensors file. Any other has none."""
    try:
        with safe_open(checkpoint, "np") as file:
            return dict(file.metadata() or {})
    except (OSError, SafetensorError):
        return {}


def saved_epoch(checkpoint: Path) -> int:
    """Return the epochs that were done when `save_checkpoint` wrote the file, or else 0."""
    epoch = notes_of(checkpoint).get("epoch", "")
    return int(epoch) if epoch.isdecimal() else 0


def progress_of(resume: Path) -> int:
    """Return a number that grows as the job goes on, or 0 where there is no checkpoint.

    It is the epoch, if the checkpoint gives one, and else the time at which it was written.
    """
    checkpoint = resume / CHECKPOINT
    times = (file.stat().st_mtime_ns for file in files_of(checkpoint))
    return saved_epoch(checkpoint) or max(times, default=0)


def is_further(theirs: int, ours: int) -> bool:
    """Return whether their checkpoint is further.

    One that should give its epoch gives only a time once it is damaged.
    """
    if ours and (theirs < MOST_EPOCHS) != (ours < MOST_EPOCHS):
        return theirs < MOST_EPOCHS
    return theirs > ours
