"""One call that a notebook made of a metric of scikit-learn's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Call:
    """`rows` and `model` are the notebook's names for the true values and for what was scored."""

    function: Callable[..., Any]
    true: Any
    predicted: Any
    options: dict[str, Any]
    result: Any
    cell: str
    rows: str | None
    model: str | None
