"""Cross-validation of one arm, from stored folds where there are any."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from ledgerbook.arrays import Floats, array_digest
from ledgerbook.errors import InputError, LedgerbookError
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.fingerprint import import_unchanged, module_digest
from ledgerbook.formats import json_digest, refuse_newer
from ledgerbook.hms.cohort import as_predictions, folds_digest, vote_shares
from ledgerbook.hms.features import Features, windows_digest
from ledgerbook.hms.layout import CLASSES
from ledgerbook.hms.sampling import class_weights
from ledgerbook.hms.settings import Arm, Preprocessing
from ledgerbook.hms.stores import check_disk, features_key, stored_features
from ledgerbook.pretrained import Pretrained
from ledgerbook.store import resume_folder

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["Outcome", "common_folds", "cross_validate", "prior"]

_TRAINING = "ledgerbook.hms.training"
_CODE = module_digest(_TRAINING)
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


def _train(code: str, arm: Arm, data: tuple[Any, ...], *rest: Any) -> None:
    training = import_unchanged(_TRAINING, code)
    *arguments, folder = rest
    training.train_fold(arm, training.Data(*data), *arguments, resume_folder(folder), folder)


def _device(wish: str) -> str:
    if wish == "cpu":
        return wish
    from ledgerbook.devices import choose_device

    device, described = choose_device()
    if wish == "gpu" and device == "cpu":
        raise InputError(
            f"This profile trains on a GPU, and torch can use only the {described}. The protocol "
            "would take days there. To go on regardless, add --set hms.device=cpu."
        )
    return device


def _wanted(windows: pd.DataFrame, folds: Sequence[int] | None) -> list[int]:
    if (windows.groupby("patient_id")["fold"].nunique() > 1).any():
        raise InputError("A patient's windows lie in several folds. Use assign_folds.")
    known = sorted(set(windows["fold"].tolist()))
    if folds is not None and (not folds or set(folds) - set(known)):
        raise InputError(f"folds cannot be {list(folds)}. Choose some from 0 to {known[-1]}.")
    return sorted(set(folds or known))


def _read(folder: Path, windows: pd.DataFrame) -> tuple[dict[str, Any], dict[str, Floats]]:
    record = json.loads((folder / "fold.json").read_bytes())
    refuse_newer(folder / "fold.json", record["format"])
    probabilities = load_file(folder / "probabilities.safetensors")
    logged = [epoch["validation_kl"] for epoch in record["history"]]
    for name, kl in {"last": logged[-1], "best": min(logged)}.items():
        again = compute("kl", as_predictions(windows, probabilities[name]))
        if not abs(again - kl) <= _AGREEMENT:
            raise LedgerbookError(
                f"Training logged a KL of {kl:.6f} for its {name} epoch, and the saved "
                f"probabilities give {again:.6f}. Delete {folder}, and run again."
            )
    return record, probabilities


def cross_validate(
    step: "Step",
    source: Path,
    windows: pd.DataFrame,
    preprocessing: Preprocessing,
    arm: Arm,
    weights: Pretrained | None,
    folds: Sequence[int] | None = None,
    device: str = "auto",
) -> Outcome:
    """Train the `folds` that the store lacks; by default all. `device` is auto, gpu or cpu."""
    wanted, targets, fold_of = _wanted(windows, folds), vote_shares(windows), windows["fold"]
    weights = weights if weights and weights.path and "spectrogram" in arm.kinds else None
    columns = targets, windows["eeg_id"].to_numpy(), fold_of.to_numpy()
    inputs = [features_key(kind, windows, preprocessing) for kind in arm.kinds]
    shared = [asdict(arm), weights and weights.digest, inputs, array_digest(*columns), _CODE]
    keys = {fold: json_digest([shared, fold]) for fold in wanted}
    if n_absent := sum(not step._store.find("folds", key) for key in keys.values()):
        check_disk(step, windows, preprocessing, arm.kinds, (n_absent + 2) * _FOLD_BYTES)
    device = _device(device) if n_absent else "cpu"

    stores = {
        kind: (
            stored_features(step, source, kind, windows, preprocessing),
            windows_digest(kind, windows),
        )
        for kind in arm.kinds
    }
    job = partial(_train, _CODE, arm, (stores, *columns))
    start = weights and weights.path
    builds = {key: partial(job, fold, start, device, step._ticker()) for fold, key in keys.items()}
    folders = step._stored("folds", builds, "training", alone=device == "cuda")

    last, best, history, devices = np.zeros(targets.shape), np.zeros(targets.shape), [], set()
    for fold, key in keys.items():
        record, probabilities = _read(folders[key], windows[fold_of == fold])
        last[fold_of == fold], best[fold_of == fold] = probabilities["last"], probabilities["best"]
        history += [{"fold": fold, **epoch} for epoch in record["history"]]
        devices.add(record["device"])
    if not (ran := fold_of.isin(wanted).to_numpy()).all():
        step.mark_partial()
    about = {
        "settings": asdict(arm),
        "preprocessing": asdict(preprocessing),
        "folds_sha256": folds_digest(windows),
        "weights": weights and {"name": weights.name, "sha256": weights.digest},
        "folds": {str(fold): key for fold, key in keys.items()},
        "n_parameters": record["n_parameters"],
        "devices": sorted(devices),
        "features": {kind: Features(at, kind, x).about for kind, (at, x) in stores.items()},
    }
    labels = targets.argmax(axis=1)
    sampler = [class_weights(labels[fold_of != fold], arm.sampler_power) for fold in wanted]
    return Outcome(
        windows[ran],
        as_predictions(windows[ran], last[ran]),
        as_predictions(windows[ran], best[ran]),
        pd.DataFrame(history),
        pd.DataFrame(sampler, pd.Index(wanted, name="fold"), CLASSES),
        about,
    )


def prior(windows: pd.DataFrame) -> Floats:
    """For each window, the mean vote shares of the other folds."""
    shares, folds = vote_shares(windows), windows["fold"].to_numpy()
    means = {fold: shares[folds != fold].mean(axis=0) for fold in np.unique(folds)}
    return np.array([means[fold] for fold in folds])


def common_folds(arms: Mapping[str, Mapping[str, Any]]) -> list[int]:
    """The folds that every arm has run, given each one's `about`. Unlike arms are refused."""
    fields = {
        name: {**about["settings"], **about["preprocessing"], "folds": about["folds_sha256"]}
        | (
            {}
            if about["settings"]["modality"] == "eeg"
            else {"weights": (about["weights"] or {}).get("sha256")}
        )
        for name, about in arms.items()
    }
    for field in sorted({field for each in fields.values() for field in each} - {"modality"}):
        found = {name: each[field] for name, each in fields.items() if field in each}
        if len({json.dumps(value) for value in found.values()}) > 1:
            told = ", ".join(f"{value} in {name}" for name, value in found.items())
            raise InputError(
                f"The arms may differ in modality alone, but {field} is {told}. Give them one "
                f"value, as with --set hms.{field}=VALUE."
            )
    ran = {name: set(map(int, about["folds"])) for name, about in arms.items()}
    if not (common := set.intersection(*ran.values())):
        told = "; ".join(f"{name} has {sorted(folds)}" for name, folds in ran.items())
        raise InputError(f"The arms share no fold: {told}. Run one fold in all of them.")
    return sorted(common)
