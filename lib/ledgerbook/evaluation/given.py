"""Turns lists, tensors and pandas objects into arrays whose rows and columns belong together."""

import re
import sys
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ledgerbook.errors import InputError, first_few
from ledgerbook.files import json_digest

_BY_POSITION = "To pair them by position, give arrays, as .to_numpy() makes."
JOIN_BATCHES = "If they are batches, join them first, as np.concatenate and torch.cat do."
# A word, a number or a sign.
_PIECE = re.compile(r"[^\W\d_]+|\d+(?:\.\d+)?|.")


def as_array(values: Any) -> NDArray[Any]:
    """Return the values, which may be tensors on any device, or a sparse matrix."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        # NumPy has no bfloat16.
        return np.asarray((values.double() if values.is_floating_point() else values).numpy())
    if hasattr(values, "toarray"):
        return np.asarray(values.toarray())
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        values = list(map(as_array, values))
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"The rows differ in length. {JOIN_BATCHES}") from None
    if array.dtype.kind == "V":  # So NumPy knows the half precision of JAX and TensorFlow.
        return array.astype(np.float64)
    if array.dtype.kind == "O" and array.size:
        if isinstance(first := array.flat[0], Mapping):
            raise InputError("Each row is a dict. Give pd.DataFrame(rows), with a column a class.")
        if isinstance(first, list | tuple | np.ndarray | int | float | np.number | np.bool_):
            plain = as_array(array.tolist()) if np.ndim(first) else np.array(array.tolist())
            return plain if plain.dtype.kind in "biuf" else array
    return array


def _is_pandas(values: Any, *kinds: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, tuple(getattr(pandas, x) for x in kinds))


def _only_counts(index: Any) -> bool:
    """Return whether it is 0, 1, 2 and so on, as pandas numbers what was given no names."""
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def column_names(values: Any) -> list[Any] | None:
    is_named = _is_pandas(values, "DataFrame") and not _only_counts(values.columns)
    return values.columns.tolist() if is_named else None


def row_names(values: Any) -> Any:
    """Return the index of a Series or a data frame, and None for anything else."""
    return values.index if _is_pandas(values, "Series", "DataFrame") else None


def _in_order_of(index: Any, leader: str, values: Any, name: str) -> Any:
    own = values.index
    if own.equals(index):
        return values
    is_permuted = len(own) == len(index) and own.isin(index).all() and index.isin(own).all()
    if is_permuted and _only_counts(own):
        raise InputError(
            f"The index of {name} only counts its rows, and that of {leader} has the same numbers "
            f"in another order, so it is not clear which rows belong together. {_BY_POSITION} To "
            f"pair them by index, use .loc[] to put {name} in the order of {leader}."
        )
    is_of_all_rows = name in ("ids", "groups") and not _only_counts(index) and index.isin(own).all()
    if own.is_unique and (is_of_all_rows or (is_permuted and index.is_unique)):
        return values.loc[index]
    if not is_permuted and len(own) == len(index) and (_only_counts(own) or _only_counts(index)):
        return values
    strays = own.symmetric_difference(index, sort=False)
    fault = f"only one has {first_few(strays)}" if len(strays) else "a name is repeated"
    raise InputError(f"{leader} and {name} cannot be paired by index, as {fault}. {_BY_POSITION}")


def _by_given_ids(columns: Mapping[str, Any], index: Any, leader: str) -> Any:
    """Return the order that plain `ids` ask for, if they are the names of the index."""
    ids = columns.get("ids")
    if ids is None or row_names(ids) is not None or _only_counts(index) or len(ids) != len(index):
        return index
    given = sys.modules["pandas"].Index(list(ids))
    if _only_counts(given) or given.equals(index) or not given.isin(index).all():
        return index
    others = [x for name, x in columns.items() if name != "ids" and x is not None]
    if any(row_names(values) is None for values in others):
        raise InputError(
            f"The ids are those of {leader} in another order, and it is not clear which order the "
            f"arrays beside them have. Give the index of {leader} as the ids."
        )
    return given


def aligned(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Return the columns, those with an index in the order of the first that has one."""
    named = {name: values for name, values in columns.items() if row_names(values) is not None}
    if not named:
        return dict(columns)
    leader = next(iter(named))
    index = _by_given_ids(columns, named[leader].index, leader)
    return {**columns, **{k: _in_order_of(index, leader, x, k) for k, x in named.items()}}


def default_ids(true: Any, predicted: Any, n_rows: int) -> Any:
    indexes = (index for index in map(row_names, (true, predicted)) if index is not None)
    return next((x for x in indexes if x.is_unique and not _only_counts(x)), range(n_rows))


def id_texts(ids: Any) -> list[str]:
    return list(map(str, as_array(ids).tolist() if hasattr(ids, "detach") else ids))


def _n_shared(lists: Sequence[Sequence[str]]) -> int:
    """Return the number of items with which all the lists begin."""
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False))))


def bare_names(columns: Sequence[Any]) -> list[str]:
    """Return the columns' names without what all begin or end with, as "p_" or "_prob"."""
    pieces = [_PIECE.findall(name_text(name)) for name in columns]
    first = _n_shared(pieces)
    last = _n_shared([each[first:][::-1] for each in pieces])
    names = ("".join(each[first : len(each) - last]) for each in pieces)
    return [re.sub(r"^(-?\d+)\.0$", r"\1", name_text(name)) for name in names]


def columns_in_order(frame: Any, names: Sequence[Any], whose: str) -> Any:
    """Return a data frame's values in the order of the names, if its columns bear any."""
    if (own := column_names(frame)) is None:
        return frame
    for spelling in (lambda x: list(map(name_text, x)), bare_names):
        ours, wanted = spelling(own), spelling(names)
        if sorted(ours) == sorted(wanted) and len(set(ours)) == len(ours):
            return frame.iloc[:, [ours.index(name) for name in wanted]]
    raise InputError(
        f"The columns are named {first_few(own, 6)}, and {whose} are {first_few(names, 6)}. "
        "Name the columns after those, or put them in that order and give an array."
    )


def name_text(name: Any) -> str:
    """Return one text for a name that is written as 1, 1.0, True or "1"."""
    name = name.item() if hasattr(name, "item") else name
    is_whole = isinstance(name, int) or (isinstance(name, float) and name.is_integer())
    return str(int(name)) if is_whole else {"True": "1", "False": "0"}.get(str(name), str(name))


def group_numbers(groups: Any, n_rows: int) -> Any:
    """Return the groups as an array. Names become numbers, unless they are in an array of text."""
    if groups is None:
        return None
    array = as_array(groups) if hasattr(groups, "detach") else np.asarray(groups)
    if array.shape != (n_rows,):
        raise InputError(f"{n_rows} row ids do not fit groups of shape {array.shape}.")
    if array.dtype.kind == "O" or (array.dtype.kind == "U" and array is not groups):
        # Unlike a rank, this number does not depend on which other rows there are.
        names, at = np.unique(array.astype(str), return_inverse=True)
        return np.array([int(json_digest(str(name))[:15], 16) for name in names])[at]
    return array
