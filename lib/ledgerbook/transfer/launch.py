"""What the launcher notebook calls on Kaggle. It imports nothing that it may have to install."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

# Kaggle builds these to suit its drivers, so pip may change none of them.
_UNTOUCHED = ("torch", "torchvision", "tensorflow", "keras", "transformers", "timm", "numpy")


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def pip_arguments(requirements: Sequence[str], frameworks: Sequence[str], pins: Path) -> list[str]:
    """What installs the packages that are absent or too old; empty if there are none."""
    wanted = [line for line in frameworks if not _version(Requirement(line).name)]
    for requirement in map(Requirement, requirements):
        found = _version(requirement.name)
        if not (found and requirement.specifier.contains(found, prereleases=True)):
            wanted.append(str(requirement))
    present = [f"{name}=={version}\n" for name in _UNTOUCHED if (version := _version(name))]
    pins.write_text("".join(present), encoding="utf-8")
    return ["install", "--quiet", "--constraint", str(pins), *wanted] if wanted else []


def _stream(root: str, *arguments: str) -> None:
    """A notebook shows only what its own process prints, so each line is passed on."""
    search = os.pathsep.join(filter(None, [f"{root}/lib", os.environ.get("PYTHONPATH")]))
    with subprocess.Popen(
        [sys.executable, "-u", "-m", *arguments],
        cwd=root,
        env=os.environ | {"PYTHONPATH": search, "TERM": "dumb"},  # The log shows no colours.
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        line = ""
        for line in process.stdout or ():
            print(line, end="", flush=True)
    if process.returncode:
        hint = " Is the notebook's internet switched on?" if arguments[0] == "pip" else ""
        raise RuntimeError(f"{line.strip()}{hint}")


def launch(root: str, inputs: str, outputs: str, budget: str, began: float) -> None:
    job = json.loads(Path(root, "job.json").read_bytes())
    if arguments := pip_arguments(job["requirements"], job["frameworks"], Path(root, "pins.txt")):
        print("Installing", *arguments[4:], flush=True)
        _stream(root, "pip", *arguments)
    _stream(root, "ledgerbook.transfer.batch", inputs, outputs, budget, str(began))
