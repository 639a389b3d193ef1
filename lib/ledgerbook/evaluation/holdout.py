"""Holds out rows, class by class."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
from scipy import sparse

from ledgerbook.arrays import Integers
from ledgerbook.errors import InputError

__all__ = ["hold_out", "linked"]


def _numbered(keys: Sequence[Hashable]) -> Integers:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def linked(first: Sequence[Hashable], second: Sequence[Hashable]) -> Integers:
    """Return a number for each row, the same for rows that a chain of shared keys connects."""
    left = _numbered(first)
    right = len(first) + _numbered(second)
    graph = sparse.coo_array((np.ones(len(left)), (left, right)), (2 * len(left),) * 2)
    return np.asarray(sparse.csgraph.connected_components(graph, directed=False)[1][left])


def _held_groups(labels: Integers, groups: Integers, share: float, seed: int) -> list[int]:
    """Return the groups to hold out.

    Each brings the classes nearer their share, and leaves none without rows.

    scikit-learn's StratifiedGroupKFold promises no class to either side, and is far slower.
    """
    support: list[int] = np.bincount(labels).tolist()
    shares = [max(1, round(n * share)) / max(1, n) for n in support]
    counts: dict[int, Counter[int]] = defaultdict(Counter)
    for group, label in zip(groups.tolist(), labels.tolist(), strict=True):
        counts[group][label] += 1
    order = np.random.default_rng(seed).permutation(len(counts)).tolist()
    taken = []
    seen = Counter[int]()
    held = Counter[int]()
    # The share is kept all along, so groups of every size are held out, and small ones even it up.
    for group in sorted(order, key=lambda group: -counts[group].total()):
        seen.update(own := counts[group])
        change = sum(
            n * (n + 2 * (held[x] - shares[x] * seen[x])) / support[x] for x, n in own.items()
        )
        is_last_chance = any(not held[x] and seen[x] == support[x] for x in own)
        if (change < 0 or is_last_chance) and all(held[x] + n < support[x] for x, n in own.items()):
            taken.append(group)
            held.update(own)
    return taken


def hold_out(
    labels: Integers,
    label_names: Sequence[str],
    share: float,
    seed: int,
    groups: Sequence[Hashable] | None = None,
) -> tuple[Integers, Integers]:
    """Return the rows that stay and the rows that are held out, each in rising order."""
    rows = np.arange(len(labels))
    try:
        if groups is None:
            from sklearn.model_selection import train_test_split  # slow to import

            held = train_test_split(rows, test_size=share, stratify=labels, random_state=seed)[1]
        else:
            numbers = _numbered(groups)
            held = rows[np.isin(numbers, _held_groups(labels, numbers, share, seed))]
            if not len(held):
                raise ValueError("No group can be spared.")
    except ValueError as error:
        support = np.bincount(labels, minlength=len(label_names))
        raise InputError(
            f"Cannot hold out {share:.0%} of {len(rows)} rows by class; the rarest class, "
            f"'{label_names[int(support.argmin())]}', has {support.min()}. Add rows or change "
            f"the share. {error}"
        ) from None
    return np.setdiff1d(rows, held), np.sort(held)
