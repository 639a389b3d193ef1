"""A model's class probabilities for some labelled rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ledgerbook.arrays import Floats, Integers, array_digest
from ledgerbook.errors import InputError
from ledgerbook.evaluation.confusion import Counts
from ledgerbook.files import json_digest
from ledgerbook.parquet import read_table, write_table

__all__ = ["Predictions"]


def group_numbers(groups: Any, n_rows: int) -> Any:
    """As an array. Names become numbers, unless they are in an array of text."""
    if groups is None:
        return None
    array = np.asarray(groups)
    if array.shape != (n_rows,):
        raise ValueError(f"{n_rows} row ids do not fit groups of shape {array.shape}.")
    if array.dtype.kind == "O" or (array.dtype.kind == "U" and array is not groups):
        # Unlike a rank, this number does not depend on which other rows there are.
        names, at = np.unique(array.astype(str), return_inverse=True)
        return np.array([int(json_digest(str(name))[:15], 16) for name in names])[at]
    return array


@dataclass(frozen=True, eq=False)
class Predictions:
    """One row of `probabilities` for each row id, one column for each label name.

    Where the truth is a share of votes, `targets` holds it. `groups` numbers rows that belong
    together, such as the windows of one recording.
    """

    split: str
    row_ids: Sequence[str]
    labels: Integers
    probabilities: Floats
    label_names: Sequence[str]
    targets: Floats | None = None
    groups: Integers | None = None

    def __post_init__(self) -> None:
        probabilities = np.asarray(self.probabilities)
        labels = np.asarray(self.labels)
        if probabilities.shape != (len(self), self.n_classes) or labels.shape != (len(self),):
            raise ValueError(
                f"{len(self)} row ids and {self.n_classes} label names do not fit "
                f"{len(labels)} labels and probabilities of shape {probabilities.shape}."
            )
        if not len(self) or not np.isin(labels, range(self.n_classes)).all():
            raise ValueError("Give at least one row, and labels that index the label names.")
        totals = probabilities.sum(axis=1, keepdims=True, dtype=np.float64)
        if not ((probabilities >= 0).all() and np.allclose(totals, 1, atol=1e-3)):
            raise ValueError("Each row of probabilities must be non-negative and sum to 1.")
        if self.targets is not None and not (
            self.targets.shape == probabilities.shape and np.allclose(self.targets.sum(axis=1), 1)
        ):
            raise ValueError("Targets must be shaped as the probabilities are, and sum to 1.")
        # Single precision leaves sums further from 1 than scikit-learn accepts.
        if np.abs(totals - 1).max() > 1e-12:
            probabilities = probabilities / totals
        object.__setattr__(self, "probabilities", probabilities.astype(np.float64))
        object.__setattr__(self, "labels", labels.astype(np.int64))
        object.__setattr__(self, "groups", group_numbers(self.groups, len(self)))
        if not isinstance(self.row_ids, list | tuple):  # A range, an array or a frame's index.
            object.__setattr__(self, "row_ids", list(map(str, self.row_ids)))

    def __len__(self) -> int:
        return len(self.row_ids)

    @property
    def n_classes(self) -> int:
        return len(self.label_names)

    @property
    def predicted(self) -> Integers:
        return np.asarray(self.probabilities.argmax(axis=1))

    @property
    def confidence(self) -> Floats:
        return np.asarray(self.probabilities.max(axis=1))

    @property
    def right(self) -> NDArray[np.bool_]:
        return np.asarray(self.predicted == self.labels)

    @property
    def counts(self) -> Counts:
        return Counts.of(self.labels, self.predicted, self.n_classes)

    @cached_property
    def digest(self) -> str:
        optional = [array for array in (self.targets, self.groups) if array is not None]
        numbers = array_digest(self.labels, self.probabilities, *optional)
        return json_digest([self.split, list(self.row_ids), list(self.label_names), numbers])

    def where(self, mask: NDArray[Any], split: str) -> Self:
        """The rows at which `mask` is true, as a split of that name."""
        rows = np.flatnonzero(mask).tolist()
        return replace(
            self,
            split=split,
            row_ids=[self.row_ids[row] for row in rows],
            labels=self.labels[rows],
            probabilities=self.probabilities[rows],
            targets=None if self.targets is None else self.targets[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    def save(self, path: Path) -> None:
        columns: dict[str, Any] = {
            f"p{index}": column for index, column in enumerate(self.probabilities.T)
        }
        if self.targets is not None:
            columns |= {f"t{index}": column for index, column in enumerate(self.targets.T)}
        if self.groups is not None:
            columns["group"] = self.groups
        about = {"split": self.split, "label_names": list(self.label_names)}
        write_table(path, {"row_id": list(self.row_ids), "label": self.labels, **columns}, about)

    @classmethod
    def load(cls, path: Path) -> Self:
        table, about = read_table(path)
        names = about["label_names"]
        if "answer" in table.column_names:
            raise InputError(
                f"{path} holds only each row's answer and confidence, which pandas can read. To "
                "hand on all probabilities, write them with Predictions.save."
            )

        def matrix(letter: str) -> Floats:
            return np.column_stack([table[f"{letter}{index}"] for index in range(len(names))])

        row_ids = table["row_id"].to_pylist()
        labels = table["label"].to_numpy()
        targets = matrix("t") if "t0" in table.column_names else None
        groups = table["group"].to_numpy() if "group" in table.column_names else None
        return cls(about["split"], row_ids, labels, matrix("p"), names, targets, groups)
