"""Chooses among the intent models: a blend's weight, and the cheapest that will do."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ledgerbook.arrays import Integers
from ledgerbook.evaluation.intervals import Interval, bootstrap, percentile_interval
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.own.saved import given_groups

from intents.corpus import Texts
from intents.fits import Tuning, blend, fine_tune, summarise
from intents.fitted import Fit
from intents.settings import FineTuning

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["WEIGHTS", "Recommendation", "blends_of", "choose_again", "recommend"]

WEIGHTS = np.arange(11) / 10


def blends_of(transformer: Fit, baseline: Fit) -> list[Fit]:
    """Return a blend for each of the transformer's `WEIGHTS`."""
    return [
        blend({"transformer": (transformer, w), "baseline": (baseline, 1 - w)}) for w in WEIGHTS
    ]


def choose_again(
    step: "Step",
    svms: Sequence[Fit],
    heads: Sequence[Fit],
    recipe: FineTuning,
    train: Texts,
    choosing: Integers,
) -> dict[str, Fit]:
    """Return the four models by rising cost, each chosen on some of the validation rows alone.

    Args:
        step: The running step.
        svms: The candidates for the baseline.
        heads: The candidates for the frozen encoder's head.
        recipe: How the best head is fine-tuned.
        train: The training rows.
        choosing: The positions of the validation rows that may choose.
    """

    def best_of(candidates: Sequence[Fit]) -> Fit:
        scores = summarise(fit.take(choosing) for fit in candidates)
        return candidates[int(scores["Macro F1"].idxmax())]

    head = best_of(heads)
    models = {"baseline": best_of(svms).take(choosing), "frozen": head.take(choosing)}
    if recipe.epochs == 1:  # Validation then chooses nothing, so a fit on all its rows may serve.
        [tuned] = fine_tune(step, [Tuning(head, recipe)], train, head.validation)
        tuned = tuned.take(choosing)
    else:
        [tuned] = fine_tune(step, [Tuning(head, recipe)], train, head.validation.take(choosing))
    blends = blends_of(tuned, models["baseline"])
    return models | {"transformer": tuned, "blend": blends[summarise(blends)["Loss"].idxmin()]}


class Recommendation(NamedTuple):
    """The names of two models, and each model's predictions and macro F1 less that of the best."""

    recommended: str
    best: str
    predictions: dict[str, Predictions]
    gaps: dict[str, Interval]


def recommend(step: "Step", by_cost: Mapping[str, Fit], seed: int) -> Recommendation:
    """Find the cheapest model whose paired interval against the best reaches zero."""
    predictions = {name: fit.predictions() for name, fit in by_cost.items()}
    best = max(predictions, key=lambda name: compute("macro_f1", predictions[name]))
    groups = given_groups(step, predictions[best].row_ids)
    scores = {
        name: bootstrap(each, n_resamples=2_000, seed=seed, groups=groups).macro_f1()
        for name, each in predictions.items()
    }
    gaps = {
        name: percentile_interval(each - scores[best], "paired bootstrap")
        for name, each in scores.items()
    }
    recommended = next(name for name in by_cost if gaps[name].high >= 0)
    return Recommendation(recommended, best, predictions, gaps)
