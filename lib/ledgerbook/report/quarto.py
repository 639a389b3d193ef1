"""Finds Quarto, and installs conda-forge's build in the user's cache where there is none."""

import asyncio
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from ledgerbook import terminal
from ledgerbook.errors import InputError
from ledgerbook.files import write_atomically
from ledgerbook.inputs.datasets import cache_folder

_OLDEST = (1, 9)
_INSTALLED_SERIES = "quarto 1.9.*"
# conda-forge's build finds its parts through variables that conda's activation would set.
_PARTS = {
    "QUARTO_DENO": "bin/deno",
    "QUARTO_DENO_DOM": "lib/deno_dom.so",
    "QUARTO_PANDOC": "bin/pandoc",
    "QUARTO_ESBUILD": "bin/esbuild",
    "QUARTO_TYPST": "bin/typst",
    "QUARTO_DART_SASS": "bin/sass",
    "QUARTO_SHARE_PATH": "share/quarto",
}


@dataclass(frozen=True)
class Quarto:
    path: Path
    version: str


def _launcher() -> Path:
    return cache_folder().absolute() / "quarto" / "launcher" / "quarto"


def _probe(path: str | Path) -> Quarto | None:
    try:
        answer = subprocess.run([path, "--version"], capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return None
    version = re.match(r"(\d+)\.(\d+)\S*", answer.stdout)
    recent = version and (int(version[1]), int(version[2])) >= _OLDEST
    return Quarto(Path(path), version[0]) if version and recent else None


def find_quarto() -> Quarto | None:
    """Find Quarto from PATH, from the quarto-cli package beside this Python, or from the cache."""
    beside_python = shutil.which("quarto", path=Path(sys.executable).parent)
    places = filter(None, (shutil.which("quarto"), beside_python, str(_launcher())))
    return next(filter(None, map(_probe, places)), None)


async def from_conda_forge(package: str, prefix: Path) -> None:
    import rattler

    packages = cache_folder() / "packages"
    records = await rattler.solve(
        ["conda-forge"],
        [package],
        gateway=rattler.Gateway(cache_dir=packages / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=packages, show_progress=False)


def get_quarto() -> Quarto:
    if found := find_quarto():
        return found
    by_hand = "Install Quarto 1.9 or newer from https://quarto.org, and put it on PATH."
    if os.name == "nt":
        raise InputError(f"Quarto was not found. {by_hand}")
    if sys.platform == "linux" and platform.machine() != "x86_64":
        raise InputError(
            f"Quarto was not found, and conda-forge has none for Linux on {platform.machine()}. "
            f"{by_hand}"
        )
    launcher = _launcher()
    prefix = launcher.parent.with_name("prefix")
    launcher.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix.with_suffix(".lock")):
        if found := _probe(launcher):
            return found
        terminal.say(f"Installing Quarto from conda-forge in {prefix.parent}")
        shutil.rmtree(prefix, ignore_errors=True)
        try:
            asyncio.run(from_conda_forge(_INSTALLED_SERIES, prefix))
        except Exception as error:  # rattler's errors share no narrower base
            cause = str(error).partition("\n")[0]
            raise InputError(f"Quarto could not be installed ({cause}). {by_hand}") from None
        lines = [
            f"export {name}={shlex.quote(str(prefix / part))}" for name, part in _PARTS.items()
        ]
        command = f'exec {shlex.quote(str(prefix / "bin" / "quarto"))} "$@"'
        # Written last, so that an installation that was cut short is never found.
        write_atomically(launcher, "\n".join(["#!/bin/sh", *lines, command, ""]))
        launcher.chmod(0o755)
    if found := _probe(launcher):
        return found
    raise InputError(f"The Quarto installed in {prefix} does not start. {by_hand}")


def _link_quarto() -> None:
    """Make plain `quarto` work in this virtual environment. The Makefile runs it."""
    link = Path(sys.executable).with_name("quarto")
    found = get_quarto().path
    if found == _launcher():
        link.unlink(missing_ok=True)
        link.symlink_to(found)


if __name__ == "__main__":
    terminal.guarded(_link_quarto)
