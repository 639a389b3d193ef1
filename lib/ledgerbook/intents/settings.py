"""What decides a model of this study, apart from its data."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

__all__ = ["FineTuning", "Linear"]

_CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False)
_Count = Annotated[int, Field(ge=1)]
_Positive = Annotated[float, Field(gt=0)]
_Rate = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True, kw_only=True, config=_CHECKED)
class Linear:
    """A linear classifier on sublinear TF-IDF. Each n-gram range gives its least and greatest n."""

    classifier: Literal["logistic", "svm"]
    c: _Positive
    words: tuple[_Count, _Count]
    characters: tuple[_Count, _Count] | None = None
    max_features: _Count | None = None
    balanced: bool = False


@dataclass(frozen=True, kw_only=True, config=_CHECKED)
class FineTuning:
    """AdamW, with a rate that rises over the `warm_up` share of the steps and then falls to 0.

    With `top_layers`, all that lies under that many of the encoder's layers stays fixed.
    """

    epochs: _Count
    learning_rate: _Positive
    batch_size: _Count
    seed: Annotated[int, Field(ge=0)]
    weight_decay: _Rate = 0.01
    warm_up: _Rate = 0.1
    clip: _Positive = 1.0
    label_smoothing: _Rate = 0.0
    group_by_length: bool = False
    freeze_words: bool = False
    top_layers: _Count | None = None
