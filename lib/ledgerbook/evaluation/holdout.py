"""Holds out validation rows, class by class."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ledgerbook.arrays import Integers
from ledgerbook.errors import InputError


def hold_out(
    labels: Integers, label_names: Sequence[str], share: float, seed: int, groups: Any = None
) -> tuple[Integers, Integers]:
    """The rows that stay and the rows that are held out, each in rising order."""
    from sklearn.model_selection import StratifiedGroupKFold, train_test_split  # slow to import

    rows = np.arange(len(labels))
    try:
        if groups is None:
            parts = train_test_split(rows, test_size=share, stratify=labels, random_state=seed)
        else:
            n_folds = round(1 / min(share, 1 - share))
            folds = StratifiedGroupKFold(n_folds, shuffle=True, random_state=seed)
            parts = next(folds.split(rows, labels, groups))
            parts = parts if share <= 0.5 else parts[::-1]
    except ValueError as error:
        support = np.bincount(labels, minlength=len(label_names))
        raise InputError(
            f"Cannot hold out {share:.0%} of {len(rows)} rows by class; the rarest class, "
            f"'{label_names[int(support.argmin())]}', has {support.min()}. Add rows or change "
            f"the share. scikit-learn says: {error}"
        ) from None
    return np.sort(parts[0]), np.sort(parts[1])
