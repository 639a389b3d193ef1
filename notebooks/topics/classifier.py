"""A trained network with its vectoriser, and the mean of several."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from ledgerbook.evaluation.calibration import fit_temperature
from ledgerbook.evaluation.predictions import Predictions

from topics import network
from topics.corpus import Corpus
from topics.vectoriser import Vectoriser

__all__ = ["Classifier", "average", "pooled_temperature"]


@dataclass(frozen=True, eq=False)
class Classifier:
    """Dense layers, ReLU but for the last. With just one, it is a linear model."""

    vectoriser: Vectoriser
    label_names: list[str]
    weights: network.Weights
    dropout: float

    @property
    def n_parameters(self) -> int:
        return sum(array.size for array in self.weights)

    def predict(self, rows: Corpus, split: str) -> Predictions:
        """Predict training or validation rows.

        Test rows go through `predict_test`, which counts.
        """
        logs = network.log_probabilities(self.weights, self.vectoriser.transform(rows.documents))
        return Predictions(
            split, rows.row_ids, rows.labels, np.exp(logs), self.label_names, by_position=True
        )


def average(members: Sequence[Classifier], temperature: float = 1.0) -> Classifier:
    """Return one wider network, whose logits are the members' mean divided by the temperature.

    The members have one layout and one vectoriser, as the fits of a trial under several seeds do.
    """
    first = members[0]
    if any(each.vectoriser is not first.vectoriser for each in members):
        raise ValueError("Average fits of the same rows and inputs, from one call of fit_all.")
    by_layer = list(zip(*(each.weights for each in members), strict=True))
    *hidden, (kernels, biases) = zip(by_layer[::2], by_layer[1::2], strict=True)
    weights: network.Weights = []
    for inner, offsets in hidden:
        weights += [block_diag(*inner) if weights else np.hstack(inner), np.hstack(offsets)]
    last = np.vstack(kernels) if hidden else np.sum(kernels, axis=0)
    weights += [x / np.float32(len(members) * temperature) for x in (last, np.sum(biases, axis=0))]
    return Classifier(first.vectoriser, first.label_names, weights, first.dropout)


def pooled_temperature(validations: Sequence[Predictions]) -> float:
    """Return the one temperature that suits all these predictions together."""
    logs = np.log(np.vstack([each.probabilities for each in validations]).clip(1e-300))
    return fit_temperature(logs, np.hstack([each.labels for each in validations]))
