"""`--trial`: one epoch of two folds, and from its times a forecast of the whole job."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import mean

from ledgerbook.errors import InputError
from ledgerbook.kaggle.job import Job, WholeSize
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.store.entries import StoreEntry, read_entry
from ledgerbook.store.progress import duration
from ledgerbook.store.workers import count_workers

_EPOCHS = ("epochs", "n_epochs", "max_epochs")


def as_trial(run: Run, steps: Sequence[StepSpec]) -> tuple[Run, dict[str, WholeSize]]:
    """Return the trial, which is a run of its own.

    It has two folds, since one never starts the second GPU.
    """
    overrides = dict(run.record.overrides)
    sizes = {}
    for step in steps:
        values = run.parameters(step)
        for name in step.part_parameters():
            overrides[f"{step.name}.{name}"] = (values[name] or [0, 1])[:2]
            sizes[step.name] = WholeSize(epochs={}, parts=values[name])
        for name, value in values.items() if step.name in sizes else ():
            is_length = name.rpartition("_")[2] == "epochs" and isinstance(value, int)
            if is_length and value and name not in step.arm:
                overrides[f"{step.name}.{name}"] = 1
                sizes[step.name].epochs[name] = value
    if not sizes:
        raise InputError("None of these steps has folds to try. Leave --trial out.")
    return replace(run.with_record(overrides=overrides), name=f"{run.name}-trial"), sizes


def _whole_seconds(entry: StoreEntry, size: WholeSize) -> float:
    # A job that does not time its stages has one, which follows its first progress.
    stages = entry.stage_seconds
    if not stages and size.epochs:
        name = next((x for x in _EPOCHS if x in size.epochs), min(size.epochs))
        stages = {name: entry.seconds - entry.startup_seconds}
    return entry.seconds + sum((size.epochs.get(x, 1) - 1) * stages[x] for x in stages)


def _more_seconds(run: Run, step: str, size: WholeSize, n_gpus: int) -> float:
    """Return how much longer than in the trial the step's folds will take."""

    def in_turns(n_jobs: int, seconds: float) -> float:
        return math.ceil(n_jobs / count_workers(n_jobs, n_gpus)) * seconds

    more = 0.0
    journal = run.journal(step)
    for series in journal.series if journal else ():
        keys = [key for part in size.parts or series.keys for key in series.keys.get(part, ())]
        found = (read_entry(run.project.store.folder(series.kind, key)) for key in keys)
        if tried := list(filter(None, found)):
            more += in_turns(len(keys), mean(_whole_seconds(entry, size) for entry in tried))
            more -= in_turns(len(tried), mean(entry.seconds for entry in tried))
    return more


def forecast(run: Run, job: Job, n_gpus: int, seconds: float, budget: float) -> tuple[float, str]:
    """Return the seconds that the whole job would take, and the text that says so.

    `seconds` is how long the trial took, with installing and reading the data.
    """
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
    return total, "\n".join(lines)
