"""Documents that occur more than once, and the errors that they force."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ledgerbook.evaluation.holdout import linked

from topics.corpus import Corpus
from topics.vectoriser import Vectoriser

__all__ = ["copies", "error_floor", "group_copies", "known_labels"]


def _labels_by(keys: Iterable[Hashable], corpus: Corpus) -> dict[Hashable, Counter[int]]:
    found: dict[Hashable, Counter[int]] = defaultdict(Counter)
    for key, label in zip(keys, corpus.labels.tolist(), strict=True):
        found[key][label] += 1
    return found


def _sequences(corpus: Corpus) -> list[bytes]:
    return [np.asarray(document, np.int32).tobytes() for document in corpus.documents]


def copies(corpus: Corpus, of: Corpus) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return which rows have their word sequence in `of`, and which have it only under other
    labels.
    """
    known = _labels_by(_sequences(of), of)
    found = [known.get(sequence, ()) for sequence in _sequences(corpus)]
    copied = np.array([bool(labels) for labels in found])
    agrees = np.array([own in labels for own, labels in zip(corpus.labels, found, strict=True)])
    return copied, copied & ~agrees


def known_labels(corpus: Corpus, among: Corpus) -> NDArray[np.bool_]:
    """Return, by row and class, the labels that its word sequence has in either corpus."""
    own, others = (_labels_by(_sequences(each), each) for each in (corpus, among))
    known = np.zeros((len(corpus), corpus.n_classes), bool)
    for row, sequence in enumerate(_sequences(corpus)):
        known[row, [*own[sequence], *others[sequence]]] = True
    return known


def group_copies(corpus: Corpus) -> Corpus:
    """Return the corpus with rows of one word sequence in one group, so that no split
    parts them.
    """
    groups = linked(_sequences(corpus), corpus.groups or corpus.row_ids)
    return replace(corpus, groups=list(map(str, groups)))


def error_floor(corpus: Corpus, vectoriser: Vectoriser) -> float:
    """Return the lowest error rate of any classifier, which must give equal vectors the same
    answer.
    """
    inputs = vectoriser.transform(corpus.documents)
    vectors = (row.tobytes() for row in np.split(inputs.indices, inputs.indptr[1:-1]))
    best = sum(max(labels.values()) for labels in _labels_by(vectors, corpus).values())
    return 1 - best / len(corpus)
