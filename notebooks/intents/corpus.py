"""Labelled texts, and the identity that ties a model to them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from ledgerbook.arrays import Integers
from ledgerbook.errors import InputError, suggest
from ledgerbook.evaluation.holdout import hold_out
from ledgerbook.evaluation.rows import LabelledRows
from ledgerbook.files import json_digest
from ledgerbook.parquet import read_table, write_table

__all__ = ["Texts", "identify", "plain"]


def _fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def plain(text: str) -> str:
    """Return the text without capitals, spare white space or final punctuation."""
    return re.sub(r"(?<![\s.?!…,;:])[\s.?!…,;:]+$", "", _fold(text))


@dataclass(frozen=True, eq=False)
class Texts(LabelledRows):
    """Rows of one text and one label, which indexes `label_names`. No split parts a group."""

    content = "texts"
    row_ids: Sequence[str]
    texts: Sequence[str]
    labels: Integers
    label_names: Sequence[str]
    groups: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not len(self.row_ids) == len(self.texts) == len(self.labels) == len(set(self.row_ids)):
            raise InputError("Give each text one label, and an id of its own.")
        if self.n_classes < 2 or not np.isin(self.labels, range(self.n_classes)).all():
            raise InputError("Give at least two label names, and labels that index them.")
        for row_id, text in zip(self.row_ids, self.texts, strict=True):
            if not text.strip():
                raise InputError(f"The text of {row_id} is blank. Fill it in, or remove the row.")

    @classmethod
    def of(
        cls,
        prefix: str,
        texts: Sequence[str],
        labels: Sequence[str],
        label_names: Sequence[str] | None = None,
    ) -> Self:
        """Return rows numbered from 1.

        By default the names are the labels, sorted regardless of case.
        """
        names = list(label_names or sorted(set(labels), key=lambda name: (name.casefold(), name)))
        index = {name: number for number, name in enumerate(names)}
        if unknown := set(labels) - index.keys():
            label = min(unknown)
            raise InputError(
                f"The {prefix} rows have the label '{label}', which no training row has. "
                f"{suggest(label, names)}"
            )
        row_ids = [f"{prefix}-{row}" for row in range(1, len(texts) + 1)]
        return cls(row_ids, list(texts), np.array([index[label] for label in labels]), names)

    @property
    def digest(self) -> str:
        return json_digest([list(self.texts), self.labels.tolist()])

    def split(self, share: float, seed: int) -> tuple[Self, Self]:
        """Return training and validation rows, stratified by label."""
        kept, held = hold_out(self.labels, self.label_names, share, seed, self.groups)
        return self.take(kept), self.take(held)

    def found_in(self, other: "Texts") -> NDArray[np.bool_]:
        """Return which rows have their text in `other`, regardless of case and spacing."""
        known = set(map(_fold, other.texts))
        return np.array([_fold(text) in known for text in self.texts])

    def save(self, path: Path) -> None:
        columns = {"row_id": list(self.row_ids), "text": list(self.texts), "label": self.labels}
        columns |= {"group": list(self.groups)} if self.groups else {}
        write_table(path, columns, {"label_names": list(self.label_names)})

    @classmethod
    def load(cls, path: Path) -> Self:
        table, about = read_table(path)
        row_ids = table["row_id"].to_pylist()
        texts = table["text"].to_pylist()
        groups = table["group"].to_pylist() if "group" in table.column_names else None
        return cls(row_ids, texts, table["label"].to_numpy(), about["label_names"], groups)


class Identity(BaseModel):
    """The data's name and revision, and digests that give none of its rows away."""

    name: str
    revision: str
    labels: str
    train: str
    validation: str
    test_ids: str
    test: str


def identify(
    name: str, revision: str, train: Texts, validation: Texts, test: Texts
) -> dict[str, str]:
    """Return what every bundle must agree with, as JSON data."""
    return Identity(
        name=name,
        revision=revision,
        labels=json_digest(list(train.label_names)),
        train=train.digest,
        validation=validation.digest,
        test_ids=json_digest(list(test.row_ids)),
        test=test.digest,
    ).model_dump()
