"""A project as a commit has it, with its snapshot."""

import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ledgerbook.errors import InputError, suggest
from ledgerbook.git import commit_of, git
from ledgerbook.project.records import SNAPSHOT
from ledgerbook.project.runs import Run, open_results, runs_with_results
from ledgerbook.project.suite import Project


@contextmanager
def committed_run(project: Project, revision: str, name: str) -> Iterator[Run]:
    """Give the commit's run in a temporary folder. The working tree is left alone."""
    root = project.root
    if (commit := commit_of(root, revision)) is None:
        raise InputError(
            f"Run '{revision}' has no results yet, and git knows no such revision. "
            f"{suggest(revision, runs_with_results(root))}"
        )
    folder = f"results/{name}"
    if git(root, "cat-file", "-e", f"{commit}:./{folder}/{SNAPSHOT}") is None:
        raise InputError(
            f"{revision} has no snapshot in {folder}. Name a commit that has: "
            f"`git log -- {folder}` lists them."
        )
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "project.zip")
        parts = ["_quarto.yml", "params", "notebooks", "report", folder]
        parts += [step.file for step in project.steps.values() if step.adopted]
        held = (git(root, "ls-tree", "-z", "--name-only", commit, *parts) or "").split("\0")
        if git(root, "archive", "-0", f"--output={file}", commit, *filter(None, held)) is None:
            raise InputError(f"git cannot read {revision}. See what `git archive {revision}` says.")
        with zipfile.ZipFile(file) as archive:
            archive.extractall(Path(scratch, "project"))
        yield open_results(Project(Path(scratch, "project")), name=name)
