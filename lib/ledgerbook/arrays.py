"""Array types, and digests of arrays."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = ["Floats", "Integers", "array_digest"]

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]


def array_digest(*arrays: NDArray[Any]) -> str:
    """Return a digest of the shapes and numbers. The width of an integer type does not count."""
    digest = hashlib.sha256()
    for array in arrays:
        values = array.astype("<i8") if array.dtype.kind in "iu" else array
        digest.update(f"{values.dtype.str}{values.shape}".encode())
        digest.update(values.tobytes())
    return digest.hexdigest()
