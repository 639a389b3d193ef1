"""Cross-validation of one arm, from stored folds where there are any."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from ledgerbook.arrays import Floats
from ledgerbook.errors import InputError, LedgerbookError
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.files import json_digest, read_json
from ledgerbook.inputs.pretrained import Pretrained

from hms import job
from hms.cohort import as_predictions, folds_digest, label_numbers, vote_shares
from hms.design import Design, described
from hms.features import windows_digest
from hms.fold_keys import Inputs, what_decides
from hms.joining import trained_branches, trained_folders
from hms.layout import CLASSES, VOTES, Kind
from hms.sampling import class_weights
from hms.settings import Preprocessing
from hms.stages import Windows
from hms.stores import check_disk, stored_features

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["Outcome", "cross_validate", "prior"]

_AGREEMENT = 5e-6
# Two checkpoints of EfficientNetV2-B3 for each fold, and the state of those in training.
_FOLD_BYTES = 120_000_000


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


def _read(
    folder: Path, windows: pd.DataFrame, logged: Sequence[float]
) -> tuple[dict[str, Any], dict[str, Floats]]:
    """Return a fold's record and probabilities. `logged` is the validation KL of each epoch."""
    record = read_json(folder / "fold.json") | read_json(folder / "inputs.json")
    if sorted(record["label_ids"]) != sorted(windows["label_id"]):
        raise LedgerbookError(
            f"{folder} holds other windows than its fold. Delete it, and run again."
        )
    rows = pd.Index(record["label_ids"]).get_indexer(windows["label_id"])
    stored = load_file(folder / "probabilities.safetensors")
    probabilities = {name: each[rows] for name, each in stored.items()}
    for name, kl in {"last": logged[-1], "best": min(logged)}.items():
        again = compute("kl", as_predictions(windows, probabilities[name]))
        if not abs(again - kl) <= _AGREEMENT:
            raise LedgerbookError(
                f"Training logged a KL of {kl:.6f} for its {name} epoch, and the saved "
                f"probabilities give {again:.6f}. Delete {folder}, and run again."
            )
    return record, probabilities


def _with_training(windows: pd.DataFrame, training: pd.DataFrame | None) -> pd.DataFrame:
    scored = windows.assign(is_scored=True)
    if training is None:
        return scored
    others = training[~training["label_id"].isin(windows["label_id"])].assign(is_scored=False)
    return pd.concat([scored, others]).sort_values("label_id", ignore_index=True)


def as_arrays(windows: pd.DataFrame) -> Windows:
    return Windows(
        rows=np.arange(len(windows)),
        targets=vote_shares(windows),
        votes=windows[VOTES].sum(axis=1).to_numpy(),
        recordings=windows["eeg_id"].to_numpy(),
        labels=label_numbers(windows),
    )


def _stored_folds(
    step: "Step",
    source: Path | Callable[[], Path],
    arm: Design,
    inputs: Inputs,
    wanted: list[int],
    device: str,
) -> dict[int, Path]:
    windows, preprocessing = inputs.windows, inputs.preprocessing
    numbers = sorted(set(windows["fold"].tolist()))
    trained = {fold: trained_folders(step, inputs.trained, fold) for fold in numbers}
    if not (wanted := [fold for fold in wanted if trained[fold] is not None]):
        raise InputError(
            f"The arms that {step.name} starts from have none of its folds. Give them all the "
            "same, as --folds does."
        )

    def build_features() -> dict[str, Any]:
        check_disk(step, windows, preprocessing, arm.kinds, (len(wanted) + 2) * _FOLD_BYTES)
        if not step.scheduler:
            job.find_device(device)  # Refuses now, and not after the features are built.
        folder = source() if callable(source) else source
        stores = {}
        for kind in arm.kinds:
            features = stored_features(step, folder, kind, windows, preprocessing)
            stores[kind] = features, windows_digest(kind, windows)
        return {"stores": stores, "weights": {kind: x.path for kind, x in inputs.weights.items()}}

    shared = {
        "arm": arm,
        "windows": as_arrays(windows),
        "label_ids": windows["label_id"].to_numpy(),
        "folds": windows["fold"].to_numpy(),
        "is_scored": windows["is_scored"].to_numpy(),
        "device": device,
    }
    fields = what_decides(arm, inputs)
    folders = step.cached(
        job.train,
        [{"fold": fold, "trained": trained[fold], **shared} for fold in numbers],
        label="training",
        gpu=device != "cpu",
        part="fold",
        only=wanted,
        keys=[json_digest([fields, fold]) for fold in numbers],
        # Arms may differ from each other, though not from themselves.
        about={f"{name} of {step.name}": value for name, value in fields.items()},
        prepare=build_features,
    )
    return {fold: folder for fold, folder in zip(numbers, folders, strict=True) if folder}


def _described(arm: Design, inputs: Inputs) -> dict[str, Any]:
    weights = {kind: {"name": x.name, "sha256": x.digest} for kind, x in inputs.weights.items()}
    about = {"preprocessing": asdict(inputs.preprocessing), "weights": weights.get("spectrogram")}
    return about | {
        "settings": {"modality": arm.modality, **arm.settings},
        "design": described(arm),
        "eeg_weights": weights.get("eeg"),
        "n_windows": len(inputs.windows),
        "key": json_digest(what_decides(arm, inputs)),
    }


def cross_validate(
    step: "Step",
    source: Path | Callable[[], Path],
    windows: pd.DataFrame,
    preprocessing: Preprocessing,
    arm: Design,
    weights: Pretrained | Mapping[Kind, Pretrained] | None,
    folds: Sequence[int] | None = None,
    device: str = "auto",
    *,
    training: pd.DataFrame | None = None,
    starts_from: Sequence[Mapping[str, Any]] = (),
) -> Outcome:
    """Train the folds that the store lacks, and return the arm's out-of-fold results.

    A machine that cannot train goes on with the folds that are stored.

    Args:
        step: The running step.
        source: The folder of recordings, or a function that is called only if they are needed.
        windows: Those that are scored, with a column `fold`.
        preprocessing: What is done to the EEG.
        arm: What `design_of` returned.
        weights: Pretrained ones by the kind of branch, or those of the spectrogram's.
        folds: The folds to run. By default, all.
        device: "auto", "gpu" or "cpu".
        training: More windows to train on, with their folds. They are not scored.
        starts_from: The `about` of other arms. Each fold begins with their branches of that fold,
            and a fold that they lack is left to a later run.

    >>> outcome = cross_validate(step, folder, windows, preprocessing, arm, None, folds=[0, 1])
    """
    everything = _with_training(windows, training)
    if set(everything["fold"]) != set(windows["fold"]):
        raise InputError("Some training windows are in a fold that scores none. Use extend_folds.")
    wanted = _wanted(everything, folds)
    trained = trained_branches(arm, windows, preprocessing, starts_from)
    given = {"spectrogram": weights} if isinstance(weights, Pretrained) else weights or {}
    unstarted = [kind for kind in arm.kinds if kind in given and kind not in trained]
    used = {kind: given[kind] for kind in unstarted if not given[kind].is_untrained}
    inputs = Inputs(everything, preprocessing, used, trained)
    folders = _stored_folds(step, source, arm, inputs, wanted, device)

    fold_of = windows["fold"]
    last = np.zeros((len(windows), len(CLASSES)))
    best = np.zeros_like(last)
    history = step.curves(folders.values()).drop(columns="job")
    devices = set()
    for fold, folder in folders.items():
        logged = history.loc[history["fold"] == fold, "validation_kl"].tolist()
        record, probabilities = _read(folder, windows[fold_of == fold], logged)
        last[fold_of == fold] = probabilities["last"]
        best[fold_of == fold] = probabilities["best"]
        devices.add(record["device"])
    about: dict[str, Any] = _described(arm, inputs) | {
        "folds_sha256": folds_digest(windows),
        "folds": {str(fold): folder.name for fold, folder in folders.items()},
        "n_parameters": record["n_parameters"],
        "devices": sorted(devices),
        "features": record["features"],
    }
    classes = vote_shares(everything).argmax(axis=1)
    power = about["settings"].get("sampler_power", 0)
    sampler = [class_weights(classes[everything["fold"] != fold], power) for fold in folders]
    ran = fold_of.isin(folders).to_numpy()
    return Outcome(
        windows[ran],
        as_predictions(windows[ran], last[ran]),
        as_predictions(windows[ran], best[ran]),
        history,
        pd.DataFrame(sampler, pd.Index(list(folders), name="fold"), CLASSES),
        about,
    )


def prior(windows: pd.DataFrame, by_recording: bool = False) -> Floats:
    """Return, for each window, the mean vote shares of the other folds.

    With `by_recording`, each recording counts once in that mean, as it does in KL by recording.
    """
    shares = vote_shares(windows)
    folds = windows["fold"].to_numpy()
    sizes = windows.groupby("eeg_id")["fold"].transform("size").to_numpy() if by_recording else None
    means = {}
    for fold in np.unique(folds):
        others = folds != fold
        means[fold] = np.average(shares[others], 0, None if sizes is None else 1 / sizes[others])
    return np.array([means[fold] for fold in folds])
