"""The job that trains one fold. Only running it loads torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ledgerbook.arrays import Integers
from ledgerbook.errors import InputError
from ledgerbook.files import write_json
from ledgerbook.store.devices import choose_device

from hms.design import Design
from hms.features import Features
from hms.layout import Kind
from hms.stages import Windows

if TYPE_CHECKING:
    from ledgerbook.cache import Work


def find_device(wish: str) -> str:
    device, described = ("cpu", "CPU") if wish == "cpu" else choose_device()
    if wish == "gpu" and device == "cpu":
        raise InputError(
            f"This profile trains on a GPU, and torch can use only the {described}. The protocol "
            "would take days there. To go on regardless, add --set hms.device=cpu. To report "
            "stored folds alone, list them, as in --set 'hms.folds=[0, 1]'."
        )
    return device


def train(
    work: "Work",
    arm: Design,
    fold: int,
    stores: Mapping[Kind, tuple[Path, str]],
    windows: Windows,
    label_ids: Integers,
    folds: Integers,
    is_scored: Integers,
    weights: Mapping[Kind, Path],
    trained: Mapping[Kind, Path],
    device: str,
) -> None:
    """Train one fold.

    The device is chosen here, since a worker's need not be that of the notebook.
    """
    from hms.training import Data, Start, train_fold

    data = Data(stores, windows, folds, is_scored)
    train_fold(work, arm, data, fold, Start(weights, trained), find_device(device))
    # With these, a machine that has no recordings can report the fold.
    features = {kind: Features(at, kind, digest).about for kind, (at, digest) in stores.items()}
    inputs = {"label_ids": label_ids[data.scored_rows(fold)], "features": features}
    write_json(work.folder / "inputs.json", inputs)
