"""The types that a parameters cell, or a class of settings, may use."""

from typing import Annotated, TypeVar

from pydantic import AfterValidator, ConfigDict, Field

__all__ = [
    "CHECKED",
    "Budget",
    "Count",
    "Layout",
    "Local",
    "Margin",
    "Part",
    "Positive",
    "Probability",
    "Rate",
    "Seed",
    "Several",
    "Share",
    "Some",
    "Whole",
]

T = TypeVar("T")
BUDGET = "budget"
LOCAL = "local"
PART = "part"
# The configuration of a pydantic dataclass of settings.
CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False)


def _distinct(items: list[T]) -> list[T]:
    if any(item in items[:index] for index, item in enumerate(items)):
        raise ValueError("the items must all differ")
    return items


Count = Annotated[int, Field(ge=1)]
Whole = Annotated[int, Field(ge=0)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Margin = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Probability = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(gt=0, lt=1)]
Layout = Annotated[list[Count], Field(min_length=1)]
Some = Annotated[list[T], Field(min_length=1), AfterValidator(_distinct)]
Several = Annotated[list[T], Field(min_length=2), AfterValidator(_distinct)]
# A smaller number or a shorter list than the default marks the results as reduced.
Budget = Annotated[T, BUDGET]
# Says where a step runs or finds its data, and changes no result.
Local = Annotated[T, LOCAL]
# The numbered parts of a step's work that this run takes on. None stands for all.
Part = Annotated[Some[int] | None, PART]
