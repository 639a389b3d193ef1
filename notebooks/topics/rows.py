"""Loads the rows that the study's first steps saved."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from topics.corpus import Corpus

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["is_sound", "load_rows", "sound_rows"]

_SAVED_BY = {
    "train": "topics.data",
    "test": "topics.data",
    "development": "topics.protocol",
    "validation": "topics.protocol",
}


def load_rows(step: "Step", *names: str) -> list[Corpus]:
    """Return the corpora of these names: train, test, development or validation.

    >>> development, validation = load_rows(step, "development", "validation")
    """
    return [Corpus.load(step.input(_SAVED_BY[name], f"{name}.parquet")) for name in names]


def is_sound(step: "Step", corpus: Corpus) -> NDArray[np.bool_]:
    """Return which rows hold the text of their own story."""
    return ~np.isin(list(corpus.row_ids), step.load("topics.data", "damaged"))


def sound_rows(step: "Step", corpus: Corpus) -> Corpus:
    """Return the corpus without its damaged rows."""
    return corpus.take(np.flatnonzero(is_sound(step, corpus)))
