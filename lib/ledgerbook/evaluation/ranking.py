"""What `Step.compare` records, and the tables that it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ledgerbook.errors import InputError, suggest
from ledgerbook.evaluation import metrics
from ledgerbook.evaluation.catalogue import HIGHER, LOWER, NEITHER
from ledgerbook.evaluation.comparison import Comparison
from ledgerbook.evaluation.intervals import verdict
from ledgerbook.evaluation.summaries import NOTE, TIED_MARK, Standing, Summary
from ledgerbook.evaluation.sweeps import Setting, Step, settings_of, specs_of
from ledgerbook.project.ledger import format_value
from ledgerbook.project.own_metrics import is_own

# With the four columns of scores, more would not fit a page.
_MOST_PARAMETERS = 4
_DIRECTIONS = {"higher": HIGHER, "lower": LOWER}
# scikit-learn's convention for the names of its functions.
_ENDINGS = {"_score": HIGHER, "_loss": LOWER, "_error": LOWER}
# By the fewest repeats that any setting has.
_OF_FEW = {
    1: " For a setting that ran once, that variation is not known and is left out.",
    2: " With only two of them, even a large difference may pass for a tie.",
}


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `Step.compare`."""

    over: Sequence[str]
    baseline: str | None
    better: Mapping[str, str]
    n_resamples: int
    seed: int
    style: str | None


def _shown(value: Any) -> str:
    return format_value(value, "g" if isinstance(value, float) else None)


def _labels(settings: Sequence[Setting]) -> list[dict[str, Any]]:
    """Return, for each setting, the first cells of its row: the parameters in which they differ."""
    names = dict.fromkeys(name for each in settings for name in each.parameters)
    columns = {name: [_shown(x.parameters.get(name, "–")) for x in settings] for name in names}
    columns = {name: cells for name, cells in columns.items() if len(set(cells)) > 1}
    rows = list(zip(*columns.values(), strict=True))
    if len(set(rows)) < len(settings) or len(columns) > _MOST_PARAMETERS:
        return [{"Arm": each.short} for each in settings]
    headings = [name.replace("_", " ").capitalize() for name in columns]
    return [dict(zip(headings, row, strict=True)) for row in rows]


def _baseline(settings: Sequence[Setting], given: str | None) -> str:
    known = {name: each.name for each in settings for name in (each.name, each.short)}
    if given is not None and given not in known:
        shorts = [each.short for each in settings]
        raise InputError(f"The baseline '{given}' is no arm. {suggest(given, shorts)}")
    return known[given or settings[0].name]


def _direction(score: str, metric: str, given: Mapping[str, str]) -> int:
    if score in given:
        direction = _DIRECTIONS.get(given[score], NEITHER)
    elif is_own(metric):
        direction = next((x for end, x in _ENDINGS.items() if metric.endswith(end)), NEITHER)
    else:
        direction = metrics.find(metric).better
    if direction == NEITHER:
        raise InputError(
            f"It is not known whether a higher {score} is better. Give better={{'{score}': "
            "'higher'}, or 'lower'."
        )
    return direction


def _heading(comparison: Comparison) -> str:
    first = next(iter(comparison.sets.values()))[0]
    return metrics.title_for(comparison.metric, comparison.arguments, first)


def _record_scores(
    step: Step, settings: Sequence[Setting], score: str, comparison: Comparison, request: Request
) -> list[dict[str, Any]]:
    """Record each setting's score and its difference from the baseline. Returns them as cells."""
    baseline = _baseline(settings, request.baseline)
    compared = comparison.by_arm(baseline)
    metric, heading = comparison.metric, _heading(comparison)
    rows: list[dict[str, Any]] = []
    for setting, (name, each) in zip(settings, compared.items(), strict=True):
        key = f"{step.name}.{setting.short}.{score}"
        ours = each.predictions if len(each.predictions) > 1 else each.predictions[0]
        how = {"style": request.style, "interval": each.interval, **comparison.arguments}
        rows.append(
            {heading: step.score(key, ours, metric, name, **how), "Interval": each.interval}
        )
        if each.paired:
            how |= {"style": f"+{request.style or '.3f'}", "interval": each.paired}
            minus, of = compared[baseline].predictions, f"{name} minus {baseline}"
            gain = step.score(f"{key}.difference", ours, metric, of, minus=minus, **how)
            words = verdict(each.paired, "is higher than", "is lower than")
            step.record(f"{key}.verdict", words, f"{heading} of {name} against {baseline}")
            rows[-1] |= {"Difference": gain, "Paired interval": each.paired}
    return rows


def _summaries(
    step: Step, settings: Sequence[Setting], score: str, comparison: Comparison, request: Request
) -> list[Summary]:
    """Record each setting's spread and standing too."""
    standings = comparison.standings(_direction(score, comparison.metric, request.better))
    heading = _heading(comparison)
    summaries = []
    rows = _record_scores(step, settings, score, comparison, request)
    for setting, row in zip(settings, rows, strict=True):
        key, sets = f"{step.name}.{setting.short}.{score}", comparison.sets[setting.name]
        deviation = None
        if len(sets) > 1:
            how = {"style": request.style, **comparison.arguments}
            deviation = step.deviation(f"{key}.sd", sets, comparison.metric, setting.name, **how)
        standing = standings[setting.name]
        step.record(f"{key}.standing", standing.value, f"{heading} of {setting.name} among all")
        scores = tuple(comparison.repeats[setting.name].scores.tolist())
        summaries.append(Summary(row[heading], deviation, scores, standing, request.style))
    ranked = zip(_labels(settings), standings.values(), strict=True)
    best = " and ".join(", ".join(x.values()) for x, its in ranked if its is Standing.BEST)
    step.record(f"{step.name}.{score}.winner", best, f"The setting with the best {heading}")
    return summaries


def _what_varies(comparison: Comparison, over: Sequence[str]) -> tuple[str, str]:
    """Return the words for the repeats, if there are any, and for all that was resampled."""
    counts = sorted({len(sets) for sets in comparison.sets.values()})
    number = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else "".join(map(str, counts))
    kind = "seeds" if all("seed" in x for x in over) else f"values of {' and '.join(over)}"
    drawn = comparison.drawn
    units = f"{drawn.n_units(comparison.n_rows):,} {'groups' if drawn.is_by_group else 'rows'}"
    resamples = f"{drawn.n_resamples:,} resamples of the {units}"
    if counts == [1]:
        return "", resamples
    return f"{number} {kind}", f"the variation between the {kind}, and {resamples}"


def _paired_note(comparison: Comparison, baseline: str) -> str:
    repeats, resampled = _what_varies(comparison, ())
    n = len(comparison.sets) - 1
    sentences = [f"Scores are means over {repeats}."] if repeats else []
    sentences.append(f"The 95% intervals cover {resampled}.")
    sentences += [f"Differences are from {baseline}."] if n else []
    if n > 1:
        sentences.append(
            f"Each interval stands alone, but a verdict must survive Holm's correction for all {n} "
            "differences."
        )
    return " ".join(sentences)


def _ranking_note(comparison: Comparison, over: Sequence[str]) -> str:
    repeats, resampled = _what_varies(comparison, over)
    n_pairs = len(comparison.sets) * (len(comparison.sets) - 1) // 2
    corrected = f", with Holm's correction for all {n_pairs:,} pairs of rows" if n_pairs > 1 else ""
    fewest = min(map(len, comparison.sets.values())) if repeats else 0
    return (f"Mean ± standard deviation over {repeats}. " if repeats else "") + (
        f"The best of a column is in bold. {TIED_MARK} cannot be told apart from it at the 5% "
        f"level, by a test that covers {resampled}{corrected}.{_OF_FEW.get(fewest, '')}"
    )


def comparison_frame(
    step: Step, names: str | Sequence[str], scores: str | Sequence[str], request: Request
) -> pd.DataFrame:
    settings = settings_of(specs_of(step, names), request.over)
    rows = _labels(settings)
    baseline = _baseline(settings, request.baseline)
    if not scores:
        raise InputError("Name at least one score to compare.")
    for score in [scores] if isinstance(scores, str) else scores:
        arms = [setting.scored(step, score) for setting in settings]
        comparison = Comparison(arms, request.n_resamples, request.seed)
        if isinstance(scores, str) and not request.over:
            cells = _record_scores(step, settings, score, comparison, request)
            first = [setting.name for setting in settings].index(baseline)
            note = _paired_note(comparison, ", ".join(rows[first].values()))
        else:
            heading = _heading(comparison)
            heading = f"{heading} ({score})" if heading in rows[0] else heading
            cells = [{heading: x} for x in _summaries(step, settings, score, comparison, request)]
            note = _ranking_note(comparison, request.over)
        rows = [row | more for row, more in zip(rows, cells, strict=True)]
    frame = pd.DataFrame(rows)
    frame.attrs[NOTE] = note
    return frame
