"""The settings of the evaluation, which are checked before the test split is read."""

from typing import Annotated

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

__all__ = ["Protocol"]

_Count = Annotated[int, Field(ge=1)]
_Whole = Annotated[int, Field(ge=0)]


@dataclass(frozen=True, kw_only=True, config=ConfigDict(extra="forbid"))
class Protocol:
    ece_bins: _Count
    matched_coverages: tuple[Annotated[float, Field(gt=0, le=1)], ...]
    n_resamples: _Count
    bootstrap_seed: _Whole
    latency_texts: _Count
    latency_warm_up: _Whole
    latency_seed: _Whole
