"""Goes once through some steps, and executes each stale one when those before it are done."""

import re
import shutil
import time
from collections.abc import Callable, Mapping, Sequence, Set
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ledgerbook import terminal
from ledgerbook.errors import LedgerbookError, LongWorkError, UnavailableError, first_few
from ledgerbook.project.observing import UNSETTLED
from ledgerbook.project.records import Trace
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.accept import UNOBSERVED
from ledgerbook.runner.handoffs import handoffs_of
from ledgerbook.runner.long_work import LONG_SECONDS, Consent
from ledgerbook.runner.plan import FORCED, Plan, lost_work, plan_step
from ledgerbook.runner.reads import Edit
from ledgerbook.runner.step_watch import is_supervised
from ledgerbook.store.progress import duration
from ledgerbook.store.slots import Slots
from ledgerbook.tracking.contents import PRESENT

if TYPE_CHECKING:
    from ledgerbook.runner.one_step import Execution

# Printing a traceback looks for source files, and importing Matplotlib for its settings.
_NO_DATA = re.compile(r"\.(py|pyx|pxi|pxd|c|cc|cpp|h)$|matplotlibrc$|<")
_LACKS_INPUT = re.compile(r"\n  (FileNotFound|ModuleNotFound)Error")


def _steps_at_once(jobs: int | None) -> int:
    from joblib import cpu_count

    return jobs or int(cpu_count())


def _is_alone(step: StepSpec, jobs: int | None) -> bool:
    # torch takes every core, and two notebooks might each want all of a GPU's memory.
    if step.needs_kernel and not is_supervised(step):  # Whatever changes is taken for its work.
        return True
    if step.alone is not None:
        return step.alone
    return "torch" in step.imports or (not jobs and bool(shutil.which("nvidia-smi")))


def _by_urgency(steps: Sequence[StepSpec], before: Mapping[str, Set[str]]) -> list[StepSpec]:
    # The head of the longest chain goes first, so that it is not left to run on its own.

    @cache
    def chain(name: str) -> int:
        return 1 + max((chain(step.name) for step in steps if name in before[step.name]), default=0)

    return sorted(steps, key=lambda step: -chain(step.name))


def as_one(errors: Sequence[LedgerbookError]) -> LedgerbookError:
    return type(errors[0])("\n".join(map(str, errors)))


def _may_await_a_file(attempt: Trace) -> bool:
    """Return whether a step that failed had used files which another step might yet write."""
    data = (k for k, x in attempt.reads.items() if x != PRESENT and not _NO_DATA.search(k))
    return bool(attempt.listings or attempt.assumed_under or attempt.inputs) or any(data)


@dataclass
class Outcome:
    """What has become of one command's steps, over all its passes.

    Attributes:
        kept: The steps that cannot run here, and keep their results.
        disturbed: Those whose inputs someone else changed while they ran.
        has_advanced: Whether the last pass finished any step.
        has_handed_on: Whether a step wrote or took a file in a way that `needs` does not order.
        postponed: Those that failed and wait for another step to write what they lacked, each with
            its error and with what it had read.
        retried: Those that have waited, and are tried again in the next pass.
    """

    began: int = field(default_factory=time.time_ns)
    executed: set[str] = field(default_factory=set)
    kept: set[str] = field(default_factory=set)
    disturbed: set[str] = field(default_factory=set)
    has_advanced: bool = False
    has_handed_on: bool = False
    postponed: dict[str, tuple[LedgerbookError, Trace]] = field(default_factory=dict)
    retried: dict[str, LedgerbookError] = field(default_factory=dict)


@dataclass
class Schedule:
    """One pass. Only kernels run in other threads; it plans and commits in this one.

    `judge` plans a step whose needs are done. `folder` takes the steps' drafts.
    """

    run: Run
    steps: Sequence[StepSpec]
    judge: Callable[[StepSpec], Plan]
    jobs: int | None
    scheduler: str | None
    folder: Path
    board: terminal.Board
    consent: Consent
    outcome: Outcome
    _done: set[str] = field(default_factory=set)
    _due: dict[str, Plan] = field(default_factory=dict)
    _running: dict[str, Plan] = field(default_factory=dict)
    # Those of the running steps, and of those that will probably be next.
    _executions: dict[str, "Execution"] = field(default_factory=dict)
    _not_expected: set[str] = field(default_factory=set)
    _failures: list[LedgerbookError] = field(default_factory=list)
    # By step, the executions that ran at the same time as it.
    _beside: dict[str, list["Execution"]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._handoffs = handoffs_of(self.run)
        self._before = self._handoffs.before
        self._urgent = _by_urgency(self.steps, self._before)
        self.outcome.has_advanced = False

    def _waiting(self) -> list[StepSpec]:
        judged = {*self._done, *self._due, *self._running}
        return [step for step in self.steps if step.name not in judged]

    def _execution(self, step: StepSpec) -> "Execution":
        from ledgerbook.runner.one_step import Execution  # slow to import, and seldom needed

        if step.name not in self._executions:
            self._executions[step.name] = Execution(self.run, step, self.folder, self.outcome.began)
        return self._executions[step.name]

    def _close(self, name: str) -> None:
        self._done.add(name)
        if execution := self._executions.pop(name, None):
            execution.stop()

    def _keep_old_results(self, plan: Plan, error: UnavailableError) -> None:
        if not plan.manifest or plan.reasons == [FORCED] or self.run.trains_nothing:
            raise error
        if plan.reasons == [UNOBSERVED]:
            terminal.warn(f"{plan.step.name} cannot run here, and stays as it was. {error}")
            self.outcome.disturbed.add(plan.step.name)
            return
        terminal.warn(f"{plan.step.name} keeps its old results, marked stale. {error}")
        self.outcome.kept.add(plan.step.name)

    def _is_held_up(self, step: StepSpec) -> bool:
        postponed = self.outcome.postponed
        waits_for = {step.name, *self._handoffs.upstream(step.name)} if postponed else set()
        return not waits_for.isdisjoint(postponed)

    def _judge_ready(self) -> None:
        # Only now, since a step that ran again often hands on the same files as before.
        for step in self._waiting():
            if self._done.issuperset(self._before[step.name]):
                settled = self.outcome.kept | self.outcome.disturbed
                if step.name in settled or self._is_held_up(step):
                    self._close(step.name)
                    continue
                plan = self.judge(step)
                if plan.reasons and plan.can_run:
                    self.consent.require_for_cells(plan, self.board.ask)
                    self._due[step.name] = plan
                    continue
                if plan.reasons:
                    self._keep_old_results(plan, UnavailableError(plan.missing_requirement))
                self._close(step.name)

    def _start(self, plan: Plan) -> None:
        name = plan.step.name
        number = [step.name for step in self.steps].index(name) + 1
        terminal.say(f"[{number}/{len(self.steps)}] {name}: {'; '.join(plan.reasons)}", "bold")
        execution = self._execution(plan.step)
        self._beside[name] = [self._executions[other] for other in self._running]
        for other in self._running:
            self._beside[other].append(execution)
        most_seconds = None if self.consent.is_given(plan) else LONG_SECONDS
        log = execution.begin(plan, self.jobs, self.scheduler, most_seconds)
        self._running[name] = self._due.pop(name)
        self.board.add(name, log)

    def _start_due(self) -> None:
        most = _steps_at_once(self.jobs)
        for step in self._urgent if most > 1 else self.steps:
            others = [plan.step for plan in self._running.values()]
            is_exclusive = others and any(_is_alone(x, self.jobs) for x in (step, *others))
            must_wait = any(self._handoffs.take_turns(step.name, x.name) for x in others)
            if step.name in self._due and len(others) < most and not (is_exclusive or must_wait):
                self._start(self._due[step.name])
        if most > 1 and not any(_is_alone(x.step, self.jobs) for x in self._running.values()):
            self._start_next_kernels(most)

    def _is_expected(self, step: StepSpec) -> bool:
        if step.name in self._due:
            return True
        is_next = {*self._done, *self._running} >= self._before[step.name]
        if step.name in self._not_expected or not is_next:
            return False
        if not plan_step(self.run, step, "nothing").reasons:
            self._not_expected.add(step.name)
        return step.name not in self._not_expected

    def _start_next_kernels(self, most: int) -> None:
        # A kernel and its imports take seconds, which it can spend while its step waits.
        for step in self._urgent:
            has_room = len(self._executions) - len(self._running) < min(most, 4)
            is_unstarted = step.name not in self._done and step.name not in self._executions
            if has_room and is_unstarted and self._is_expected(step):
                self._execution(step)

    def _postpone(self, plan: Plan, error: LedgerbookError, attempt: Trace) -> None:
        """Keep a failure for later, unless no other step can mend it."""
        name = plan.step.name
        if isinstance(error, LongWorkError):
            self.consent.require(plan, str(error), self.board.ask)
        elif plan.reasons == [UNOBSERVED] and _LACKS_INPUT.search(str(error)):
            self.run.drop_failed_copy(name)
            self._keep_old_results(plan, UnavailableError(error))
            return
        elif plan.step.adopted:
            cause = "".join(str(error).splitlines()[1:2]).strip()
            terminal.say(f"    {name} · failed: {cause}", "red")
        elif not _may_await_a_file(attempt) and UNSETTLED not in attempt.reads.values():
            raise error
        elif len(self._done) < len(self.steps):
            cause = "".join(str(error).splitlines()[1:2]).strip()
            terminal.say(
                f"    {name} · failed, and waits to see if another step mends that: {cause}"
            )
        self.outcome.postponed[name] = error, attempt

    def _finish(self, plan: Plan) -> None:
        name = plan.step.name
        self.board.remove(name)
        execution = self._executions[name]
        others = {file for x in self._beside.pop(name) if x.watch for file in x.watch.changed()}
        try:
            try:
                manifest = execution.commit(plan, others)
            finally:
                del self._running[name]
                self._close(name)
        except UnavailableError as error:
            self._keep_old_results(plan, error)
            return
        except LedgerbookError as error:
            self._postpone(plan, error, execution.trace)
            return
        terminal.say(f"    {name} · done in {duration(manifest.seconds)}")
        self._note_outcome(name, execution, others)
        trace = execution.trace
        kept = [
            x for x in trace.made if x not in trace.written or x in trace.reread + trace.updated
        ]
        if kept and any(isinstance(x, Edit) and x is not FORCED for x in plan.reasons):
            terminal.warn(
                f"{name} read {first_few(kept)}, which it wrote before your edit. If the edit "
                "should change that, delete it and run again."
            )
        # This notes the digests of the new files, which keeps the next command quick.
        lost_work(self.run, name)

    def _note_outcome(self, name: str, execution: "Execution", changed_by_others: Set[str]) -> None:
        outcome, trace, watch = self.outcome, execution.trace, execution.watch
        outcome.executed.add(name)
        outcome.has_advanced = True
        needs = {step.name for step in self.run.project.with_needs([name])} if trace.inputs else ()
        writers = self._handoffs.writers
        may_take = trace.listings or trace.assumed_under or trace.reads.keys() & writers.keys()
        has_written = trace.written or (watch and watch.changed())
        if has_written or (writers and may_take) or trace.inputs.keys() - needs:
            outcome.has_handed_on = True
        unsettled = [file for file, found in trace.reads.items() if found == UNSETTLED]
        if set(unsettled) - changed_by_others and not (watch and watch.needs_repeat):
            terminal.warn(f"{first_few(unsettled)} changed while {name} ran, so it is stale.")
            outcome.disturbed.add(name)

    def _advance(self) -> None:
        if not self._failures:
            self._judge_ready()
            if self._due:
                self._start_due()
        if self._running:
            Slots(self.folder, _steps_at_once(self.jobs)).note_steps(len(self._running))
        futures = {self._executions[name].future: plan for name, plan in self._running.items()}
        for future in wait(futures, return_when=FIRST_COMPLETED).done:
            self._finish(futures[future])

    def _note_failure(self, error: LedgerbookError) -> None:
        self._failures.append(error)
        if self._running:
            terminal.warn(
                f"{error}\nNo other step will start. Waiting for {first_few(self._running)}, "
                "which Ctrl-C stops."
            )

    def carry_out(self) -> None:
        try:
            while self._running or not (self._failures or len(self._done) == len(self.steps)):
                try:
                    self._advance()
                except LedgerbookError as error:
                    self._note_failure(error)
        except KeyboardInterrupt:
            if self._running:
                terminal.warn(
                    f"Stopped in {first_few(self._running)}. Finished steps and fits are kept for "
                    "next time."
                )
            if not self._failures:
                raise
        finally:
            for execution in self._executions.values():
                execution.stop()
        if self._failures:
            postponed = (x for x, _ in self.outcome.postponed.values())
            raise as_one([*self._failures, *(x for x in postponed if type(x) is not LongWorkError)])
