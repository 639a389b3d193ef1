"""Sweeps whose truth is known, to count how often a comparison finds what is not there, or is."""

from typing import NamedTuple

import numpy as np

from ledgerbook.evaluation.comparison import Arm, Comparison
from ledgerbook.evaluation.intervals import verdict
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.summaries import Standing
from ledgerbook.project.ledger import Metric


class Sweep(NamedTuple):
    """Each seed's chance of a right answer is normal about 0.8, and `gap` higher in the last arm.

    With `shared` over 0, that share of the rows has one outcome for all the seeds of an arm, as
    when a method always fails on the same rows.
    """

    n_arms: int
    n_seeds: int
    n_rows: int
    deviation: float
    gap: float = 0
    shared: float = 0

    def arm(self, place, random):
        centre = 0.8 + self.gap * (place == self.n_arms - 1)
        ids, labels = list(map(str, range(self.n_rows))), np.zeros(self.n_rows, int)
        own, is_shared = random.random(self.n_rows), random.random(self.n_rows) < self.shared
        sets = []
        for chance in random.normal(centre, self.deviation, self.n_seeds):
            is_wrong = np.where(is_shared, own, random.random(self.n_rows)) >= chance
            sets.append(Predictions("test", ids, labels, np.eye(2)[is_wrong * 1], "ab"))
        return Arm(str(place), {}, Metric(name="accuracy", arguments={}), sets, False)

    def findings(self, n_trials, n_resamples):
        """The shares of trials with any direction, by the verdicts and by the table's marks."""
        random = np.random.default_rng(0)
        found = []
        for trial in range(n_trials):
            arms = [self.arm(place, random) for place in range(self.n_arms)]
            comparison = Comparison(arms, n_resamples, trial)
            words = {verdict(x, "above", "below", "") for x in comparison.against("0").values()}
            standings = list(comparison.standings(1).values())
            if self.gap:
                found.append(["above" in words, standings[0] is Standing.WORSE])
            else:
                found.append([any(words), Standing.WORSE in standings])
        return np.mean(found, axis=0)


EQUAL = {
    "20 equal arms": Sweep(20, 1, 400, 0),
    "20 equal arms over 3 seeds": Sweep(20, 3, 400, 0.02),
    **{f"2 equal arms over {n} seeds": Sweep(2, n, 3000, 0.02) for n in (3, 5, 10)},
    "2 equal arms whose 5 seeds err alike": Sweep(2, 5, 1000, 0.002, shared=0.9),
}
UNEQUAL = {"A gap of three SDs over 5 seeds": Sweep(2, 5, 3000, 0.02, gap=0.06)}
