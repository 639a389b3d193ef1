"""Which training windows an epoch draws. Each function returns places, in the order of training."""

import numpy as np

from ledgerbook.arrays import Floats, Integers

from hms.layout import CLASSES

__all__ = ["by_class", "one_of_each"]


def class_weights(classes: Integers, power: float) -> Floats:
    """Return the weight of one window of each class; 0 for a class that has none."""
    counts = np.bincount(classes, minlength=len(CLASSES))
    return np.asarray((counts > 0) / np.maximum(counts, 1) ** power)


def by_class(classes: Integers, power: float, random: np.random.Generator) -> Integers:
    """Draw as many as there are, with replacement, at their class's count to minus that power."""
    weights = class_weights(classes, power)[classes]
    return random.choice(len(classes), len(classes), p=weights / weights.sum())


def one_of_each(groups: Integers, random: np.random.Generator) -> Integers:
    """Draw one window of each group, such as a recording or a label."""
    shuffled = random.permutation(len(groups))
    return random.permutation(shuffled[np.unique(groups[shuffled], return_index=True)[1]])
