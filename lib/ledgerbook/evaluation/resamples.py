"""Arrays of resampled values that know how they were drawn, so that `check` can draw them again."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ledgerbook.arrays import Integers


class Drawn(NamedTuple):
    """`clusters` numbers each row's cluster, if whole clusters were redrawn."""

    n_resamples: int
    seed: int
    stratified: bool = False
    clusters: Integers | None = None
    is_by_group: bool = False

    def is_like(self, other: "Drawn") -> bool:
        return self[:3] == other[:3] and np.array_equal(self.clusters, other.clusters)  # type: ignore[arg-type]


def by_group(groups: ArrayLike | None, n_resamples: int, seed: int) -> Drawn:
    """Draws of whole groups, or of single rows if there are none."""
    if groups is None:
        return Drawn(n_resamples, seed)
    clusters = np.unique(np.asarray(groups), return_inverse=True)[1]
    return Drawn(n_resamples, seed, clusters=clusters, is_by_group=True)


def row_draws(n_rows: int, drawn: Drawn) -> Iterator[Integers]:
    """The rows of each resample, in rising order if clusters are drawn."""
    random = np.random.default_rng(drawn.seed)
    for _ in range(drawn.n_resamples):
        if drawn.clusters is None:
            yield random.integers(n_rows, size=n_rows)
        else:
            n = drawn.clusters.max() + 1
            times = random.multinomial(n, np.full(n, 1 / n))
            yield np.repeat(np.arange(n_rows), times[drawn.clusters])


class Resampled(np.ndarray[Any, Any]):
    """An array as any other, whose `drawn` lasts through arithmetic and indexing."""

    drawn: Drawn | None

    def __array_finalize__(self, source: Any) -> None:
        self.drawn = getattr(source, "drawn", None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array.ndim == 0:
            return array[()]
        operands = context[1] if context else ()
        others = [x.drawn for x in operands if isinstance(x, Resampled)]
        is_paired = self.drawn and all(other and self.drawn.is_like(other) for other in others)
        return marked(array, self.drawn if is_paired else None)


def marked(array: Any, drawn: Drawn | None) -> Any:
    resampled = np.asarray(array).view(Resampled)
    resampled.drawn = drawn
    return resampled
