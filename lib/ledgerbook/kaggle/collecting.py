"""Deals with a run on Kaggle that has ended: fetches its output, verifies it and merges it."""

import json
import re
import shutil
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import AdoptedStepsError, InputError, LedgerbookError, first_few, listing
from ledgerbook.files import read_text
from ledgerbook.kaggle import written
from ledgerbook.kaggle.carrying import marks_of
from ledgerbook.kaggle.client import Client, State, page_of
from ledgerbook.kaggle.kernel import default_folder
from ledgerbook.kaggle.outstanding import changed_since, due_steps
from ledgerbook.kaggle.pushes import Pushed
from ledgerbook.keeping import write_ours
from ledgerbook.project.notebooks import FAILURE
from ledgerbook.project.runs import Run
from ledgerbook.share.archive import SUFFIX, Archive, Index, Verdict
from ledgerbook.share.merge import merge_own
from ledgerbook.store.resuming import is_further

_N_DOWNLOADS = 3
_KEPT = "What earlier runs did is kept."


class RunError(LedgerbookError):
    """A run on Kaggle has ended, and no other is to be pushed until the user has seen why."""


class _AdoptedRunError(RunError, AdoptedStepsError):
    """Only adopted notebooks failed in it, so the others can be reported."""


def output_folder(run: Run, push: Pushed) -> Path:
    return default_folder(run.project.root, push.slug) / "output"


def broken_run(push: Pushed, state: State | None, log: Sequence[str]) -> RunError:
    """Return the error for a run that left no output. It has no `state` if it is gone."""
    if state is None:
        return RunError(
            f"{push.kernel} is no longer on Kaggle. {_KEPT} To go on, repeat the command."
        )
    if state.name.startswith("CANCEL"):
        return RunError(
            f"{push.kernel} was cancelled, and Kaggle keeps no output of such a run. {_KEPT} To go "
            "on, repeat the command. To have a run stop sooner, give it a --time-budget."
        )
    cause = f"{push.kernel} failed on Kaggle: {state.message or 'it gave no reason'}"
    lines = listing("Its log ends:", log[-25:], 25) if log else "Its log could not be had."
    return RunError(
        f"{cause}\n{lines}\nSee {page_of(push.kernel)}. {_KEPT} Mend the cause, and repeat the "
        "command."
    )


def _verified(folder: Path, push: Pushed) -> Index:
    with closing(Archive(folder / f"{push.slug}{SUFFIX}")) as archive:
        archive.unpack(folder, [])
    for path in folder.glob(f"*{written.ENDING}"):
        with zipfile.ZipFile(path) as files:
            if damaged := files.testzip():
                raise zipfile.BadZipFile(f"{damaged} is damaged")
    return archive.index


def _fetch(client: Client, push: Pushed, folder: Path) -> Index:
    pattern = rf"^({re.escape(push.slug)}\.[\w.]+|[^/]+\.failed\.html)$"
    for _ in range(_N_DOWNLOADS):
        shutil.rmtree(folder, ignore_errors=True)
        client.download(push.kernel, folder, pattern)
        try:
            return _verified(folder, push)
        except (InputError, zipfile.BadZipFile) as error:
            problem = str(error).partition(". ")[0]
            terminal.note(f"The download of {push.kernel} is not whole.")
    raise LedgerbookError(
        f"The output of {push.kernel} was damaged or absent in {_N_DOWNLOADS} downloads: {problem}."
        " Repeat the command to fetch it again. To give it up and run its steps anew, delete the "
        f"notebook at {page_of(push.kernel)} first."
    )


def _has_advanced_a_job(push: Pushed, index: Index) -> bool:
    stored = {x.removeprefix("store/") for x in marks_of(index.files) if x.startswith("store/")}
    further = {k for k, x in index.checkpoints.items() if is_further(x, push.progress.get(k, 0))}
    moved = stored.difference(push.stored) | further
    # Jobs that get new keys in every run, as from an unseeded split, would never come to an end.
    return bool(moved.intersection(push.awaited) if push.awaited else moved)


def _note_adopted_failures(run: Run, verdict: Verdict) -> bool:
    """Leave each one's cause for its chapter. Return whether nothing else has failed."""
    causes = re.findall(r"(?m)^(\S+) failed in .*?((?:cell \d+ .*)?):\n  (.*)", verdict.cause)
    steps = run.project.steps
    adopted = [each for each in causes if each[0] in steps and steps[each[0]].adopted]
    for name, place, cause in adopted:
        words = " in ".join(filter(None, ["It stopped on Kaggle", place]))
        notebook = {"cells": [], "metadata": {FAILURE: f"{words}: {cause}"}, "nbformat": 4}
        text = json.dumps(notebook | {"nbformat_minor": 5})
        write_ours(run.project.root, run.failed_copy(name), text)
    return bool(adopted) and adopted == causes


def _failure(run: Run, push: Pushed, verdict: Verdict, folder: Path) -> RunError:
    pages = [f"The executed notebook is {page}" for page in sorted(folder.glob("*.failed.html"))]
    lines = [f"{push.kernel} failed. {verdict.cause}", verdict.traceback, *pages]
    ending = "What it had finished is kept. Mend the cause, and repeat the command."
    kind = _AdoptedRunError if _note_adopted_failures(run, verdict) else RunError
    return kind("\n".join(filter(None, [*lines, ending])))


def _stale_among(run: Run, names: Sequence[str]) -> Mapping[str, str]:
    steps = [run.project.steps[name] for name in names if name in run.project.steps]
    return {name: why for name, why in due_steps(run, steps, {}).items() if why}


def _merge(run: Run, push: Pushed, verdict: Verdict, folder: Path) -> Run:
    # Two runs that share folds both execute the steps before those. The first result stands.
    ordered = _stale_among(run, verdict.executed) if push.share else verdict.executed
    run = merge_own(run, [folder / f"{push.slug}{SUFFIX}"], set(ordered))
    for path in folder.glob(f"*{written.ENDING}"):
        written.restore_written(run, verdict.executed, path)
    return run


def _dead_end(run: Run, push: Pushed, index: Index, verdict: Verdict) -> RunError | None:
    """Return why another run of the same code would get no further."""
    stale = _stale_among(run, push.steps)
    if verdict.outcome == "FINISHED" and stale and not push.share:
        lines = [f"{name}: {why}" for name, why in stale.items()]
        return RunError(
            f"{listing(f'{push.kernel} finished, and yet these steps are stale here:', lines)}\n"
            "Kaggle lacked something that they find on this machine. Give a variable's value as a "
            "parameter, and list a file in the suite under its study's `kaggle: {files: [...]}`."
        )
    has_new_result = set(verdict.executed).intersection(push.steps) - stale.keys()
    if verdict.outcome == "OUT OF TIME" and not (
        has_new_result or _has_advanced_a_job(push, index)
    ):
        return RunError(
            f"{push.kernel} made no progress in its time, so no other run is pushed. "
            f"{verdict.cause}\nGive a longer --time-budget, or have the long work go through "
            "`step.cached` and save checkpoints. Seed whatever its jobs are given."
        )
    return None


def collect(client: Client, run: Run, push: Pushed) -> tuple[Verdict, RunError | None]:
    """Take in the output of a run that is complete, and note in `push` what it holds.

    This can be repeated after a kill at any point.
    """
    folder = output_folder(run, push)
    index = _fetch(client, push, folder)
    verdict = index.verdict or Verdict(outcome="FAILED", cause="It left no verdict.")
    is_work = push.purpose == "work"
    if changed := changed_since(run, push.code):
        kept = " What it computed is kept, and is used wherever it still holds." if is_work else ""
        terminal.warn(f"{first_few(changed)} changed since {push.kernel} was pushed.{kept}")
    if is_work and index.files:
        run = _merge(run, push, verdict, folder)
        push.marks = marks_of(index.files)
    for path in [*folder.glob(f"*{SUFFIX}"), *folder.glob(f"*{written.ENDING}")]:
        path.unlink()
    if verdict.outcome == "FAILED":
        return verdict, _failure(run, push, verdict, folder)
    if is_work:
        cause = f" {verdict.cause}" if verdict.cause else ""
        terminal.say(f"{push.kernel}: {verdict.outcome}.{cause}", "bold")
        return verdict, None if changed else _dead_end(run, push, index, verdict)
    if verdict.outcome == "OUT OF TIME":
        advice = "Give it a longer --time-budget."
        return verdict, RunError(f"The trial ran OUT OF TIME. {verdict.cause} {advice}")
    push.forecast_seconds = verdict.forecast_seconds
    terminal.say(f"{push.kernel}: {read_text(folder / f'{push.slug}.verdict.txt').strip()}")
    return verdict, None
