"""Remembers how each score was computed, so that a table can store the evidence for its cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ledgerbook.errors import InputError

if TYPE_CHECKING:
    from ledgerbook.evaluation.estimates import Scored
    from ledgerbook.evaluation.intervals import Interval

# A metric's name, or a function of the true values and the model's output.
Named = str | Callable[..., Any]
# A loop may score every epoch. Beyond this many bytes of predictions, the oldest are forgotten.
_MOST_BYTES = 2**29
# The running step's `output`. Without a step nothing is remembered.
_output: Callable[[str], Path] | None = None
# The running step's `OwnMetrics`.
_own_metrics: Any = None


@dataclass(frozen=True)
class Derivation:
    """The metric's mean over `ours`, less that over `theirs`; or its standard deviation."""

    metric: Named
    arguments: dict[str, Any]
    ours: "Sequence[Scored]"
    theirs: "Sequence[Scored]" = ()
    is_deviation: bool = False


_remembered: dict[object, Derivation] = {}
# By the identity of each set of predictions that is held: its bytes, and how often it is used.
_held: dict[int, tuple[int, int]] = {}


def remember_for(output: Callable[[str], Path] | None) -> None:
    global _output
    _output = output
    _remembered.clear()
    _held.clear()


def find_metrics_with(own_metrics: object) -> None:
    global _own_metrics
    _own_metrics = own_metrics


def key_of(shown: object) -> object:
    return tuple(shown[:2]) if isinstance(shown, tuple) else shown


def _hold(derivation: Derivation, change: int) -> None:
    for each in (*derivation.ours, *derivation.theirs):
        size, uses = _held.pop(id(each), (8 * len(each) * getattr(each, "n_classes", 2), 0))
        if uses + change:
            _held[id(each)] = max(size, 2**18), uses + change


def remember(shown: "float | Interval", derivation: Derivation) -> None:
    if _output is None:
        return
    if earlier := _remembered.pop(key_of(shown), None):
        _hold(earlier, -1)
    _remembered[key_of(shown)] = derivation
    _hold(derivation, +1)
    while sum(size for size, _ in _held.values()) > _MOST_BYTES:
        _hold(_remembered.pop(next(iter(_remembered))), -1)


def own_metric(name: str) -> Callable[..., Any]:
    """Return the function that an earlier step recorded under this name."""
    if _own_metrics is None:
        raise InputError(f"The metric {name} is known only within a step. Give the function.")
    function: Callable[..., Any] = _own_metrics.load(name)
    return function


def name_of_own(function: Callable[..., Any], arguments: dict[str, Any], sample: "Scored") -> str:
    """Return the name under which the running step records a metric of the user's."""
    return str(_own_metrics.name(function, arguments, sample))


def step_output() -> Callable[[str], Path] | None:
    """Return the running step's `output`, or None outside a step."""
    return _output


def derivation_of(shown: object) -> Derivation | None:
    """Return how a score or an interval was computed, if that is remembered."""
    return _remembered.get(key_of(shown))
