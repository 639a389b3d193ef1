"""A regression's estimates for some rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ledgerbook.arrays import Floats, Integers, array_digest
from ledgerbook.evaluation.answers import load_answers
from ledgerbook.evaluation.predictions import Predictions, group_numbers
from ledgerbook.files import json_digest
from ledgerbook.parquet import read_table, write_table

__all__ = ["Estimates"]


@dataclass(frozen=True, eq=False)
class Estimates:
    """One true and one predicted number for each row id. `groups` marks rows that belong together.

    >>> Estimates("test", frame.index, frame["price"], model.predict(features))
    """

    split: str
    row_ids: Sequence[str]
    true: Floats
    predicted: Floats
    groups: Integers | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "row_ids", list(map(str, self.row_ids)))
        object.__setattr__(self, "groups", group_numbers(self.groups, len(self)))
        for name in ("true", "predicted"):
            values = np.array(getattr(self, name), np.float64)
            if not len(self) or values.shape not in ((len(self),), (len(self), 1)):
                raise ValueError(
                    f"{len(self)} row ids do not fit {name} values of shape {values.shape}. Give "
                    "at least one row, and one number for each."
                )
            if len(unusable := np.flatnonzero(~np.isfinite(values))):
                raise ValueError(
                    f"{len(unusable)} {name} values are not finite, the first in row "
                    f"{self.row_ids[unusable[0]]}. Mend them, or leave those rows out."
                )
            object.__setattr__(self, name, values.ravel())

    def __len__(self) -> int:
        return len(self.row_ids)

    @property
    def errors(self) -> Floats:
        """Predicted minus true."""
        return self.predicted - self.true

    @cached_property
    def digest(self) -> str:
        groups = [] if self.groups is None else [self.groups]
        numbers = array_digest(self.true, self.predicted, *groups)
        return json_digest([self.split, self.row_ids, numbers])

    def where(self, mask: NDArray[Any], split: str) -> Self:
        """The rows at which `mask` is true, as a split of that name."""
        rows = np.flatnonzero(mask).tolist()
        return replace(
            self,
            split=split,
            row_ids=[self.row_ids[row] for row in rows],
            true=self.true[rows],
            predicted=self.predicted[rows],
            groups=None if self.groups is None else self.groups[rows],
        )

    def save(self, path: Path) -> None:
        columns = {"row_id": self.row_ids, "true": self.true, "predicted": self.predicted}
        if self.groups is not None:
            columns["group"] = self.groups
        write_table(path, columns, {"split": self.split})

    @classmethod
    def load(cls, path: Path) -> Self:
        table, about = read_table(path)
        true, predicted = (table[name].to_numpy() for name in ("true", "predicted"))
        groups = table["group"].to_numpy() if "group" in table.column_names else None
        return cls(about["split"], table["row_id"].to_pylist(), true, predicted, groups)


# What a metric scores.
Scored = Predictions | Estimates


def load_scored(path: Path) -> Scored:
    table, about = read_table(path)
    if "answer" in table.column_names:
        return load_answers(path)
    return (Predictions if "label_names" in about else Estimates).load(path)


def true_values(scored: Scored) -> NDArray[Any]:
    return scored.true if isinstance(scored, Estimates) else scored.labels


def model_output(scored: Scored) -> Floats:
    return scored.predicted if isinstance(scored, Estimates) else scored.probabilities


def taken(scored: Scored, rows: Integers) -> Scored:
    """The rows at these positions. They are not checked again, which a bootstrap cannot afford."""
    part = object.__new__(type(scored))
    for name in scored.__dataclass_fields__:
        value = getattr(scored, name)
        if name == "row_ids":
            value = [value[row] for row in rows.tolist()]
        elif name != "label_names" and isinstance(value, np.ndarray):
            value = value[rows]
        object.__setattr__(part, name, value)
    return part
