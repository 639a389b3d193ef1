"""Labels that a model which never saw them finds hard to believe."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from ledgerbook.arrays import Integers
from ledgerbook.errors import InputError
from ledgerbook.evaluation.predictions import Predictions

__all__ = ["deal_folds", "suspect_labels"]


def deal_folds(
    labels: Integers, n_folds: int, seed: int, groups: Sequence[Hashable] | None = None
) -> Integers:
    """Return each row's fold. Groups are dealt out in turn, class by class, by their rarest one.

    scikit-learn's StratifiedGroupKFold takes minutes for a hundred thousand groups.
    """
    if n_folds < 2:
        raise InputError("One fold leaves no rows to learn from. Give two or more.")
    units = pd.factorize(np.array(groups))[0] if groups else np.arange(len(labels))
    rarity = np.bincount(labels).argsort(kind="stable").argsort()
    rarest = pd.Series(rarity[labels]).groupby(units).min().to_numpy()
    order = np.lexsort([np.random.default_rng(seed).random(len(rarest)), rarest])
    return np.asarray(order.argsort()[units] % n_folds)


def suspect_labels(out_of_fold: Predictions, odds: float) -> pd.DataFrame:
    """Return the rows for which another class is more than `odds` times as likely as their label.

    The index is their position. They come in rising order of their label's `probability`, with the
    class that is `suggested`.
    """
    of_label = out_of_fold.probabilities[np.arange(len(out_of_fold)), out_of_fold.labels]
    rows = pd.DataFrame({"suggested": out_of_fold.predicted, "probability": of_label})
    return rows[out_of_fold.confidence > odds * of_label].sort_values("probability", kind="stable")
