"""A classifier's probabilities or answers for some labelled rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ledgerbook.arrays import Floats, Integers, array_digest
from ledgerbook.errors import InputError
from ledgerbook.evaluation import given, labelling
from ledgerbook.evaluation.confusion import Counts
from ledgerbook.files import json_digest
from ledgerbook.parquet import read_table, write_table
from ledgerbook.tracking.reach import ADDED_LATER

__all__ = ["Predictions"]


def _one_column(values: NDArray[Any]) -> NDArray[Any]:
    return values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values


def _model_output(predicted: Any) -> NDArray[Any]:
    output = given.as_array(predicted)
    if output.ndim == 3 and output.shape[2] == 2:  # As scikit-learn's forests give several labels.
        return output[:, :, 1].T
    return _one_column(output)


def _checked(probabilities: NDArray[Any], is_multilabel: bool) -> Floats:
    if probabilities.dtype.kind not in "biuf" or not np.isfinite(probabilities).all():
        raise InputError("Some probabilities are no finite numbers. Mend them, or drop those rows.")
    is_share = probabilities.min() >= 0 and probabilities.max() <= 1 + labelling.SUM_TOLERANCE
    if not (is_share and (is_multilabel or labelling.sums_to_one(probabilities))):
        raise InputError(
            "Each row of probabilities must be non-negative and sum to 1. If these are logits or "
            "margins, take their softmax, or the sigmoid of a single column."
        )
    totals = probabilities.sum(axis=1, keepdims=True, dtype=np.float64)
    # Single precision leaves sums further from 1 than scikit-learn accepts.
    if not is_multilabel and np.abs(totals - 1).max() > 1e-12:
        probabilities = probabilities / totals
    return probabilities.astype(np.float64)


@dataclass(frozen=True, eq=False)
class Predictions:
    """One row of `probabilities` for each row id, one column for each label name.

    It takes what `of` takes, and holds it in that form.

    Attributes:
        labels: The place of each row's class among the label names. With several labels a row,
            a matrix of zeros and ones.
        targets: The truth as a share of votes, where there is one.
        groups: Numbers the rows that belong together, such as the windows of one recording.
        is_hard: Whether only answers were given, each of which then has the probability 1.
        by_position: Whether the labels are places, though they could be read as classes' names.
    """

    split: str
    row_ids: Sequence[str]
    labels: Integers
    probabilities: Floats
    label_names: Sequence[Any]
    targets: Floats | None = None
    groups: Integers | None = None
    is_hard: bool = field(default=False, kw_only=True, metadata=ADDED_LATER)
    by_position: bool = field(default=False, kw_only=True, repr=False, metadata=ADDED_LATER)

    @classmethod
    def of(
        cls,
        true: Any,
        predicted: Any,
        *,
        classes: Any = None,
        split: str = "test",
        ids: Any = None,
        groups: Any = None,
    ) -> Self:
        """Return the predictions of what scikit-learn's metrics would take.

        Each argument may be a list, an array, a tensor or a pandas object. Those with an index are
        paired by it, and a frame's columns are taken by their names.

        Args:
            true: Labels as text, numbers or flags. With several labels a row, a matrix of zeros
                and ones, or each row's set of labels.
            predicted: Answers in the same form, a matrix of probabilities, or for two classes the
                probability of the second.
            classes: Those of the columns in order, such as a model's `classes_`. By default, the
                labels in sorted order.
            split: Names the rows in the ledger.
            ids: Name each row, so that models can be paired. By default, the index or the place.
            groups: Rows that share one are resampled together.

        >>> Predictions.of(y_test, model.predict_proba(x_test), classes=model.classes_)
        """
        rows = given.aligned({"true": true, "predicted": predicted, "ids": ids, "groups": groups})
        true, predicted = rows["true"], rows["predicted"]
        true = true.toarray() if hasattr(true, "toarray") else true
        if not len(true):
            raise InputError("Give at least one row.")
        if classes is None and labelling.has_label_sets(true):
            both = [*true, *(predicted if labelling.has_label_sets(predicted) else ())]
            labels = np.array([label for row in both for label in row], object)
            classes = labelling.distinct(labels, "labels")
        elif classes is None:
            labels = _one_column(given.as_array(true))
            classes = given.column_names(true) if labels.ndim == 2 else None
            classes = classes or labelling.classes_of(labels, predicted)
        if ids is None:
            rows["ids"] = given.default_ids(true, predicted, len(true))
        return cls(split, rows["ids"], true, predicted, classes, groups=rows["groups"])

    def __post_init__(self) -> None:
        names = labelling.plain_names(self.label_names)
        if len(set(names)) < len(names):
            raise InputError("Two classes have one name. Give each its own.")
        fields = {"true": self.labels, "predicted": self.probabilities, "ids": self.row_ids}
        rows = given.aligned(fields | {"targets": self.targets, "groups": self.groups})
        ids = rows["ids"]
        ids = ids if isinstance(ids, list | tuple) and _are_texts(ids) else given.id_texts(ids)
        true, predicted, targets = (
            _matrix(rows[x], names) for x in ("true", "predicted", "targets")
        )
        if targets is not None:
            targets = given.as_array(targets)
        true, predicted = _one_column(given.as_array(true)), _model_output(predicted)
        if not (len(ids) and len(ids) == len(true) == len(predicted)):
            raise InputError(
                f"{len(ids)} row ids do not fit {len(true)} labels and {len(predicted)} "
                "predictions. Give at least one row, and one of each for every row."
            )
        labels, shares = self._truth(true, predicted, names)
        name = (given.column_names(rows["predicted"]) or [getattr(rows["predicted"], "name", 0)])[0]
        probabilities, is_hard = self._output(predicted, true, labels, names, name)
        targets = shares if targets is None else targets
        if targets is not None and not (
            targets.shape == probabilities.shape and np.allclose(targets.sum(axis=1), 1)
        ):
            raise InputError("Targets must be shaped as the probabilities are, and sum to 1.")
        held: dict[str, Any] = {"row_ids": ids, "labels": labels, "probabilities": probabilities}
        held |= {"targets": targets, "groups": given.group_numbers(rows["groups"], len(ids))}
        held |= {"is_hard": self.is_hard or is_hard, "by_position": _could_be_misread(names)}
        is_plain = isinstance(self.label_names, list | tuple | str) and _are_texts(self.label_names)
        for attribute, value in (held if is_plain else held | {"label_names": names}).items():
            object.__setattr__(self, attribute, value)

    def _truth(
        self, true: NDArray[Any], predicted: NDArray[Any], names: Sequence[Any]
    ) -> tuple[Integers, Floats | None]:
        """Return the labels, and the shares of votes if the truth was given as those."""
        if true.ndim == 1:
            is_placed = self.by_position and true.dtype.kind in "iu"
            if is_placed and true.min() >= 0 and true.max() < len(names):
                return true.astype(np.int64), None
            return labelling.positions(true, names, "labels"), None
        if true.shape[1:] != (len(names),):
            raise InputError(f"{len(names)} classes do not fit labels of shape {true.shape}.")
        is_indicator = labelling.is_indicator(true)
        has_one_answer = predicted.ndim == 1 or labelling.sums_to_one(predicted)
        if labelling.sums_to_one(true) and (has_one_answer or not is_indicator):
            shares = true / true.sum(axis=1, keepdims=True, dtype=np.float64)
            return true.argmax(axis=1), None if is_indicator else shares
        if not is_indicator:
            raise InputError(
                "A matrix of labels must hold zeros and ones, or shares that sum to 1. Score "
                "several outputs that each have many classes one by one."
            )
        return true.astype(np.int64), None

    def _output(
        self,
        predicted: NDArray[Any],
        true: NDArray[Any],
        labels: Integers,
        names: Sequence[Any],
        column: object,
    ) -> tuple[Floats, bool]:
        """Return the matrix of probabilities, and whether it only stands for answers."""
        if predicted.ndim == 1 and labels.ndim == 1:
            if labelling.are_answers(predicted, true if true.ndim == 1 else labels, names):
                answers = labelling.positions(predicted, names, "answers")
                return (answers[:, None] == np.arange(len(names))).astype(np.float64), True
            predicted = labelling.two_columns(predicted, names, column)
        if predicted.shape[1:] != (len(names),):
            raise InputError(
                f"{len(names)} label names do not fit probabilities of shape {predicted.shape}. "
                "Give a column for each class, as classes=model.classes_ names them."
            )
        is_hard = labels.ndim == 2 and predicted.dtype.kind in "biu"
        return _checked(predicted, labels.ndim == 2), is_hard

    def __len__(self) -> int:
        return len(self.row_ids)

    @property
    def n_classes(self) -> int:
        return len(self.label_names)

    @property
    def is_multilabel(self) -> bool:
        return self.labels.ndim == 2

    @property
    def predicted(self) -> Integers:
        """Return each row's likeliest class.

        With several labels, each one whose probability is over ½.
        """
        if self.is_multilabel:
            return (self.probabilities > 0.5).astype(np.int64)
        return np.asarray(self.probabilities.argmax(axis=1))

    @property
    def confidence(self) -> Floats:
        if self.is_hard or self.is_multilabel:
            raise InputError("A confidence needs probabilities, and one label a row.")
        return np.asarray(self.probabilities.max(axis=1))

    @property
    def right(self) -> NDArray[np.bool_]:
        return np.asarray((self.predicted == self.labels).reshape(len(self), -1).all(axis=1))

    @property
    def counts(self) -> Counts:
        if self.is_multilabel:
            parts = self.labels * self.predicted, self.labels, self.predicted
            return Counts(*(part.sum(axis=0) for part in parts))
        return Counts.of(self.labels, self.predicted, self.n_classes)

    def has_class(self, label: int) -> NDArray[np.bool_]:
        """Return whether each row has the class at that place."""
        place = label % self.n_classes
        return np.asarray(
            self.labels[:, place] == 1 if self.is_multilabel else self.labels == place
        )

    @cached_property
    def digest(self) -> str:
        optional = [array for array in (self.targets, self.groups) if array is not None]
        numbers = array_digest(self.labels, self.probabilities, *optional)
        described = [self.split, list(self.row_ids), list(self.label_names), numbers]
        return json_digest([*described, "answers"] if self.is_hard else described)

    def where(self, mask: NDArray[Any], split: str) -> Self:
        """Return the rows at which `mask` is true, as a split of that name."""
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
        def by_class(letter: str, matrix: NDArray[Any]) -> dict[str, Any]:
            return {f"{letter}{index}": column for index, column in enumerate(matrix.T)}

        columns: dict[str, Any] = {"row_id": list(self.row_ids)}
        columns |= by_class("y", self.labels) if self.is_multilabel else {"label": self.labels}
        if self.is_hard and not self.is_multilabel:
            columns["answer"] = self.predicted
        else:
            columns |= by_class("p", self.probabilities)
        if self.targets is not None:
            columns |= by_class("t", self.targets)
        if self.groups is not None:
            columns["group"] = self.groups
        about = {"split": self.split, "label_names": list(self.label_names)}
        write_table(path, columns, about | ({"is_hard": True} if self.is_hard else {}))

    @classmethod
    def load(cls, path: Path) -> Self:
        table, about = read_table(path)
        names, columns = about["label_names"], table.column_names
        if "confidence" in columns:
            raise InputError(
                f"{path} holds only each row's answer and confidence, which pandas can read. To "
                "hand on all probabilities, write them with Predictions.save."
            )

        def matrix(letter: str) -> Any:
            return np.column_stack([table[f"{letter}{index}"] for index in range(len(names))])

        return cls(
            about["split"],
            table["row_id"].to_pylist(),
            table["label"].to_numpy() if "label" in columns else matrix("y"),
            np.eye(len(names))[table["answer"].to_numpy()] if "answer" in columns else matrix("p"),
            names,
            matrix("t") if "t0" in columns else None,
            table["group"].to_numpy() if "group" in columns else None,
            is_hard=about.get("is_hard", False),
            by_position=True,
        )


def _are_texts(values: Sequence[Any]) -> bool:
    return not values or type(values[0]) is str


def _could_be_misread(names: Sequence[Any]) -> bool:
    texts = list(map(given.name_text, names))
    return any(text.lstrip("-").isdigit() and text != str(at) for at, text in enumerate(texts))


def _matrix(values: Any, names: Sequence[Any]) -> Any:
    """Return values that have a column or a label for each class in the order of the classes."""
    if labelling.has_label_sets(values):
        return labelling.as_indicators(values, names)
    is_wide = len(given.column_names(values) or ()) > 1
    return given.columns_in_order(values, names, "the classes") if is_wide else values
