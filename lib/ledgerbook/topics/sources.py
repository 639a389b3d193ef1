"""Where the documents come from: the project's own file, Reuters, or a generator."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ledgerbook.arrays import Integers
from ledgerbook.inputs.words import tokens
from ledgerbook.own.saved import load_own
from ledgerbook.topics.corpus import MARKERS, START, UNKNOWN, Corpus
from ledgerbook.topics.reuters import load_reuters
from ledgerbook.topics.sample import generate_corpus

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["load_documents"]


def encode(texts: Iterable[str], index_of: Mapping[str, int]) -> list[Integers]:
    return [
        np.array([START, *(index_of.get(word, UNKNOWN) for word in tokens(text))], np.int32)
        for text in texts
    ]


def from_texts(
    train: Mapping[str, Any], test: Mapping[str, Any], n_words: int
) -> tuple[Corpus, Corpus]:
    """The vocabulary is the words that most training texts hold."""
    found = Counter(word for text in train["texts"] for word in dict.fromkeys(tokens(text)))
    words = [*MARKERS, *(word for word, _ in found.most_common(n_words - len(MARKERS)))]
    index_of = {word: index for index, word in enumerate(words)}

    def corpus(rows: Mapping[str, Any]) -> Corpus:
        documents = encode(rows["texts"], index_of)
        names = rows["label_names"]
        return Corpus(rows["row_ids"], documents, rows["labels"], names, words, rows["groups"])

    return corpus(train), corpus(test)


def load_documents(
    step: "Step", n_words: int, seed: int, generated_rows: int, generated_classes: int
) -> tuple[str, Corpus, Corpus]:
    """The name of the source, and its training and test rows."""
    if own := load_own(step, "train"):
        return load_own(step, "source")["name"], *from_texts(own, load_own(step, "test"), n_words)
    if files := step.data("reuters"):
        return "Reuters", *load_reuters(files, n_words, seed)
    return "generated", *generate_corpus(generated_rows, generated_classes, n_words, seed)
