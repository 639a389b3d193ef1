"""Cross-validation of one arm, from stored folds where there are any."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from ledgerbook.arrays import Floats, array_digest
from ledgerbook.cache import settings_fields
from ledgerbook.errors import InputError, LedgerbookError
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.files import json_digest, read_json
from ledgerbook.hms import job
from ledgerbook.hms.cohort import as_predictions, folds_digest, vote_shares
from ledgerbook.hms.features import windows_digest
from ledgerbook.hms.layout import CLASSES
from ledgerbook.hms.sampling import class_weights
from ledgerbook.hms.settings import Arm, Preprocessing
from ledgerbook.hms.stores import check_disk, features_key, stored_features
from ledgerbook.inputs.pretrained import Pretrained

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["Outcome", "common_folds", "cross_validate", "prior"]

# A fixed part of the keys. A new version of the trainer, or an edit, is added by `step.cached`.
_TRAINER_ID = "16e19c57e5c72930afac79d8d32b6b22be2a08ba8752c5c185a336f80084577f"
_AGREEMENT = 5e-6
# Two checkpoints of EfficientNet-B0 for each fold, and the state of those in training.
_FOLD_BYTES = 50_000_000


@dataclass(frozen=True)
class Outcome:
    """`last` and `best` are by epoch, for the `windows` of the folds that ran.

    `history` has a row for each fold and epoch, and `sampler` one for each fold. `about` is JSON
    data: all that comparing the arm, or predicting with it, needs.
    """

    windows: pd.DataFrame
    last: Predictions
    best: Predictions
    history: pd.DataFrame
    sampler: pd.DataFrame
    about: dict[str, Any]


def _wanted(windows: pd.DataFrame, folds: Sequence[int] | None) -> list[int]:
    if (windows.groupby("patient_id")["fold"].nunique() > 1).any():
        raise InputError("A patient's windows lie in several folds. Use assign_folds.")
    known = sorted(set(windows["fold"].tolist()))
    if folds is not None and (not folds or set(folds) - set(known)):
        raise InputError(f"folds cannot be {list(folds)}. Choose some from 0 to {known[-1]}.")
    return sorted(set(folds or known))


def _read(folder: Path, windows: pd.DataFrame) -> tuple[dict[str, Any], dict[str, Floats]]:
    record = read_json(folder / "fold.json") | read_json(folder / "inputs.json")
    if sorted(record["label_ids"]) != sorted(windows["label_id"]):
        raise LedgerbookError(
            f"{folder} holds other windows than its fold. Delete it, and run again."
        )
    rows = pd.Index(record["label_ids"]).get_indexer(windows["label_id"])
    stored = load_file(folder / "probabilities.safetensors")
    probabilities = {name: each[rows] for name, each in stored.items()}
    logged = [epoch["validation_kl"] for epoch in record["history"]]
    for name, kl in {"last": logged[-1], "best": min(logged)}.items():
        again = compute("kl", as_predictions(windows, probabilities[name]))
        if not abs(again - kl) <= _AGREEMENT:
            raise LedgerbookError(
                f"Training logged a KL of {kl:.6f} for its {name} epoch, and the saved "
                f"probabilities give {again:.6f}. Delete {folder}, and run again."
            )
    return record, probabilities


def _what_decides(
    windows: pd.DataFrame, preprocessing: Preprocessing, arm: Arm, weights: Pretrained | None
) -> dict[str, Any]:
    """All that goes into a fold's key but for its number, under names that `merge` can quote."""
    columns = vote_shares(windows), windows["label_id"].to_numpy(), windows["eeg_id"].to_numpy()
    fields: dict[str, Any] = {"data": array_digest(*columns), "folds": folds_digest(windows)}
    for kind in arm.kinds:
        fields[f"{kind} preprocessing"] = features_key(kind, windows, preprocessing)
    if "spectrogram" in arm.kinds:
        fields["weights"] = weights and weights.digest
    return fields | {"training code": _TRAINER_ID, **json.loads(json.dumps(settings_fields(arm)))}


def _stored_folds(
    step: "Step",
    source: Path | Callable[[], Path],
    windows: pd.DataFrame,
    preprocessing: Preprocessing,
    arm: Arm,
    weights: Pretrained | None,
    wanted: list[int],
    device: str,
) -> dict[int, Path]:
    def build_features() -> dict[str, Any]:
        check_disk(step, windows, preprocessing, arm.kinds, (len(wanted) + 2) * _FOLD_BYTES)
        if not step.scheduler:
            job.find_device(device)  # Refuses now, and not after the features are built.
        folder = source() if callable(source) else source
        stores = {}
        for kind in arm.kinds:
            features = stored_features(step, folder, kind, windows, preprocessing)
            stores[kind] = features, windows_digest(kind, windows)
        return {"stores": stores}

    shared = {
        "arm": arm,
        "targets": vote_shares(windows),
        "label_ids": windows["label_id"].to_numpy(),
        "recordings": windows["eeg_id"].to_numpy(),
        "folds": windows["fold"].to_numpy(),
        "weights": weights.path if weights else None,
        "device": device,
    }
    numbers = sorted(set(windows["fold"].tolist()))
    fields = _what_decides(windows, preprocessing, arm, weights)
    folders = step.cached(
        job.train,
        [{"fold": fold, **shared} for fold in numbers],
        label="training",
        gpu=device != "cpu",
        part="fold",
        only=wanted,
        keys=[json_digest([fields, fold]) for fold in numbers],
        about={name: value for name, value in fields.items() if name != "modality"},
        prepare=build_features,
    )
    return {fold: folder for fold, folder in zip(numbers, folders, strict=True) if folder}


def cross_validate(
    step: "Step",
    source: Path | Callable[[], Path],
    windows: pd.DataFrame,
    preprocessing: Preprocessing,
    arm: Arm,
    weights: Pretrained | None,
    folds: Sequence[int] | None = None,
    device: str = "auto",
) -> Outcome:
    """Train the folds that the store lacks, and return the arm's out-of-fold results.

    A machine that cannot train goes on with the folds that are stored.

    Args:
        step: The running step.
        source: The folder of recordings, or a function that is called only if they are needed.
        windows: The cohort, with a column `fold`.
        preprocessing: What is done to the EEG.
        arm: The network and its recipe.
        weights: Those of the image branch, or None to train it from scratch.
        folds: The folds to run. By default, all.
        device: "auto", "gpu" or "cpu".

    >>> outcome = cross_validate(step, folder, windows, preprocessing, arm, None, folds=[0, 1])
    """
    wanted = _wanted(windows, folds)
    if weights and ("spectrogram" not in arm.kinds or weights.is_untrained):
        weights = None
    folders = _stored_folds(step, source, windows, preprocessing, arm, weights, wanted, device)

    fold_of = windows["fold"]
    last = np.zeros((len(windows), len(CLASSES)))
    best = np.zeros_like(last)
    history = []
    devices = set()
    for fold, folder in folders.items():
        record, probabilities = _read(folder, windows[fold_of == fold])
        last[fold_of == fold] = probabilities["last"]
        best[fold_of == fold] = probabilities["best"]
        history += [{"fold": fold, **epoch} for epoch in record["history"]]
        devices.add(record["device"])
    about = {
        "settings": asdict(arm),
        "preprocessing": asdict(preprocessing),
        "folds_sha256": folds_digest(windows),
        "weights": weights and {"name": weights.name, "sha256": weights.digest},
        "folds": {str(fold): folder.name for fold, folder in folders.items()},
        "n_parameters": record["n_parameters"],
        "devices": sorted(devices),
        "features": record["features"],
    }
    labels = vote_shares(windows).argmax(axis=1)
    sampler = [class_weights(labels[fold_of != fold], arm.sampler_power) for fold in folders]
    ran = fold_of.isin(folders).to_numpy()
    return Outcome(
        windows[ran],
        as_predictions(windows[ran], last[ran]),
        as_predictions(windows[ran], best[ran]),
        pd.DataFrame(history),
        pd.DataFrame(sampler, pd.Index(list(folders), name="fold"), CLASSES),
        about,
    )


def prior(windows: pd.DataFrame) -> Floats:
    """For each window, the mean vote shares of the other folds."""
    shares = vote_shares(windows)
    folds = windows["fold"].to_numpy()
    means = {fold: shares[folds != fold].mean(axis=0) for fold in np.unique(folds)}
    return np.array([means[fold] for fold in folds])


def common_folds(arms: Mapping[str, Mapping[str, Any]]) -> list[int]:
    """The folds that every arm has run, given each one's `about`. Unlike arms are refused."""
    fields = {}
    for name, about in arms.items():
        own = {**about["settings"], **about["preprocessing"], "folds": about["folds_sha256"]}
        if own["modality"] != "eeg":
            own["weights"] = (about["weights"] or {}).get("sha256")
        fields[name] = own
    for field in sorted({field for each in fields.values() for field in each} - {"modality"}):
        found = {name: each[field] for name, each in fields.items() if field in each}
        if len({json.dumps(value) for value in found.values()}) > 1:
            values = ", ".join(f"{value} in {name}" for name, value in found.items())
            raise InputError(
                f"The arms may differ in modality alone, but {field} is {values}. Give them one "
                f"value, as with --set hms.{field}=VALUE."
            )
    ran = {name: set(map(int, about["folds"])) for name, about in arms.items()}
    if not (common := set.intersection(*ran.values())):
        values = "; ".join(f"{name} has {sorted(folds)}" for name, folds in ran.items())
        raise InputError(f"The arms share no fold: {values}. Run one fold in all of them.")
    return sorted(common)
