"""The stored things that an arm reads: generated recordings, and features."""

import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ledgerbook.arrays import Floats
from ledgerbook.errors import InputError
from ledgerbook.fingerprint import module_digest
from ledgerbook.formats import GENERATED_MARK, json_digest
from ledgerbook.hms import features
from ledgerbook.hms.features import Features, lay_out, windows_digest
from ledgerbook.hms.generator import generate
from ledgerbook.hms.layout import KINDS, Kind
from ledgerbook.hms.settings import Preprocessing

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["check_disk", "find_recordings", "standardised_window"]

_CODE = {name: module_digest(f"ledgerbook.hms.{name}") for name in ("features", "generator")}


def find_recordings(step: "Step", generation: Mapping[str, int]) -> tuple[Path, bool]:
    """The competition's folder, or else one made by `generate(**generation)`; and if it is real."""
    if found := step.data("hms"):
        return found["folder"], not (found["folder"] / GENERATED_MARK).exists()
    key = json_digest([dict(generation), _CODE["generator"]])
    build = partial(generate, n_patients=generation["n_patients"], seed=generation["seed"])
    made = step._work.stored("recordings", {key: build}, "generating", "here", travels=False)
    return made[key], False


def features_key(kind: Kind, windows: pd.DataFrame, preprocessing: Preprocessing) -> str:
    settings = asdict(preprocessing) if kind == "eeg" else None
    return json_digest([kind, windows_digest(kind, windows), settings, _CODE["features"]])


def check_disk(
    step: "Step",
    windows: pd.DataFrame,
    preprocessing: Preprocessing,
    kinds: Iterable[Kind] = KINDS,
    spare: int = 0,
) -> None:
    """Refuse if the features that are not stored yet, and `spare` more bytes, will not fit."""
    stored = step._store.keys("features")
    absent = [kind for kind in kinds if features_key(kind, windows, preprocessing) not in stored]
    needed = spare + sum(lay_out(kind, windows, preprocessing).n_bytes for kind in absent)
    root = step._store.root
    root.mkdir(parents=True, exist_ok=True)
    if needed > (free := shutil.disk_usage(root).free):
        raise InputError(
            f"This needs {needed / 1e6:,.0f} MB in {root}, and {free / 1e6:,.0f} MB are free. "
            "Make room, or link that folder to a larger disk."
        )


def stored_features(
    step: "Step", source: Path, kind: Kind, windows: pd.DataFrame, preprocessing: Preprocessing
) -> Path:
    key = features_key(kind, windows, preprocessing)
    build = partial(features.build, kind, source, "train", windows, preprocessing, step._ticker())
    return step._work.stored("features", {key: build}, kind, "here", travels=False)[key]


def standardised_window(
    source: Path, kind: Kind, window: pd.DataFrame, preprocessing: Preprocessing
) -> Floats:
    """The whole span of a table's one window, by channel, time and width, with NaN for gaps."""
    with tempfile.TemporaryDirectory() as scratch:
        features.build(kind, source, "train", window, preprocessing, lambda *_: None, Path(scratch))
        store = Features(Path(scratch), kind, windows_digest(kind, window))
        only, channels = np.zeros(1, int), np.arange(store.channels)[None]
        values, mean, scale = (each[0] for each in store.gather(only, channels, only, store.span))
    return np.asarray((values - mean[:, None, None]) * scale[:, None, None])
