"""A trained model of this study, as the trainers return it and as a bundle holds it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from scipy.special import softmax

from ledgerbook.arrays import Floats, Integers
from ledgerbook.evaluation.predictions import Predictions

from intents.corpus import Texts

Kind = Literal["ngrams", "encoder"]


@dataclass(frozen=True)
class Member:
    """One model, whose files are those of all its `folders`. Its logits count `scale` times."""

    kind: Kind
    folders: Sequence[Path]
    scale: float = 1.0


@dataclass(frozen=True, eq=False)
class Fit:
    """A trained model, with its `logits` for the validation rows. `about` says how it was made."""

    _members: Sequence[Member]
    _train_digest: str
    validation: Texts
    logits: Floats
    about: dict[str, Any]

    def take(self, rows: Integers) -> Self:
        """Return the same model, with only the validation rows at these positions."""
        return replace(self, validation=self.validation.take(rows), logits=self.logits[rows])

    def predictions(self, temperature: float = 1.0) -> Predictions:
        """Return the validation predictions, with the logits divided by the temperature."""
        rows = self.validation
        probabilities = softmax(self.logits.astype(np.float64) / temperature, axis=1)
        return Predictions(
            "validation",
            rows.row_ids,
            rows.labels,
            probabilities,
            rows.label_names,
            by_position=True,
        )
