"""`ledgerbook predict hms`, and the same in the competition's notebook."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ledgerbook import terminal
from ledgerbook.arrays import Floats
from ledgerbook.errors import InputError, suggest
from ledgerbook.predicting import Attached, SavedRun, write_output

from hms import features
from hms.audit import Faults, check_files, read_rows
from hms.cohort import load_windows, vote_shares
from hms.design import Design, trained_design
from hms.layout import VOTES, Kind, offset_column
from hms.settings import Preprocessing

_HOW_TO_SKIP = "To give them the prior, add --skip-unusable."
# For an arm whose recipe has no parameter of this name.
_BATCH_SIZE = 32
# What the folds of one arm have in common, whichever run trained them.
_DECISIVE = ("settings", "preprocessing", "design", "weights", "folds_sha256", "key")


def _quiet(*_: object) -> None:
    pass


def _test_rows(folder: Path, kinds: Sequence[Kind]) -> tuple[pd.DataFrame, Faults]:
    """Return the rows of test.csv, and what is wrong with their files."""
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
    arm: Design, stores: Mapping[Kind, features.Features], n_rows: int, folds: Sequence[Path]
) -> Floats:
    from safetensors.torch import load_file

    from ledgerbook.store.devices import choose_device

    from hms.batches import Batches
    from hms.network import Network, logits_of
    from hms.parts import parts_of

    device = choose_device()[0]
    parts = parts_of(arm)
    networks = [Network(parts).to(device) for _ in folds]
    for network, folder in zip(networks, folds, strict=True):
        network.load_state_dict(load_file(folder / "last.safetensors"))
    batches = Batches(stores, parts.settings, device)
    batch_size = getattr(parts.settings, "batch_size", _BATCH_SIZE)
    logits = logits_of(networks, batches, np.arange(n_rows), batch_size)
    return np.asarray(logits.double().softmax(dim=2).numpy().mean(axis=0))


def _predict_rows(
    folder: Path,
    rows: pd.DataFrame,
    arm: Design,
    preprocessing: Preprocessing,
    folds: Sequence[Path],
) -> Floats:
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


def _write_submission(
    source: Path,
    about: Mapping[str, Any],
    folds: Sequence[Path],
    windows: Path,
    target: Path,
    skip_unusable: bool,
) -> int:
    """Write the submission, and return its number of rows.

    `windows` are those that were scored, which give the prior.
    """
    arm = trained_design(about)
    with terminal.following("Predicting"):
        rows, faults = _test_rows(source, arm.kinds)
        if faults.is_fatal or not skip_unusable:
            faults.refuse(_HOW_TO_SKIP)
        usable = ~rows.index.isin(faults.rows)
        probabilities = np.zeros((len(rows), len(VOTES)))
        if usable.any():
            preprocessing = Preprocessing(**about["preprocessing"])
            probabilities[usable] = _predict_rows(source, rows[usable], arm, preprocessing, folds)
    overflowed = rows.index[~np.isfinite(probabilities).all(axis=1)]
    faults.add("overflows", "the network's answer is not finite", overflowed)
    if not skip_unusable:
        faults.refuse(_HOW_TO_SKIP)
    probabilities[rows.index.isin(faults.rows)] = vote_shares(load_windows(windows)).mean(axis=0)
    submission = pd.DataFrame(probabilities, pd.Index(rows["eeg_id"].astype("int64")), VOTES)
    write_output(target, submission.to_csv(lineterminator="\n"))
    if faults.rows:
        terminal.warn(
            f"{len(faults.rows)} of {len(rows)} rows cannot be used, and get the mean votes of the "
            f"training windows:{faults.listed()}"
        )
    return len(rows)


def _say_what_was_written(
    target: Path, n_rows: int, n_folds: int, step: str, status: Sequence[str]
) -> None:
    if "generated" in status:
        terminal.warn("This arm was trained on generated signals, and knows nothing of patients.")
    terminal.say(f"Wrote {target}: {n_rows} rows from {n_folds} folds of {step}.")


def _choose_arm(run: SavedRun, model: str | None) -> str:
    """Return the name of the arm's step."""
    steps = (name for first in run.arms("modality").values() for name in run.siblings(first))
    arms = {name.partition(".")[2]: name for name in steps}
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
        windows = run.verified("hms.data", "windows.parquet")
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
    with run.importing(step):
        n_rows = _write_submission(Path(source), about, folds, windows, target, skip_unusable)
    _say_what_was_written(target, n_rows, len(folds), step, run.status(step) or ())


def _submitted_arm(outputs: Attached, step: str | None) -> str:
    finished = [name for name in outputs.steps if outputs.files(name, "arm.json")]
    if not finished:
        raise InputError(
            "No arm has finished in the attached outputs. Read their verdicts, and attach the run "
            "that ended the work."
        )
    chosen = {f"hms.{each['chosen']}" for each in outputs.saved("hms.comparison", "choice")}
    candidates = [step] if step else sorted(chosen or finished)
    if len(candidates) > 1 or candidates[0] not in finished:
        raise InputError(
            f"The attached outputs have the arms {', '.join(finished)}. Name one of them, as in "
            f"`ledgerbook kaggle {finished[0]} --submit`."
        )
    return candidates[0]


def submit(outputs: Attached, source: Path, step: str | None, target: Path) -> None:
    """Predict with all the folds of one arm that the outputs have between them."""
    step = _submitted_arm(outputs, step)
    about, *others = outputs.saved(step, "arm")
    keys = about["folds"]
    for other in others:
        if unlike := [name for name in _DECISIVE if other.get(name) != about.get(name)]:
            raise InputError(
                f"The attached outputs differ in the {unlike[0]} of {step}. Attach only runs that "
                "belong together."
            )
        keys = other["folds"] | keys
    folds = [outputs.stored("folds", keys[fold]) for fold in sorted(keys, key=int)]
    windows, *_ = outputs.files("hms.data", "windows.parquet")
    with outputs.importing(step):
        n_rows = _write_submission(source, about, folds, windows, target, skip_unusable=True)
    _say_what_was_written(target, n_rows, len(folds), step, outputs.status(step))
