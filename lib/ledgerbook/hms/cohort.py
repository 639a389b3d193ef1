"""The labelled windows that the study uses, and their folds."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ledgerbook.arrays import Floats, Integers, array_digest
from ledgerbook.errors import InputError
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.hms.audit import Faults, check_files, read_rows
from ledgerbook.hms.layout import CLASSES, KINDS, VOTES, offset_column
from ledgerbook.parquet import read_table, write_table

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = [
    "as_predictions",
    "assign_folds",
    "folds_digest",
    "load_windows",
    "read_cohort",
    "save_windows",
    "vote_shares",
]

_IDS = ["label_id", "patient_id", *(f"{kind}_id" for kind in KINDS)]


def _some_patients(windows: pd.DataFrame, max_windows: int | None) -> pd.DataFrame:
    """Whole patients in a fixed random order, until they have that many windows."""
    if max_windows is None or len(windows) <= max_windows:
        return windows
    sizes = windows.groupby("patient_id").size()
    sizes = sizes.iloc[np.random.default_rng(0).permutation(len(sizes))]
    return windows[windows["patient_id"].isin(sizes.index[sizes.cumsum() - sizes < max_windows])]


def read_cohort(
    step: "Step", folder: Path, min_votes: int, max_windows: int | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every row of train.csv, and the windows that have enough votes, with their files verified."""
    faults = Faults(table := folder / "train.csv")
    rows = read_rows(table, [*_IDS, *map(offset_column, KINDS), *VOTES], faults)
    repeated = rows["label_id"].dropna().duplicated(keep=False)
    faults.add("rows", "label_id is used twice", repeated.index[repeated])
    for kind in KINDS:
        # Folds by patient would put such a recording on both sides.
        owners = rows.groupby(f"{kind}_id")["patient_id"].transform("nunique")
        faults.add("rows", f"one {kind}_id has several patients", rows.index[owners > 1])

    # A row whose votes cannot be counted may yet be needed, so its files are checked too.
    too_few = rows[VOTES].abs().sum(axis=1, skipna=False) < min_votes
    windows = _some_patients(rows[~too_few], max_windows).copy()
    for kind in KINDS:
        windows[f"{kind}_sha256"] = check_files(
            folder, "train", kind, windows, faults, step._ticker()
        )
    faults.refuse()
    if windows.empty:
        raise InputError(f"No row of {table} has {min_votes} votes or more. Lower min_votes.")
    whole = dict.fromkeys([*_IDS, *VOTES], "int64")
    return rows.astype(whole), windows.astype(whole).sort_values("label_id", ignore_index=True)


def vote_shares(windows: pd.DataFrame) -> Floats:
    """Each window's target. Its class is the first column of the highest share."""
    votes = windows[VOTES].to_numpy(float)
    shares = votes / np.maximum(votes.sum(axis=1, keepdims=True), 1)
    if (shares < 0).any() or not np.allclose(shares.sum(axis=1), 1):
        raise InputError("A window has no votes, or negative ones. Remove it.")
    return np.asarray(shares)


def assign_folds(patients: pd.Series, n_folds: int) -> Integers:
    """The largest patient first, each to the fold that is then smallest. Ties go by id."""
    _, patient_of, sizes = np.unique(patients, return_inverse=True, return_counts=True)
    if not 2 <= n_folds <= len(sizes):
        raise InputError(
            f"{len(sizes)} patients cannot fill {n_folds} folds. Set n_folds from 2 to the "
            "number of patients, or keep more windows."
        )
    loads, folds = np.zeros(n_folds, int), np.zeros(len(sizes), int)
    for patient in np.argsort(-sizes, kind="stable"):
        folds[patient] = loads.argmin()
        loads[folds[patient]] += sizes[patient]
    return folds[patient_of]


def folds_digest(windows: pd.DataFrame) -> str:
    return array_digest(windows["label_id"].to_numpy(), windows["fold"].to_numpy())


def as_predictions(windows: pd.DataFrame, probabilities: Floats) -> Predictions:
    """Out-of-fold predictions for these windows, with today's votes, grouped by recording."""
    shares, ids = vote_shares(windows), windows["label_id"].astype(str).tolist()
    labels, recordings = shares.argmax(axis=1), windows["eeg_id"].to_numpy()
    return Predictions("out of fold", ids, labels, probabilities, CLASSES, shares, recordings)


def save_windows(windows: pd.DataFrame, path: Path) -> None:
    write_table(path, {name: windows[name].tolist() for name in windows}, {})


def load_windows(path: Path) -> pd.DataFrame:
    return pd.DataFrame(read_table(path)[0].to_pydict())
