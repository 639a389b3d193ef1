"""Validation splits and nested subsets of a corpus."""

import numpy as np

from ledgerbook.evaluation.holdout import hold_out

from topics.corpus import Corpus

__all__ = ["nested_subset", "stratified_split"]


def stratified_split(corpus: Corpus, share: float, seed: int) -> tuple[Corpus, Corpus]:
    """Return development and validation rows, each in corpus order.

    With groups, whole groups are held out, so the share and the class mix are approximate.
    """
    kept, held = hold_out(corpus.labels, corpus.label_names, share, seed, corpus.groups)
    return corpus.take(kept), corpus.take(held)


def nested_subset(corpus: Corpus, share: float, seed: int) -> Corpus:
    """Return that share of each class, at least one row.

    A seed's larger subsets hold its smaller ones.
    """
    random = np.random.default_rng(seed)
    kept = []
    for label in range(corpus.n_classes):
        rows = random.permutation(np.flatnonzero(corpus.labels == label))
        kept.append(rows[: max(1, round(len(rows) * share))])
    return corpus.take(np.sort(np.concatenate(kept)))
