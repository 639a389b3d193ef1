"""Notes, inside a step's kernel, the numbers that the notebook's variables hold after each cell."""

import contextlib
import math
from collections.abc import Callable, Mapping
from typing import Any

from ledgerbook.gate.credentials import is_credential
from ledgerbook.project.variables import Held, Variables

_OF_ARRAYS = ("numpy", "torch", "tensorflow", "jax", "jaxlib")
_LARGEST = 10**18


def number_in(held: Any) -> bool | int | float | None:
    # Any other object might do some work when it is asked for an attribute.
    if type(held).__module__.partition(".")[0] in _OF_ARRAYS:
        with contextlib.suppress(Exception):
            if tuple(held.shape) == ():
                held = held.item() if hasattr(held, "item") else held.numpy().item()
    if type(held) is float:
        return held if math.isfinite(held) else None
    return held if type(held) in (bool, int) and abs(held) < _LARGEST else None


class VariableWatch:
    """`running_cell` gives the id of the notebook's cell that has just run."""

    def __init__(
        self, namespace: Mapping[str, Any], running_cell: Callable[[], str | None]
    ) -> None:
        self._namespace = namespace
        self._running_cell = running_cell
        # By name and cell, the number. With it is the object, by which a score is recognised.
        self._changes: dict[str, dict[str, tuple[Any, object]]] = {}

    def update(self, *_: object) -> None:
        if (cell := self._running_cell()) is None:
            return
        for name in [*self._namespace, *(self._changes.keys() - self._namespace.keys())]:
            if not isinstance(name, str) or name.startswith("_"):
                continue
            number = number_in(held := self._namespace.get(name))
            # To hold on to a tensor would keep its whole graph in memory.
            is_plain = isinstance(number, float) and not hasattr(held, "backward")
            now = number, held if is_plain else None
            before = next(reversed(self._changes.get(name, {}).values()), (None, None))
            if (now[0] != before[0] or now[1] is not before[1]) and not is_credential(name):
                self._changes.setdefault(name, {})[cell] = now

    def variables(self, scores: Mapping[int, str]) -> Variables:
        """`scores` has the key of each score, by the id of the object that the notebook got."""
        changes = {
            name: {
                cell: Held(value=x, score=scores.get(id(held))) for cell, (x, held) in its.items()
            }
            for name, its in self._changes.items()
        }
        return Variables(changes=changes)
