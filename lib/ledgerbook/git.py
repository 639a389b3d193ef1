"""Asks git about the repository that holds a project."""

import shutil
import subprocess
from pathlib import Path


def git(folder: Path, *arguments: str) -> str | None:
    """What the command prints. None if it fails, or if there is no git."""
    if not shutil.which("git"):
        return None
    done = subprocess.run(
        ["git", *arguments], cwd=folder, capture_output=True, encoding="utf-8", errors="replace"
    )
    return None if done.returncode else done.stdout.removesuffix("\n")


def commit_of(folder: Path, revision: str) -> str | None:
    return git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
