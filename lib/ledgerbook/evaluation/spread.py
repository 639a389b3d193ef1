"""How far a mean over seeds would move with other seeds and other rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from ledgerbook.arrays import Floats, Integers


@dataclass(frozen=True)
class Repeats:
    """One setting's scores: by seed, and by seed (a row) and resample (a column)."""

    scores: Floats
    resampled: Floats

    @property
    def mean(self) -> float:
        return float(self.scores.mean())

    @property
    def in_resamples(self) -> Floats:
        return np.asarray(self.resampled.mean(axis=0))


@dataclass(frozen=True)
class Spread:
    """The parts of the variance of some means, or of some differences of means.

    Attributes:
        seeds: What the spread of the seeds' scores gives, with `freedom` degrees of freedom.
        rows: What resampling gives, from `n_units` rows or groups.
        shared: What both have, since each seed errs on other rows.
    """

    seeds: Floats
    freedom: Floats
    rows: Floats
    shared: Floats
    n_units: int

    @classmethod
    def of(cls, sides: Sequence[Repeats], first: Any, second: Any, n_units: int) -> Self:
        """Return that of each side at `first`, less the one at `second` unless that is None."""
        is_defined = np.isfinite([side.in_resamples for side in sides]).all(axis=0)
        covariance = np.atleast_2d(np.cov([side.in_resamples[is_defined] for side in sides]))
        counts = np.array([len(side.scores) for side in sides])
        spare = np.maximum(counts - 1, 1)
        seeds = np.array([np.square(x.scores - x.mean).sum() for x in sides]) / spare / counts
        deviations = ((x.resampled - x.in_resamples)[:, is_defined] for x in sides)
        shared = np.array([x.var(axis=1, ddof=1).sum() for x in deviations]) / spare / counts

        def both(by_side: Floats) -> Floats:
            return np.asarray(by_side[first] + (0 if second is None else by_side[second]))

        rows = both(covariance.diagonal())
        if second is not None:
            rows = rows - 2 * covariance[first, second]
        # Welch's degrees of freedom. Seeds that agree exactly have none, and need none.
        doubt = both(np.square(seeds) / spare)
        freedom = np.divide(np.square(both(seeds)), doubt, np.ones_like(doubt), where=doubt > 0)
        return cls(both(seeds), freedom, np.maximum(rows, 0), both(shared), n_units)

    def margin(self, level: float) -> Floats:
        """Return half the width of the interval that misses with that chance.

        Each part has its own t quantile. With one for their sum, a few seeds that agree by chance
        would borrow the rows' many degrees of freedom.
        """
        of_seeds = special.stdtrit(self.freedom, 1 - level / 2) ** 2
        of_rows = special.stdtrit(max(self.n_units - 1, 1), 1 - level / 2) ** 2
        together = of_seeds * self.seeds + of_rows * np.maximum(self.rows - self.shared, 0)
        return np.asarray(np.sqrt(np.maximum(together, of_rows * self.rows)))


def holm_directions(sides: Sequence[Repeats], first: Any, second: Any, n_units: int) -> Integers:
    """Return 1 or -1 for each pair of sides that differ after Holm's correction, and else 0."""
    means = np.array([side.mean for side in sides])
    differences = means[first] - means[second]
    is_real = ~np.isclose(means[first], means[second], rtol=1e-12, atol=0)
    spread = Spread.of(sides, first, second, n_units)
    is_clear = np.zeros(len(differences), bool)
    while n_open := np.count_nonzero(~is_clear):
        is_clear |= is_real & (np.abs(differences) > spread.margin(0.05 / n_open))
        if np.count_nonzero(~is_clear) == n_open:
            break
    return np.asarray(np.sign(differences) * is_clear, np.int64)
