"""Asks git about the repository that holds a project."""

import functools
import shutil
import subprocess
from pathlib import Path


def git(folder: Path, *arguments: str, given: str = "") -> str | None:
    """Return what the command prints. None if it fails, or if there is no git."""
    if not shutil.which("git"):
        return None
    done = subprocess.run(
        ["git", *arguments],
        cwd=folder,
        input=given,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    return None if done.returncode else done.stdout.removesuffix("\n")


def commit_of(folder: Path, revision: str) -> str | None:
    return git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")


def ignored_by_git(root: Path, names: list[str]) -> set[str]:
    listed = git(root, "check-ignore", "-z", "--stdin", given="\0".join(names)) if names else None
    return set((listed or "").split("\0")) - {""}


class History:
    """Which paths of a project are, or ever were, in git. Nothing is asked until that matters."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @functools.cached_property
    def _paths(self) -> set[str]:
        now = git(self._root, "ls-files", "-z")
        log = (
            "log",
            "-z",
            "--name-only",
            "--format=",
            "--no-renames",
            "--relative",
            "--diff-filter=D",
        )
        files = "\0".join(filter(None, [now, git(self._root, *log, "--", ".")])).split("\0")
        return {str(each) for file in files for each in (Path(file), *Path(file).parents[:-1])}

    def __call__(self, name: str) -> bool:
        return name in self._paths
