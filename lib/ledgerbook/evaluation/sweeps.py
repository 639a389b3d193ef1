"""Reads the values and the predictions of a sweep's arms, and gathers them into settings."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ledgerbook.errors import InputError, suggest
from ledgerbook.evaluation import comparison, metrics
from ledgerbook.evaluation.estimates import load_scored
from ledgerbook.project.arms import word
from ledgerbook.project.ledger import Entry
from ledgerbook.project.records import VALUES, Values
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec


class Step(Protocol):
    """What a comparison needs of the running step, whose own module imports this one."""

    name: str
    _run: Run

    @property
    def needs(self) -> list[str]: ...
    @property
    def record(self) -> Callable[..., None]: ...
    @property
    def score(self) -> Callable[..., float]: ...
    @property
    def deviation(self) -> Callable[..., float]: ...
    def input(self, step: str, name: str) -> Path: ...


def specs_of(step: Step, names: str | Sequence[str]) -> list[StepSpec]:
    steps = step._run.project.steps
    _ = step.needs  # So that an arm more or less makes the step stale.
    specs = []
    for name in [names] if isinstance(names, str) else names:
        if not (found := [x for x in steps.values() if name in (x.name, x.sweep)]):
            known = {x.sweep or x.name for x in steps.values()}
            raise InputError(f"There is no sweep or step '{name}'. {suggest(name, known)}")
        specs += found
    return specs


def _entries(step: Step, arm: StepSpec) -> dict[str, Entry]:
    """Return the arm's entries by their keys, without the arm's name."""
    entries = Values.model_validate_json(step.input(arm.name, VALUES).read_bytes()).entries
    return {key.removeprefix(f"{arm.name}."): entry for key, entry in entries.items()}


def arms_frame(step: Step, names: str | Sequence[str]) -> pd.DataFrame:
    specs = specs_of(step, names)
    parameters = {name for arm in specs for name in arm.arm}
    rows = {arm.name: arm.arm_values() for arm in specs}
    for arm in specs:
        for key, entry in _entries(step, arm).items():
            rows[arm.name][f"{key} (recorded)" if key in parameters else key] = entry.value
    return pd.DataFrame(rows.values(), pd.Index(rows, name="arm"))


def arm_of(step: Step, spec: StepSpec, score: str) -> comparison.Arm:
    entries = _entries(step, spec)
    scores = {
        key: x.score for key, x in entries.items() if x.score and not (x.minus or x.is_deviation)
    }
    if not (found := scores.get(score)):
        raise InputError(f"{spec.name} has no score {spec.name}.{score}. {suggest(score, scores)}")
    predictions = [load_scored(step.input(spec.name, each.file)) for each in found.ours]
    arguments = comparison.arguments_of(found.metric)
    again = np.mean(list(map(metrics.scorer(found.metric.name, arguments), predictions)))
    if not math.isclose(again, float(entries[score].value), abs_tol=1e-12):
        raise InputError(
            f"{spec.name}.{score} cannot be compared, since its metric depends on the arm's "
            "parameters. Score every arm by one and the same function."
        )
    manifest = step._run.manifest(spec.name)
    return comparison.Arm(
        name=spec.name,
        parameters=spec.arm_values(),
        metric=found.metric,
        predictions=predictions,
        is_partial=bool(manifest and "partial" in manifest.status),
    )


@dataclass(frozen=True)
class Setting:
    """One arm, or the arms that repeat one another. Keys use its `short` name."""

    name: str
    short: str
    parameters: dict[str, Any]
    arms: list[StepSpec]

    def scored(self, step: Step, score: str) -> comparison.Arm:
        arms = [arm_of(step, spec, score) for spec in self.arms]
        if others := [arm.name for arm in arms if arm.metric != arms[0].metric]:
            raise InputError(f"{arms[0].name} and {others[0]} scored {score} by different metrics.")
        return replace(
            arms[0],
            name=self.name,
            predictions=[each for arm in arms for each in arm.predictions],
            is_partial=any(arm.is_partial for arm in arms),
        )


def _short_names(specs: Sequence[StepSpec]) -> dict[str, str]:
    """Return the steps' names without the study, and the sweep's name if they share one."""
    owners = [f"{x.sweep}_" if x.sweep else f"{x.study}." for x in specs]
    shared = owners[0] if len(set(owners)) == 1 else f"{specs[0].study}."
    return {x.name: x.name.removeprefix(shared).replace(".", "_") for x in specs}


def _family(spec: StepSpec, over: Sequence[str]) -> str:
    """Return the name that an arm shares with those which may repeat it."""
    if spec.sweep or not spec.arm.keys() & over:
        return spec.sweep or spec.name
    return f"{spec.study}.{word(PurePosixPath(spec.file).stem)}"


def settings_of(specs: Sequence[StepSpec], over: Sequence[str]) -> list[Setting]:
    """Return a setting for each set of arms that differ only in the parameters `over`."""
    if not over:
        short = _short_names(specs)
        return [Setting(x.name, short[x.name], x.arm_values(), [x]) for x in specs]
    known = {name for spec in specs for name in spec.arm}
    for name in (name for name in over if name not in known):
        raise InputError(f"No arm has a value of its own for '{name}'. {suggest(name, known)}")
    families: dict[str, dict[str, list[StepSpec]]] = {}
    for spec in specs:
        rest = sorted((name, repr(x)) for name, x in spec.arm_values().items() if name not in over)
        families.setdefault(_family(spec, over), {}).setdefault(repr(rest), []).append(spec)
    settings = []
    for family, groups in families.items():
        given = [arms[0].arm_values() for arms in groups.values()]
        for arms, values in zip(groups.values(), given, strict=True):
            own = {name: x for name, x in values.items() if name not in over}
            words = [word(arms[0].arm[k]) for k in own if any(x.get(k) != own[k] for x in given)]
            stem = family.removeprefix(f"{specs[0].study}.").replace(".", "_")
            short_name = "_".join(words if words and len(families) == 1 else [stem, *words])
            settings.append(Setting("_".join([family, *words]), short_name, own, arms))
    if len({setting.short for setting in settings}) < len(settings):
        raise InputError("Two settings would have one name. Give values that differ in letters.")
    return settings
