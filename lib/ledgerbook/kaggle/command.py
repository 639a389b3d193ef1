"""`run --on kaggle` and `report --on kaggle`: executes the stale steps there, to the end."""

from ledgerbook import terminal
from ledgerbook.errors import InputError, LedgerbookError, first_few
from ledgerbook.kaggle.client import Client, UnreachableError
from ledgerbook.kaggle.entering import submit
from ledgerbook.kaggle.ordering import Orderer, Wishes
from ledgerbook.kaggle.push_folder import check_budget
from ledgerbook.kaggle.submission_folder import entry_of
from ledgerbook.kaggle.watching import Watcher
from ledgerbook.project import migrate
from ledgerbook.project.runs import Run
from ledgerbook.runner.command import run_steps
from ledgerbook.runner.plan import plan_step
from ledgerbook.runner.schedule import as_one


def _going(watcher: Watcher) -> str:
    return first_few(push.kernel for push in watcher.pushes.open)


def _work_to_the_end(watcher: Watcher, orderer: Orderer) -> None:
    troubles: list[LedgerbookError] = []
    n_told = 0
    while True:
        try:
            if not troubles:
                orderer.push_more(watcher.today())
        except UnreachableError:
            raise
        except LedgerbookError as error:
            troubles.append(error)
        if not watcher.pushes.open:
            break
        if new := troubles[n_told:]:
            n_told = len(troubles)
            terminal.warn(f"{as_one(new)}\nNo other run will start. Waiting for {_going(watcher)}.")
        troubles += watcher.wait()
    if troubles:
        raise LedgerbookError(as_one(troubles)) if len(troubles) > 1 else troubles[0]


def _finish_here(run: Run, wishes: Wishes, watcher: Watcher) -> None:
    # A notebook of prose, or one that came with its outputs, has nothing to execute.
    steps = run.project.with_needs(wishes.targets)
    if rest := [step for step in steps if not step.needs_kernel and plan_step(run, step).reasons]:
        with run.exclusive("running"):
            run_steps(run, rest)
    n_runs = len(watcher.collected)
    runs = {0: "no run", 1: "one run"}.get(n_runs, f"{n_runs} runs")
    terminal.say(f"Run '{run.name}': all steps are fresh, after {runs} on Kaggle.")


def _only_show(run: Run, wishes: Wishes, watcher: Watcher) -> None:
    if watcher.pushes.open:
        terminal.say(f"The command would attach to {_going(watcher)}.")
        return
    Orderer(run, wishes, watcher).push_more(run)
    terminal.say("Nothing was pushed.")


def run_on_kaggle(run: Run, wishes: Wishes) -> Run:
    """Return the run as it is afterwards."""
    migrate.require_upgraded(run.project)
    check_budget(wishes.budget)
    if wishes.trial and wishes.submit:
        raise InputError("A trial trains no model to submit. Give --trial or --submit.")
    entry = entry_of(run.project, wishes.targets) if wishes.submit else None
    client = Client()
    if wishes.dry:
        _only_show(run, wishes, Watcher(run, client, terminal.Board()))
        return run
    with run.exclusive("following", waits=False), terminal.Board() as board:
        with run.exclusive("running"):
            run.remember()
        watcher = Watcher(run, client, board)
        try:
            watcher.attach()
            orderer = Orderer(run, wishes, watcher)
            orderer.ask_to_go_on()
            _work_to_the_end(watcher, orderer)
            run = watcher.today()
            if not wishes.trial:
                _finish_here(run, wishes, watcher)
            if entry:
                submit(run, entry, wishes, watcher)
        except KeyboardInterrupt:
            if watcher.pushes.open:
                terminal.warn(f"{_going(watcher)} goes on. The same command attaches to it.")
            raise
    return run
