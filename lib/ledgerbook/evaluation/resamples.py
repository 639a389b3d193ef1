"""The library's one bootstrap: how resamples are drawn, in a way that `check` can repeat."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ledgerbook.arrays import Floats, Integers

# Resamples are drawn in blocks of about this many rows, which stay in cache.
_BLOCK_ROWS = 2**17
# Most metrics never go through the rows of these, so they may be larger.
_CLUSTER_BLOCK_ROWS = 2**22


class Drawn(NamedTuple):
    """How the resamples are drawn.

    Attributes:
        clusters: The number of each row's cluster, if whole clusters are drawn.
        are_alike: Whether the rows of a cluster are instead interchangeable. Rows are then drawn
            singly, and it is only counted how many fall in each cluster.
        with_seeds: Whether the interval covers the variation between sets of predictions too.
    """

    n_resamples: int
    seed: int
    stratified: bool = False
    clusters: Integers | None = None
    is_by_group: bool = False
    are_alike: bool = False
    with_seeds: bool = False

    def is_like(self, other: "Drawn") -> bool:
        return self[:3] == other[:3] and np.array_equal(self.clusters, other.clusters)  # type: ignore[arg-type]

    def n_units(self, n_rows: int) -> int:
        """Return the number of things that are drawn independently."""
        return n_rows if self.clusters is None or self.are_alike else int(self.clusters.max()) + 1


def by_group(groups: ArrayLike | None, n_resamples: int, seed: int) -> Drawn:
    """Return draws of whole groups, or of single rows if there are none."""
    if groups is None:
        return Drawn(n_resamples, seed)
    clusters = np.unique(np.asarray(groups), return_inverse=True)[1]
    return Drawn(n_resamples, seed, clusters=clusters, is_by_group=True)


class Block:
    """Some resamples, each as the rows that it drew or as the times that it drew each row."""

    def __init__(self, *, rows: Integers | None = None, times: Integers | None = None) -> None:
        self._rows = rows
        self._times = times

    @cached_property
    def times(self) -> Integers:
        if self._rows is None:
            return np.asarray(self._times)
        n_resamples, n = self._rows.shape
        cells = self._rows + n * np.arange(n_resamples)[:, None] if n_resamples > 1 else self._rows
        return np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape)

    @cached_property
    def weights(self) -> Floats:
        return self.times.astype(np.float64)

    @cached_property
    def size(self) -> Any:
        """Return the number of rows in each resample."""
        return self.times.sum(axis=1) if self._rows is None else self._rows.shape[1]

    def total(self, by_row: Any) -> Floats:
        """Return each resample's sum of a vector, or of each column of a matrix, sparse or not."""
        if by_row.ndim == 2:
            return np.asarray(self.weights @ by_row)
        if self._rows is not None and len(self._rows) == 1:
            return np.asarray(by_row.take(self._rows, mode="clip").sum(axis=1))
        return np.asarray(np.einsum("ij,j->i", self.weights, by_row))

    def each(self) -> Iterator[Integers]:
        """Yield the rows of each resample."""
        if self._rows is not None:
            return iter(self._rows)
        return (np.repeat(np.arange(len(times)), times) for times in self.times)


class ClusterBlock(Block):
    """Resamples of whole clusters, whose sums need only each cluster's own."""

    def __init__(self, times: Integers, clusters: Integers, members: Any) -> None:
        """Set up the draws.

        `members` is a sparse matrix with a row for each cluster, and ones for its rows.
        """
        super().__init__()
        self._by_cluster = times
        self._clusters = clusters
        self._members = members

    @cached_property
    def times(self) -> Integers:
        return self._by_cluster[:, self._clusters]

    @cached_property
    def size(self) -> Any:
        return self._by_cluster @ self._members.sum(axis=1)

    def total(self, by_row: Any) -> Floats:
        return np.asarray(self._by_cluster @ (self._members @ by_row))


def _cluster_blocks(clusters: Integers, drawn: Drawn) -> Iterator[Block]:
    random = np.random.default_rng(drawn.seed)
    n_rows, n = len(clusters), clusters.max() + 1
    members = sparse.csr_array((np.ones(n_rows), (clusters, np.arange(n_rows))))
    most = max(1, _CLUSTER_BLOCK_ROWS // n_rows)
    for done in range(0, drawn.n_resamples, most):
        times = random.multinomial(n, np.full(n, 1 / n), min(most, drawn.n_resamples - done))
        yield ClusterBlock(times, clusters, members)


def blocks(n_rows: int, drawn: Drawn, labels: Integers | None = None) -> Iterator[Block]:
    """Yield all the resamples. Stratified ones need the `labels`.

    Where clusters `are_alike`, a block has one row for each cluster.
    """
    if drawn.clusters is not None and not drawn.are_alike:
        yield from _cluster_blocks(drawn.clusters, drawn)
        return
    random = np.random.default_rng(drawn.seed)
    sizes = np.bincount(drawn.clusters) if drawn.clusters is not None else None
    most = max(1, _BLOCK_ROWS // (n_rows if sizes is None else len(sizes)))
    if drawn.stratified:
        assert labels is not None
        by_class, support = np.argsort(labels, kind="stable"), np.bincount(labels)
        first, size = (np.cumsum(support) - support)[labels], support[labels]
    for done in range(0, drawn.n_resamples, most):
        count = min(most, drawn.n_resamples - done)
        if sizes is not None:
            yield Block(times=random.multinomial(n_rows, sizes / n_rows, count))
        elif drawn.stratified:
            places = (random.random((count, n_rows)) * size).astype(np.intp)
            yield Block(rows=by_class[first + places])
        else:
            yield Block(rows=random.integers(n_rows, size=(count, n_rows)))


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
