"""What decides a model of this study, apart from its data."""

from dataclasses import field
from typing import Literal

from pydantic import NonNegativeInt
from pydantic.dataclasses import dataclass

from ledgerbook.cache import ADDED_LATER
from ledgerbook.parameters import CHECKED, Count, Positive, Rate

__all__ = ["FineTuning", "Linear"]


@dataclass(frozen=True, kw_only=True, config=CHECKED)
class Linear:
    """A linear classifier on sublinear TF-IDF. Each n-gram range gives its least and greatest n.

    A `quick` one stops at a looser tolerance, and needs far less memory where classes are many.
    """

    classifier: Literal["logistic", "svm"]
    c: Positive
    words: tuple[Count, Count]
    characters: tuple[Count, Count] | None = None
    max_features: Count | None = None
    balanced: bool = False
    quick: bool = field(default=False, metadata=ADDED_LATER)


@dataclass(frozen=True, kw_only=True, config=CHECKED)
class FineTuning:
    """AdamW, with a rate that rises over the `warm_up` share of the steps and then falls to 0.

    With `top_layers`, all that lies under that many of the encoder's layers stays fixed.
    """

    epochs: Count
    learning_rate: Positive
    batch_size: Count
    seed: NonNegativeInt
    weight_decay: Rate = 0.01
    warm_up: Rate = 0.1
    clip: Positive = 1.0
    label_smoothing: Rate = 0.0
    group_by_length: bool = False
    freeze_words: bool = False
    top_layers: Count | None = None
