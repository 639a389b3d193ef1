"""What a recipe gives the training loop, and what it gets from it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ledgerbook.arrays import Floats, Integers

if TYPE_CHECKING:
    import torch

__all__ = ["Batch", "Stage", "Windows", "cosine"]


@dataclass(frozen=True)
class Windows:
    """Some training windows. Index it as an array to get some of them.

    Attributes:
        rows: Their places in the feature stores, for `Batches.make`.
        targets: Their shares of votes.
        votes: The number of votes that each has.
        recordings: The id of each one's EEG.
        labels: A number that the windows with the same EEG and the same votes share.
    """

    rows: Integers
    targets: Floats
    votes: Integers
    recordings: Integers
    labels: Integers

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))


class Batch(NamedTuple):
    """The inputs by kind, the targets and any weights of the samples, all on the device."""

    inputs: dict[str, "torch.Tensor"]
    targets: "torch.Tensor"
    weights: "torch.Tensor | None" = None


@dataclass(frozen=True, kw_only=True)
class Stage:
    """Some epochs of AdamW, which begin with a new optimiser.

    Attributes:
        rates: The learning rate of each epoch.
        draw: Given the fold's training windows, returns those of one epoch, in order.
        batch: Given the `Batches` of the fold, makes a batch of some of them.
        counted_by: The parameter that gives the number of epochs, for a trial's forecast.
    """

    rates: Sequence[float]
    batch_size: int
    weight_decay: float
    draw: Callable[[Windows, np.random.Generator], Windows]
    batch: Callable[[Any, Windows, np.random.Generator], Batch]
    counted_by: str = "epochs"


def cosine(first: float, last: float, n_steps: int) -> list[float]:
    """Return the `n_steps` + 1 rates on half a cosine, with both ends.

    >>> cosine(3, 1, 2)
    [3.0, 2.0, 1.0]
    """
    remaining = ((1 + math.cos(math.pi * step / (n_steps or 1))) / 2 for step in range(n_steps + 1))
    return [last + (first - last) * share for share in remaining]
