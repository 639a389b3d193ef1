"""What decides a model of this study, apart from its data."""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Literal

from pydantic import NonNegativeInt
from pydantic.dataclasses import dataclass

from ledgerbook.cache import ADDED_LATER
from ledgerbook.parameters import CHECKED, Count, Positive, Rate

__all__ = ["FineTuning", "Linear", "linear_recipes"]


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


def linear_recipes(
    texts: Sequence[str], n_classes: int, cs: Sequence[float]
) -> tuple[Linear, list[Linear]]:
    """Return the reference baseline's recipe, and the baseline's for each inverse penalty.

    Each class has a weight for each n-gram, so a large corpus keeps only its commonest ones.
    """
    n_characters = sum(map(len, texts))
    is_large = n_classes > 100 or n_classes * n_characters > 100_000_000
    most = 50_000 if is_large or n_characters > 1_000_000 else None
    characters = (2, 5)
    if is_large:
        has_spaces = n_characters < 15 * sum(len(text.split()) for text in texts)
        characters = (4, 4) if has_spaces else (1, 2)
    customary = Linear(
        classifier="logistic", c=1, words=(1, 2), max_features=50_000, balanced=True, quick=is_large
    )
    svm = replace(
        customary, classifier="svm", characters=characters, max_features=most, balanced=False
    )
    return customary, [replace(svm, c=c) for c in cs]
