"""Decides what `--on kaggle` pushes next, shows it, and asks."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError, first_few
from ledgerbook.kaggle import sharing
from ledgerbook.kaggle.carrying import Carried, carry
from ledgerbook.kaggle.kernel import KernelFolder, list_contents
from ledgerbook.kaggle.needed import Needs, modules_read_by, needs_of
from ledgerbook.kaggle.outstanding import (
    changed_since,
    code_of,
    due_steps,
    expected_seconds,
    jobs_by_part,
    unfinished,
    uses_stand_ins,
)
from ledgerbook.kaggle.push_folder import Order, Push, write_launcher
from ledgerbook.kaggle.pushes import Pushed, new_name
from ledgerbook.kaggle.quota import Allowance, hours, least_budget, with_packing
from ledgerbook.kaggle.watching import BusyError, Watcher
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import OnKaggle, StepSpec
from ledgerbook.runner.budget import parse_budget
from ledgerbook.runner.handoffs import handoffs_of
from ledgerbook.runner.preflight import require_sound_code
from ledgerbook.share.contents import list_files
from ledgerbook.staging import staging_folder
from ledgerbook.store.progress import duration
from ledgerbook.tracking import variables

_MOST_AT_ONCE = 2
_GOING_ON = "If a run is out of time, the next is pushed without another question."


@dataclass(frozen=True, kw_only=True)
class Wishes:
    """The options of a command with `--on kaggle`. `budget` is that of each run."""

    targets: Sequence[str]
    given: OnKaggle
    budget: str
    gpu: bool
    trial: bool
    submit: bool
    forced: Sequence[str]
    jobs: int | None
    yes: bool
    dry: bool


@dataclass
class _Round:
    """The work that is due at one moment, and what it would be pushed with.

    Attributes:
        steps: The command's steps, with all that go before them.
        due: Why each of them that has to run does.
        alike: The earlier pushes of some of these steps, with today's code.
        allowance: None if the runs need no quota, or Kaggle tells of none.
    """

    run: Run
    steps: Sequence[StepSpec]
    due: dict[str, str]
    alike: list[Pushed]
    needs: Needs = field(default_factory=Needs)
    code: dict[str, str] = field(default_factory=dict)
    allowance: Allowance | None = None

    @property
    def due_steps(self) -> list[StepSpec]:
        return [step for step in self.steps if step.name in self.due]


def _needs(work: _Round) -> Needs:
    run = work.run
    needs = needs_of(run, work.due_steps)
    needs.files |= modules_read_by(run, [x for x in work.steps if x.name not in work.due])
    # With the files of the run that it goes on from, it has that run's data set too.
    for last in work.alike[-1:]:
        if last.outcome != "FINISHED" or last.share:
            paths = (run.project.root / name for name in last.code)
            needs.files.update(filter(Path.is_file, paths))
    needs.passed_over -= needs.files
    return needs


def _awaited(work: _Round, share: sharing.Share) -> list[str]:
    if not any(push.outcome == "OUT OF TIME" for push in work.alike):
        return []
    jobs = [
        job
        for step in work.due_steps
        for part, each in jobs_by_part(work.run, step).items()
        if not share or part in share.get(step.name, ())
        for job in each
    ]
    return ["/".join(job) for job in unfinished(work.run, jobs)]


def _warn_of_variables(needs: Needs) -> None:
    named = variables.named_in(needs.sources) & os.environ.keys()
    if here := sorted(filter(variables.counts, named)):
        terminal.warn(
            f"The code names the variable {first_few(here)}, which is set here and does not "
            "travel. If the results depend on it, make it a parameter."
        )


class Orderer:
    """Pushes the runs of one command, a round at a time."""

    def __init__(self, run: Run, wishes: Wishes, watcher: Watcher) -> None:
        self._wishes = wishes
        self._watcher = watcher
        self._most_at_once = _MOST_AT_ONCE
        self._n_joined = 0
        # The steps and files, by their digests, that the user has agreed to send.
        self._agreed: dict[str, str] = {}
        self._wanted = dict.fromkeys(wishes.forced, "forced")
        for step in self._steps(run):
            if (manifest := run.manifest(step.name)) and uses_stand_ins(run, manifest.recipe):
                self._wanted[step.name] = "Kaggle may have the real data and models"

    def _steps(self, run: Run) -> list[StepSpec]:
        return handoffs_of(run).in_order(run.project.with_needs(self._wishes.targets))

    def _ask(self, question: str) -> bool | None:
        return self._wishes.yes or self._watcher.board.ask(f"{question} {_GOING_ON}")

    def ask_to_go_on(self) -> None:
        """Ask now, while the user is there, for the runs that may follow those that are going."""
        going = [push for push in self._watcher.pushes.open if push.purpose == "work"]
        if going and not self._wishes.trial and self._ask("Go on with that work to its end?"):
            for push in going:
                self._agreed |= push.code

    def _round(self, run: Run) -> _Round:
        steps = self._steps(run)
        pushes = self._watcher.pushes.all
        if self._wishes.trial:
            has_tried = any(x.purpose == "trial" for x in self._watcher.collected)
            due = {} if has_tried else {x.name: "a trial" for x in steps if x.needs_kernel}
            return _Round(run, steps, due, [])
        wanted = {k: x for k, x in self._wanted.items() if k not in self._watcher.executed}
        due = due_steps(run, steps, wanted)
        related = (x for x in pushes if x.purpose == "work" and due.keys() & x.steps)
        return _Round(run, steps, due, [x for x in related if not changed_since(run, x.code)])

    def _expected(self, work: _Round) -> tuple[float | None, str]:
        """Return how long the work may take, and the words that say how that is known."""
        if self._wishes.trial:
            return None, ""
        for push in reversed(self._watcher.pushes.all) if not work.alike else ():
            fits = push.forecast_seconds and set(push.steps) >= work.due.keys()
            if fits and not changed_since(work.run, push.code):
                return push.forecast_seconds, "as the trial forecast"
        return expected_seconds(work.run, work.due_steps), "if it goes as it did before"

    def _folds(self, work: _Round) -> sharing.Folds:
        if self._wishes.trial or self._wanted.keys() - self._watcher.executed:
            return sharing.Folds()
        return sharing.folds_to_share(work.run, work.due_steps, work.alike)

    def _shares(self, work: _Round) -> tuple[list[sharing.Share], float]:
        """Return each run's share, which is empty for all the work, and the budget of each."""
        going = self._watcher.pushes.open
        folds = self._folds(work)
        if going:
            choices = [folds.shares(1)] if folds.numbers else []
        else:
            is_shared = folds.are_worth_two_runs and self._most_at_once > 1
            choices = [folds.shares(2), [{}]] if is_shared else [[{}]]
        budget = parse_budget(self._wishes.budget)
        if work.allowance is None or not choices:
            return next(iter(choices), []), budget
        journals = (work.run.journal(name) for name in work.due)
        can_resume = bool(folds.all) or any(x and x.pieces() for x in journals)
        least = least_budget(budget, self._expected(work)[0], can_resume)
        for shares in choices:
            if each := work.allowance.budget_each(len(shares), budget, least):
                return shares, each
        if going:  # Those may leave some of what they have reserved.
            return [], budget
        raise work.allowance.refusal(least)

    def _write(
        self, work: _Round, share: sharing.Share, budget: float, carried: Carried | None
    ) -> tuple[Pushed, KernelFolder]:
        wishes, run = self._wishes, work.run
        handoffs = handoffs_of(run)
        wanted = set(share).union(*map(handoffs.upstream, share)) if share else work.due
        names = [name for name in work.due if name in wanted]
        ending = "trial" if wishes.trial else str(len(self._watcher.pushes.all) + 1)
        kernel = new_name(self._watcher.client.user, run, ending)
        order = Order(
            needs=work.needs,
            carried=carried.archive if carried else None,
            share=share,
            forced=[name for name in names if work.due[name]],
            jobs=wishes.jobs,
        )
        earlier = carried.earlier if carried else []
        push = Push(
            kernel, names, earlier, wishes.given, f"{budget:.1f}s", wishes.gpu, wishes.trial
        )
        pushed = Pushed(
            kernel=kernel,
            purpose="trial" if wishes.trial else "work",
            steps=names,
            share=share,
            code=work.code,
            stored=carried.stored if carried else [],
            progress=carried.progress if carried else {},
            awaited=_awaited(work, share),
            gpu_seconds=with_packing(budget) if wishes.gpu else 0,
        )
        return pushed, write_launcher(run, push, None, order)

    def _show(
        self,
        work: _Round,
        folder: KernelFolder,
        carried: Carried | None,
        runs: list[str],
        budget: float,
    ) -> None:
        terminal.say(f"On Kaggle, in private notebooks of {self._watcher.client.user}:", "bold")
        width = max(map(len, work.due))
        for name, why in work.due.items():
            terminal.say(f"  {name:{width}}  {why or 'if what it takes from the others changes'}")
        list_contents(folder, work.run.project.root)
        if carried and carried.sizes:
            list_files("With them go these results and stored jobs", carried.sizes)
        if folder.attached:
            terminal.say(f"Attached there: {', '.join(folder.attached)}.")
        _warn_of_variables(work.needs)
        machine = "two GPUs" if self._wishes.gpu else "a CPU"
        count = "One run" if len(runs) == 1 else f"Two runs at once ({' and '.join(runs)}), each"
        terminal.say(f"{count} on {machine}, for at most {duration(budget)}.")
        seconds, how = self._expected(work)
        if seconds is not None:
            amount = hours(seconds) if seconds > 1800 else duration(seconds)
            terminal.say(f"The work should take about {amount} in all, {how}.")
        elif not self._wishes.trial:
            advice = " --trial gives a forecast." if self._folds(work).all else ""
            terminal.say(f"How long the work takes is not known yet.{advice}")
        if work.allowance:
            terminal.say(str(work.allowance))

    def _require_agreement(self, work: _Round) -> None:
        answer = self._ask("Push?")
        if answer is None:
            raise InputError("Nothing was pushed, as there is no terminal to ask in. Add --yes.")
        if not answer:
            raise InputError("Nothing was pushed.")
        self._agreed |= work.code

    def _start(self, work: _Round, shares: list[sharing.Share], budget: float, room: Path) -> None:
        watcher = self._watcher

        def exists(kernel: str) -> bool:
            return watcher.client.state(kernel, may_be_new=False) is not None

        carried = None
        if not self._wishes.trial:
            carried = carry(work.run, work.steps, watcher.pushes.all, exists, room / "carried")
        runs = [sharing.described(share) if share else first_few(work.due, 6) for share in shares]
        for share, what in zip(shares, runs, strict=True):
            pushed, folder = self._write(work, share, budget, carried)
            try:
                if not work.code.items() <= self._agreed.items():
                    self._show(work, folder, carried, runs, budget)
                    if self._wishes.dry:
                        return
                    self._require_agreement(work)
                watcher.start(pushed, folder, f"a trial of {what}" if self._wishes.trial else what)
            except BusyError as error:
                if not watcher.pushes.open:
                    raise
                self._most_at_once = 1
                terminal.warn(f"{str(error).splitlines()[0]}\nGoing on with one run at a time.")
            finally:
                if pushed not in watcher.pushes.all:
                    for path in (folder.path, *(dataset.folder for dataset in folder.datasets)):
                        shutil.rmtree(path, ignore_errors=True)

    def _joined(self, work: _Round) -> _Round:
        """Return the work that is left once any shared folds have been joined here."""
        # An edit during a run may well have left its folds as they were.
        pushes = [*work.alike, *self._watcher.collected]
        n_shares = len({push.kernel for push in pushes if push.share})
        if self._wishes.dry or n_shares <= self._n_joined:
            return work
        self._n_joined = n_shares
        sharing.join_here(work.run, work.due_steps)
        return self._round(work.run)

    def push_more(self, run: Run) -> None:
        """Start whatever is due, and can run beside the runs that are going."""
        going = self._watcher.pushes.open
        if len(going) >= self._most_at_once or not all(push.share for push in going):
            return
        work = self._round(run)
        if any(push not in work.alike for push in going):
            return
        work = work if going else self._joined(work)
        if not work.due:
            return
        require_sound_code(work.due_steps)
        work.needs = _needs(work)
        work.code = code_of(run, work.steps, work.needs.files)
        # This is asked even without a GPU, since it shows whether Kaggle takes the credentials.
        quota = self._watcher.client.quota()
        if quota and self._wishes.gpu:
            work.allowance = Allowance.of(quota, going)
        shares, budget = self._shares(work)
        if shares:
            with staging_folder(run.project.root, "packing") as room:
                self._start(work, shares, budget, room)
