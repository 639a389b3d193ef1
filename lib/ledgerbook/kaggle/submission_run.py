"""What a competition's notebook runs. Kaggle's image is all it has, so it opens no project."""

import sys
from contextlib import ExitStack, closing
from pathlib import Path, PurePosixPath

from ledgerbook import terminal
from ledgerbook.errors import InputError
from ledgerbook.inputs.kaggle import MOUNT
from ledgerbook.kaggle.job import CARRIED, JOB, SUBMISSION, Submission
from ledgerbook.project.helpers import predictor_of
from ledgerbook.share.archive import Archive
from ledgerbook.share.attached import Attached, archive_of


def _main() -> None:
    inputs, outputs = map(Path, sys.argv[1:])
    root = Path.cwd()
    job = Submission.model_validate_json((root / JOB).read_bytes())
    places = (inputs / PurePosixPath(mount).relative_to(MOUNT) for mount in job.mounts)
    if (source := next(filter(Path.is_dir, places), None)) is None:
        raise InputError(
            f"{job.competition} is not among the inputs in {inputs}. Accept its rules, and push "
            "again."
        )
    with ExitStack() as stack:
        paths = [archive_of(inputs, kernel) for kernel in job.earlier]
        carried = list(root.glob(CARRIED))
        archives = [stack.enter_context(closing(Archive(path))) for path in [*carried, *paths]]
        attached = Attached(archives, root, job.notebooks, len(carried) or len(paths))
    outputs.mkdir(parents=True, exist_ok=True)
    with predictor_of(root, job.predictor, job.notebooks.values()) as predictor:
        predictor.submit(attached, source, job.step, outputs / SUBMISSION)


if __name__ == "__main__":
    terminal.guarded(_main)
