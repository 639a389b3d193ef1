"""Labelled documents: the one shape of data that the topic study works on."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ledgerbook.arrays import Integers
from ledgerbook.errors import InputError
from ledgerbook.evaluation.rows import LabelledRows
from ledgerbook.inputs.words import tokens
from ledgerbook.parquet import read_table, write_table

__all__ = ["Corpus", "from_texts"]

# Indices 0 to 2 are markers, as in Keras's text data sets.
MARKERS = ("[padding]", "[start]", "[unknown]")
START = 1
UNKNOWN = 2


@dataclass(frozen=True, eq=False)
class Corpus(LabelledRows):
    """Documents as indices into `words`, commonest first, and labels as indices into `label_names`.

    Rows that share a group stay on one side of a split.
    """

    content = "documents"
    row_ids: Sequence[str]
    documents: Sequence[Integers]
    labels: Integers
    label_names: Sequence[str]
    words: Sequence[str]
    groups: Sequence[str] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", np.asarray(self.labels))
        columns = {"documents": self.documents, "labels": self.labels, "groups": self.groups}
        for name, column in columns.items():
            if column is not None and len(column) != len(self):
                raise InputError(f"The corpus has {len(self)} row ids but {len(column)} {name}.")
        if len(set(self.row_ids)) < len(self):
            raise InputError("The corpus repeats a row id. Give each row its own.")
        if len(set(self.label_names)) < max(2, self.n_classes):
            raise InputError("A corpus needs at least two label names, all different.")
        if not np.isin(self.labels, range(self.n_classes)).all():
            raise InputError(f"Labels must be indices into the {self.n_classes} label names.")

    def text(self, row: int) -> str:
        return " ".join(self.words[index] for index in self.documents[row] if index != START)

    def save(self, path: Path) -> None:
        columns = {
            "row_id": list(self.row_ids),
            "document": pa.array(self.documents, pa.list_(pa.int32())),
            "label": self.labels,
        }
        if self.groups is not None:
            columns["group"] = list(self.groups)
        about = {"label_names": list(self.label_names), "words": list(self.words)}
        write_table(path, columns, about)

    @classmethod
    def load(cls, path: Path) -> Self:
        table, about = read_table(path)
        return cls(
            row_ids=table["row_id"].to_pylist(),
            documents=list(table["document"].to_numpy()),
            labels=table["label"].to_numpy(),
            label_names=about["label_names"],
            words=about["words"],
            groups=table["group"].to_pylist() if "group" in table.column_names else None,
        )


def encode(texts: Iterable[str], index_of: Mapping[str, int]) -> list[Integers]:
    """Return each text as the indices of its words."""
    return [
        np.array([START, *(index_of.get(word, UNKNOWN) for word in tokens(text))], np.int32)
        for text in texts
    ]


def from_texts(
    train: Mapping[str, Any], test: Mapping[str, Any], n_words: int
) -> tuple[Corpus, Corpus]:
    """Return both sets of rows as corpora, over the words that most training texts hold."""
    found = Counter(word for text in train["texts"] for word in dict.fromkeys(tokens(text)))
    words = [*MARKERS, *(word for word, _ in found.most_common(n_words - len(MARKERS)))]
    index_of = {word: index for index, word in enumerate(words)}

    def corpus(rows: Mapping[str, Any]) -> Corpus:
        documents = encode(rows["texts"], index_of)
        names = rows["label_names"]
        return Corpus(rows["row_ids"], documents, rows["labels"], names, words, rows["groups"])

    return corpus(train), corpus(test)
