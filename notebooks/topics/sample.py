"""A generated corpus, for when the real one is out of reach. Its words and topics are invented."""

from itertools import islice, product
from typing import NamedTuple

import numpy as np

from ledgerbook.errors import InputError

from topics.corpus import MARKERS, START, Corpus

_SMALLEST_CLASS = 10


class _Generated(NamedTuple):
    train: Corpus
    test: Corpus
    overwritten: list[str]


def _generate(n_rows: int, n_classes: int, n_words: int, seed: int) -> _Generated:
    spare = n_rows - _SMALLEST_CLASS * n_classes
    if n_classes < 2 or spare < 0 or n_words < 50:
        raise InputError(
            f"A generated corpus needs 2 classes, {_SMALLEST_CLASS} rows a class and 50 words, or "
            f"more. It was given {n_classes} classes, {n_rows} rows and {n_words} words."
        )
    random = np.random.default_rng(seed)
    syllables = ["".join(letters) for letters in product("bdfgklmnprstvz", "aeiou")]
    length = int(np.ceil(np.log(n_words) / np.log(len(syllables))))
    coined = ["".join(parts) for parts in islice(product(syllables, repeat=length), n_words)]
    words = [*MARKERS, *random.permutation(coined).tolist()][:n_words]

    n_real = n_words - len(MARKERS)
    background = np.cumsum(1 / np.arange(1, n_real + 1))
    keywords = random.integers(min(n_real, 3000), size=(n_classes, 20))
    popularity = np.arange(1, n_classes + 1) ** -1.3
    sizes = _SMALLEST_CLASS + random.multinomial(spare, popularity / popularity.sum())
    labels = np.repeat(np.arange(n_classes), sizes)

    documents = []
    for label in labels:
        n_tokens = 5 + int(random.lognormal(3.6, 0.6))
        tokens = np.searchsorted(background, random.random(n_tokens) * background[-1])
        topics = np.where(random.random(n_tokens) < 0.8, label, (label + 1) % n_classes)
        on_topic = keywords[topics, random.integers(20, size=n_tokens)]
        tokens = np.where(random.random(n_tokens) < 0.15, on_topic, tokens)
        documents.append(np.array([START, *(tokens + len(MARKERS))], np.int32))
    pairs = random.integers(n_rows, size=(n_rows // 25, 2))
    for copy, original in pairs:
        documents[copy] = documents[original]

    names = [f"topic-{label + 1}" for label in range(n_classes)]
    corpus = Corpus([f"generated-{row}" for row in range(n_rows)], documents, labels, names, words)
    held_out = np.arange(n_rows) % 5 == 4
    train, test = (random.permutation(np.flatnonzero(part)) for part in (~held_out, held_out))
    overwritten = sorted({corpus.row_ids[copy] for copy, original in pairs if copy != original})
    return _Generated(corpus.take(train), corpus.take(test), overwritten)


def generate_corpus(n_rows: int, n_classes: int, n_words: int, seed: int) -> tuple[Corpus, Corpus]:
    """Return training and test rows, 80:20, with the awkward traits of real news.

    Classes are unequal, neighbouring topics share words, and some rows copy another row's
    text under a label of their own.
    """
    return _generate(n_rows, n_classes, n_words, seed)[:2]


def overwritten_ids(n_rows: int, n_classes: int, n_words: int, seed: int) -> list[str]:
    """Return the ids of the rows to which `generate_corpus` gives another row's text."""
    return _generate(n_rows, n_classes, n_words, seed).overwritten
