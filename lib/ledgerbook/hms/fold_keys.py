"""The keys under which an arm's folds are stored."""

import json
from collections.abc import Mapping, Set
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from ledgerbook.arrays import array_digest
from ledgerbook.cache import settings_fields
from ledgerbook.files import json_digest
from ledgerbook.hms.cohort import folds_digest, vote_shares
from ledgerbook.hms.design import Design
from ledgerbook.hms.layout import VOTES, Kind
from ledgerbook.hms.settings import PROTOCOL_BRANCHES, Arm, Preprocessing
from ledgerbook.hms.stores import features_key
from ledgerbook.inputs.pretrained import Pretrained

# A fixed part of the keys. A new version of the trainer, or an edit, is added by `step.cached`.
_TRAINER_ID = "16e19c57e5c72930afac79d8d32b6b22be2a08ba8752c5c185a336f80084577f"
# The digests of the project's modules, as shipped, that do just what hms/built_in.py does.
_AS_BUILT_IN = {
    "branch_image": "c9fc79491dee6afc",
    "branch_convolutions": "a27341e90f4d6314",
    "head": "1796ec8d79f9cf17",
    "recipe_reference": "d5badfb166aa556a",
}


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
    return found | {"training code": _TRAINER_ID}


def _as_arm(design: Design, inputs: Inputs, values: Mapping[str, Any]) -> Arm | None:
    """The `Arm` that trains to the same numbers, so that its stored folds serve the design."""
    is_built_in = all(_AS_BUILT_IN.get(name) == x[:16] for name, x in design.code.items())
    is_plain = inputs.windows["is_scored"].all() and not (inputs.trained or "eeg" in inputs.weights)
    if not (is_built_in and is_plain and design.settings["head_units"]):
        return None
    known = {x.name: values[x.name] for x in fields(Arm) if x.name in values}
    known["modality"] = design.modality
    try:
        return Arm(**known)
    except ValueError:  # A setting of a branch that it lacks.
        return None


def what_decides(arm: Arm | Design, inputs: Inputs) -> dict[str, Any]:
    """All that goes into a fold's key but for its number, under names that `merge` can quote."""
    if isinstance(arm, Design):
        # The settings of a branch that the arm lacks must not count.
        arm = _as_arm(arm, inputs, PROTOCOL_BRANCHES | arm.settings) or arm
    found = _of_data(inputs, arm.kinds)
    if isinstance(arm, Arm):
        return found | dict(json.loads(json.dumps(settings_fields(arm))))
    windows = inputs.windows
    weights = inputs.weights.get("eeg")
    return found | {
        "votes": array_digest(windows[VOTES].to_numpy(), windows["is_scored"].to_numpy()),
        "eeg weights": weights and weights.digest,
        "trained branches": {kind: about["key"] for kind, about in inputs.trained.items()},
        "modules": [arm.branches, arm.head, arm.recipe],
        **{f"the code of {name}.py": digest for name, digest in arm.code.items()},
        **{f"the setting {name}": value for name, value in arm.settings.items()},
    }


def fold_keys(arm: Arm | Design, inputs: Inputs, numbers: list[int], stored: Set[str]) -> list[str]:
    """A fold that an `Arm` of the same parameters has `stored` keeps the key that it has."""
    own = what_decides(arm, inputs)
    same = _as_arm(arm, inputs, arm.parameters) if isinstance(arm, Design) else None
    former = what_decides(same, inputs) if same else own
    keys = [(json_digest([own, fold]), json_digest([former, fold])) for fold in numbers]
    return [old if old in stored and new not in stored else new for new, old in keys]
