"""The arithmetic of a Dense and Dropout network on sparse input.

Weights are a list in the order of Keras's `get_weights()`: kernel, bias, kernel, bias and so on.
Given the same weights and batches, these functions give Keras's own results.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from ledgerbook.arrays import Floats, Integers

Weights = list[Floats]


def initial_weights(widths: Sequence[int], random: np.random.Generator) -> Weights:
    """Return Glorot-uniform kernels and zero biases, which are Keras's defaults."""
    weights: Weights = []
    for inputs, outputs in pairwise(widths):
        limit = np.sqrt(6 / (inputs + outputs))
        weights.append(random.uniform(-limit, limit, (inputs, outputs)).astype(np.float32))
        weights.append(np.zeros(outputs, np.float32))
    return weights


def dropout_masks(
    rows: int, hidden: Sequence[int], rate: float, random: np.random.Generator
) -> list[Floats]:
    """Return one mask for each hidden layer, scaled so that a unit's expected output is
    unchanged.
    """
    if rate == 0:
        return []
    scale = np.float32(1 / (1 - rate))
    return [(random.random((rows, units), np.float32) >= rate) * scale for units in hidden]


def _forward(weights: Weights, inputs: csr_array, masks: Sequence[Floats]) -> list[Floats]:
    """Return the output of each layer, the last as logits shifted to a maximum of 0."""
    outputs: list[Floats] = []
    for layer, (kernel, bias) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
        values = (outputs[-1] if outputs else inputs) @ kernel
        values += bias
        if 2 * layer + 2 < len(weights):
            np.maximum(values, 0, out=values)
            if masks:
                values *= masks[layer]
        outputs.append(values)
    outputs[-1] -= outputs[-1].max(axis=1, keepdims=True)
    return outputs


def log_probabilities(weights: Weights, inputs: csr_array) -> Floats:
    """Return the log of the softmax output, with dropout off."""
    logits = _forward(weights, inputs, ())[-1].astype(np.float64)
    return np.asarray(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))


def gradients(
    weights: Weights,
    inputs: csr_array,
    labels: Integers,
    row_weights: Floats,
    masks: Sequence[Floats],
) -> Weights:
    """Return the gradient of a batch's weighted cross-entropy, divided by its size as in Keras."""
    *hidden, logits = _forward(weights, inputs, masks)
    error = np.exp(logits)
    error /= error.sum(axis=1, keepdims=True)
    # A confident network yields subnormal numbers here, which slow every product that follows.
    error[error < 1e-20] = 0
    error[np.arange(len(labels)), labels] -= 1
    error *= (row_weights / len(labels))[:, None]

    backward: Weights = []
    for layer in range(len(hidden), 0, -1):
        below = hidden[layer - 1]
        backward += [error.sum(axis=0), below.T @ error]
        error = error @ weights[2 * layer].T
        error *= below > 0
        if masks:
            error *= masks[layer - 1]
    backward += [error.sum(axis=0), inputs.T @ error]
    return backward[::-1]
