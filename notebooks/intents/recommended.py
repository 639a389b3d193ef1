"""The model for which a risk can be promised, since its calibration rows chose nothing of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ledgerbook.arrays import Integers
from ledgerbook.errors import InputError
from ledgerbook.evaluation.guarantees import guaranteed_threshold
from ledgerbook.evaluation.predictions import Predictions

from intents.bundle import FOLDER, SUMS, Bundle, seal
from intents.corpus import Texts
from intents.fitted import Fit
from intents.scoring import answer_all, score_bundles

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["Recommended", "open_recommended", "save_apart", "seal_recommended", "set_apart"]

NAME = "recommended"
BUNDLE = f"{FOLDER}/{NAME}/{SUMS}"
CALIBRATION = "calibration.parquet"
HELD_OUT = "held-out.parquet"


def set_apart(validation: Texts, share: float, seed: int) -> tuple[Integers, Integers]:
    """Return the positions of the rows that may choose, and of the calibration rows.

    The latter must be like new rows, so they are not drawn by class. They must be independent, so
    a group gives only one.
    """
    random = np.random.default_rng(seed)
    groups = pd.Series(validation.groups or validation.row_ids).sample(frac=1, random_state=random)
    names = random.permutation(groups.unique())
    is_held = groups.isin(names[: max(1, round(share * len(names)))])
    choosing = groups.index if is_held.all() else groups.index[~is_held]
    return np.sort(choosing), np.sort(groups[is_held].drop_duplicates().index)


def save_apart(step: "Step", held_out: Texts, share: float, seed: int) -> tuple[Texts, Texts]:
    """Divide the rows as `set_apart` does, and return the validation and the calibration rows.

    They are saved as validation.parquet and calibration.parquet.
    """
    validation, calibration = map(held_out.take, set_apart(held_out, share, seed))
    validation.save(step.output("validation.parquet"))
    calibration.save(step.output(CALIBRATION))
    held_out.save(step.output(HELD_OUT))
    return validation, calibration


@dataclass(frozen=True)
class Recommended:
    """A bundle, with its predictions for the calibration rows."""

    bundle: Bundle
    calibration: Predictions

    def threshold(self, max_risk: float) -> float | None:
        """Return the guaranteed threshold, or None if that risk cannot be promised."""
        planning = self.bundle.fit.predictions(self.bundle.temperature)
        return guaranteed_threshold(self.calibration, max_risk, planning)

    def score_test(self, step: "Step", test: Texts) -> tuple[Predictions, int]:
        """Return its test predictions, and the number of recommended models ever scored there."""
        scored = score_bundles(step, "recommendations", {NAME: self.bundle}, test)
        return scored.calibrated[NAME], scored.n_ever_scored


def _with_its_validation(identity: Mapping[str, str], choosing: Texts) -> dict[str, str]:
    return {**identity, "validation": choosing.digest}


def seal_recommended(
    step: "Step", fit: Fit, calibration: Texts, min_coverage: float, identity: Mapping[str, str]
) -> Recommended:
    """Seal a fit whose validation rows are those that chose it, and answer the calibration rows."""
    if len(calibration) > 1 and set(calibration.row_ids) & set(fit.validation.row_ids):
        raise InputError("The fit was chosen on calibration rows. Part them with set_apart.")
    bundle = seal(step, NAME, fit, min_coverage, _with_its_validation(identity, fit.validation))
    answers = answer_all(step, {NAME: bundle}, calibration.texts, "calibration rows")[NAME]
    rows = calibration.row_ids, calibration.labels
    predictions = Predictions(
        "calibration", *rows, answers.calibrated, calibration.label_names, by_position=True
    )
    predictions.save(step.output(CALIBRATION))
    return Recommended(bundle, predictions)


def load_recommended(sums: Path, calibration: Path, identity: Mapping[str, str]) -> Recommended:
    choosing = Texts.load(sums.parent / "validation.parquet")
    bundle = Bundle(sums.parent, _with_its_validation(identity, choosing))
    return Recommended(bundle, Predictions.load(calibration))


def open_recommended(step: "Step", source: str, identity: Mapping[str, str]) -> Recommended:
    """Return what the step `source` gave to `seal_recommended`."""
    return load_recommended(step.input(source, BUNDLE), step.input(source, CALIBRATION), identity)
