"""Cross-validation of one arm, from stored folds where there are any."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from ledgerbook.arrays import Floats, Integers, array_digest
from ledgerbook.devices import choose_device
from ledgerbook.errors import InputError, LedgerbookError
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.fingerprint import import_unchanged, module_digest
from ledgerbook.formats import FORMAT, json_digest, refuse_newer
from ledgerbook.hms.cohort import as_predictions, folds_digest, vote_shares
from ledgerbook.hms.features import Features, windows_digest
from ledgerbook.hms.layout import CLASSES
from ledgerbook.hms.sampling import class_weights
from ledgerbook.hms.settings import Arm, Preprocessing
from ledgerbook.hms.stores import check_disk, features_key, stored_features
from ledgerbook.journal import Series
from ledgerbook.pretrained import UNTRAINED, Pretrained
from ledgerbook.store import checkpoint_of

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


def _device(wish: str) -> str:
    device, described = ("cpu", "CPU") if wish == "cpu" else choose_device()
    if wish == "gpu" and device == "cpu":
        raise InputError(
            f"This profile trains on a GPU, and torch can use only the {described}. The protocol "
            "would take days there. To go on regardless, add --set hms.device=cpu. To report "
            "stored folds alone, list them, as in --set 'hms.folds=[0, 1]'."
        )
    return device


def _train(
    code: str,
    arm: Arm,
    fields: tuple[Any, ...],
    ids: Integers,
    weights: Path | None,
    wish: str,
    fold: int,
    tick: Callable[[str, int, int], None],
    folder: Path,
) -> None:
    """The device is chosen here, since a worker's need not be that of the notebook."""
    training = import_unchanged(_TRAINING, code)
    data = training.Data(*fields)
    training.train_fold(
        arm, data, fold, weights, _device(wish), tick, checkpoint_of(folder), folder
    )
    # With these, a machine that has no recordings can report the fold.
    inputs = {
        "format": FORMAT,
        "label_ids": ids[data.folds == fold].tolist(),
        "features": {kind: Features(at, kind, x).about for kind, (at, x) in data.stores.items()},
    }
    (folder / "inputs.json").write_text(json.dumps(inputs), encoding="utf-8")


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
    record |= json.loads((folder / "inputs.json").read_bytes())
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


def _series(
    windows: pd.DataFrame, preprocessing: Preprocessing, arm: Arm, weights: Pretrained | None
) -> Series:
    columns = vote_shares(windows), windows["label_id"].to_numpy(), windows["eeg_id"].to_numpy()
    fields: dict[str, Any] = {"data": array_digest(*columns), "folds": folds_digest(windows)}
    for kind in arm.kinds:
        fields[f"{kind} preprocessing"] = features_key(kind, windows, preprocessing)
    if "spectrogram" in arm.kinds:
        fields["weights"] = weights and weights.digest
    fields |= {"training code": _CODE, **json.loads(json.dumps(asdict(arm)))}
    keys = {fold: json_digest([fields, fold]) for fold in sorted(set(windows["fold"].tolist()))}
    del fields["modality"]
    return Series(kind="folds", fields=fields, keys=keys)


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
    """Train the `folds` that the store lacks; by default all. `device` is auto, gpu or cpu.

    `source` is the folder of recordings, or a function that is called only if they are needed.
    A machine that cannot train goes on with the folds that are stored.
    """
    wanted, targets, fold_of = _wanted(windows, folds), vote_shares(windows), windows["fold"]
    if not (weights and "spectrogram" in arm.kinds and weights.digest != UNTRAINED):
        weights = None
    series = _series(windows, preprocessing, arm, weights)
    wanted, missing = step._work.take_on(series, wanted)
    keys, stores = {fold: series.keys[fold] for fold in wanted}, {}
    if missing:
        check_disk(step, windows, preprocessing, arm.kinds, (len(missing) + 2) * _FOLD_BYTES)
        if not step._work.scheduler:
            _device(device)
        folder = source() if callable(source) else source
        for kind in arm.kinds:
            features = stored_features(step, folder, kind, windows, preprocessing)
            stores[kind] = features, windows_digest(kind, windows)

    data = stores, targets, windows["eeg_id"].to_numpy(), fold_of.to_numpy()
    start, ids = weights.path if weights else None, windows["label_id"].to_numpy()
    job = partial(_train, _CODE, arm, data, ids, start, device)
    builds = {key: partial(job, fold, step._ticker()) for fold, key in keys.items()}
    folders = step._work.stored(
        "folds", builds, "training", "cores" if device == "cpu" else "gpus or cores", _TRAINING
    )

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
        "features": record["features"],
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
