"""What every kind of labelled data has in common."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from ledgerbook.arrays import Integers

__all__ = ["LabelledRows"]


class LabelledRows:
    """The base of a dataclass with these four fields, and with the one that `content` names.

    Attributes:
        row_ids: A name for each row.
        labels: For each row, an index into `label_names`.
        groups: Optional. Rows that share one stay on one side of a split.
    """

    content: ClassVar[str]
    row_ids: Sequence[str]
    labels: Integers
    label_names: Sequence[str]
    groups: Sequence[str] | None

    def __len__(self) -> int:
        return len(self.row_ids)

    @property
    def n_classes(self) -> int:
        return len(self.label_names)

    @property
    def support(self) -> Integers:
        """Return the number of rows in each class."""
        return np.bincount(self.labels, minlength=self.n_classes)

    def take(self, rows: Integers) -> Self:
        """Return the rows at these positions."""
        columns: dict[str, Any] = {"labels": self.labels[rows]}
        for name in ("row_ids", self.content, "groups"):
            if (column := getattr(self, name)) is not None:
                columns[name] = [column[row] for row in rows]
        return replace(self, **columns)  # type: ignore[type-var]
