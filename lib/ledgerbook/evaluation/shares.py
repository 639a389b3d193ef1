"""Scores against shares of votes, and resampling by group."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from ledgerbook.arrays import Floats
from ledgerbook.errors import InputError
from ledgerbook.evaluation.confusion import Counts
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.resamples import Drawn, marked

__all__ = ["bootstrap_clusters"]

_CLIP = 1e-15


def divergence(predictions: Predictions) -> Floats:
    """KL(targets ‖ probabilities) of each row. Probabilities are clipped and not renormalised."""
    if predictions.targets is None:
        raise InputError("KL divergence needs predictions that have targets.")
    clipped = predictions.probabilities.clip(_CLIP, 1 - _CLIP)
    return np.asarray(special.rel_entr(predictions.targets, clipped).sum(axis=1))


def group_weights(predictions: Predictions) -> Floats:
    """Row weights under which every group counts once."""
    if predictions.groups is None:
        raise InputError("A score by group needs predictions that have groups.")
    _, group_of, sizes = np.unique(predictions.groups, return_inverse=True, return_counts=True)
    return np.asarray(1 / sizes[group_of])


def bootstrap_clusters(
    predictions: Predictions, clusters: ArrayLike, n_resamples: int, seed: int
) -> dict[str, Floats]:
    """`kl`, `kl_by_group`, `accuracy` and `macro_f1` when whole clusters of rows are redrawn.

    The draws depend on the clusters and the seed alone, so two models' resamples are paired.
    """
    _, cluster_of = np.unique(np.asarray(clusters), return_inverse=True)
    n = cluster_of.max() + 1
    rows = np.arange(len(predictions))
    times = np.random.default_rng(seed).multinomial(n, np.full(n, 1 / n), n_resamples)
    members = sparse.csr_array((np.ones(len(rows)), (cluster_of, rows)))

    def total(by_row: Any) -> Any:
        return marked(times @ (members @ by_row), Drawn(n_resamples, seed, clusters=cluster_of))

    kl = divergence(predictions)
    weights = group_weights(predictions)
    one_hot = np.eye(predictions.n_classes)
    true = one_hot[predictions.labels]
    predicted = one_hot[predictions.predicted]
    counts = Counts(total(true * predicted), total(true), total(predicted))
    return {
        "kl": total(kl) / total(np.ones(len(rows))),
        "kl_by_group": total(kl * weights) / total(weights),
        "accuracy": counts.accuracy(),
        "macro_f1": counts.macro_f1(),
    }
