"""A regression's estimates for some rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ledgerbook.arrays import Floats, Integers, array_digest
from ledgerbook.errors import InputError
from ledgerbook.evaluation import given
from ledgerbook.evaluation.answers import load_answers
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.files import json_digest
from ledgerbook.parquet import read_table, write_table

__all__ = ["Estimates"]


@dataclass(frozen=True, eq=False)
class Estimates:
    """The true and the predicted number for each row id, or a row of each for several outputs.

    It takes what `of` takes. `groups` marks rows that belong together.
    """

    split: str
    row_ids: Sequence[str]
    true: Floats
    predicted: Floats
    groups: Integers | None = None

    @classmethod
    def of(
        cls, true: Any, predicted: Any, *, split: str = "test", ids: Any = None, groups: Any = None
    ) -> Self:
        """Return the estimates of what scikit-learn's metrics would take.

        The arguments are as for `Predictions.of`. A metric is the mean over several outputs.

        >>> Estimates.of(frame["price"], model.predict(features))
        """
        rows = given.aligned({"true": true, "predicted": predicted, "ids": ids, "groups": groups})
        if ids is None:
            rows["ids"] = given.default_ids(rows["true"], rows["predicted"], len(true))
        return cls(split, rows["ids"], rows["true"], rows["predicted"], rows["groups"])

    def __post_init__(self) -> None:
        fields = {"true": self.true, "predicted": self.predicted}
        rows = given.aligned(fields | {"ids": self.row_ids, "groups": self.groups})
        if len(outputs := given.column_names(rows["true"]) or []) > 1:
            rows["predicted"] = given.columns_in_order(rows["predicted"], outputs, "the true ones")
        object.__setattr__(self, "row_ids", given.id_texts(rows["ids"]))
        object.__setattr__(self, "groups", given.group_numbers(rows["groups"], len(self)))
        for name in fields:
            object.__setattr__(self, name, self._numbers(name, rows[name]))
        if self.true.shape != self.predicted.shape:
            raise InputError(
                f"True values of shape {self.true.shape} do not fit predicted ones of shape "
                f"{self.predicted.shape}. Give the same outputs of both."
            )

    def _numbers(self, name: str, given_values: Any) -> Floats:
        array = given.as_array(given_values)
        try:
            values = array.astype(np.float64)
        except (TypeError, ValueError):
            raise InputError(
                f"Some {name} values are missing or are no numbers. For classes, use Predictions."
            ) from None
        if not len(self) or values.shape[:1] != (len(self),) or values.ndim > 2:
            raise InputError(
                f"{len(self)} row ids do not fit {name} values of shape {values.shape}. Give "
                "at least one row, and one number or one row of numbers for each."
            )
        values = values.reshape(len(self), -1)
        is_list = isinstance(given_values, list) and hasattr(given_values[0], "shape")
        if is_list and values.shape[1] > len(self):
            raise InputError(
                f"The {name} values are {len(self)} arrays of {values.shape[1]}. "
                f"{given.JOIN_BATCHES} If each is one row's outputs, stack them."
            )
        if len(unusable := np.flatnonzero(~np.isfinite(values).all(axis=1))):
            raise InputError(
                f"{len(unusable)} {name} values are not finite, the first in row "
                f"{self.row_ids[unusable[0]]}. Mend them, or leave those rows out."
            )
        return values.ravel() if values.shape[1] == 1 else values

    def by_output(self, values: Floats) -> Floats:
        """Return values that are shaped as `true` is, with a row for each output."""
        return values.reshape(len(values), -1).T

    def __len__(self) -> int:
        return len(self.row_ids)

    @property
    def errors(self) -> Floats:
        """Return predicted minus true."""
        return self.predicted - self.true

    @cached_property
    def digest(self) -> str:
        groups = [] if self.groups is None else [self.groups]
        numbers = array_digest(self.true, self.predicted, *groups)
        return json_digest([self.split, self.row_ids, numbers])

    def where(self, mask: NDArray[Any], split: str) -> Self:
        """Return the rows at which `mask` is true, as a split of that name."""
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
        columns: dict[str, Any] = {"row_id": self.row_ids}
        for name, values in {"true": self.true, "predicted": self.predicted}.items():
            several = {f"{name}{at}": column for at, column in enumerate(self.by_output(values))}
            columns |= several if values.ndim == 2 else {name: values}
        if self.groups is not None:
            columns["group"] = self.groups
        write_table(path, columns, {"split": self.split})

    @classmethod
    def load(cls, path: Path) -> Self:
        table, about = read_table(path)
        true, predicted = (
            np.column_stack([table[x] for x in table.column_names if x.startswith(name)])
            for name in ("true", "predicted")
        )
        groups = table["group"].to_numpy() if "group" in table.column_names else None
        return cls(about["split"], table["row_id"].to_pylist(), true, predicted, groups)


# What a metric scores.
Scored = Predictions | Estimates


def load_scored(path: Path) -> Scored:
    table, about = read_table(path)
    if "confidence" in table.column_names:
        return load_answers(path)
    return (Predictions if "label_names" in about else Estimates).load(path)


def true_values(scored: Scored) -> NDArray[Any]:
    return scored.true if isinstance(scored, Estimates) else scored.labels


def model_output(scored: Scored) -> NDArray[Any]:
    has_probabilities = isinstance(scored, Predictions) and not scored.is_hard
    return scored.probabilities if has_probabilities else scored.predicted  # type: ignore[union-attr]


def taken(scored: Scored, rows: Integers) -> Scored:
    """Return the rows at these positions.

    They are not checked again, which a bootstrap cannot afford.
    """
    part = object.__new__(type(scored))
    for name in scored.__dataclass_fields__:
        value = getattr(scored, name)
        if name == "row_ids":
            value = [value[row] for row in rows.tolist()]
        elif name != "label_names" and isinstance(value, np.ndarray):
            value = value[rows]
        object.__setattr__(part, name, value)
    return part
