"""Computes a step's scores, intervals and table cells again, and compares."""

import json
import math
import warnings
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from ledgerbook.check.naming import naming_faults
from ledgerbook.check.recompute import RECOMPUTED, Rows
from ledgerbook.check.redraw import (
    COUNTED,
    Ends,
    clusters_of,
    resampled_auc,
    resampled_scores,
    rescored,
    seed_ends,
    student_ends,
    wilson_ends,
)
from ledgerbook.check.verdict import Verdict
from ledgerbook.project import own_metrics
from ledgerbook.project.ledger import Bounds, Draws, Entry, Evidence, Score, TableCell
from ledgerbook.project.notebooks import SCORES
from ledgerbook.project.runs import Run
from ledgerbook.runner.results import Result, Results


def _agree(ours: object, again: float) -> bool:
    return isinstance(ours, int | float) and math.isclose(ours, again, abs_tol=1e-9)


class _Examiner:
    def __init__(self, run: Run, result: Result) -> None:
        self._run = run
        self._step = result.plan.step
        self._manifest = result.manifest
        self._rows = lru_cache(maxsize=12)(lambda file: Rows(run.folder / self._step.name / file))
        self._metric = cache(self._load_metric)
        self._value = cache(self._value_of_file)
        self._resampled = lru_cache(maxsize=8)(self._resampled_of_file)
        self._rescored = cache(self._rescored_of_file)
        self.verdict = Verdict()

    def _load_metric(self, name: str, arguments: str) -> Callable[[Rows], Any]:
        given = json.loads(arguments)
        if not own_metrics.is_own(name):
            return partial(RECOMPUTED[name], **given)
        function = own_metrics.load(name, self._run, self._step)
        return lambda x: function(x.true.copy(), x.output.copy(), **given)

    def _value_of_file(self, file: str, metric: str, arguments: str) -> float:
        return float(self._metric(metric, arguments)(self._rows(file)))

    def _rescored_of_file(self, file: str, draws: str, metric: str, arguments: str) -> Any:
        if metric == "auroc":
            return resampled_auc(self._rows(file), Draws.model_validate_json(draws))
        score = self._metric(metric, arguments)
        return rescored(self._rows(file), Draws.model_validate_json(draws), score)

    def _resampled_of_file(self, file: str, draws: str) -> dict[str, Any]:
        return resampled_scores(self._rows(file), Draws.model_validate_json(draws))

    def _values(self, score: Score, sets: list[Evidence]) -> Any:
        metric = score.metric.name, json.dumps(score.metric.arguments)
        return np.array([self._value(each.file, *metric) for each in sets])

    def _again(self, score: Score) -> float:
        ours = self._values(score, score.ours)
        if score.is_deviation:
            return float(ours.std(ddof=1))
        return float(ours.mean() - (self._values(score, score.minus).mean() if score.minus else 0))

    def _in_resamples(self, score: Score, evidence: Evidence, draws: Draws) -> Any:
        name, drawn = score.metric.name, (evidence.file, draws.model_dump_json())
        if name not in COUNTED or (values := self._resampled(*drawn).get(name)) is None:
            return self._rescored(*drawn, name, json.dumps(score.metric.arguments))
        return values[:, score.metric.arguments["label"]] if values.ndim == 2 else values

    def _bootstrap_ends(self, score: Score, draws: Draws) -> Ends:
        sides = [sets for sets in (score.ours, score.minus) if sets]
        drawn = [np.array([self._in_resamples(score, x, draws) for x in sets]) for sets in sides]
        if draws.with_seeds:
            first = self._rows(score.ours[0].file)
            clusters = None if draws.are_alike else clusters_of(first, draws)
            n_units = len(first.true) if clusters is None else clusters.max() + 1
            scores = [self._values(score, sets) for sets in sides]
            return seed_ends(list(zip(scores, drawn, strict=True)), n_units)
        total = drawn[0].mean(axis=0) - (drawn[1].mean(axis=0) if score.minus else 0)
        low, high = np.nanquantile(total, [0.025, 0.975])
        return low, high

    def _ends(self, score: Score, bounds: Bounds) -> Ends | None:
        n = len(score.ours)
        if bounds.draws:
            return self._bootstrap_ends(score, bounds.draws)
        is_student = bounds.method == "95% t" or bounds.overlap
        if is_student and n > 1 and len(score.minus) in (0, 1, n):
            theirs = self._values(score, score.minus) if score.minus else 0
            return student_ends(self._values(score, score.ours) - theirs, bounds.overlap or 0)
        if bounds.method == "95% Wilson" and n == 1 and not score.minus:
            return wilson_ends(self._rows(score.ours[0].file), score.metric, self._again(score))
        return None

    def _unpaired(self, score: Score, bounds: Bounds | None) -> bool:
        # Scores of one split are on the same rows. So is any pair with a paired interval.
        is_paired = bool(bounds and "paired" in bounds.method.split())
        if len(score.ours) == len(score.minus):
            pairs = list(zip(score.ours, score.minus, strict=True))
        else:
            pairs = [(ours, theirs) for ours in score.ours for theirs in score.minus]
        for files in pairs:
            rows = [self._rows(each.file) for each in files]
            ours, theirs = (list(zip(x.row_ids, x.true.tolist(), strict=True)) for x in rows)
            if is_paired or (bounds and bounds.draws and rows[0].split == rows[1].split):
                if ours != theirs:
                    return True
            elif rows[0].split == rows[1].split and sorted(ours) != sorted(theirs):
                return True
        return False

    def _interval_faults(self, name: str, score: Score, bounds: Bounds) -> Iterator[str]:
        try:
            ends = self._ends(score, bounds)
        except ValueError:
            yield f"the interval of {name} was drawn for other rows than were scored"
            return
        # NumPy does not promise that a seed draws the same rows in every version.
        is_other_numpy = self._manifest.trace.environment.get("numpy") != np.__version__
        if ends and _agree(bounds.low, ends[0]) and _agree(bounds.high, ends[1]):
            self.verdict.intervals.append((bounds.low, bounds.high))
        elif ends and not (bounds.draws and is_other_numpy):
            yield (
                f"the interval of {name} is {bounds.low:.9g} to {bounds.high:.9g}, and its stored "
                f"predictions give {ends[0]:.9g} to {ends[1]:.9g}"
            )

    def faults(self, name: str, score: Score, value: object, bounds: Bounds | None) -> list[str]:
        """Yield the faults of a score's value, unless that is None, and of its interval."""
        clusters = [bounds.draws.clusters] if bounds and bounds.draws else []
        files = filter(None, [*score.ours, *score.minus, *clusters])
        if any(self._manifest.recorded_digest(each.file) != each.sha256 for each in files):
            return [f"the predictions of {name} do not match their hash"]
        if own_metrics.is_own(score.metric.name):
            try:
                self._values(score, score.ours)
            except Exception as error:
                return [f"{name} is by {score.metric.name}, which cannot be called: {error!r}"]
        elif score.metric.name not in RECOMPUTED:
            return [f"{name} has no metric by which it can be recomputed"]
        if self._unpaired(score, bounds):
            return [
                f"{name} takes off a score on other rows, or on rows in another order. Score both "
                "on the same rows, or give the two sets different split names and no paired "
                "interval"
            ]
        faults = list(self._interval_faults(name, score, bounds)) if bounds else []
        if value is not None and not _agree(value, again := self._again(score)):
            faults.append(f"{name} is {value}, and its stored predictions give {again:.9g}")
        return faults

    def entry_faults(self, key: str, entry: Entry) -> Iterator[str]:
        if not (score := entry.score):
            yield f"{key} has no predictions from which it can be recomputed"
        elif faults := self.faults(key, score, entry.value, entry.interval):
            yield from faults
        else:
            sets = [self._rows(each.file) for each in (*score.ours, *score.minus)]
            splits = [rows.split for rows in sets]
            ours, minus = splits[: len(score.ours)], splits[len(score.ours) :]
            k = score.metric.arguments.get("k")
            if not entry.cell:  # Nobody chose such a key as the name of a score.
                yield from naming_faults(key, score.metric.name, ours, minus, k)
            if entry.n != (counted := len(entry.averaged or sets[0].true)):
                yield f"{key} has n = {entry.n}, and its stored predictions have {counted}"
            if entry.split != sets[0].split:
                yield f"{key} is of '{entry.split}', and its predictions are of '{sets[0].split}'"


def examine(results: Results, step: str) -> Verdict:
    spec = results.steps[step].plan.step
    with (
        own_metrics.importing_from(spec.root, spec.path.parent),
        warnings.catch_warnings(action="ignore"),  # of classes that some rows lack
    ):
        return _examine(results, step)


def _examine(results: Results, step: str) -> Verdict:
    result = results.steps[step]
    examiner = _Examiner(results.run, result)
    faults = examiner.verdict.faults
    fix = f"Mend the cell if it is at fault, and use {results.run.command(f'run {step} --force')}."
    if results.run.snapshot:
        fix = results.run.remedy()
    for key, entry in results.ledger.items():
        # A variable that holds a score is a copy of that score's entry.
        if entry.step == step and entry.metric and not entry.variable:
            faults += [
                f"{results.place(key)}: {x}. {fix}" for x in examiner.entry_faults(key, entry)
            ]
    for cell in result.notebook.cells:
        stored = (x for output in cell.outputs for x in output.get("metadata", {}).get(SCORES, ()))
        for each in map(TableCell.model_validate, stored):
            shown = (None, each.shown) if isinstance(each.shown, Bounds) else (each.shown, None)
            found = examiner.faults(f"a table's {each.score.metric.name}", each.score, *shown)
            faults += [f"{result.place_of_cell(cell.id)}: {x}. {fix}" for x in found]
    return examiner.verdict
