"""What `Step.arms` and `Step.compare` do with the results of earlier steps."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ledgerbook.errors import InputError, suggest
from ledgerbook.evaluation import comparison, metrics
from ledgerbook.evaluation.estimates import load_scored
from ledgerbook.evaluation.intervals import verdict
from ledgerbook.project.ledger import Entry, format_value
from ledgerbook.project.records import VALUES, Values
from ledgerbook.project.suite import StepSpec

if TYPE_CHECKING:
    from ledgerbook.step import Step

# With the four columns of scores, more would not fit a page.
_MOST_PARAMETERS = 4


def _specs(step: "Step", names: str | Sequence[str]) -> list[StepSpec]:
    steps = step._run.project.steps
    _ = step.needs  # So that an arm more or less makes the step stale.
    specs = []
    for name in [names] if isinstance(names, str) else names:
        if not (found := [x for x in steps.values() if name in (x.name, x.sweep)]):
            known = {x.sweep or x.name for x in steps.values()}
            raise InputError(f"There is no sweep or step '{name}'. {suggest(name, known)}")
        specs += found
    return specs


def _entries(step: "Step", arm: StepSpec) -> dict[str, Entry]:
    """By their keys, without the arm's name."""
    entries = Values.model_validate_json(step.input(arm.name, VALUES).read_bytes()).entries
    return {key.removeprefix(f"{arm.name}."): entry for key, entry in entries.items()}


def arms_frame(step: "Step", names: str | Sequence[str]) -> pd.DataFrame:
    specs = _specs(step, names)
    parameters = {name for arm in specs for name in arm.arm}
    rows = {arm.name: arm.arm_values() for arm in specs}
    for arm in specs:
        for key, entry in _entries(step, arm).items():
            rows[arm.name][f"{key} (recorded)" if key in parameters else key] = entry.value
    return pd.DataFrame(rows.values(), pd.Index(rows, name="arm"))


def _arm(step: "Step", spec: StepSpec, score: str) -> comparison.Arm:
    entries = _entries(step, spec)
    scores = {key: x.score for key, x in entries.items() if x.score and not x.minus}
    if not (found := scores.get(score)):
        raise InputError(f"{spec.name} has no score {spec.name}.{score}. {suggest(score, scores)}")
    predictions = [load_scored(step.input(spec.name, each.file)) for each in found.ours]
    again = np.mean(
        list(map(metrics.scorer(found.metric.name, found.metric.arguments), predictions))
    )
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


def _shown(value: Any) -> str:
    return format_value(value, "g" if isinstance(value, float) else None)


def _labels(arms: Sequence[comparison.Arm], short: dict[str, str]) -> list[dict[str, str]]:
    """For each arm, the first cells of its row: the parameters in which the arms differ."""
    names = dict.fromkeys(name for arm in arms for name in arm.parameters)
    columns = {name: [_shown(arm.parameters.get(name, "–")) for arm in arms] for name in names}
    columns = {name: cells for name, cells in columns.items() if len(set(cells)) > 1}
    rows = list(zip(*columns.values(), strict=True))
    if len(set(rows)) < len(arms) or len(columns) > _MOST_PARAMETERS:
        return [{"Arm": short[arm.name]} for arm in arms]
    headings = [name.replace("_", " ").capitalize() for name in columns]
    return [dict(zip(headings, row, strict=True)) for row in rows]


def _short_names(specs: Sequence[StepSpec]) -> dict[str, str]:
    """Without the study, and the sweep's name if they share one."""
    owners = [f"{x.sweep}_" if x.sweep else f"{x.study}." for x in specs]
    shared = owners[0] if len(set(owners)) == 1 else f"{specs[0].study}."
    return {x.name: x.name.removeprefix(shared).replace(".", "_") for x in specs}


def comparison_frame(
    step: "Step",
    names: str | Sequence[str],
    score: str,
    baseline: str | None,
    n_resamples: int,
    seed: int,
    style: str | None,
) -> pd.DataFrame:
    specs = _specs(step, names)
    short = _short_names(specs)
    known = {name: name for name in short} | {word: name for name, word in short.items()}
    if baseline is not None and baseline not in known:
        raise InputError(
            f"The baseline '{baseline}' is no arm. {suggest(baseline, short.values())}"
        )
    baseline = known[baseline or specs[0].name]
    arms = [_arm(step, spec, score) for spec in specs]
    compared = comparison.compare(arms, baseline, n_resamples, seed)
    metric = arms[0].metric
    heading = metrics.title(metric.name, **metric.arguments)

    rows: list[dict[str, Any]] = []
    for label, (name, each) in zip(_labels(arms, short), compared.items(), strict=True):
        key = f"{step.name}.{short[name]}.{score}"
        ours = each.predictions if len(each.predictions) > 1 else each.predictions[0]
        how = {"style": style, "interval": each.interval, **metric.arguments}
        value = step.score(key, ours, metric.name, name, **how)
        rows.append({**label, heading: value, "Interval": each.interval})
        if each.paired:
            how |= {"style": f"+{style or '.3f'}", "interval": each.paired}
            minus = compared[baseline].predictions
            of = f"{name} minus {baseline}"
            gain = step.score(f"{key}.difference", ours, metric.name, of, minus=minus, **how)
            words = verdict(each.paired, "is higher than", "is lower than")
            step.record(f"{key}.verdict", words, f"{heading} of {name} against {baseline}")
            rows[-1] |= {"Difference": gain, "Paired interval": each.paired}
    return pd.DataFrame(rows)
