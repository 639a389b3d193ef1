"""`ledgerbook predict hms`."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ledgerbook import terminal
from ledgerbook.arrays import Floats
from ledgerbook.errors import InputError, suggest
from ledgerbook.formats import write_atomically
from ledgerbook.hms import features
from ledgerbook.hms.audit import Faults, check_files, read_rows
from ledgerbook.hms.layout import VOTES, Kind, offset_column
from ledgerbook.hms.settings import Arm, Preprocessing
from ledgerbook.inputs import missing_extra
from ledgerbook.runs import Run


def _quiet(*_: object) -> None:
    pass


def _test_windows(folder: Path, kinds: Sequence[Kind]) -> pd.DataFrame:
    if not (table := folder / "test.csv").is_file():
        raise InputError(
            f"{folder} has no test.csv. Give the folder that holds it, test_eegs and "
            "test_spectrograms."
        )
    faults, ids = Faults(table), list(dict.fromkeys(["eeg_id", *(f"{x}_id" for x in kinds)]))
    rows = read_rows(table, ids, faults)
    repeated = rows["eeg_id"].dropna().duplicated(keep=False)
    faults.add("rows", "eeg_id is used twice", repeated.index[repeated])
    for kind in kinds:
        rows[offset_column(kind)] = 0.0
        rows[f"{kind}_sha256"] = check_files(folder, "test", kind, rows, faults, _quiet)
    faults.refuse()
    return rows.astype(dict.fromkeys(ids, "int64")).assign(label_id=np.arange(len(rows)))


def _mean_probabilities(
    arm: Arm, stores: Mapping[Kind, features.Features], n_rows: int, folds: Sequence[Path]
) -> Floats:
    from safetensors.torch import load_file

    from ledgerbook.devices import choose_device
    from ledgerbook.hms.batches import Batches
    from ledgerbook.hms.network import Network

    device = choose_device()[0]
    network, batches, each = Network(arm).to(device), Batches(stores, arm, device), []
    for folder in folds:
        network.load_state_dict(load_file(folder / "last.safetensors"))
        logits = network.logits(batches, np.arange(n_rows), arm.batch_size)
        each.append(logits.double().softmax(dim=1).numpy())
    return np.asarray(np.mean(each, axis=0))


def predict(
    run: Run, source: str, model: str | None = None, output: str = "submission.csv"
) -> None:
    arms = {
        step.arm["modality"]: step for step in run.project.steps.values() if "modality" in step.arm
    }
    if model and model not in arms:
        raise InputError(f"There is no arm '{model}'. {suggest(model, arms)}")
    with run.steady():
        if not model and not run.manifest("hms.comparison"):
            raise InputError(
                f"Run '{run.name}' has not compared the arms. Use {run.command('run hms')}, or "
                "name an arm that has run with --model."
            )
        step = arms[model or run.saved("hms.comparison", "choice")["chosen"]]
        about, manifest = run.saved(step.name, "arm"), run.manifest(step.name)
    if missing := missing_extra(step):
        raise InputError(missing)
    folds = [run.project.store.find("folds", key) for key in about["folds"].values()]
    if lost := [fold for fold, found in zip(about["folds"], folds, strict=True) if not found]:
        raise InputError(
            f"The checkpoints of fold {', '.join(lost)} are damaged or missing. Delete "
            f"{run.folder / step.name}, and use {run.command('run hms')} to train them again."
        )
    if not (target := Path(output)).parent.is_dir() or target.is_dir():
        raise InputError(f"Cannot write {target}. Give --output a file in a folder that exists.")

    arm, folder = Arm(**about["settings"]), Path(source)
    with terminal.following("Predicting"), tempfile.TemporaryDirectory() as scratch:
        windows, stores = _test_windows(folder, arm.kinds), {}
        for kind in arm.kinds:
            (store := Path(scratch) / kind).mkdir()
            preprocessing = Preprocessing(**about["preprocessing"])
            features.build(kind, folder, "test", windows, preprocessing, _quiet, store)
            stores[kind] = features.Features(store, kind, features.windows_digest(kind, windows))
        probabilities = _mean_probabilities(arm, stores, len(windows), list(filter(None, folds)))
    submission = pd.DataFrame(probabilities, pd.Index(windows["eeg_id"]), VOTES)
    write_atomically(target, submission.to_csv(lineterminator="\n"))
    if manifest and "generated" in manifest.status:
        terminal.warn("This arm was trained on generated signals, and knows nothing of patients.")
    terminal.say(f"Wrote {target}: {len(windows)} rows from {len(folds)} folds of {step.name}.")
