"""The entries of the value ledger, and how numbers are printed."""

import math
import re
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, Literal

from pydantic import BaseModel, Field, SerializerFunctionWrapHandler, model_serializer

Status = Literal["generated", "reduced", "partial", "stale", "quoted"]
Value = bool | int | float | str
KEY = re.compile(r"[a-z][a-z0-9_]*(\.[a-z0-9_]+)+")


def _without_unset(fields: dict[str, Any], *flags: str) -> dict[str, Any]:
    """Leave out those flags that are false, so that an entry which needs none keeps its bytes."""
    return {name: value for name, value in fields.items() if value or name not in flags}


class Metric(BaseModel):
    name: str
    arguments: dict[str, Any]


class Evidence(BaseModel):
    """A file in the step's folder that holds exactly the rows that were scored."""

    file: str
    sha256: str


class Draws(BaseModel):
    """How a bootstrap drew its resamples. The file of `clusters` has the cluster of each row.

    Clusters that `are_alike` hold interchangeable rows, which were drawn singly. An interval
    `with_seeds` covers the variation between its sets of predictions too.
    """

    n_resamples: int
    seed: int
    stratified: bool = False
    clusters: Evidence | None = None
    are_alike: bool = False
    with_seeds: bool = False

    @model_serializer(mode="wrap")
    def _without_unused_flags(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return _without_unset(serialise(self), "are_alike", "with_seeds")


class Bounds(BaseModel):
    """A t interval over splits was corrected for their `overlap`."""

    low: float
    high: float
    text: str
    method: str
    draws: Draws | None = None
    overlap: float | None = None

    @model_serializer(mode="wrap")
    def _without_what_is_absent(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in serialise(self).items() if value is not None}


class Score(BaseModel):
    """The metric's mean over `ours`, less that over `minus`; or its standard deviation."""

    metric: Metric
    ours: list[Evidence]
    minus: list[Evidence]
    is_deviation: bool = False


class TableCell(BaseModel):
    """A number or an interval that a table shows, and the score that it belongs to."""

    shown: float | Bounds
    score: Score


class Companion(BaseModel):
    """Another entry, which must stand wherever this one does."""

    key: str
    text: str
    description: str


class Entry(BaseModel):
    """A score is the `metric` of its `predictions`, or its mean over the `averaged` ones.

    Its mean over those in `minus` is taken off. One that `is_deviation` is the standard deviation
    instead of the mean. A published figure has a `source` to cite. An entry that no code recorded
    has the `cell` in which it arose: it is a score of scikit-learn's, or a quoted `variable`.
    """

    value: Value
    text: str
    description: str
    step: str
    split: str | None = None
    n: int | None = None
    interval: Bounds | None = None
    metric: Metric | None = None
    predictions: Evidence | None = None
    averaged: list[Evidence] | None = None
    minus: list[Evidence] | None = None
    is_deviation: bool = False
    source: str | None = None
    companion: Companion | None = None
    cell: str | None = None
    variable: str | None = None
    status: list[Status] = Field(default_factory=list)

    @model_serializer(mode="wrap")
    def _without_unused_flags(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return _without_unset(serialise(self), "is_deviation", "cell", "variable")

    @property
    def score(self) -> Score | None:
        ours = self.averaged or ([self.predictions] if self.predictions else [])
        if not (self.metric and ours):
            return None
        return Score(
            metric=self.metric, ours=ours, minus=self.minus or [], is_deviation=self.is_deviation
        )

    @property
    def basis(self) -> str:
        """Return whether `check` computes the value again, or only traces it to its cell."""
        return "recomputed" if self.metric else "quoted" if self.source else "recorded only"

    @property
    def evidence(self) -> list[Evidence]:
        return list(filter(None, [self.predictions, *(self.averaged or ()), *(self.minus or ())]))


def plain_value(value: Any, key: str) -> Value:
    """Return the value as one of Python's own types, or an error if the ledger cannot hold it."""
    if getattr(value, "ndim", None) == 0:
        value = value.item()
    if not isinstance(value, bool | int | float | str):
        raise TypeError(f"{key} is a {type(value).__name__}. Record one number, flag or text.")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{key} is {value}. Record a finite number, or say why there is none.")
    if isinstance(value, str) and not value.strip():
        raise ValueError(f"{key} is blank text, which a reader could not see. Record a word.")
    return value


def without_literal_marks(text: str) -> str:
    return re.sub(r"\[([^\[\]]*)\]\{\.literal\}", r"\1", text)


def visibly(text: str, value: object) -> str:
    """Return the text of a value, with more digits if it reads as zero and the value is not."""
    if not isinstance(value, Real) or not value or not re.fullmatch(r"[-+ ]*0[.0]*%?", text):
        return text
    unit = "%" if text.endswith("%") else ""
    size = abs(float(value)) * (100 if unit else 1)
    sign = "−" if value < 0 else "+" if "+" in text else ""
    digits = f"{size:.{-math.floor(math.log10(size))}f}" if size >= 1e-5 else f"{size:.1e}"
    return sign + digits + unit


def format_value(value: object, style: str | None = None) -> str:
    """Return a count with separators, another number to three places, or either in the style.

    A number that would round to zero gets more digits, as in 0.0004 or 2.5e-09.
    """
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, Real):
        return " ".join(str(value).split())
    text = visibly(format(value, style or ("," if isinstance(value, Integral) else ".3f")), value)
    if not re.search(r"[1-9]", text):
        text = text.lstrip("+-")
    return re.sub(r"^-", "−", text)


def format_interval(low: float, high: float, style: str | None = None) -> str:
    """Return "low to high", with each end as `format_value` prints it."""
    return f"{format_value(float(low), style)} to {format_value(float(high), style)}"


def marks_of(status: Iterable[str]) -> str:
    """Return the words that say how a result falls short, or nothing for one that is complete."""
    return ", ".join(mark for mark in status if mark != "quoted")
