"""Audits the ledger itself: each score against its predictions, each value against its cell."""

import json
import math
import re
import warnings
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from pathlib import Path

from ledgerbook.project.ledger import Entry, format_value
from ledgerbook.report.recompute import RECOMPUTED, Rows
from ledgerbook.runner.results import Result, Results

_SCORE = re.compile(rf"{'|'.join(RECOMPUTED)}|loss|f1|auc|risk|\w+_(accuracy|f1)")
_Scorer = Callable[[Path, str, str], tuple[float, int]]


def _reads_as(text: str, value: object) -> bool:
    """Whether the text is the value in some style."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return text == format_value(value)
    number = re.search(
        r"(-?\d*\.?(\d*))(e[-+]\d+)?(%?)$", re.sub("[,_]", "", text.replace("−", "-")).lower()
    )
    if not (number and re.search(r"\d", number[1])):
        return False
    places = len(number[2]) if "." in number[1] else 0
    power = int(number[3][1:]) if number[3] else 0
    shown = float(number[1]) * 10.0**power
    return abs(shown - value * (100 if number[4] else 1)) <= 0.5001 * 10.0 ** (power - places)


def _score_faults(
    key: str, entry: Entry, result: Result, folder: Path, score: _Scorer
) -> Iterator[str]:
    assert entry.metric
    for each in entry.evidence:
        if result.manifest.files.get(each.file) != each.sha256:
            yield f"the predictions of {key} do not match their hash"
            return
    if entry.metric.name not in RECOMPUTED or not (entry.predictions or entry.averaged):
        yield f"{key} has no predictions, or no metric, from which it can be recomputed"
        return
    metric = entry.metric.name, json.dumps(entry.metric.arguments)
    scores = [score(folder / each.file, *metric) for each in entry.evidence]
    n = len(entry.averaged) if entry.averaged else 1
    ours = scores[:n]
    theirs = scores[n:]
    again = sum(x / len(ours) for x, _ in ours) - sum(x / len(theirs) for x, _ in theirs)
    if isinstance(entry.value, str) or not math.isclose(entry.value, again, abs_tol=1e-9):
        yield f"{key} is {entry.value}, and its stored predictions give {again:.9g}"
    if entry.n != (counted := n if entry.averaged else ours[0][1]):
        yield f"{key} has n = {entry.n}, and its stored predictions have {counted}"


def _faults(key: str, entry: Entry, results: Results, score: _Scorer) -> Iterator[str]:
    result = results.steps.get(entry.step)
    bounds = entry.interval
    numbers = [entry.value, *([bounds.low, bounds.high] if bounds else [])]
    if any(isinstance(x, float) and not math.isfinite(x) for x in numbers):
        yield f"{key} is not finite"
        return
    if entry.metric and result:
        yield from _score_faults(key, entry, result, results.run.folder / entry.step, score)
    if not (result and result.echoes.get(key, ("", ""))[1] == f"{key} = {entry.text}"):
        yield f"{key} is not what any cell of its step recorded"
    texts = [entry.text, *(bounds.text.split(" to ") if bounds else [])]
    for text, number in zip(texts, numbers, strict=False):
        if not _reads_as(text, number):
            yield f"{key} is printed as {text}, and is {number}"


def ledger_faults(results: Results) -> Iterator[str]:
    read = lru_cache(maxsize=4)(Rows)

    @cache
    def score(path: Path, metric: str, arguments: str) -> tuple[float, int]:
        rows = read(path)
        with warnings.catch_warnings(action="ignore"):  # of classes that some rows lack
            return float(RECOMPUTED[metric](rows, **json.loads(arguments))), len(rows.true)

    for key, entry in results.ledger.items():
        if entry.source:
            continue
        folder = results.run.folder / entry.step
        fix = f"Delete {folder}, and use {results.run.command('run')}."
        yield from (
            f"{results.place(key)}: {x}. {fix}" for x in _faults(key, entry, results, score)
        )
        is_score = isinstance(entry.value, float) and _SCORE.fullmatch(key.rpartition(".")[2])
        if is_score and not entry.metric:
            yield (
                f"{results.place(key)}: {key} is named as a model's score, and has no predictions "
                "to be recomputed from. Record it with step.score, or rename it."
            )
