"""A feature store: each stretch of a recording that some window needs, once, in float16.

Windows overlap heavily, so they are cut and standardised only when a batch is made.
"""

import hashlib
from collections.abc import Callable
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

from hms.layout import (
    RATE,
    WINDOW_SECONDS,
    Kind,
    decode,
    file_of,
    offset_column,
    rows_between,
)
from hms.preparing import (
    MOST_MICROVOLTS,
    band_passed,
    centred,
    in_microvolts,
    logarithms,
    moments,
)
from hms.settings import Preprocessing

if TYPE_CHECKING:
    from ledgerbook.cache import Progress, Work

# Seconds on each side of what the network sees, within which training shifts its crop.
_SPECTROGRAM_MARGIN = 75
_USUAL_EEG_MARGIN = 2
_SHAPES = {"spectrogram": (4, 100), "eeg": (16, 1)}
_VALUES = "values.f16"
_INDEX = "index.safetensors"
_ABOUT = "features.json"


def windows_digest(kind: Kind, windows: pd.DataFrame) -> str:
    """Return a digest of which windows there are, where they lie and in which bytes, but not of
    their votes.
    """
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
    """Return where everything goes.

    The table alone decides it, so files can be written in any order.
    """
    seconds = WINDOW_SECONDS[kind] + 2 * _SPECTROGRAM_MARGIN
    if kind == "eeg":
        seconds = preprocessing.eeg_seconds + 2 * preprocessing.shift_seconds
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


def _stretch(
    recording: Floats, begin: int, length: int, prepared: Callable[[Floats], Floats]
) -> Floats:
    """Return rows on the file's own grid.

    Those beyond its ends are NaN, so nothing moves or stretches.
    """
    inside = recording[:, max(begin, 0) : begin + length]
    stretch = np.full((len(recording), length, recording.shape[2]), np.nan, "<f2")
    stretch[:, max(-begin, 0) :][:, : inside.shape[1]] = prepared(inside)
    return stretch


class _Writer:
    """Fills a store, one recording at a time and in any order. Windows are standardised."""

    def __init__(
        self, kind: Kind, windows: pd.DataFrame, preprocessing: Preprocessing, folder: Path
    ) -> None:
        self.kind = kind
        self.preprocessing = preprocessing
        self.folder = folder
        self.plan = plan = lay_out(kind, windows, preprocessing)
        self.starts = plan.first - plan.begins[plan.stretch_of]
        self.channels, self.width = _SHAPES[kind]
        self.mean = np.zeros((len(windows), self.channels), np.float32)
        self.scale = np.ones_like(self.mean)
        # For each window: the rows of its span before and after its file, and its missing values.
        self.before, self.after, self.missing = np.zeros((3, len(windows)), np.int64)
        (folder / _VALUES).touch()

    def _write(
        self, recording: Floats, rows: Integers, prepared: Callable[[Floats], Floats]
    ) -> list[tuple[Floats, Integers]]:
        """Write the recording's stretches, and return each with the windows in it."""
        plan = self.plan
        self.before[rows] = (-plan.first[rows]).clip(0)
        self.after[rows] = (plan.first[rows] + plan.span - recording.shape[1]).clip(0)
        written = []
        with (self.folder / _VALUES).open("r+b") as file:
            for index in np.unique(plan.stretch_of[rows]):
                stretch = _stretch(recording, plan.begins[index], plan.lengths[index], prepared)
                file.seek(2 * plan.places[index])
                file.write(stretch.data)
                written.append((stretch, rows[plan.stretch_of[rows] == index]))
        return written

    def add(self, recording: Floats, rows: Integers) -> None:
        if self.kind == "eeg" and self.preprocessing.band_pass:
            recording = band_passed(recording, self.preprocessing.band_pass)
        span = self.plan.span
        prepared = centred if self.kind == "eeg" else logarithms
        for stretch, own in self._write(recording, rows, prepared):
            self.mean[own], self.scale[own], counts = moments(stretch, self.starts[own], span)
            inside = span - self.before[own] - self.after[own]
            self.missing[own] = self.channels * self.width * inside - counts.sum(axis=1)

    def index(self) -> dict[str, np.ndarray]:
        plan = self.plan
        return {
            "origin": plan.places[plan.stretch_of] + self.starts * self.width,
            "stride": plan.lengths[plan.stretch_of] * self.width,
            "mean": self.mean,
            "scale": self.scale,
        }

    def about(self) -> dict[str, float]:
        span = self.plan.span
        about = {
            "span": span,
            "padded_share": float((self.before + self.after).mean() / span),
            "missing_share": float(self.missing.mean() / (self.channels * span * self.width)),
        }
        if self.kind == "eeg" and self.preprocessing.shift_seconds != _USUAL_EEG_MARGIN:
            about["margin"] = self.preprocessing.shift_seconds * RATE
        return about


class _MicrovoltWriter(_Writer):
    """Its windows keep their scale, and are never shifted past the ends of their files."""

    def add(self, recording: Floats, rows: Integers) -> None:
        limit = self.preprocessing.clip_microvolts or MOST_MICROVOLTS
        self._write(in_microvolts(recording, limit, self.preprocessing.band_pass), rows, np.asarray)
        if (gaps := np.isnan(recording)).any():
            running = np.r_[0, gaps.sum(axis=(0, 2)).cumsum()]
            first = self.plan.first[rows]
            last = first + self.plan.span - self.after[rows]
            self.missing[rows] = running[last] - running[first + self.before[rows]]

    def index(self) -> dict[str, np.ndarray]:
        return super().index() | {"before": self.before, "after": self.after}

    def about(self) -> dict[str, float]:
        return super().about() | {"padded_share": 0.0}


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
    keeps_scale = kind == "eeg" and preprocessing.clip_microvolts
    writer = (_MicrovoltWriter if keeps_scale else _Writer)(kind, windows, preprocessing, folder)
    digests = windows[f"{kind}_sha256"].to_numpy()

    def add(number: int, rows: Integers) -> None:
        path = file_of(source, part, kind, number)
        content = with_retries(path.read_bytes, path)
        if hashlib.sha256(content).hexdigest() != digests[rows[0]]:
            raise InputError(f"{path} changed after it was checked. Run again.")
        writer.add(decode(kind, content), rows)

    files = windows.groupby(f"{kind}_id").indices
    with ThreadPoolExecutor(min(cpu_count(), 8)) as pool:
        for done, _ in enumerate(pool.map(add, files, files.values())):
            progress(f"storing {kind} features: {done} of {len(files)} files", done, len(files))
    save_file(writer.index(), folder / _INDEX)
    write_json(folder / _ABOUT, {"windows_sha256": windows_digest(kind, windows), **writer.about()})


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
        # Of an EEG, the samples by which a crop may lie before or after the centre.
        self.margin = int(self.about.get("margin", _USUAL_EEG_MARGIN * RATE))
        self.file = folder / _VALUES
        self._index = load_file(folder / _INDEX)
        self._values = np.asarray(np.memmap(self.file, "<f2", "r"))
        self.keeps_scale = "before" in self._index

    def inside_files(self, rows: Integers, shifts: Integers) -> Integers:
        """Return the nearest shifts that need no padding, in a store that keeps the EEG's scale."""
        index = self._index
        return shifts.clip(index["before"][rows], 2 * self.margin - index["after"][rows])

    def places(self, rows: Integers, channels: Integers, shifts: Integers) -> Integers:
        """Return where each crop of each channel begins among the values.

        `channels` orders each window's channels, and `shifts` is where in its span a crop begins.
        """
        index = self._index
        at = (index["origin"][rows] + shifts * self.width)[:, None]
        return np.asarray(at + index["stride"][rows, None] * channels)

    def crops(self, places: Integers, length: int) -> Floats:
        """Return the crops as float16, by window, channel, time and width."""
        flat = sliding_window_view(self._values, length * self.width)[places]
        return flat.reshape(*places.shape, length, self.width)

    def moments(self, rows: Integers, channels: Integers) -> tuple[Floats, Floats]:
        """Return the means and the inverse deviations of the whole spans."""
        at = rows[:, None], channels
        return self._index["mean"][at], self._index["scale"][at]
