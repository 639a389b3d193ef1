"""Which of a run's work is still to be done, and how long that may take."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import mean

from ledgerbook.errors import first_few
from ledgerbook.files import json_digest
from ledgerbook.inputs.pretrained import UNTRAINED
from ledgerbook.project.journal import Piece
from ledgerbook.project.records import GENERATED, Recipe
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.handoffs import handoffs_of
from ledgerbook.runner.plan import lost_work, plan_step
from ledgerbook.store.entries import read_entry
from ledgerbook.store.resuming import MOST_EPOCHS, progress_of
from ledgerbook.tracking.contents import fingerprints


def uses_stand_ins(run: Run, recipe: Recipe) -> bool:
    """Return whether generated data or an untrained model stands in for what this machine lacks."""
    has_any = GENERATED in recipe.data.values() or UNTRAINED in recipe.models.values()
    return has_any and run.profile.data == "auto"


def _reasons(run: Run, step: StepSpec) -> list[str]:
    plan = plan_step(run, step)
    if lost := lost_work(run, step.name):
        return [*plan.reasons, f"its stored {first_few(lost)} is damaged or missing"]
    absent = plan.manifest.trace.absent if plan.manifest else {}
    return plan.reasons or [f"it lacks some of its {kind}" for kind in absent]


def due_steps(run: Run, steps: Sequence[StepSpec], wanted: Mapping[str, str]) -> dict[str, str]:
    """Return why each step has to run. For one that only follows such a step, that is empty.

    `wanted` has the reasons for steps that are to run even if they are fresh.
    """
    due: dict[str, str] = {}
    handoffs = handoffs_of(run)
    for step in (step for step in steps if step.needs_kernel):
        if reason := "; ".join(_reasons(run, step)) or wanted.get(step.name):
            due[step.name] = reason
        elif handoffs.upstream(step.name) & due.keys():
            due[step.name] = ""
    return due


def chosen_parts(run: Run, step: StepSpec) -> list[int] | None:
    """Return the parts that the run takes on, or None for all."""
    return next(filter(None, map(run.parameters(step).get, step.part_parameters())), None)


def jobs_by_part(run: Run, step: StepSpec) -> dict[int, list[Piece]]:
    """Return the jobs that the step last asked for, in each of the parts that the run takes on."""
    journal = run.journal(step.name)
    chosen = chosen_parts(run, step)
    found: dict[int, list[Piece]] = {}
    for series in journal.series if journal else ():
        for part, keys in series.keys.items():
            if chosen is None or part in chosen:
                found.setdefault(part, []).extend((series.kind, key) for key in keys)
    return dict(sorted(found.items()))


def unfinished(run: Run, jobs: Iterable[Piece]) -> list[Piece]:
    return [job for job in jobs if not read_entry(run.project.store.folder(*job))]


def _unfinished_names(run: Run, step: StepSpec) -> Iterator[str]:
    if (journal := run.journal(step.name)) is None:
        return
    parts = jobs_by_part(run, step)
    jobs = [job for each in parts.values() for job in each] or sorted(journal.pieces())
    for job in unfinished(run, jobs):
        progress = progress_of(run.project.store.resume_folder(*job))
        begun = f" from epoch {progress + 1}" if progress < MOST_EPOCHS else " from its checkpoint"
        yield journal.name_of(*job) + (begun if progress else "")


def what_is_left(run: Run, steps: Sequence[StepSpec]) -> str:
    """Return a sentence on the steps and jobs that are not done. It looks at no data."""
    left = []
    for step in steps:
        if step.needs_kernel and plan_step(run, step, "nothing").reasons:
            jobs = first_few(_unfinished_names(run, step), 10)
            left.append(f"{step.name} ({jobs})" if jobs else step.name)
    return f"Left to do: {first_few(left, 12, '; ')}." if left else ""


def _seconds_of(run: Run, step: StepSpec) -> float | None:
    journal = run.journal(step.name)
    parts = jobs_by_part(run, step).values()
    jobs = [job for each in parts for job in each] or sorted(journal.pieces() if journal else ())
    entries = [read_entry(run.project.store.folder(*job)) for job in jobs]
    done = [entry.seconds for entry in entries if entry]
    if 0 < len(done) < len(jobs):
        return mean(done) * (len(jobs) - len(done))
    if manifest := run.manifest(step.name):
        return manifest.seconds - manifest.trace.making_seconds + manifest.trace.stored_seconds
    return None


def expected_seconds(run: Run, steps: Sequence[StepSpec]) -> float | None:
    """Return how long such work took before, a job at a time, or None if some has never run."""
    seconds = [_seconds_of(run, step) for step in steps]
    return None if None in seconds else sum(filter(None, seconds))


def _digests(run: Run, names: Iterable[str]) -> dict[str, str]:
    steps = run.project.steps
    ours = (steps[name] for name in names if name in steps)
    found = {x.name: json_digest([x.code(), repr(run.parameters(x))]) for x in ours}
    return found | fingerprints(run.project.root, {x: "" for x in names if x not in steps})


def code_of(run: Run, steps: Sequence[StepSpec], files: Iterable[Path]) -> dict[str, str]:
    """Return the digest of each step and file, but for the files that the steps write."""
    names = {path.relative_to(run.project.root).as_posix() for path in files}
    return _digests(run, [*(x.name for x in steps), *sorted(names - {*handoffs_of(run).writers})])


def changed_since(run: Run, code: Mapping[str, str]) -> list[str]:
    """Return the steps and files that are no longer as `code_of` found them."""
    names = [name for name in code if name not in handoffs_of(run).writers]
    today = _digests(run, names)
    return [name for name in names if today[name] != code[name]]
