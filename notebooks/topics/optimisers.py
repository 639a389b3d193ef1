"""RMSprop and Adam with Keras's formulas and defaults, applied in place."""

from collections.abc import Callable, Iterator

import numpy as np

from ledgerbook.arrays import Floats

from topics.network import Weights

Update = Callable[[Weights], None]

_EPSILON = 1e-7
# An update makes about ten passes over its arrays. Pieces of this size stay in cache for all.
_PIECE = 32_768


def _pieces(*groups: Weights) -> Iterator[list[Floats]]:
    for arrays in zip(*groups, strict=True):
        flat = [array.reshape(-1) for array in arrays]
        for start in range(0, flat[0].size, _PIECE):
            yield [array[start : start + _PIECE] for array in flat]


def rmsprop(weights: Weights, learning_rate: float) -> Update:
    """Return a function that takes one step on `weights`, overwriting the gradients it is given."""
    rho = 0.9
    # Holding (velocity + epsilon) / (1 - rho) saves a pass, and a word that is never seen
    # then settles at a normal number instead of decaying through the slow subnormal ones.
    floor = _EPSILON / (1 - rho)
    velocities = [np.full_like(array, floor) for array in weights]
    rate = learning_rate / (1 - rho) ** 0.5

    def update(gradients: Weights) -> None:
        for weight, gradient, velocity in _pieces(weights, gradients, velocities):
            scratch = np.square(gradient)
            velocity *= rho
            velocity += _EPSILON
            velocity += scratch
            gradient /= np.sqrt(velocity, out=scratch)
            gradient *= rate
            weight -= gradient

    return update


def adam(weights: Weights, learning_rate: float) -> Update:
    """Return a function that takes one step on `weights`, overwriting the gradients it is given."""
    beta_1 = 0.9
    beta_2 = 0.999
    steps = 0
    momenta = [np.zeros_like(array) for array in weights]
    velocities = [np.zeros_like(array) for array in weights]

    def update(gradients: Weights) -> None:
        nonlocal steps
        steps += 1
        rate = learning_rate * (1 - beta_2**steps) ** 0.5 / (1 - beta_1**steps)
        for weight, gradient, momentum, velocity in _pieces(
            weights, gradients, momenta, velocities
        ):
            momentum += (gradient - momentum) * (1 - beta_1)
            velocity += (np.square(gradient) - velocity) * (1 - beta_2)
            np.sqrt(velocity, out=gradient)
            gradient += _EPSILON
            weight -= momentum * rate / gradient

    return update


OPTIMISERS = {"rmsprop": rmsprop, "adam": adam}
