"""Scores from confusion counts, for one sample or thousands of resamples at once.

scikit-learn gives the same numbers, but its input checks cost more than a training epoch's
scoring or a bootstrap can afford.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ledgerbook.arrays import Floats, Integers

__all__ = ["Counts"]


def _array(values: ArrayLike) -> Floats:
    """Resampled values keep their class, which knows how they were drawn."""
    return np.asanyarray(values, float)


def _ratio(numerator: Integers, denominator: Integers) -> Floats:
    return _array(numerator / np.where(denominator > 0, denominator, 1))


@dataclass(frozen=True)
class Counts:
    """Right answers, true rows and predicted rows. The last axis is the class."""

    right: Integers
    support: Integers
    predicted: Integers

    @classmethod
    def of(cls, labels: Integers, predicted: Integers, n_classes: int) -> Self:
        return cls(
            np.bincount(labels[labels == predicted], minlength=n_classes),
            np.bincount(labels, minlength=n_classes),
            np.bincount(predicted, minlength=n_classes),
        )

    def precision(self) -> Floats:
        return _ratio(self.right, self.predicted)

    def recall(self) -> Floats:
        return _ratio(self.right, self.support)

    def f1(self) -> Floats:
        return _ratio(2 * self.right, self.support + self.predicted)

    def accuracy(self) -> Floats:
        return _ratio(self.right.sum(axis=-1), self.support.sum(axis=-1))

    def macro_f1(self) -> Floats:
        """The mean over all classes, so a class that is absent counts as 0."""
        return _array(self.f1().mean(axis=-1))

    def balanced_accuracy(self) -> Floats:
        """The mean recall over the classes that are present."""
        return _array(self.recall().sum(axis=-1) / (self.support > 0).sum(axis=-1))
