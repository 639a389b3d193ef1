"""Scores from confusion counts, for one sample or thousands of resamples at once.

scikit-learn gives the same numbers, but its input checks cost more than a training epoch's
scoring or a bootstrap can afford.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ledgerbook.arrays import Floats, Integers

__all__ = ["Counts"]


def _array(values: ArrayLike) -> Floats:
    # Resampled values keep their class, which knows how they were drawn.
    return np.asanyarray(values, float)


def _ratio(numerator: Any, denominator: Any) -> Floats:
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

    def pooled(self) -> "Counts":
        """Return the counts of all the classes as one, from which micro averages come."""
        return Counts(*(x.sum(axis=-1, keepdims=True) for x in vars(self).values()))

    def by_support(self, by_class: Floats) -> Floats:
        return _ratio((by_class * self.support).sum(axis=-1), self.support.sum(axis=-1))

    def _beyond_chance(self) -> tuple[Floats, Floats, Floats]:
        """Return the agreement beyond chance, the most there could be, and the rows squared."""
        n = _array(self.support.sum(axis=-1))
        chance = (_array(self.support) * self.predicted).sum(axis=-1)
        return self.right.sum(axis=-1) * n - chance, n * n - chance, n * n

    def kappa(self) -> Floats:
        gained, most, _ = self._beyond_chance()
        return _array(gained / np.where(most > 0, most, np.nan))

    def matthews(self) -> Floats:
        gained, _, square = self._beyond_chance()
        first, second = (
            square - np.square(_array(x)).sum(-1) for x in (self.support, self.predicted)
        )
        return _ratio(gained, np.sqrt(first * second))

    def macro_f1(self) -> Floats:
        """Return the mean over all classes, so a class that is absent counts as 0."""
        return _array(self.f1().mean(axis=-1))

    def balanced_accuracy(self) -> Floats:
        """Return the mean recall over the classes that are present."""
        return _array(self.recall().sum(axis=-1) / (self.support > 0).sum(axis=-1))
