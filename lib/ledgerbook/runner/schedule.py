"""Executes stale steps, each as soon as those that it needs are done."""

import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ledgerbook import terminal
from ledgerbook.errors import LedgerbookError, UnavailableError, first_few
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.plan import Plan, lost_work, plan_step
from ledgerbook.store.progress import duration

if TYPE_CHECKING:
    from ledgerbook.runner.execution import Execution


def _steps_at_once(jobs: int | None) -> int:
    from joblib import cpu_count

    return jobs or int(cpu_count())


def _is_alone(step: StepSpec, jobs: int | None) -> bool:
    """torch takes every core, and two notebooks might each want all of a GPU's memory."""
    if step.alone is not None:
        return step.alone
    return "torch" in step.imports or (not jobs and bool(shutil.which("nvidia-smi")))


def _by_urgency(steps: Sequence[StepSpec]) -> list[StepSpec]:
    """The head of the longest chain goes first, so that it is not left to run on its own."""

    @cache
    def chain(name: str) -> int:
        return 1 + max((chain(step.name) for step in steps if name in step.needs), default=0)

    return sorted(steps, key=lambda step: -chain(step.name))


@dataclass
class Schedule:
    """One command's steps. Only kernels run in other threads; it plans and commits in this one.

    `judge` plans a step whose needs are done. `folder` takes the steps' drafts.
    """

    run: Run
    steps: Sequence[StepSpec]
    judge: Callable[[StepSpec], Plan]
    jobs: int | None
    scheduler: str | None
    folder: Path
    board: terminal.Board
    executed: int = 0
    kept: int = 0
    _done: set[str] = field(default_factory=set)
    _due: dict[str, Plan] = field(default_factory=dict)
    _running: dict[str, Plan] = field(default_factory=dict)
    # Those of the running steps, and of those that will probably be next.
    _executions: dict[str, "Execution"] = field(default_factory=dict)
    _not_expected: set[str] = field(default_factory=set)
    _failures: list[LedgerbookError] = field(default_factory=list)

    def _waiting(self) -> list[StepSpec]:
        judged = {*self._done, *self._due, *self._running}
        return [step for step in self.steps if step.name not in judged]

    def _execution(self, step: StepSpec) -> "Execution":
        from ledgerbook.runner.execution import Execution  # slow to import, and seldom needed

        if step.name not in self._executions:
            self._executions[step.name] = Execution(self.run, step, self.folder)
        return self._executions[step.name]

    def _close(self, name: str) -> None:
        self._done.add(name)
        if execution := self._executions.pop(name, None):
            execution.stop()

    def _keep_old_results(self, plan: Plan, error: UnavailableError) -> None:
        if not plan.manifest or plan.reasons == ["forced"] or self.run.trains_nothing:
            raise error
        terminal.warn(f"{plan.step.name} keeps its old results, marked stale. {error}")
        self.kept += 1

    def _judge_ready(self) -> None:
        """Only now, since a step that ran again often hands on the same files as before."""
        for step in self._waiting():
            if self._done.issuperset(step.needs):
                plan = self.judge(step)
                if plan.reasons and plan.can_run:
                    self._due[step.name] = plan
                    continue
                if plan.reasons:
                    self._keep_old_results(plan, UnavailableError(plan.missing_requirement))
                self._close(step.name)

    def _start(self, plan: Plan) -> None:
        name = plan.step.name
        number = [step.name for step in self.steps].index(name) + 1
        terminal.say(f"[{number}/{len(self.steps)}] {name}: {'; '.join(plan.reasons)}", "bold")
        self._running[name] = self._due.pop(name)
        log = self._execution(plan.step).begin(plan, self.jobs, self.scheduler)
        self.board.add(name, log)

    def _start_due(self) -> None:
        most = _steps_at_once(self.jobs)
        for step in _by_urgency(self.steps) if most > 1 else self.steps:
            others = [plan.step for plan in self._running.values()]
            is_exclusive = others and any(_is_alone(x, self.jobs) for x in (step, *others))
            if step.name in self._due and len(others) < most and not is_exclusive:
                self._start(self._due[step.name])
        if most > 1 and not any(_is_alone(x.step, self.jobs) for x in self._running.values()):
            self._start_next_kernels(most)

    def _is_expected(self, step: StepSpec) -> bool:
        if step.name in self._due:
            return True
        if step.name in self._not_expected or not {*self._done, *self._running} >= {*step.needs}:
            return False
        if not plan_step(self.run, step, "nothing").reasons:
            self._not_expected.add(step.name)
        return step.name not in self._not_expected

    def _start_next_kernels(self, most: int) -> None:
        """A kernel and its imports take seconds, which it can spend while its step waits."""
        for step in _by_urgency(self.steps):
            has_room = len(self._executions) - len(self._running) < min(most, 4)
            is_unstarted = step.name not in self._done and step.name not in self._executions
            if has_room and is_unstarted and self._is_expected(step):
                self._execution(step)

    def _finish(self, plan: Plan) -> None:
        name = plan.step.name
        self.board.remove(name)
        try:
            manifest = self._executions[name].commit(plan)
        except UnavailableError as error:
            self._keep_old_results(plan, error)
            return
        finally:
            del self._running[name]
            self._close(name)
        terminal.say(f"    {name} · done in {duration(manifest.seconds)}")
        self.executed += 1
        # This notes the digests of the new files, which keeps the next command quick.
        lost_work(self.run, name)
        plan_step(self.run, plan.step, "nothing")

    def _advance(self) -> None:
        if not self._failures:
            self._judge_ready()
            if self._due:
                self._start_due()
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
            raise type(self._failures[0])("\n".join(map(str, self._failures)))
