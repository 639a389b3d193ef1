"""`ledgerbook predict hms`."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ledgerbook import terminal
from ledgerbook.arrays import Floats
from ledgerbook.errors import InputError, suggest
from ledgerbook.files import write_atomically
from ledgerbook.hms import features
from ledgerbook.hms.audit import Faults, check_files, read_rows
from ledgerbook.hms.cohort import load_windows, vote_shares
from ledgerbook.hms.layout import VOTES, Kind, offset_column
from ledgerbook.hms.settings import Arm, Preprocessing
from ledgerbook.predicting import SavedRun


def _quiet(*_: object) -> None:
    pass


def _test_rows(folder: Path, kinds: Sequence[Kind]) -> tuple[pd.DataFrame, Faults]:
    """The rows of test.csv, and what is wrong with their files."""
    if not (table := folder / "test.csv").is_file():
        raise InputError(
            f"{folder} has no test.csv. Give the folder that holds it, test_eegs and "
            "test_spectrograms."
        )
    faults = Faults(table)
    rows = read_rows(table, list(dict.fromkeys(["eeg_id", *(f"{x}_id" for x in kinds)])), faults)
    repeated = rows["eeg_id"].dropna().duplicated(keep=False)
    faults.add("rows", "eeg_id is used twice", repeated.index[repeated])
    # A submission needs one row for each id, which not even the prior can make up for.
    faults.is_fatal |= bool(repeated.any() or rows["eeg_id"].isna().any())
    for kind in kinds:
        rows[offset_column(kind)] = 0.0
        rows[f"{kind}_sha256"] = check_files(folder, "test", kind, rows, faults, _quiet)
    return rows, faults


def _mean_probabilities(
    arm: Arm, stores: Mapping[Kind, features.Features], n_rows: int, folds: Sequence[Path]
) -> Floats:
    from safetensors.torch import load_file

    from ledgerbook.hms.batches import Batches
    from ledgerbook.hms.network import Network
    from ledgerbook.store.devices import choose_device

    device = choose_device()[0]
    network = Network(arm).to(device)
    batches = Batches(stores, arm, device)
    by_fold = []
    for folder in folds:
        network.load_state_dict(load_file(folder / "last.safetensors"))
        logits = network.logits(batches, np.arange(n_rows), arm.batch_size)
        by_fold.append(logits.double().softmax(dim=1).numpy())
    return np.asarray(np.mean(by_fold, axis=0))


def _predict_rows(
    folder: Path, rows: pd.DataFrame, about: Mapping[str, Any], folds: Sequence[Path]
) -> Floats:
    arm = Arm(**about["settings"])
    preprocessing = Preprocessing(**about["preprocessing"])
    ids = {f"{kind}_id": "int64" for kind in arm.kinds}
    windows = rows.astype(ids).assign(label_id=np.arange(len(rows)))
    with tempfile.TemporaryDirectory() as scratch:
        stores = {}
        for kind in arm.kinds:
            store = Path(scratch) / kind
            store.mkdir()
            features.build(kind, folder, "test", windows, preprocessing, _quiet, store)
            stores[kind] = features.Features(store, kind, features.windows_digest(kind, windows))
        return _mean_probabilities(arm, stores, len(windows), folds)


def _choose_arm(run: SavedRun, model: str | None) -> str:
    """The name of the arm's step."""
    arms = run.arms("modality")
    if model and model not in arms:
        raise InputError(f"There is no arm '{model}'. {suggest(model, arms)}")
    if not model and run.status("hms.comparison") is None:
        raise InputError(
            f"Run '{run.name}' has not compared the arms. Use {run.command('run hms')}, or "
            "name an arm that has run with --model."
        )
    return arms[model or run.saved("hms.comparison", "choice")["chosen"]]


def predict(
    run: SavedRun,
    source: str,
    model: str | None = None,
    output: str = "submission.csv",
    skip_unusable: bool = False,
) -> None:
    with run.commit_lock():
        step = _choose_arm(run, model)
        about = run.saved(step, "arm")
        prior = vote_shares(load_windows(run.verified("hms.data", "windows.parquet"))).mean(axis=0)
    run.require_imports(step)
    stored = {fold: run.stored("folds", key) for fold, key in about["folds"].items()}
    if lost := [fold for fold, folder in stored.items() if not folder]:
        raise InputError(
            f"The checkpoints of fold {', '.join(lost)} are damaged or missing. Merge their "
            f"archive again, or use {run.command('run hms')} to train them again."
        )
    folds = list(filter(None, stored.values()))
    target = Path(output)
    if not target.parent.is_dir() or target.is_dir():
        raise InputError(f"Cannot write {target}. Give --output a file in a folder that exists.")

    with terminal.following("Predicting"):
        rows, faults = _test_rows(Path(source), Arm(**about["settings"]).kinds)
        if faults.is_fatal or not skip_unusable:
            faults.refuse("To give them the prior, add --skip-unusable.")
        usable = ~rows.index.isin(faults.rows)
        probabilities = np.tile(prior, (len(rows), 1))
        if usable.any():
            probabilities[usable] = _predict_rows(Path(source), rows[usable], about, folds)
    submission = pd.DataFrame(probabilities, pd.Index(rows["eeg_id"].astype("int64")), VOTES)
    write_atomically(target, submission.to_csv(lineterminator="\n"))
    if faults.rows:
        terminal.warn(
            f"{len(faults.rows)} of {len(rows)} rows cannot be used, and get the mean votes of the "
            f"training windows:{faults.listed()}"
        )
    if "generated" in (run.status(step) or ()):
        terminal.warn("This arm was trained on generated signals, and knows nothing of patients.")
    terminal.say(f"Wrote {target}: {len(rows)} rows from {len(folds)} folds of {step}.")
