"""Which training windows an epoch draws."""

import numpy as np

from ledgerbook.arrays import Floats, Integers
from ledgerbook.hms.layout import CLASSES
from ledgerbook.hms.settings import Arm


def class_weights(labels: Integers, power: float) -> Floats:
    """The weight of one window of each class; 0 for a class that has none."""
    counts = np.bincount(labels, minlength=len(CLASSES))
    return np.asarray((counts > 0) / np.maximum(counts, 1) ** power)


def draw_epoch(
    labels: Integers, recordings: Integers, arm: Arm, random: np.random.Generator
) -> Integers:
    """Places among the training windows, in the order of training."""
    if arm.one_window_per_recording:
        shuffled = random.permutation(len(labels))
        return random.permutation(shuffled[np.unique(recordings[shuffled], return_index=True)[1]])
    weights = class_weights(labels, arm.sampler_power)[labels]
    return random.choice(len(labels), len(labels), p=weights / weights.sum())
