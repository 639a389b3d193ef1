"""`kaggle --trial`: one epoch of two folds, and from its times a forecast of the whole job."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import mean

from ledgerbook.errors import InputError
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.store.entries import read_entry
from ledgerbook.store.progress import duration
from ledgerbook.store.workers import count_workers
from ledgerbook.transfer.job import Job, WholeSize

_EPOCHS = ("epochs", "n_epochs", "max_epochs")


def as_trial(run: Run, steps: Sequence[StepSpec]) -> tuple[Run, dict[str, WholeSize]]:
    """The trial is a run of its own. It has two folds, since one never starts the second GPU."""
    overrides = dict(run.record.overrides)
    sizes = {}
    for step in steps:
        values = run.parameters(step)
        for name in step.part_parameters():
            overrides[f"{step.name}.{name}"] = (values[name] or [0, 1])[:2]
            sizes[step.name] = WholeSize(epochs=1, parts=values[name])
        for name in _EPOCHS if step.name in sizes else ():
            if isinstance(values.get(name), int):
                overrides[f"{step.name}.{name}"] = 1
                sizes[step.name].epochs = values[name]
    if not sizes:
        raise InputError("None of these steps has folds to try. Leave --trial out.")
    return replace(run.with_record(overrides=overrides), name=f"{run.name}-trial"), sizes


def _more_seconds(run: Run, step: str, size: WholeSize, n_gpus: int) -> float:
    """How much longer than in the trial the step's folds will take."""

    def in_turns(n_jobs: int, seconds: float) -> float:
        return math.ceil(n_jobs / count_workers(n_jobs, None, n_gpus)) * seconds

    more = 0.0
    journal = run.journal(step)
    for series in journal.series if journal else ():
        keys = [key for part in size.parts or series.keys for key in series.keys.get(part, ())]
        found = (read_entry(run.project.store.folder(series.kind, key)) for key in keys)
        if tried := list(filter(None, found)):
            startup = mean(entry.startup_seconds for entry in tried)
            epoch = mean(entry.seconds for entry in tried) - startup
            more += in_turns(len(keys), startup + size.epochs * epoch)
            more -= in_turns(len(tried), startup + epoch)
    return more


def forecast(run: Run, job: Job, n_gpus: int, seconds: float, budget: float) -> str:
    """`seconds` is how long the whole trial took, with installing and reading the data."""
    lines = []
    total = seconds
    for step, size in job.trial.items():
        more = _more_seconds(run, step, size, n_gpus)
        total += more
        if manifest := run.manifest(step):
            took = manifest.seconds
            lines.append(f"{step} took {duration(took)}, and would take {duration(took + more)}.")
    n_runs = math.ceil(total / budget)
    runs = "one run" if n_runs == 1 else f"at least {n_runs} runs"
    lines.append(
        f"Forecast for the whole job: {total / 3600:.2f} hours, in {runs} of {duration(budget)}."
    )
    return "\n".join(lines)
