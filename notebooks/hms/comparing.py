"""What several arms share, in what they differ, and how two are fused."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import rel_entr

from ledgerbook.arrays import Floats
from ledgerbook.errors import InputError

from hms.cohort import vote_shares

__all__ = ["differences", "fusion_weights", "shared_folds"]

About = Mapping[str, Any]


def shared_folds(arms: Mapping[str, About]) -> list[int]:
    """Return the folds that every arm has run, given each one's `about` by its name."""
    if len({about["folds_sha256"] for about in arms.values()}) > 1:
        raise InputError(
            f"{', '.join(arms)} do not all score the same windows in the same folds, so they "
            "cannot be paired. Give them one table of windows."
        )
    ran = {name: set(map(int, about["folds"])) for name, about in arms.items()}
    if not (common := set.intersection(*ran.values())):
        values = "; ".join(f"{name} has {sorted(folds)}" for name, folds in ran.items())
        raise InputError(f"The arms share no fold: {values}. Run one fold in all of them.")
    return sorted(common)


def _choices(about: About) -> dict[str, Any]:
    """Return the arm's choices, by the words under which a difference is stated."""
    design = about["design"]
    found = {"modality": about["settings"]["modality"]}
    found |= {part: design[part] for part in ("recipe", "head")}
    found |= {f"{kind} branch": module for kind, module in design["branches"].items()}
    found |= {"training windows": about.get("n_windows")} | about["settings"]
    if found["modality"] != "eeg":
        found["weights"] = (about["weights"] or {}).get("name")
    if found["modality"] != "spectrogram":
        found |= about["preprocessing"]
        found["eeg_weights"] = (about.get("eeg_weights") or {}).get("name")
    return found


def _written(value: Any) -> str:
    if value is None or value == []:
        return "none"
    return f"{value:g}" if isinstance(value, float) else json.dumps(value).replace('"', "")


def differences(arm: About, other: About) -> list[str]:
    """Return a phrase for each choice that both arms make, and make differently.

    >>> differences(arms["light_dropout"], arms["eeg"])
    ['head_dropout 0.3, not 0.5']
    """
    ours, theirs = _choices(arm), _choices(other)
    return [
        f"{name} {_written(value)}, not {_written(theirs[name])}"
        for name, value in ours.items()
        if name in theirs and value != theirs[name]
    ]


def fusion_weights(windows: pd.DataFrame, first: Floats, second: Floats) -> dict[int, float]:
    """Return for each fold the weight of `first` in the mean that has the lowest KL on the others.

    The probabilities are out of fold, with a row for each window. A single fold gets a half.
    """
    targets = vote_shares(windows)
    folds = windows["fold"].to_numpy()

    def fitted(rows: np.ndarray) -> float:
        def kl(weight: float) -> float:
            fused = weight * first[rows] + (1 - weight) * second[rows]
            return float(rel_entr(targets[rows], fused.clip(1e-15)).sum())

        return float(minimize_scalar(kl, bounds=(0, 1), method="bounded").x) if rows.any() else 0.5

    return {int(fold): fitted(folds != fold) for fold in np.unique(folds)}
