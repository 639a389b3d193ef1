"""What a new project needs to be shared: a repository, readable diffs and a workflow."""

import importlib.util
import json
import shlex
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from ledgerbook import terminal
from ledgerbook.git import git

_REQUIREMENTS = """\
# What the workflow installs: ledgerbook, and any package that a metric of your own imports.
# ledgerbook is on no package index. Give its repository, or a wheel that you commit, as in:
#   ledgerbook[charts] @ git+https://HOST/OWNER/ledgerbook@COMMIT
#   ./vendor/ledgerbook-{version}-py3-none-any.whl[charts]
"""
# By git's setting, nbdime's module and its arguments.
_DRIVERS = {
    "diff.jupyternotebook.command": "nbdime.vcs.git.diffdriver diff",
    "merge.jupyternotebook.driver": "nbdime.vcs.git.mergedriver merge %O %A %B %L %P",
}


def _requirements() -> str:
    """Return the requirements, with this installation's source, if that is an address that holds no
    password.
    """
    installed = metadata.distribution("ledgerbook")
    text = _REQUIREMENTS.format(version=installed.version)
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    address = urlsplit(origin.get("url", ""))
    if address.scheme == "https" and not address.username and "vcs_info" in origin:
        text += f"ledgerbook[charts] @ git+{origin['url']}@{origin['vcs_info']['commit_id']}\n"
    return text


def sharing_files() -> dict[str, str]:
    """Return the files for sharing a project, by path."""
    workflow = Path(__file__).with_name("_sharing") / "report.yml"
    return {
        ".github/workflows/report.yml": workflow.read_text(encoding="utf-8"),
        ".github/requirements.txt": _requirements(),
    }


def set_up_git(folder: Path) -> None:
    """Start a repository unless the folder lies in one, and have nbdime compare its notebooks."""
    if git(folder, "rev-parse", "--git-dir") is None and git(folder, "init") is None:
        return
    # git would fail on every notebook if it were given a driver that is not there.
    if importlib.util.find_spec("nbdime") is None:
        terminal.say(
            "For readable diffs of notebooks, install ledgerbook's extra `notebook`, and use "
            "`nbdime config-git --enable` in the project."
        )
        return
    for setting, command in _DRIVERS.items():
        if git(folder, "config", setting) is None:
            git(folder, "config", setting, f"{shlex.quote(sys.executable)} -m {command}")
