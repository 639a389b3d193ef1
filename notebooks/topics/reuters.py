"""Reads Keras's Reuters newswires without importing Keras."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ledgerbook.errors import InputError
from ledgerbook.files import file_digest

from topics.corpus import MARKERS, START, UNKNOWN, Corpus

_ARCHIVE_SHA256 = "d6586e694ee56d7a4e65172e12b3e987c03096cb01eab99753921ef915959916"
_TOPICS = """
    cocoa grain veg-oil earn acq wheat copper housing money-supply coffee sugar trade reserves ship
    cotton carcass crude nat-gas cpi money-fx interest gnp meal-feed alum oilseed gold tin
    strategic-metal livestock retail ipi iron-steel rubber heat jobs lei bop zinc orange pet-chem
    dlr gas silver wpi hog lead
"""


def load_reuters(files: Mapping[str, Path], n_words: int, seed: int) -> tuple[Corpus, Corpus]:
    """Return the training and test rows of
    `keras.datasets.reuters.load_data(num_words=, seed=)`.
    """
    path = files["reuters.npz"]
    # Unpickling runs code, so the checksum is held here, where no settings file can change it.
    if file_digest(path) != _ARCHIVE_SHA256:
        raise InputError(f"{path} is not Keras's Reuters file. Delete it and fetch it again.")
    with np.load(path, allow_pickle=True) as archive:
        ranks = archive["x"]
        labels = archive["y"]

    # Ranks start at 1, so the index just after the markers belongs to no word.
    offset = len(MARKERS)
    rank_of = json.loads(files["reuters_word_index.json"].read_bytes())
    words = [*MARKERS, "[unused]", *sorted(rank_of, key=rank_of.get)][:n_words]
    documents = []
    for document in ranks:
        indices = np.array([START - offset, *document], np.int32) + offset
        documents.append(np.where(indices < n_words, indices, UNKNOWN))

    row_ids = [str(row) for row in range(len(labels))]
    corpus = Corpus(row_ids, documents, labels, _TOPICS.split(), words)
    order = np.random.RandomState(seed).permutation(len(corpus))
    n_train = int(len(corpus) * 0.8)
    return corpus.take(order[:n_train]), corpus.take(order[n_train:])
