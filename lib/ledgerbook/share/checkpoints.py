"""The state of an unfinished job, as it travels in an archive."""

import os
import shutil
from pathlib import Path

from ledgerbook.project import migrate
from ledgerbook.store.entries import CHECKPOINT, MERGED
from ledgerbook.store.resuming import files_of, saved_epoch


def members(resume: Path) -> dict[str, Path]:
    return {x.relative_to(resume).as_posix(): x for x in files_of(resume) if x.name != MERGED}


def install(unpacked: Path, progress: int, resume: Path) -> None:
    """Replace the job's state with that from an archive."""
    draft = resume.with_suffix(".merged")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    for name, source in migrate.checkpoint_files(unpacked).items():
        shutil.move(source, draft / name)
    if not saved_epoch(draft / CHECKPOINT):
        for file in files_of(draft / CHECKPOINT):
            os.utime(file, ns=(progress, progress))
    shutil.rmtree(resume, ignore_errors=True)
    draft.rename(resume)
