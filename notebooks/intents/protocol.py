"""The settings of the evaluation, which are checked before the test split is read."""

from typing import Annotated

from pydantic import Field, NonNegativeInt
from pydantic.dataclasses import dataclass

from ledgerbook.parameters import CHECKED, Count

__all__ = ["Protocol"]


@dataclass(frozen=True, kw_only=True, config=CHECKED)
class Protocol:
    """The bins of the ECE, the coverages at which risks are compared, the bootstrap and timing."""

    ece_bins: Count
    matched_coverages: tuple[Annotated[float, Field(gt=0, le=1)], ...]
    n_resamples: Count
    bootstrap_seed: NonNegativeInt
    latency_texts: Count
    latency_warm_up: NonNegativeInt
    latency_seed: NonNegativeInt
