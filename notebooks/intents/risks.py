"""The interval of a model's error rate among the requests that it answers."""

from dataclasses import replace

from ledgerbook.arrays import Integers
from ledgerbook.evaluation.bootstrapping import bootstrap_interval
from ledgerbook.evaluation.intervals import Interval, wilson_interval
from ledgerbook.evaluation.predictions import Predictions

__all__ = ["risk_interval"]


def risk_interval(
    predictions: Predictions, threshold: float, groups: Integers | None, n_resamples: int, seed: int
) -> Interval:
    """Return Wilson's interval, or with `groups` one from resamples of whole groups."""
    accepted = predictions.confidence >= threshold
    n_wrong = int((~predictions.right[accepted]).sum())
    if groups is None:
        return wilson_interval(n_wrong, int(accepted.sum()))
    if n_wrong == 0:  # Every resample would agree.
        return wilson_interval(0, len(set(groups[accepted])))._replace(method="95% Wilson by group")
    grouped = replace(predictions, groups=groups)
    return bootstrap_interval(
        "selective_risk", grouped, n_resamples=n_resamples, seed=seed, threshold=threshold
    )
