"""An edit here reruns the steps that import it, and no others."""

import numpy as np
from numpy.typing import NDArray


def held_out(n_rows: int, share: float, seed: int) -> NDArray[np.bool_]:
    """Return, for each row, whether it is in a random test split of that share."""
    return np.random.default_rng(seed).permutation(n_rows) < share * n_rows
