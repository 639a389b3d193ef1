"""Gets a run's results and stored work to Kaggle: in earlier outputs, or else in an archive."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ledgerbook.files import file_digest, json_digest
from ledgerbook.gate.scanning import Content, size_of
from ledgerbook.kaggle.pushes import Pushed
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.share.archive import write_archive
from ledgerbook.share.pack import gather, sizes_by_piece
from ledgerbook.store.entries import READS, RECORD


@dataclass(frozen=True)
class Carried:
    """What a notebook is given.

    Attributes:
        archive: Holds what no output on Kaggle has, if there is any.
        sizes: Those of its contents.
        earlier: The notebooks whose outputs hold the rest.
        stored: All the finished jobs that it gets, as "kind/key".
        progress: That of each unfinished one.
        digest: Stands for all that it gets, whichever way.
    """

    archive: Path | None
    sizes: dict[str, int]
    earlier: list[str]
    stored: list[str]
    progress: dict[str, int]
    digest: str


def _folder_of(member: str) -> str:
    return "/".join(member.split("/")[: 2 if member.startswith("steps/") else 3])


def marks_of(digests: Mapping[str, str]) -> dict[str, str]:
    """Return one digest for each step, stored job and checkpoint, from those of its files."""
    folders: dict[str, dict[str, str]] = {}
    for member, digest in digests.items():
        folder = _folder_of(member)
        files = folders.setdefault(folder, {})
        if member not in (f"{folder}/{RECORD}", f"{folder}/{READS}"):  # A merge rewrites these.
            files[member] = digest
    return {folder: json_digest(files)[:16] for folder, files in folders.items()}


def _digest(content: Content) -> str:
    return (
        file_digest(content) if isinstance(content, Path) else hashlib.sha256(content).hexdigest()
    )


def _covering(
    marks: Mapping[str, str], pushes: Sequence[Pushed], exists: Callable[[str], bool]
) -> list[Pushed]:
    """Return the latest pushes whose outputs, between them, hold what any of them does."""
    chosen = []
    uncovered = set(marks.items())
    for push in reversed(pushes):
        if uncovered & push.marks.items() and exists(push.kernel):
            chosen.append(push)
            uncovered -= push.marks.items()
    return chosen


def carry(
    run: Run,
    steps: Sequence[StepSpec],
    pushes: Sequence[Pushed],
    exists: Callable[[str], bool],
    path: Path,
    with_all_results: bool = False,
) -> Carried:
    """Write the archive at `path`. `exists` says whether Kaggle still has a notebook's output."""
    with run.commit_lock():
        contents = gather(run, [x for x in steps if not x.executed], warns_of_stale=False)
        marks = marks_of({name: _digest(content) for name, content in contents.files.items()})
        offered = {k: x for k, x in marks.items() if not (with_all_results and "steps/" in k)}
        earlier = _covering(offered, pushes, exists)
        # If an output has another version of a folder, ours travels and takes precedence.
        held = {
            folder
            for folder, mark in offered.items()
            if {x.marks[folder] for x in earlier if folder in x.marks} == {mark}
        }
        files = {k: x for k, x in contents.files.items() if _folder_of(k) not in held}
        index = contents.index
        progress = index.checkpoints
        index.checkpoints = {k: x for k, x in progress.items() if f"checkpoints/{k}" not in held}
        if files:
            write_archive(path, index, files, run.project.root)
        sizes = sizes_by_piece({name: size_of(content) for name, content in files.items()})
    return Carried(
        archive=path if files else None,
        sizes=sizes,
        earlier=[push.kernel for push in earlier],
        stored=[name.removeprefix("store/") for name in marks if name.startswith("store/")],
        progress=progress,
        digest=json_digest(marks),
    )
