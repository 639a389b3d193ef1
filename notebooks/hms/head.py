"""Turns the branches' features into a score for each of the six classes, and judges those."""

from typing import Any

import torch
from torch import nn

from hms.stages import Batch


def head(settings: Any, n_features: int) -> nn.Module:
    if settings.head_units is None:
        return nn.Sequential(nn.Dropout(settings.head_dropout), nn.Linear(n_features, 6))
    return nn.Sequential(
        nn.Linear(n_features, settings.head_units),
        nn.ReLU(),
        nn.Dropout(settings.head_dropout),
        nn.Linear(settings.head_units, 6),
    )


def loss(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Return the KL from the votes to the prediction: the weighted sum, divided by the size of the
    batch.
    """
    terms = nn.functional.kl_div(logits.log_softmax(dim=1), batch.targets, reduction="none")
    if batch.weights is not None:
        terms = terms * batch.weights[:, None]
    return terms.sum() / len(terms)
