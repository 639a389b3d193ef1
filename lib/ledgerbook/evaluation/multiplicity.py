"""Directions that survive a correction for the number of comparisons."""

from collections.abc import Hashable, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ledgerbook.evaluation.intervals import Interval, standard_error

__all__ = ["bonferroni_interval", "holm_signs"]

_Name = TypeVar("_Name", bound=Hashable)


def bonferroni_interval(resampled: ArrayLike, n_comparisons: int) -> Interval:
    """Return a percentile interval that is widened for 95% confidence in all the comparisons.

    >>> verdict(bonferroni_interval(differences, len(pairs)))
    """
    values = np.asarray(resampled)
    tail = 2.5 / n_comparisons
    low, high = np.percentile(values, [tail, 100 - tail]).round(12)
    return Interval(float(low), float(high), f"95% Bonferroni bootstrap of {n_comparisons}")


def _p_value(sample: ArrayLike, overlap: float) -> float:
    values = np.asarray(sample, float)
    if len(values) < 2 or not values.any():
        return 1.0
    with np.errstate(divide="ignore"):
        t = values.mean() / np.float64(standard_error(values, overlap))
    return float(2 * special.stdtr(len(values) - 1, -abs(t)))


def holm_signs(samples: Mapping[_Name, ArrayLike], *, overlap: float = 0) -> dict[_Name, int]:
    """Return 1 or -1 for each sample whose mean is above or below zero, and 0 if that is unclear.

    Each gets a t test, with Holm's correction, so that the chance of any false sign is at most 5%.
    For scores on repeated splits, give the `overlap` that `t_interval` takes.

    >>> holm_signs({"dropout": with_dropout - without, "adam": with_adam - without})
    """
    p_values = {name: _p_value(sample, overlap) for name, sample in samples.items()}
    signs = dict.fromkeys(samples, 0)
    for rank, name in enumerate(sorted(samples, key=p_values.__getitem__)):
        if p_values[name] * (len(samples) - rank) > 0.05:
            break
        signs[name] = int(np.sign(np.asarray(samples[name], float).mean()))
    return signs
