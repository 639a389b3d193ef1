"""Starts notebooks on Kaggle, each just once, and follows them until they have been dealt with."""

import shutil
import threading
import time
from collections.abc import Iterator

from ledgerbook import terminal
from ledgerbook.errors import InputError
from ledgerbook.kaggle.client import Client, RefusedError, State, UnreachableError, page_of
from ledgerbook.kaggle.collecting import RunError, broken_run, collect
from ledgerbook.kaggle.following import Follower
from ledgerbook.kaggle.kernel import KernelFolder, default_folder
from ledgerbook.kaggle.pushes import Pushed, read_pushes, write_pushes
from ledgerbook.project.runs import Run, open_run
from ledgerbook.project.suite import Project

_GOING = ("QUEUED", "RUNNING", "CANCEL_REQUESTED")
_AFTER_REFUSAL = (
    "If you have too many notebooks running, wait for one to end. If a competition's rules are "
    "not accepted, accept them on its page. GPUs and the internet need a verified phone number. "
    "Then repeat the command."
)


class BusyError(RunError):
    """Kaggle has refused a push, and started nothing."""


def _why_dropped(kind: str, name: str) -> str:
    if kind == "competitions":
        return f"{name}: accept its rules at https://www.kaggle.com/competitions/{name}/rules."
    if kind == "notebooks":
        return f"{name}: its work will be uploaded from here instead."
    return f"{name}: check its name, and that your account may read it."


class Watcher:
    """The pushes of one run. The caller holds the lock that lets it alone change their record.

    Attributes:
        executed: The steps that Kaggle has executed for this command, with all their parts.
        collected: The pushes whose output it has taken in.
    """

    def __init__(self, run: Run, client: Client, board: terminal.Board) -> None:
        self._run = run
        self.client = client
        self.board = board
        self.pushes = read_pushes(run)
        self.executed: set[str] = set()
        self.collected: list[Pushed] = []
        self._followers: dict[str, Follower] = {}
        self._has_news = threading.Event()

    def today(self) -> Run:
        """Return the run with the notebooks as they are now."""
        return open_run(Project(self._run.project.root), name=self._run.name)

    def _save(self) -> None:
        write_pushes(self._run, self.pushes)

    def _follow(self, push: Pushed) -> None:
        self._followers[push.kernel] = follower = Follower(
            lambda: self.client.log(push.kernel),
            default_folder(self._run.project.root, push.slug) / "log.txt",
            self._run.remote_rows / f"{push.slug}.jsonl",
            self._has_news.set,
        )
        self.board.add(push.slug, follower.log)

    def attach(self) -> None:
        """Follow what an earlier command pushed. One may have been killed just before its push."""
        for push in self.pushes.open:
            if (owner := push.kernel.partition("/")[0]).lower() != self.client.user.lower():
                raise InputError(
                    f"{push.kernel} was pushed for this run, and you are signed in to Kaggle as "
                    f"{self.client.user}. Sign in as {owner} to fetch it."
                )
            if push.version is None and self.client.state(push.kernel) is None:
                self.pushes.all.remove(push)
            else:
                push.version = push.version or 1
                terminal.say(f"Attached to {page_of(push.kernel)}")
                self._follow(push)
            self._save()

    def _upload(self, folder: KernelFolder) -> None:
        for dataset in folder.datasets:
            terminal.say(f"Making sure that Kaggle has the private data set {dataset.name}.")
            self.board.add(dataset.name)
            try:
                self.client.upload(dataset)
            finally:
                self.board.remove(dataset.name)
            shutil.rmtree(dataset.folder, ignore_errors=True)

    def start(self, push: Pushed, folder: KernelFolder, what: str) -> None:
        self._upload(folder)
        push.began = time.time()
        self.pushes.all.append(push)
        self._save()
        try:
            accepted = self.client.push(push.kernel, folder.path)
        except RefusedError as error:
            self.pushes.all.remove(push)
            self._save()
            raise BusyError(f"{error}\n{_AFTER_REFUSAL}") from None
        push.version = accepted.version
        if accepted.dropped:
            push.outcome = "FAILED"
            for earlier in self.pushes.all:
                if earlier.kernel in accepted.dropped.get("notebooks", ()):
                    earlier.marks = {}
        self._save()
        if accepted.dropped:
            lines = [_why_dropped(k, name) for k, x in accepted.dropped.items() for name in x]
            raise RunError(
                "\n  ".join([f"Kaggle did not attach these sources to {push.kernel}:", *lines])
                + "\nThat notebook stops by itself before any step. Then repeat the command."
            )
        terminal.say(f"Pushed {what}: {page_of(push.kernel)}", "bold")
        self._follow(push)

    def _close(self, push: Pushed, state: State | None) -> RunError | None:
        follower = self._followers[push.kernel]
        follower.take(self.client.whole_log(push.kernel) if state else [])
        follower.close()
        self.board.remove(push.slug)
        error = None
        if state is None or state.name != "COMPLETE":
            error = broken_run(push, state, follower.log.read_text(encoding="utf-8").splitlines())
            push.outcome = "FAILED"
        elif push.purpose == "submission":
            push.outcome = "FINISHED"
        else:
            verdict, error = collect(self.client, self.today(), push)
            push.outcome = verdict.outcome
            if push.purpose == "work":
                self.executed.update(set(verdict.executed) - push.share.keys())
        self.collected.append(push)
        self._save()
        return error

    def _ended(self) -> Iterator[tuple[Pushed, State | None]]:
        for push in self.pushes.open:
            try:
                state = self.client.state(push.kernel)
            except UnreachableError:
                terminal.warn("Kaggle cannot be reached. Its runs go on, and so does the waiting.")
                return
            if state is None or state.name not in _GOING:
                yield push, state
            elif state.name != "QUEUED":
                self._followers[push.kernel].keep_up()

    def wait(self) -> list[RunError]:
        """Wait until a run has ended, deal with all that have, and return what went wrong."""
        quiet_since = time.monotonic()
        while not (ended := list(self._ended())):
            if self._has_news.wait(min(0.5 + (time.monotonic() - quiet_since) / 10, 30)):
                self._has_news.clear()
                quiet_since = time.monotonic()
        return list(filter(None, (self._close(push, state) for push, state in ended)))
