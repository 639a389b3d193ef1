"""One run on Kaggle: try the GPU, take up earlier outputs, run within the budget, and pack."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from ledgerbook import terminal
from ledgerbook.errors import InputError, LedgerbookError, OutOfTimeError
from ledgerbook.project import Project, StepSpec
from ledgerbook.runner.budget import parse_budget
from ledgerbook.runs import NOTEBOOK, Run, open_run
from ledgerbook.transfer.archive import SUFFIX
from ledgerbook.transfer.merge import merge
from ledgerbook.transfer.pack import pack

_MOUNT = "/kaggle/input"
# An input lies at <slug>, or at notebooks/<user>/<slug>. A deeper search would list a competition.
_ARCHIVES = (f"*/*{SUFFIX}", f"notebooks/*/*/*{SUFFIX}", f"datasets/*/*/*{SUFFIX}")
_TRIAL = """from ledgerbook.devices import choose_device, working_gpus
print(len(working_gpus()), choose_device()[1])"""


def _try_gpus(run: Run, steps: Sequence[StepSpec]) -> None:
    if not any("torch" in step.imports for step in steps):
        return
    # In a process of its own, which leaves no memory taken on the cards.
    trial = subprocess.run([sys.executable, "-c", _TRIAL], capture_output=True, text=True)
    if trial.returncode:
        raise LedgerbookError(f"torch does not start: {trial.stderr.strip().splitlines()[-1:]}")
    count, _, described = trial.stdout.strip().splitlines()[-1].partition(" ")
    if count == "0" and any(run.parameters(step).get("device") == "gpu" for step in steps):
        raise InputError(
            f"This run needs a GPU, and torch can use only the {described}. Choose the "
            "accelerator GPU T4 x2 for the notebook, and check your weekly GPU quota."
        )
    terminal.say(f"Working GPUs: {count}. Training runs on: {described}.")


def _mounted(run: Run, steps: Sequence[StepSpec], inputs: Path) -> Iterator[str]:
    for name, spec in run.project.suite.folders.items():
        mounts = [PurePosixPath(mount) for mount in spec.mounts if mount.startswith(_MOUNT)]
        places = [inputs / mount.relative_to(_MOUNT) for mount in mounts]
        found = [place for place in places if (place / spec.files[0]).is_file()]
        if run.profile.data == "generated" or not any(name in step.data for step in steps):
            continue
        if not found and run.profile.data == "real":
            raise InputError(
                f"The {name} data is not among the inputs in {inputs}. Accept the rules at "
                f"{spec.source}, and push again."
            )
        yield from (f"{spec.parameter}={place}" for place in found[:1])


def _earlier(inputs: Path, slugs: Sequence[str]) -> list[Path]:
    found = sorted(path for pattern in _ARCHIVES for path in inputs.glob(pattern))
    for slug in sorted(set(slugs) - {path.stem for path in found}):
        raise InputError(
            f"{slug}{SUFFIX} is not among the inputs in {inputs}, so its work would be done again. "
            f"Wait until {slug} has finished, and push again."
        )
    return found


def _write_pages(run: Run, outputs: Path) -> None:
    from nbconvert import HTMLExporter

    exporter = HTMLExporter()  # type: ignore[no-untyped-call]
    for step in run.project.steps:
        copies = {step: run.folder / step / NOTEBOOK, f"{step}.failed": run.failed_copy(step)}
        for name, path in copies.items():
            if path.is_file():
                page, _ = exporter.from_filename(str(path))
                (outputs / f"{name}.html").write_text(page, encoding="utf-8")


def _batch(inputs: Path, outputs: Path, budget: str, began: float) -> None:
    project, deadline = Project(), began + parse_budget(budget)
    job = json.loads((project.root / "job.json").read_bytes())
    run, steps = open_run(project, name=job["run"]), project.with_needs(job["targets"])
    _try_gpus(run, steps)
    mounted = list(_mounted(run, steps, inputs))
    open_run(project, name=run.name, assignments=mounted).remember()
    if archives := _earlier(inputs, job["earlier"]):
        merge(project, archives, None, run.name)

    command = [sys.executable, "-u", "-m", "ledgerbook", "run", *job["targets"], "--run", run.name]
    command += [f"--set={setting}" for setting in job["settings"]]
    status = subprocess.call([*command, f"--time-budget={max(deadline - time.time(), 1):.0f}s"])

    # Kaggle may keep no output of a notebook that fails, so from here only packing can fail it.
    run = open_run(project, name=run.name)
    pack(run, project.with_needs(), outputs / f"{job['slug']}{SUFFIX}")
    try:
        _write_pages(run, outputs)
    except Exception as error:
        terminal.warn(f"The notebooks could not be written as HTML: {error}")
    again = f"Push a new notebook with --resume USER/{job['slug']} to go on."
    endings = {0: "FINISHED.", OutOfTimeError.exit_status: f"OUT OF TIME. {again}"}
    terminal.say(endings.get(status, f"FAILED, as said above. What was done is packed. {again}"))


if __name__ == "__main__":
    _, inputs, outputs, budget, began = sys.argv
    terminal.guarded(lambda: _batch(Path(inputs), Path(outputs), budget, float(began)))
