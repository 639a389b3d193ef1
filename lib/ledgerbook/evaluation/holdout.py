"""Holds out rows, class by class."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
from scipy import sparse

from ledgerbook.arrays import Integers
from ledgerbook.errors import InputError


def _numbered(keys: Sequence[Hashable]) -> Integers:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def linked(first: Sequence[Hashable], second: Sequence[Hashable]) -> Integers:
    """A number for each row, the same for rows that a chain of shared keys connects."""
    left, right = _numbered(first), len(first) + _numbered(second)
    graph = sparse.coo_array((np.ones(len(left)), (left, right)), (2 * len(left),) * 2)
    return np.asarray(sparse.csgraph.connected_components(graph, directed=False)[1][left])


def _held_groups(labels: Integers, groups: Integers, share: float, seed: int) -> list[int]:
    """Takes each group that brings the classes nearer their share, and leaves none without rows.

    scikit-learn's StratifiedGroupKFold promises no class to either side, and is far slower.
    """
    support: list[int] = np.bincount(labels).tolist()
    wanted, held = [max(1, round(n * share)) for n in support], [0] * len(support)
    counts: dict[int, Counter[int]] = defaultdict(Counter)
    for group, label in zip(groups.tolist(), labels.tolist(), strict=True):
        counts[group][label] += 1
    rarest = {group: min(own, key=support.__getitem__) for group, own in counts.items()}
    order, taken = np.random.default_rng(seed).permutation(len(counts)).tolist(), []
    # Rare classes have the fewest groups to choose from, so they choose first.
    for group in sorted(order, key=lambda group: support[rarest[group]]):
        own, rare = counts[group], rarest[group]
        change = sum(n * (n + 2 * (held[x] - wanted[x])) / support[x] for x, n in own.items())
        is_needed = not held[rare] and all(2 * n <= support[x] for x, n in own.items())
        if (change < 0 or is_needed) and all(held[x] + n < support[x] for x, n in own.items()):
            taken.append(group)
            for label, n in own.items():
                held[label] += n
    return taken


def hold_out(
    labels: Integers,
    label_names: Sequence[str],
    share: float,
    seed: int,
    groups: Sequence[Hashable] | None = None,
) -> tuple[Integers, Integers]:
    """The rows that stay and the rows that are held out, each in rising order."""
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
