"""Audits each entry of the ledger against itself and against the cell that recorded it."""

import math
import re
from collections.abc import Iterator

from ledgerbook.check.naming import passes_for_a_score
from ledgerbook.project.ledger import Entry, format_value, visibly
from ledgerbook.runner.results import Results

# A bootstrap's interval may miss the value. One of these cannot.
_AROUND_THE_VALUE = re.compile(r"(?i)(?!.*bootstrap).*\b(t|Student|Wilson|Wald|normal|Clopper)\b")


def _reads_as(text: str, value: object) -> bool:
    """Return whether the text is the value in some style."""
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


def _damage(key: str, entry: Entry, results: Results) -> Iterator[str]:
    bounds = entry.interval
    numbers = [entry.value, *([bounds.low, bounds.high] if bounds else [])]
    if any(isinstance(x, float) and not math.isfinite(x) for x in numbers):
        yield f"{key} is not finite"
        return
    result = results.steps.get(entry.step)
    echo = result.echoes.get(key, ("", ""))[1].removeprefix(f"{key} = ") if result else None
    if not entry.cell and (echo is None or entry.text not in (echo, visibly(echo, entry.value))):
        yield f"{key} is not what any cell of its step recorded"
    texts = [entry.text, *(bounds.text.split(" to ") if bounds else [])]
    for text, number in zip(texts, numbers, strict=False):
        if not _reads_as(text, number):
            yield f"{key} is printed as {text}, and is {number}"


def _mistakes(key: str, entry: Entry) -> Iterator[str]:
    if not (entry.metric or entry.cell) and passes_for_a_score(key, entry.value):
        yield (
            f"{key} is named as a model's score, and has no predictions to be recomputed from. "
            "Record it with step.score, or rename it."
        )
    if not (bounds := entry.interval) or isinstance(entry.value, str):
        return
    excess = max(bounds.low - entry.value, entry.value - bounds.high)
    if bounds.low > bounds.high:
        yield f"the interval of {key} is reversed: {bounds.text}. Give its low end first."
    elif excess > 1e-9 * (1 + abs(entry.value)) and _AROUND_THE_VALUE.match(bounds.method):
        yield (
            f"{key} is {entry.text}, outside its {bounds.method} interval of {bounds.text}. "
            "Compute both from the same numbers."
        )


def ledger_faults(results: Results) -> Iterator[str]:
    for key, entry in results.ledger.items():
        if not entry.source:
            fix = f"Delete {results.run.folder / entry.step}, and use {results.run.command('run')}."
            if results.run.snapshot:
                fix = results.run.remedy()
            faults = [
                *(f"{x}. {fix}" for x in _damage(key, entry, results)),
                *_mistakes(key, entry),
            ]
            yield from (f"{results.place(key)}: {fault}" for fault in faults)
