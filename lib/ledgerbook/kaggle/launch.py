"""What the launcher notebook calls on Kaggle. It imports nothing that it may have to install.

Kaggle keeps no usable output of a notebook that raises. So the work is done by other processes,
and however they end, this one writes an archive and a verdict, and returns.
"""

import contextlib
import importlib
import json
import os
import re
import signal
import subprocess
import sys
import tarfile
import threading
import zipfile
from collections import deque
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

# Kaggle builds these to suit its drivers, so pip may change none of them.
_UNTOUCHED = ("torch", "torchvision", "tensorflow", "keras", "transformers", "timm", "numpy")
_BATCH = "ledgerbook.kaggle.batch"
# The work writes its verdict here, and a trial its forecast.
VERDICT = "verdict.json"
FORECAST = "forecast.txt"
# This stands where a secret was, with the label under which Kaggle is to have it.
STAND_IN = "ledgerbook-secret-{}-goes-here"
_PIP_SECONDS = 1200
# The work stops itself at its budget. If it hangs, this leaves time to pack before Kaggle's 12 h.
_LONGEST_SECONDS = 11.75 * 3600


def _version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def pip_arguments(requirements: Sequence[str], frameworks: Sequence[str], pins: Path) -> list[str]:
    """Return what installs the packages that are absent or too old; empty if there are none."""
    wanted = [line for line in frameworks if not _version(Requirement(line).name)]
    for requirement in map(Requirement, requirements):
        found = _version(requirement.name)
        if (
            requirement.url
            or requirement.extras
            or not (found and requirement.specifier.contains(found, prereleases=True))
        ):
            wanted.append(str(requirement))
    present = [f"{name}=={version}\n" for name in _UNTOUCHED if (version := _version(name))]
    pins.write_text("".join(present), encoding="utf-8")
    return ["install", "--quiet", "--constraint", str(pins), *wanted] if wanted else []


def _call(root: Path, arguments: Sequence[str], seconds: float) -> str | None:
    """Run a module, and return its last words if it fails.

    A notebook shows only what its own process prints, so each line is passed on.
    """
    search = os.pathsep.join(filter(None, [f"{root}/lib", os.environ.get("PYTHONPATH")]))
    last_lines: deque[str] = deque(maxlen=8)
    with subprocess.Popen(
        [sys.executable, "-u", "-m", *arguments],
        cwd=root,
        env=os.environ | {"PYTHONPATH": search, "TERM": "dumb"},  # The log shows no colours.
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        watchdog = threading.Timer(seconds, process.kill)
        watchdog.start()
        try:
            for line in process.stdout or ():
                print(line, end="", flush=True)
                last_lines.append(line)
        finally:
            watchdog.cancel()
    if process.returncode == -signal.SIGKILL:
        last_lines.append("The process was killed, for want of memory or because it hung.")
    elif process.returncode < 0:
        last_lines.append(f"The process ended on {signal.Signals(-process.returncode).name}.")
    return "".join(last_lines).strip() if process.returncode else None


def _unpack(root: Path, inputs: Path, names: Sequence[str]) -> str | None:
    """Put the files that travelled as data sets into the project. Returns why it cannot."""
    return next(filter(None, (_unpack_one(root, inputs, name) for name in names)), None)


def _unpack_one(root: Path, inputs: Path, name: str) -> str | None:
    slug = Path(name).stem
    for path in [*inputs.glob(f"{slug}/{name}"), *inputs.glob(f"datasets/*/{slug}/{name}")]:
        try:
            with tarfile.open(path) as files:
                files.extractall(root, filter="data")
        except (tarfile.TarError, OSError) as error:
            return f"The data set {slug} could not be unpacked: {error}"
        return None
    return (
        f"The data set {slug} is not among the inputs. Upload it with the `kaggle datasets create` "
        "that `ledgerbook kaggle` printed, and wait until it is ready."
    )


def _kaggles_secret(label: str) -> str | None:
    try:
        client = importlib.import_module("kaggle_secrets").UserSecretsClient()
        return str(client.get_secret(label))
    except Exception:  # Kaggle's client has no error of its own for a secret that is not attached.
        return os.environ.get(label)


def _restore_secrets(root: Path, job: dict[str, Any]) -> str | None:
    """Put Kaggle's secrets in place of the stand-ins, and in the environment. Returns any lack."""
    labels = [*job["secrets"], *job["variables"]]
    found = {label: value for label in labels if (value := _kaggles_secret(label))}
    if lacking := [label for label in job["secrets"] if label not in found]:
        return (
            f"The steps need the secret {' and '.join(lacking)}. Open this notebook on Kaggle, add "
            "and attach each under Add-ons > Secrets, and save a new version."
        )
    os.environ.update(found)
    for label, names in job["secrets"].items():
        mark = STAND_IN.format(label)
        job["requirements"] = [line.replace(mark, found[label]) for line in job["requirements"]]
        for name in names:
            is_json = name.endswith((".ipynb", "/run.json"))
            value = json.dumps(found[label])[1:-1] if is_json else found[label]
            content = (root / name).read_bytes()
            (root / name).write_bytes(content.replace(mark.encode(), value.encode()))
    return None


def _without_passwords(text: str) -> str:
    # pip repeats the addresses that it is given.
    return re.sub(r"(?<=://)[^\s/]+@", "[hidden]@", text)


def _install(root: Path, job: dict[str, Any]) -> str | None:
    arguments = pip_arguments(job["requirements"], job["frameworks"], root / "pins.txt")
    if not arguments:
        return None
    print("Installing", *map(_without_passwords, arguments[4:]), flush=True)
    if (problem := _call(root, ["pip", *arguments], _PIP_SECONDS)) is None:
        return None
    return f"pip failed. Is the notebook's internet switched on?\n{_without_passwords(problem)}"


def _write_empty_archive(
    path: Path, record: dict[str, Any], run: str, verdict: dict[str, str]
) -> None:
    index = {"format": record["format"], "run": run, "record": record, "verdict": verdict}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("index.json", json.dumps(index))


def _ending(verdict: dict[str, str], job: dict[str, Any], archive: Path) -> str:
    if verdict["outcome"] == "FINISHED":
        return "FINISHED."
    with zipfile.ZipFile(archive) as files:
        has_work = len(files.namelist()) > 1
    if job["is_followed"]:
        advice = ""
    elif has_work and not job["trial"]:
        advice = (
            f"What was done is packed. Push a new notebook with --resume {job['kernel']} to go on."
        )
    else:
        advice = "Mend the cause, and repeat the same `ledgerbook kaggle` command and the push."
    if verdict["outcome"] == "OUT OF TIME":
        return " ".join(filter(None, ["OUT OF TIME.", verdict["cause"], advice]))
    return f"{verdict['cause']}\nFAILED, as said above. {advice}".strip()


def launch(project: str, inputs: str, outputs: str, budget: str, began: float) -> None:
    root = Path(project)
    job = json.loads((root / "job.json").read_bytes())
    archive = Path(outputs, f"{job['slug']}.ledgerbook")
    archive.parent.mkdir(parents=True, exist_ok=True)
    record = json.loads((root / "runs" / job["run"] / "run.json").read_bytes())
    install_problem = (
        _unpack(root, Path(inputs), job["files"])
        or _restore_secrets(root, job)
        or _install(root, job)
    )
    work = [_BATCH, "work", inputs, budget, str(began)]
    problem = install_problem or _call(root, work, _LONGEST_SECONDS)
    if not (root / VERDICT).exists():
        (root / VERDICT).write_text(json.dumps({"outcome": "FAILED", "cause": problem or ""}))
    verdict = json.loads((root / VERDICT).read_bytes())

    if not install_problem and (
        problem := _call(root, [_BATCH, "pack", outputs], _LONGEST_SECONDS)
    ):
        cause = f"{verdict['cause']}\nPacking failed:\n{problem}".strip()
        verdict = {"outcome": "FAILED", "cause": cause}
    if not archive.exists():
        _write_empty_archive(archive, record, job["run"], verdict)
    ending = _ending(verdict, job, archive)
    with contextlib.suppress(FileNotFoundError):
        ending += "\n" + (root / FORECAST).read_text(encoding="utf-8")
    print(ending, flush=True)
    archive.with_suffix(".verdict.txt").write_text(f"{ending}\n", encoding="utf-8")


def submit(project: str, inputs: str, outputs: str) -> None:
    """Write the submission, or raise an error.

    Nothing resumes it, and a failure must not look like an entry.
    """
    root = Path(project)
    job = json.loads((root / "job.json").read_bytes())
    work = ["ledgerbook.kaggle.submission_run", inputs, outputs]
    if problem := _unpack(root, Path(inputs), job["files"]) or _call(root, work, _LONGEST_SECONDS):
        raise RuntimeError(f"No submission was written.\n{problem}")
