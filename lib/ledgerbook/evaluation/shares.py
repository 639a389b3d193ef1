"""Scores against shares of votes, and resampling by group."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ledgerbook.arrays import Floats
from ledgerbook.errors import InputError
from ledgerbook.evaluation import weighted
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.evaluation.resamples import blocks, by_group, marked

__all__ = ["bootstrap_clusters"]

_CLIP = 1e-15


def divergence(predictions: Predictions) -> Floats:
    """Return KL(targets ‖ probabilities) of each row.

    Probabilities are clipped and not renormalised.
    """
    if predictions.targets is None:
        raise InputError("KL divergence needs predictions that have targets.")
    clipped = predictions.probabilities.clip(_CLIP, 1 - _CLIP)
    return np.asarray(special.rel_entr(predictions.targets, clipped).sum(axis=1))


def group_weights(predictions: Predictions) -> Floats:
    """Return row weights under which every group counts once."""
    if predictions.groups is None:
        raise InputError("A score by group needs predictions that have groups.")
    _, group_of, sizes = np.unique(predictions.groups, return_inverse=True, return_counts=True)
    return np.asarray(1 / sizes[group_of])


def bootstrap_clusters(
    predictions: Predictions, clusters: ArrayLike, n_resamples: int, seed: int
) -> dict[str, Floats]:
    """Return `kl`, `kl_by_group`, `accuracy` and `macro_f1` when whole clusters of rows are
    redrawn.

    The draws depend on the clusters and the seed alone, so two models' resamples are paired.
    """
    drawn = by_group(clusters, n_resamples, seed)._replace(is_by_group=False)
    kl = divergence(predictions)
    counted = weighted.counts(predictions)
    rescorers: dict[str, weighted.Rescorer] = {
        "kl": weighted.mean(kl),
        "kl_by_group": weighted.mean(kl, group_weights(predictions)),
        "accuracy": weighted.mean(predictions.right),
        "macro_f1": lambda block: counted(block).macro_f1(),
    }
    scores = [[f(block) for f in rescorers.values()] for block in blocks(len(predictions), drawn)]
    return {name: marked(x, drawn) for name, x in zip(rescorers, np.hstack(scores), strict=True)}
