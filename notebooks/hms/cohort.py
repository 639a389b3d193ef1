"""The labelled windows that the study uses, and their folds."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ledgerbook.arrays import Floats, Integers, array_digest
from ledgerbook.errors import InputError
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.files import json_digest, read_json, write_json
from ledgerbook.parquet import read_table, write_table

from hms.audit import Faults, check_files, read_rows
from hms.layout import CLASSES, KINDS, VOTES, offset_column

if TYPE_CHECKING:
    from ledgerbook.cache import Progress, Work
    from ledgerbook.step import Step

    from hms.stores import Recordings

__all__ = [
    "Cohort",
    "as_predictions",
    "assign_folds",
    "extend_folds",
    "folds_digest",
    "load_cohort",
    "load_windows",
    "middle_windows",
    "save_windows",
    "vote_shares",
]

_IDS = ["label_id", "patient_id", *(f"{kind}_id" for kind in KINDS)]
_TABLES = ("labelled", "windows", "unusable")
_HOW_TO_SKIP = (
    "To leave them out of every arm, and count them, add --set hms.data.skip_unusable=true."
)


@dataclass(frozen=True)
class Cohort:
    """What `load_cohort` returns.

    Attributes:
        labelled: The rows of train.csv, but for the unusable ones.
        windows: Those that the study uses, with the digests of their files.
        unusable: The `row` in train.csv, the `kind` of fault and the `fault` of each that was
            left out. The files of a row that would not be used anyway are not looked at.
    """

    labelled: pd.DataFrame
    windows: pd.DataFrame
    unusable: pd.DataFrame


def by_recording(windows: pd.DataFrame, max_windows: int) -> pd.DataFrame:
    """Return one random window of each recording, in a fixed random order; then a second, and so
    on.

    A few recordings have hundreds of windows, and would otherwise decide the classes' shares.
    """
    random = np.random.default_rng(0)
    shuffled = windows.sort_values("label_id").iloc[random.permutation(len(windows))]
    recordings, recording_of = np.unique(shuffled["eeg_id"].fillna(-1), return_inverse=True)
    turn = shuffled.groupby(recording_of).cumcount()
    order = np.lexsort((random.permutation(len(recordings))[recording_of], turn))
    return shuffled.iloc[order[:max_windows]].sort_index()


def _audit(
    folder: Path,
    min_votes: int,
    max_windows: int | None,
    progress: "Progress",
) -> tuple[pd.DataFrame, pd.DataFrame, Faults]:
    """Return every row, the windows to be used, and all that is wrong with either."""
    faults = Faults(folder / "train.csv")
    rows = read_rows(folder / "train.csv", [*_IDS, *map(offset_column, KINDS), *VOTES], faults)
    repeated = rows["label_id"].dropna().duplicated(keep=False)
    faults.add("repeated labels", "label_id is used twice", repeated.index[repeated])
    for kind in KINDS:
        # Folds by patient would put such a recording on both sides.
        owners = rows.groupby(f"{kind}_id")["patient_id"].transform("nunique")
        text = f"one {kind}_id has several patients"
        faults.add("recordings of several patients", text, rows.index[owners > 1])

    # A row whose votes cannot be counted may yet be needed, so its files are checked too.
    too_few = rows[VOTES].abs().sum(axis=1, skipna=False) < min_votes
    windows = rows[~too_few]
    if max_windows is not None and len(windows) > max_windows:
        windows = by_recording(windows, max_windows)
    windows = windows.copy()
    for kind in KINDS:
        windows[f"{kind}_sha256"] = check_files(folder, "train", kind, windows, faults, progress)
    if windows.empty and not faults.rows and not faults.is_fatal:
        raise InputError(
            f"No row of {folder / 'train.csv'} has {min_votes} votes or more. Lower min_votes."
        )
    return rows, windows, faults


def _usable(rows: pd.DataFrame, windows: pd.DataFrame, faults: Faults) -> Cohort:
    whole = dict.fromkeys([*_IDS, *VOTES], "int64")
    rows, windows = (x.drop(index=faults.rows, errors="ignore") for x in (rows, windows))
    unusable = [(row, *fault) for row, fault in sorted(faults.rows.items())]
    return Cohort(
        rows.astype(whole),
        windows.astype(whole).sort_values("label_id", ignore_index=True),
        pd.DataFrame(unusable, columns=["row", "kind", "fault"]),
    )


def _write_cohort(
    work: "Work", folder: Path, min_votes: int, max_windows: int | None, skip_unusable: bool
) -> None:
    rows, windows, faults = _audit(folder, min_votes, max_windows, work.progress)
    if faults.is_fatal or windows.index.isin(faults.rows).all():
        faults.refuse()
    if not skip_unusable:
        faults.refuse(_HOW_TO_SKIP)
    cohort = _usable(rows, windows, faults)
    for name in _TABLES:
        # As JSON, whose bytes do not depend on a library's version, two machines' cohorts agree.
        write_json(work.folder / f"{name}.json", {"columns": getattr(cohort, name).to_dict("list")})


def load_cohort(
    step: "Step",
    recordings: "Recordings",
    min_votes: int,
    max_windows: int | None = None,
    skip_unusable: bool = False,
) -> Cohort:
    """Check train.csv and its files, and return the cohort. It is stored, and travels in archives.

    Args:
        step: The running step.
        recordings: What `open_recordings` returned.
        min_votes: The fewest votes of a window that is used.
        max_windows: If there are more, so many are drawn, recording by recording.
        skip_unusable: Whether a window with a fault is left out. By default it is an error.

    >>> windows = load_cohort(step, open_recordings(step, generation), min_votes=8).windows
    """
    job = {"min_votes": min_votes, "max_windows": max_windows, "skip_unusable": skip_unusable}
    [folder] = step.cached(
        _write_cohort,
        [job],
        label="cohort",
        parallel=False,
        kind="cohorts",
        keys=[json_digest([recordings.digest, job])],
        prepare=lambda: {"folder": recordings.folder()},
    )
    return Cohort(*(pd.DataFrame(read_json(folder / f"{x}.json")["columns"]) for x in _TABLES))


def vote_shares(windows: pd.DataFrame) -> Floats:
    """Return each window's target. Its class is the first column of the highest share."""
    votes = windows[VOTES].to_numpy(float)
    shares = votes / np.maximum(votes.sum(axis=1, keepdims=True), 1)
    if (shares < 0).any() or not np.allclose(shares.sum(axis=1), 1):
        raise InputError("A window has no votes, or negative ones. Remove it.")
    return np.asarray(shares)


def label_numbers(windows: pd.DataFrame) -> Integers:
    """Return a number for each label, which is a recording with one count of votes."""
    return np.asarray(windows.groupby(["eeg_id", *VOTES]).ngroup())


def middle_windows(windows: pd.DataFrame) -> pd.DataFrame:
    """Return one window for each label: of those with its recording and votes, the middle one."""
    ordered = windows.sort_values([offset_column("eeg"), "label_id"])
    by_label = ordered.groupby(label_numbers(ordered))
    is_middle = by_label.cumcount() == by_label["label_id"].transform("size") // 2
    return ordered[is_middle].sort_values("label_id", ignore_index=True)


def extend_folds(windows: pd.DataFrame, patients: pd.Series) -> Integers:
    """Return a fold for each of more windows, given their patients.

    A patient of `windows` keeps the fold that they have there. The rest are dealt out in turn.
    """
    known = windows.groupby("patient_id")["fold"].first()
    new = np.setdiff1d(patients, known.index)
    dealt = pd.Series(np.resize(np.unique(known), len(new)), new)
    return np.asarray(patients.map(known.to_dict() | dealt.to_dict()), np.int64)


def assign_folds(patients: pd.Series, n_folds: int) -> Integers:
    """Return each window's fold.

    The largest patient goes first, to the fold that is then smallest. Ties go by id.
    """
    _, patient_of, sizes = np.unique(patients, return_inverse=True, return_counts=True)
    if not 2 <= n_folds <= len(sizes):
        raise InputError(
            f"{len(sizes)} patients cannot fill {n_folds} folds. Set n_folds from 2 to the "
            "number of patients, or keep more windows."
        )
    loads = np.zeros(n_folds, int)
    folds = np.zeros(len(sizes), int)
    for patient in np.argsort(-sizes, kind="stable"):
        folds[patient] = loads.argmin()
        loads[folds[patient]] += sizes[patient]
    return folds[patient_of]


def folds_digest(windows: pd.DataFrame) -> str:
    """Return a digest of which window lies in which fold."""
    return array_digest(windows["label_id"].to_numpy(), windows["fold"].to_numpy())


def as_predictions(windows: pd.DataFrame, probabilities: Floats) -> Predictions:
    """Return out-of-fold predictions for these windows, with today's votes, grouped by
    recording.
    """
    shares = vote_shares(windows)
    ids = windows["label_id"].astype(str).tolist()
    labels = shares.argmax(axis=1)
    recordings = windows["eeg_id"].to_numpy()
    return Predictions("out of fold", ids, labels, probabilities, CLASSES, shares, recordings)


def save_windows(windows: pd.DataFrame, path: Path) -> None:
    """Write a table of windows as Parquet, for later steps."""
    write_table(path, {name: windows[name].tolist() for name in windows}, {})


def load_windows(path: Path) -> pd.DataFrame:
    """Return the table that `save_windows` wrote."""
    return pd.DataFrame(read_table(path)[0].to_pydict())
