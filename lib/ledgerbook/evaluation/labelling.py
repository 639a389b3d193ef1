"""Works out which class each label, answer and column of probabilities stands for."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ledgerbook.arrays import Floats, Integers
from ledgerbook.errors import InputError, first_few, suggest
from ledgerbook.evaluation.given import as_array, bare_names, column_names, name_text

# Rounding to bfloat16 moves each probability by up to 0.4%.
SUM_TOLERANCE = 0.01
_GIVE_CLASSES = "Give them in the order of the columns, as in classes=model.classes_."


class Position(int):
    """A class's place among the classes, which is never taken for a class's name."""


def plain_names(classes: Any) -> list[Any]:
    """Return the names as Python's own texts, numbers or flags."""
    given = as_array(classes) if hasattr(classes, "detach") else classes
    names = [name.item() if hasattr(name, "item") else name for name in given]
    return [name if isinstance(name, str | int | float) else str(name) for name in names]


def distinct(values: NDArray[Any], what: str) -> list[Any]:
    """Return the values that occur, in order."""
    found = set(values.ravel().tolist()) if values.dtype.kind == "O" else np.unique(values).tolist()
    if any(x is None or str(type(x)).endswith("NAType'>") or x != x for x in found):
        raise InputError(f"Some of the {what} are missing. Mend them, or leave those rows out.")
    return sorted(plain_names(found), key=lambda name: (isinstance(name, str), name))


def _are_places(values: Sequence[Any], n_classes: int) -> bool:
    return all(not isinstance(x, str) and x == int(x) and 0 <= x < n_classes for x in values)


def positions(values: NDArray[Any], names: Sequence[Any], what: str) -> Integers:
    """Return the place of each value's class. Numbers that name no class are places themselves."""
    found = distinct(values, what)
    places = {name_text(name): place for place, name in enumerate(names)}
    by_name = [places.get(name_text(value)) for value in found]
    are_places = _are_places(found, len(names))
    if are_places and isinstance(names[0], str):
        if None not in by_name and by_name != found and 0 not in found:
            raise InputError(
                f"The {what} {first_few(found, 6)} could be the classes of those names, or places "
                f"among {first_few(map(repr, names), 6)}. Give both as numbers, or both as text."
            )
        return values.astype(np.int64)
    if None in by_name and are_places and 0 in found and "0" not in places:
        return values.astype(np.int64)
    if None in by_name:
        stray = found[by_name.index(None)]
        hint = suggest(str(stray), map(str, names))
        raise InputError(f"The {what} include {stray!r}, which is no class. {hint}")
    if values.dtype.kind == "O":
        lookup = dict(zip(found, by_name, strict=True))
        return np.array([lookup.get(x, lookup.get(str(x))) for x in values.tolist()], np.int64)
    return np.array(by_name, np.int64)[np.searchsorted(found, values)]


def position_of(label: Any, names: Sequence[Any]) -> Position:
    """Return the place of the class that `label=` names. Among texts, a number is a place."""
    label = label.item() if hasattr(label, "item") else label
    if isinstance(label, Position):
        return label
    if isinstance(names[0], str) and type(label) is int and -len(names) <= label < len(names):
        return Position(label)
    texts = list(map(name_text, names))
    if name_text(label) not in texts:
        raise InputError(f"There is no class {label!r}. {suggest(str(label), map(str, names))}")
    return Position(texts.index(name_text(label)))


def is_indicator(values: NDArray[Any]) -> bool:
    return values.dtype.kind in "biuf" and bool(((values == 0) | (values == 1)).all())


def sums_to_one(rows: NDArray[Any]) -> bool:
    is_matrix = rows.ndim == 2 and rows.dtype.kind in "biuf"
    return is_matrix and np.allclose(rows.sum(axis=1, dtype=np.float64), 1, atol=SUM_TOLERANCE)


def are_answers(predicted: NDArray[Any], true: NDArray[Any], names: Sequence[Any] | None) -> bool:
    """Return whether one column holds classes, and not probabilities.

    Decimal zeros and ones, as a tree gives, are probabilities unless the classes are such too.
    """
    if predicted.dtype.kind != "f":
        return True
    said = set(np.unique(predicted).tolist())
    known = {*distinct(true, "labels"), *(names or ())}
    if said <= {0, 1}:
        return true.dtype.kind == "f" or (said <= known and not known <= {0, 1}) or len(known) > 2
    return said <= known or all(x.is_integer() for x in said)


def _classes_of_columns(found: list[Any], columns: list[Any]) -> list[Any]:
    """Return the classes that the columns are named after, given those `found` among the labels."""
    own = {name_text(name): name for name in found}
    for texts in (list(map(name_text, columns)), bare_names(columns)):
        if own.keys() == set(texts):
            return found
        if own.keys() < set(texts):
            is_text = isinstance(found[0], str) or not all(x.lstrip("-").isdigit() for x in texts)
            return sorted(texts) if is_text else sorted(map(int, texts))
    # An encoder numbers the classes in sorted order, so only then do both readings agree.
    if _are_places(found, len(columns)) and columns == sorted(map(str, columns)):
        return columns
    raise InputError(
        f"The columns are named {first_few(columns, 6)}, and the labels are {first_few(found, 6)}. "
        "Name the columns after the labels. If the labels are places, list the columns in that "
        "order with classes=."
    )


def classes_of(true: NDArray[Any], predicted: Any) -> list[Any]:
    """Return the classes where none are given: from the columns' names, or from the values."""
    said, columns = as_array(predicted), column_names(predicted)
    if true.ndim == 2:
        return plain_names(columns or range(true.shape[1]))
    found = distinct(true, "labels")
    if said.ndim == 2 and said.shape[1] > 1:
        if columns:
            return _classes_of_columns(found, plain_names(columns))
        if len(found) == said.shape[1]:
            return found
        if _are_places(found, said.shape[1]) and 0 in found:
            return list(range(said.shape[1]))
        raise InputError(
            f"The labels have {len(found)} classes and the probabilities {said.shape[1]} columns, "
            f"so the columns' classes are not known. {_GIVE_CLASSES}"
        )
    if are_answers(said.ravel(), true, None):
        answers = distinct(said, "answers")
        if isinstance(found[0], str) != isinstance(answers[0], str):
            raise InputError(
                f"The labels are such as {found[0]!r}, and the answers such as {answers[0]!r}. "
                "Give both alike, or name the classes in order with classes=."
            )
        # A class that only the answers have comes last, so that two models number the rest alike.
        found += [name for name in answers if name not in found]
        found = sorted(found) if len(found) == 2 else found
    if len(found) == 1 and found[0] in (0, 1):
        return [type(found[0])(0), type(found[0])(1)]
    return found


def _is_of_first_class(column: object, names: Sequence[Any]) -> bool:
    """Return whether the column's name says so, as "fraud" and "p_fraud" do, and
    "fold_0" does not.
    """
    if not isinstance(column, str):
        return False
    if not isinstance(names[0], str) or names[0].lstrip("-").isdigit():
        either = "|".join(map(re.escape, (str(names[0]), name_text(names[0]))))
        return bool(re.fullmatch(rf"(?i)((p|prob[a-z]*|class)[_ (]?)?({either})\)?", column))
    named = [x for x in names if re.search(rf"(?<![^\W_]){re.escape(x)}(?![^\W_])", column)]
    return bool(named) and max(named, key=len) == names[0]


def two_columns(column: Floats, names: Sequence[Any], named: object) -> Floats:
    """Return the probabilities of both classes. The column is the second's, unless `named` not."""
    if len(names) != 2:
        raise InputError(
            f"One column of probabilities suits two classes, and these are {first_few(names, 6)}. "
            "Give a column for each class, or each row's answer; or name both with classes=."
        )
    column = column.astype(np.float64)
    both = np.column_stack([1 - column, column])
    return both[:, ::-1] if _is_of_first_class(named, names) else both


def has_label_sets(values: Any) -> bool:
    """Return whether each row has a collection of its labels' names."""
    rows = values.tolist() if hasattr(values, "tolist") and values.dtype == object else values
    if not (isinstance(rows, list | tuple) and rows and isinstance(rows[0], list | tuple | set)):
        return False
    has_text = any(isinstance(label, str) for row in rows for label in row)
    lengths = set(map(len, rows))
    return isinstance(rows[0], set) or len(lengths) > 1 or (has_text and lengths != {1})


def as_indicators(rows: Any, names: Sequence[Any]) -> Integers:
    matrix = np.zeros((len(rows), len(names)), np.int64)
    at = [number for number, row in enumerate(rows) for _ in row]
    if at:
        labels = np.array([label for row in rows for label in row], object)
        matrix[at, positions(labels, names, "labels")] = 1
    return matrix
