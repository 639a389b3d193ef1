"""Keeps the overrides that a run remembers in the user's sight."""

import json
import shlex
from dataclasses import dataclass, field
from typing import Any

from ledgerbook import terminal
from ledgerbook.errors import InputError, first_few
from ledgerbook.files import read_record
from ledgerbook.gate.hiding import as_shown
from ledgerbook.project.parameters import is_same
from ledgerbook.project.records import SNAPSHOT, Snapshot
from ledgerbook.project.runs import SETTINGS, Run, snapshot_folder


def _assignments(run: Run, keys: list[str]) -> dict[str, list[str]]:
    """Return KEY=VALUE as `--set` takes it, with the keys that each stands for.

    A name alone stands for all the steps that have that parameter, if they all have one value.
    """
    found: dict[str, list[str]] = {}
    values = run.record.overrides
    for key in keys:
        owner, _, name = key.rpartition(".")
        steps = run.project.steps.values()
        alike = [f"{x.name}.{name}" for x in steps if name in x.parameters and name not in x.arm]
        is_general = len(alike) > 1 and all(
            x in keys and is_same(values[x], values[key]) for x in alike
        )
        is_text = run.project.steps[owner].parameters[name].annotation is str
        shown = as_shown(name, values[key])
        text = shown if is_text else json.dumps(shown, ensure_ascii=False)
        found.setdefault(f"{name if is_general else key}={text}", []).append(key)
    return found


def _known_keys(run: Run) -> list[str]:
    return [key for key in run.record.overrides if key in run.overrides]


def name_overrides(run: Run) -> None:
    if given := _assignments(run, _known_keys(run)):
        terminal.say(
            f"Run '{run.name}' has the overrides {', '.join(given)}. --reset forgets them."
        )
    if not (run.folder / SETTINGS).exists():
        shared = read_record(snapshot_folder(run.project, run.name) / SNAPSHOT, Snapshot)
        theirs = shared.overrides.items() if shared else ()
        if lacking := [f"{k}={json.dumps(x)}" for k, x in theirs if k not in run.record.overrides]:
            terminal.warn(
                f"The snapshot was made with {', '.join(lacking)}, and this run is not. To get its "
                "results, give that with --set."
            )


@dataclass
class Answers:
    """The overrides that the user has chosen to keep, and those that give way to a new default."""

    kept: set[str] = field(default_factory=set)
    dropped: set[str] = field(default_factory=set)

    def laid_over(self, run: Run) -> Run:
        record = run.record
        return run.with_record(
            overrides={k: x for k, x in record.overrides.items() if k not in self.dropped},
            defaults={
                k: x for k, x in record.defaults.items() if k not in self.kept | self.dropped
            },
        )


def _is_doubtful(run: Run, key: str, then: Any) -> bool:
    now = run.default_of(key)
    return not (is_same(then, now) or is_same(now, run.record.overrides[key]))


def settle_overrides(run: Run, only_warns: bool = False) -> Answers:
    """Ask which is meant, wherever a notebook's default was edited after an override was given."""
    then = run.record.defaults
    keys = [key for key in _known_keys(run) if key in then]
    doubtful = [key for key in keys if _is_doubtful(run, key, then[key])]
    answers = Answers(kept=set(keys) - set(doubtful))
    problems = []
    for assignment, group in _assignments(run, doubtful).items():
        old, now = (as_shown(group[0], x) for x in (then[group[0]], run.default_of(group[0])))
        situation = (
            f"The default of {first_few(group)} was changed from {old!r} to {now!r}, "
            f"but the run '{run.name}' remembers the override {assignment}."
        )
        answer = None if only_warns else terminal.ask(f"{situation}\nUse the new default?")
        if answer is None:
            problems.append(
                f"{situation}\n  To keep the override, give it again: "
                f"--set {shlex.quote(assignment)}"
                "\n  To use the new default, add --reset, which forgets all the run's overrides."
            )
        else:
            (answers.dropped if answer else answers.kept).update(group)
    if problems and not only_warns:
        raise InputError("\n".join(problems))
    for problem in problems:
        terminal.warn(problem)
    return answers
