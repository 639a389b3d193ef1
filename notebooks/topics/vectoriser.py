"""Turns documents into sparse rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pydantic
from scipy import special
from scipy.sparse import csr_array

from ledgerbook.arrays import Floats, Integers
from ledgerbook.errors import InputError

from topics.corpus import Corpus

__all__ = ["TfIdf", "Vectoriser"]

# The extra weight of an opening word falls by a factor of e over this many tokens.
_LEAD_TOKENS = 30


@pydantic.dataclasses.dataclass(
    frozen=True, kw_only=True, config=pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
)
class TfIdf:
    """Sublinear TF-IDF, in rows of unit length.

    With `concentration`, a word weighs less the more evenly it is spread over the classes.
    A document's first token counts 1 + `lead` times, and its late ones once.
    """

    concentration: bool = False
    lead: pydantic.NonNegativeFloat = 0.0


def _concentration(present: csr_array, labels: Integers, n_classes: int) -> Floats:
    """Return the root of 1 minus each word's relative entropy over classes made equal in size."""
    rows = np.arange(len(labels))
    support = np.bincount(labels)
    rates = csr_array((1 / support[labels], (labels, rows)), (n_classes, len(rows))) @ present
    rates.data = special.entr(rates.data / rates.sum(axis=0)[rates.indices])
    return np.asarray(np.sqrt((1 - rates.sum(axis=0) / np.log(n_classes)).clip(0)))


@dataclass(frozen=True, eq=False)
class Vectoriser:
    """Rows over the first `size` of `words`, which are multi-hot unless there are `weights`."""

    words: Sequence[str]
    size: int
    weights: Floats | None = None
    lead: float = 0.0

    def __post_init__(self) -> None:
        if self.size > len(self.words):
            raise InputError(
                f"A vocabulary of {self.size:,} words was asked for, and the corpus has "
                f"{len(self.words):,}. Ask for fewer, or load the corpus with more."
            )

    @classmethod
    def fitted(cls, corpus: Corpus, size: int, weighting: TfIdf | None) -> Self:
        """Return a vectoriser with the weights that these training rows give.

        A word that they lack gets none.
        """
        plain = cls(corpus.words, size)
        if weighting is None:
            return plain
        present = plain.transform(corpus.documents)
        found = np.bincount(present.indices, minlength=size)
        weights = (1 + np.log((1 + len(corpus)) / (1 + found))) * (found > 0)
        if weighting.concentration:
            weights *= _concentration(present, corpus.labels, corpus.n_classes)
        return replace(plain, weights=weights, lead=weighting.lead)

    def transform(self, documents: Sequence[Integers]) -> csr_array:
        indices = np.concatenate([np.empty(0, np.int32), *documents]).astype(np.int32)
        if len(indices) and not 0 <= indices.min() <= indices.max() < len(self.words):
            raise InputError(
                f"A document holds an index outside the {len(self.words):,} known words. "
                "Encode it with this vectoriser's words."
            )
        ends = np.cumsum([0, *map(len, documents)], dtype=np.int32)
        counts = np.ones(len(indices), bool if self.weights is None else float)
        if self.lead:
            places = np.arange(len(indices)) - np.repeat(ends[:-1], np.diff(ends))
            counts += self.lead * np.exp(-places / _LEAD_TOKENS)
        # By column, repeats of a word lie side by side and merge without a sort.
        columns = csr_array((counts, indices, ends), (len(documents), len(self.words))).tocsc()
        columns.sum_duplicates()
        rows = columns[:, : self.size].tocsr()
        if self.weights is not None:
            rows.data = (1 + np.log(rows.data)) * self.weights[rows.indices]
            rows.eliminate_zeros()
            rows.data /= np.repeat(np.sqrt(rows.power(2).sum(axis=1)), np.diff(rows.indptr))
        return rows.astype(np.float32)
