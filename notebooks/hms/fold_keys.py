"""What goes into the keys under which an arm's folds are stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ledgerbook.arrays import array_digest
from ledgerbook.inputs.pretrained import Pretrained

from hms.cohort import folds_digest, vote_shares
from hms.design import Design
from hms.layout import VOTES, Kind
from hms.settings import Preprocessing
from hms.stores import features_key


@dataclass(frozen=True)
class Inputs:
    """All that an arm is trained from, but for its own settings and code.

    `windows` has the columns `fold` and `is_scored`. `trained` has, by kind, the `about` of the
    arm whose branch it starts from.
    """

    windows: pd.DataFrame
    preprocessing: Preprocessing
    weights: Mapping[Kind, Pretrained]
    trained: Mapping[Kind, Mapping[str, Any]]


def _of_data(inputs: Inputs, kinds: tuple[Kind, ...]) -> dict[str, Any]:
    windows = inputs.windows
    columns = vote_shares(windows), windows["label_id"].to_numpy(), windows["eeg_id"].to_numpy()
    found: dict[str, Any] = {"data": array_digest(*columns), "folds": folds_digest(windows)}
    for kind in kinds:
        found[f"{kind} preprocessing"] = features_key(kind, windows, inputs.preprocessing)
    if "spectrogram" in kinds:
        weights = inputs.weights.get("spectrogram")
        found["weights"] = weights and weights.digest
    return found


def what_decides(arm: Design, inputs: Inputs) -> dict[str, Any]:
    """Return all that goes into a fold's key but for its number, under names that `merge` can
    quote.
    """
    windows = inputs.windows
    weights = inputs.weights.get("eeg")
    return _of_data(inputs, arm.kinds) | {
        "votes": array_digest(windows[VOTES].to_numpy(), windows["is_scored"].to_numpy()),
        "eeg weights": weights and weights.digest,
        "the arms that it starts from": {
            kind: about["key"] for kind, about in inputs.trained.items()
        },
        "modules": [arm.branches, arm.head, arm.recipe],
        **{f"the module {name}": digest for name, digest in arm.code.items()},
        **{f"the setting {name}": value for name, value in arm.settings.items()},
    }
