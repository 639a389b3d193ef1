"""One run on Kaggle, as two processes: the work within its budget, and then the packing."""

import json
import os
import re
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from pathlib import Path

import nbformat

from ledgerbook import importing, terminal
from ledgerbook.errors import InputError, LedgerbookError, OutOfTimeError
from ledgerbook.files import write_atomically, write_record
from ledgerbook.gate.outputs import hidden_notebook
from ledgerbook.gate.products import Gate, Product
from ledgerbook.inputs import kaggle
from ledgerbook.inputs.kaggle import MOUNT
from ledgerbook.kaggle import written
from ledgerbook.kaggle.following import printing_rows
from ledgerbook.kaggle.job import CARRIED, JOB, Job
from ledgerbook.kaggle.launch import FORECAST, VERDICT
from ledgerbook.kaggle.outstanding import what_is_left
from ledgerbook.kaggle.trial import forecast
from ledgerbook.project.notebooks import read_notebook
from ledgerbook.project.other_machines import MOUNT_VARIABLE
from ledgerbook.project.records import NOTEBOOK
from ledgerbook.project.runs import Run, open_run
from ledgerbook.project.suite import Project, StepSpec
from ledgerbook.runner.budget import parse_budget, time_limit
from ledgerbook.runner.command import run_steps
from ledgerbook.runner.downloads import fetch_models
from ledgerbook.runner.gating import gate_of
from ledgerbook.share.archive import SUFFIX, Archive, Verdict
from ledgerbook.share.attached import archives_in
from ledgerbook.share.merge import merge, merge_own
from ledgerbook.share.outgoing import passed_cells
from ledgerbook.share.pack import pack
from ledgerbook.store.devices import probe_gpus

_OF_A_LIBRARY = re.compile(r"File (.*(lib/ledgerbook|-packages)/|\S+\.p(yx|xi|xd))")


def _count_gpus(run: Run, steps: Sequence[StepSpec]) -> int:
    if not any("torch" in step.imports or "gpu=True" in step.notebook.text for step in steps):
        return 0
    count, described = probe_gpus()
    if count == 0 and any(run.parameters(step).get("device") == "gpu" for step in steps):
        raise InputError(
            f"This run needs a GPU, and torch can use only the {described}. Choose the "
            "accelerator GPU T4 x2 for the notebook, and check your weekly GPU quota."
        )
    terminal.say(f"Working GPUs: {count}. Training runs on: {described}.")
    return count


def _mounted(run: Run, steps: Sequence[StepSpec], inputs: Path, is_required: bool) -> Iterator[str]:
    """Yield a setting for each folder of data that is among the inputs."""
    for name, spec in run.project.suite.folders.items():
        if run.profile.data == "generated" or not any(name in step.data for step in steps):
            continue
        if (
            given := run.given_path(spec.parameter)
        ) and given.is_dir():  # It came with the project.
            continue
        places = map(kaggle.locate, filter(kaggle.is_attached, kaggle.mounts_of(spec)))
        if found := [place for place in places if (place / spec.files[0]).is_file()]:
            yield f"{spec.parameter}={found[0]}"
        elif is_required or run.profile.data == "real":
            raise InputError(
                f"The {name} data is not among the inputs in {inputs}. Accept the rules at "
                f"{spec.source}, and push again."
            )


def _require_attached(run: Run, names: Sequence[str]) -> None:
    # Kaggle starts a notebook even without a source that it could not attach.
    folders = (kaggle.source_at(spec.source) for spec in run.project.suite.folders.values())
    looked_for = {source[1] for source in folders if source}
    for name in (name for name in names if name not in looked_for):
        if not kaggle.locate(f"{MOUNT}/{kaggle.slug_of(name).lower()}").exists():
            raise InputError(
                f"{name} is not among the notebook's inputs. Check its name, and that your account "
                "may read it. Then push again."
            )


def _earlier_archives(inputs: Path, slugs: Sequence[str]) -> list[Path]:
    found = archives_in(inputs)
    if absent := sorted(set(slugs) - {path.stem for path in found}):
        raise InputError(
            f"{absent[0]}{SUFFIX} is not among the inputs in {inputs}, so its work would be done "
            f"again. Wait until {absent[0]} has finished, and push again."
        )
    with_work = []
    for path in found:
        with closing(Archive(path)) as archive:
            if archive.index.files:
                with_work.append(path)
            else:
                terminal.warn(f"{path.stem} ended before it had done anything.")
    return with_work


def _run_job(project: Project, job: Job, inputs: Path) -> int:
    """Run the job in one process, so that the data is looked at once. Return the number of GPUs."""
    run = open_run(project, name=job.run)
    steps = run.project.with_needs(job.targets)
    running = [step for step in steps if step.name in job.targets or not job.is_followed]
    _require_attached(run, job.attached)
    n_gpus = _count_gpus(run, running)
    run = run.with_assignments(list(_mounted(run, running, inputs, job.is_followed)))
    run.remember()
    archives = [*project.root.glob(CARRIED), *_earlier_archives(inputs, job.earlier)]
    if archives:
        fetch_models(run, running)
        if job.is_followed:
            merge_own(run, archives)
        else:
            merge(project, archives, None, job.run)
    run = open_run(project, name=job.run, assignments=job.settings)
    with (
        run.exclusive("running"),
        printing_rows(project.store) if job.is_followed else nullcontext(),
    ):
        # Whoever pushed the notebook has agreed to long work.
        run_steps(run, steps, job.jobs, forced=set(job.forced), yes=True)
    return n_gpus


def _work(project: Project, job: Job, inputs: Path, budget: float, began: float) -> Verdict:
    os.environ[MOUNT_VARIABLE] = str(inputs)
    try:
        with time_limit(max(began + budget - time.time(), 1)):
            n_gpus = _run_job(project, job, inputs)
    except OutOfTimeError:
        run = open_run(project, name=job.run, assignments=job.settings)
        left = what_is_left(run, run.project.with_needs(job.targets))
        return Verdict(outcome="OUT OF TIME", cause=left)
    except (LedgerbookError, OSError) as error:
        # The page of that copy is among the outputs.
        return Verdict(outcome="FAILED", cause=re.sub(r"\nThe executed copy is .*", "", str(error)))
    except Exception:
        return Verdict(outcome="FAILED", cause=traceback.format_exc())
    if not job.trial:
        return Verdict(outcome="FINISHED")
    run = open_run(project, name=job.run)
    seconds, text = forecast(run, job, n_gpus, time.time() - began, budget)
    write_atomically(project.root / FORECAST, text)
    return Verdict(outcome="FINISHED", forecast_seconds=seconds)


def _tracebacks(run: Run) -> Iterator[str]:
    """Yield that of the cell at which each step failed, without the libraries' frames."""
    for path in filter(Path.is_file, map(run.failed_copy, run.project.steps)):
        outputs = (x for cell in read_notebook(path).cells for x in cell.outputs)
        for error in [x for x in outputs if x["output_type"] == "error"][-1:]:
            frames = (re.sub(r"\x1b\[[0-9;]*m", "", frame) for frame in error["traceback"])
            yield "\n".join(x for x in frames if not _OF_A_LIBRARY.match(x))


def _page(run: Run, step: StepSpec, path: Path, gate: Gate) -> str:
    # A notebook that failed is shown whole, since its hidden outputs may tell why.
    from nbconvert import HTMLExporter

    notebook = hidden_notebook(json.loads(path.read_bytes()), gate.secrets, gate.hide)
    if path != run.failed_copy(step.name):
        passed = passed_cells(run, step, gate)
        notebook["cells"] = [passed.get(cell.get("id"), cell) for cell in notebook["cells"]]
    node = nbformat.reads(json.dumps(notebook), as_version=4)
    return str(HTMLExporter().from_notebook_node(node)[0])  # type: ignore[no-untyped-call]


def write_pages(run: Run, outputs: Path) -> None:
    """Write each executed notebook as HTML. None of them is worth losing the others for."""
    gate = gate_of(run, Product.PAGES)
    for step in run.project.steps.values():
        copies = {
            f"{step.name}.html": run.folder / step.name / NOTEBOOK,
            f"{step.name}.failed.html": run.failed_copy(step.name),
        }
        for name, path in copies.items():
            if not path.is_file():
                continue
            try:
                page = _page(run, step, path, gate).encode()
                gate.let_out(Product.PAGES, {name: page})
                (outputs / name).write_bytes(page)
            except Exception as error:
                terminal.warn(f"{name} could not be written: {error}")


def _pack(project: Project, job: Job, outputs: Path) -> None:
    run = open_run(project, name=job.run)
    verdict = Verdict.model_validate_json((project.root / VERDICT).read_bytes())
    # The outputs that came with a notebook were not sent, so its result here is empty.
    steps = [step for step in run.project.with_needs() if not step.executed]
    verdict.traceback = "\n".join(_tracebacks(run))
    verdict.executed = [x.name for x in steps if run.manifest(x.name) and not run.is_merged(x.name)]
    try:
        pack(run, steps, outputs / f"{job.slug}{SUFFIX}", verdict)
        if job.is_followed and not job.trial:
            written.pack_written(run, verdict.executed, outputs / f"{job.slug}{written.ENDING}")
    finally:
        write_pages(run, outputs)


def _main() -> None:
    importing.skip_address_parser()
    project = Project()
    job = Job.model_validate_json((project.root / JOB).read_bytes())
    match sys.argv[1:]:
        case ["work", inputs, budget, began]:
            verdict = _work(project, job, Path(inputs), parse_budget(budget), float(began))
            write_record(project.root / VERDICT, verdict)
        case ["pack", outputs]:
            _pack(project, job, Path(outputs))


if __name__ == "__main__":
    terminal.guarded(_main)
