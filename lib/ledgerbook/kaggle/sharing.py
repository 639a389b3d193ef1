"""Which folds two runs on Kaggle can share out, and how their work is joined here."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ledgerbook import terminal
from ledgerbook.kaggle.needed import needs_of
from ledgerbook.kaggle.outstanding import chosen_parts, jobs_by_part, unfinished, uses_stand_ins
from ledgerbook.kaggle.pushes import Pushed
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.handoffs import handoffs_of
from ledgerbook.runner.on_save import execute_quick_steps
from ledgerbook.runner.plan import plan_step

_GPUS_A_RUN = 2
_TRAINS = re.compile(r"\bgpu\s*=|cuda|\b(torch|tensorflow|keras|jax|transformers)\b")
_ASKS_FOR_PARTS = re.compile(r"\bpart\s*=")

# By step, the numbers of some of its parts.
Share = dict[str, list[int]]


def _may_use_gpu(step: StepSpec) -> bool:
    return bool(step.imports or any(map(_TRAINS.search, step.sources())))


def _parts(run: Run, step: StepSpec) -> list[int]:
    """Return the step's parts, if they are known and are made with `step.cached`."""
    if len(step.part_parameters()) != 1:
        return []
    journalled = list(jobs_by_part(run, step))
    if not (journalled or any(map(_ASKS_FOR_PARTS.search, needs_of(run, [step]).sources))):
        return []
    counted = range(run.count_parts(step, step.part_parameters()[0]) or 0)
    return chosen_parts(run, step) or list(counted) or journalled


def _shareable(run: Run, due: Sequence[StepSpec]) -> Share:
    """Return the parts of the steps that can be shared out now.

    Both runs execute the stale steps before those. So these must be light, or arms of the same
    notebook, which take from each other fold by fold.
    """
    handoffs = handoffs_of(run)
    found: Share = {}
    light: set[str] = set()
    for step in due:
        before = [x for x in due if x.name in handoffs.upstream(step.name) - light]
        if all(x.name in found and x.file == step.file for x in before):
            if parts := _parts(run, step):
                found[step.name] = parts
            elif not (before or step.part_parameters() or _may_use_gpu(step)):
                light.add(step.name)
    return found


@dataclass
class Folds:
    """By step, `all` the parts that can be shared, and those that no run has done or taken on."""

    all: Share = field(default_factory=dict)
    left: Share = field(default_factory=dict)
    use_gpus: bool = False

    @property
    def numbers(self) -> list[int]:
        return sorted({part for parts in self.left.values() for part in parts})

    @property
    def are_worth_two_runs(self) -> bool:
        n_jobs = sum(map(len, self.left.values()))
        return len(self.numbers) > 1 and not (self.use_gpus and n_jobs <= _GPUS_A_RUN)

    def shares(self, n_runs: int) -> list[Share]:
        """Return a share for each run. A fold goes to the same one in every step."""
        numbers = self.numbers
        size = -(-len(numbers) // n_runs)
        shares = []
        for start in range(0, len(numbers), size):
            own = set(numbers[start : start + size])
            parts = {name: sorted(own.intersection(each)) for name, each in self.all.items()}
            shares.append({name: each for name, each in parts.items() if each})
        return shares


def folds_to_share(run: Run, due: Sequence[StepSpec], alike: Sequence[Pushed]) -> Folds:
    """`alike` are the earlier pushes of today's code."""
    folds = Folds(all=_shareable(run, due))
    has_run_there = any(push.outcome for push in alike)
    for name, parts in folds.all.items():
        step = run.project.steps[name]
        jobs = jobs_by_part(run, step)
        left = [part for part in parts if part not in jobs or unfinished(run, jobs[part])]
        # Only the step itself can tell whether the stored folds of earlier code still hold.
        left = left or ([] if has_run_there else parts)
        shares = (x.share.get(name, ()) for x in alike if x.outcome in (None, "FINISHED"))
        folds.left[name] = sorted(set(left).difference(*shares))
        folds.use_gpus |= _may_use_gpu(step)
    return folds


def described(share: Mapping[str, Sequence[int]]) -> str:
    return f"folds {', '.join(map(str, sorted(set().union(*share.values()))))}"


def join_here(run: Run, due: Sequence[StepSpec]) -> None:
    """Execute the steps that have only to gather shared folds, and the quick ones after them.

    Whatever this machine cannot do in a moment, and without training, stays stale.
    """
    handoffs = handoffs_of(run)
    names = {step.name for step in due}
    able: dict[str, StepSpec] = {}
    for step in due:
        plan = plan_step(run, step)
        jobs = [job for each in jobs_by_part(run, step).values() for job in each]
        is_quick = not unfinished(run, jobs) if jobs else not _may_use_gpu(step)
        is_next = handoffs.upstream(step.name) & names <= able.keys()
        if is_quick and is_next and plan.can_run and not uses_stand_ins(run, plan.recipe):
            able[step.name] = step
    if any(jobs_by_part(run, step) for step in able.values()):
        terminal.say("Joining the folds here.")
        execute_quick_steps(run, list(able.values()))
