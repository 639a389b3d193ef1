"""A feature store: each stretch of a recording that some window needs, once, in float16.

Windows overlap heavily, so they are cut and standardised only when a batch is made.
"""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from joblib import cpu_count
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load_file, save_file

from ledgerbook.arrays import Floats, Integers, array_digest
from ledgerbook.errors import InputError
from ledgerbook.files import read_json, with_retries, write_json
from ledgerbook.hms.layout import (
    RATE,
    WINDOW_SECONDS,
    Kind,
    decode,
    file_of,
    offset_column,
    rows_between,
)
from ledgerbook.hms.settings import Preprocessing

if TYPE_CHECKING:
    from ledgerbook.cache import Progress, Work

# Seconds on each side of what the network sees, within which training shifts its crop.
MARGIN_SECONDS = {"spectrogram": 75, "eeg": 2}
_SHAPES = {"spectrogram": (4, 100), "eeg": (16, 1)}
_LOG_POWER = (-4, 8)
_MICROVOLTS = 60_000
_FLAT = 1e-3
_VALUES = "values.f16"
_INDEX = "index.safetensors"
_ABOUT = "features.json"


def windows_digest(kind: Kind, windows: pd.DataFrame) -> str:
    """Of which windows there are, where they lie and in which bytes, but not of their votes."""
    ids = windows[["label_id", f"{kind}_id"]].to_numpy(np.int64)
    files = np.frombuffer("".join(windows[f"{kind}_sha256"]).encode(), np.uint8)
    return array_digest(ids, windows[offset_column(kind)].to_numpy(float), files.view("S64"))


@dataclass(frozen=True)
class Stretches:
    """For each window: its `first` row in its file, and the stored stretch that holds it."""

    span: int
    first: Integers
    stretch_of: Integers
    begins: Integers
    lengths: Integers
    places: Integers
    n_bytes: int


def lay_out(kind: Kind, windows: pd.DataFrame, preprocessing: Preprocessing) -> Stretches:
    """Where everything goes. The table alone decides it, so files can be written in any order."""
    seen = preprocessing.eeg_seconds if kind == "eeg" else WINDOW_SECONDS[kind]
    seconds = seen + 2 * MARGIN_SECONDS[kind]
    label = windows[offset_column(kind)].to_numpy(float) + WINDOW_SECONDS[kind] / 2
    first, span = rows_between(kind, label - seconds / 2, seconds)
    files = windows[f"{kind}_id"].to_numpy()
    order = np.lexsort((first, files))
    opens = np.r_[True, (np.diff(files[order]) != 0) | (np.diff(first[order]) > span)]
    begins = first[order][opens]
    lengths = first[order][np.r_[opens[1:], True]] + span - begins
    sizes = lengths * int(np.prod(_SHAPES[kind]))
    stretch_of = (np.cumsum(opens) - 1)[np.argsort(order)]
    places = np.cumsum(sizes) - sizes
    return Stretches(span, first, stretch_of, begins, lengths, places, 2 * int(sizes.sum()))


def _centred(signals: Floats) -> Floats:
    """Without each channel's offset, and clipped to what float16 can hold."""
    ranked = np.sort(signals[:, ::37, 0], axis=1)  # NaN sorts last.
    middle = ranked[np.arange(len(ranked)), np.isfinite(ranked).sum(axis=1) // 2]
    return np.asarray(signals - np.nan_to_num(middle)[:, None, None]).clip(
        -_MICROVOLTS, _MICROVOLTS
    )


def _band_passed(signals: Floats, band: tuple[float, ...]) -> Floats:
    from scipy import signal

    sections = signal.butter(4, band, "bandpass", fs=RATE, output="sos")
    # Forwards and backwards, so that nothing moves in time.
    filtered = signal.sosfiltfilt(sections, np.nan_to_num(_centred(signals)), axis=1)
    return np.where(np.isnan(signals), np.nan, filtered).astype(np.float32)


def _stretch(kind: Kind, recording: Floats, begin: int, length: int) -> Floats:
    """Rows on the file's own grid. Those beyond its ends are NaN, so nothing moves or stretches."""
    inside = recording[:, max(begin, 0) : begin + length]
    stretch = np.full((len(recording), length, recording.shape[2]), np.nan, "<f2")
    stretch[:, max(-begin, 0) :][:, : inside.shape[1]] = (
        _centred(inside) if kind == "eeg" else np.log(inside.clip(*np.exp(_LOG_POWER).tolist()))
    )
    return stretch


def _moments(stretch: Floats, starts: Integers, span: int) -> tuple[Floats, Floats, Integers]:
    """By window and channel: the mean, the inverse deviation and the number of finite values."""
    edges, edge_of = np.unique(np.r_[starts, starts + span], return_inverse=True)
    values = stretch.reshape(len(stretch), -1).astype(float)
    cuts = edges[:-1] * stretch.shape[2]
    finite = ~np.isnan(values)
    values[~finite] = 0

    def by_window(terms: np.ndarray) -> np.ndarray:
        running = np.add.reduceat(terms, cuts, axis=1, dtype=np.float64).cumsum(axis=1)
        running = np.c_[np.zeros(len(terms)), running][:, edge_of]
        return np.asarray(running[:, len(starts) :] - running[:, : len(starts)]).T

    counts = by_window(finite)
    mean, square = (by_window(x) / np.maximum(counts, 1) for x in (values, values**2))
    deviation = np.sqrt(np.maximum(square - mean**2, 0))
    return mean, (deviation > _FLAT) / np.maximum(deviation, _FLAT), counts.astype(np.int64)


def build(
    kind: Kind,
    source: Path,
    part: str,
    windows: pd.DataFrame,
    preprocessing: Preprocessing,
    progress: "Progress",
    folder: Path,
) -> None:
    """Write the store. Memory holds a few recordings at a time, however many there are."""
    plan = lay_out(kind, windows, preprocessing)
    channels, width = _SHAPES[kind]
    starts = plan.first - plan.begins[plan.stretch_of]
    mean, scale = (np.zeros((len(windows), channels), np.float32) for _ in range(2))
    absent, padded = (np.zeros(len(windows), np.int64) for _ in range(2))
    digests = windows[f"{kind}_sha256"].to_numpy()

    def add(number: int, rows: Integers) -> None:
        path = file_of(source, part, kind, number)
        content = with_retries(path.read_bytes, path)
        if hashlib.sha256(content).hexdigest() != digests[rows[0]]:
            raise InputError(f"{path} changed after it was checked. Run again.")
        recording = decode(kind, content)
        if kind == "eeg" and preprocessing.band_pass:
            recording = _band_passed(recording, preprocessing.band_pass)
        first = plan.first[rows]
        padded[rows] = (-first).clip(0) + (first + plan.span - recording.shape[1]).clip(0)
        with (folder / _VALUES).open("r+b") as file:
            for index in np.unique(plan.stretch_of[rows]):
                stretch = _stretch(kind, recording, plan.begins[index], plan.lengths[index])
                file.seek(2 * plan.places[index])
                file.write(stretch.data)
                own = rows[plan.stretch_of[rows] == index]
                mean[own], scale[own], counts = _moments(stretch, starts[own], plan.span)
                absent[own] = channels * plan.span * width - counts.sum(axis=1)

    (folder / _VALUES).touch()
    files = windows.groupby(f"{kind}_id").indices
    with ThreadPoolExecutor(min(cpu_count(), 8)) as pool:
        for done, _ in enumerate(pool.map(add, files, files.values())):
            progress(f"storing {kind} features: {done} of {len(files)} files", done, len(files))

    origin = plan.places[plan.stretch_of] + starts * width
    index = {"origin": origin, "stride": plan.lengths[plan.stretch_of] * width}
    save_file(index | {"mean": mean, "scale": scale}, folder / _INDEX)
    padding = float(padded.mean() / plan.span)
    about = {
        "windows_sha256": windows_digest(kind, windows),
        "span": plan.span,
        "padded_share": padding,
        "missing_share": max(float(absent.mean() / (channels * plan.span * width)) - padding, 0),
    }
    write_json(folder / _ABOUT, about)


def build_for_training(
    work: "Work", kind: Kind, source: Path, windows: pd.DataFrame, preprocessing: Preprocessing
) -> None:
    build(kind, source, "train", windows, preprocessing, work.progress, work.folder)


class Features:
    """An open store. It refuses to serve other windows than those that it was built for."""

    def __init__(self, folder: Path, kind: Kind, digest: str) -> None:
        self.about = read_json(folder / _ABOUT)
        if self.about["windows_sha256"] != digest:
            raise InputError(f"The features in {folder} serve other windows. Build them again.")
        self.span = int(self.about["span"])
        self.channels, self.width = _SHAPES[kind]
        self._index = load_file(folder / _INDEX)
        self._values = np.asarray(np.memmap(folder / _VALUES, "<f2", "r"))

    def gather(
        self, rows: Integers, channels: Integers, shifts: Integers, length: int
    ) -> tuple[Floats, Floats, Floats]:
        """Float16 crops of the spans, and the means and inverse deviations of the whole spans.

        `channels` orders each window's channels, and `shifts` is where each crop begins.
        """
        at = (self._index["origin"][rows] + shifts * self.width)[:, None]
        at = at + self._index["stride"][rows, None] * channels
        crops = sliding_window_view(self._values, length * self.width)[at]
        mean, scale = (self._index[name][rows[:, None], channels] for name in ("mean", "scale"))
        return crops.reshape(*at.shape, length, self.width), mean, scale
