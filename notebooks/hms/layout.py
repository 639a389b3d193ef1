"""The competition's files: their names and columns, and how they are read."""

import functools
import math
import re
from collections import Counter
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ledgerbook.arrays import Floats
from ledgerbook.errors import first_few

__all__ = ["BIPOLAR", "CHAINS", "CLASSES", "FREQUENCIES", "VOTES"]

Kind = Literal["spectrogram", "eeg"]
KINDS: tuple[Kind, ...] = ("spectrogram", "eeg")
CLASSES = ["Seizure", "LPD", "GPD", "LRDA", "GRDA", "Other"]
VOTES = [f"{name.lower()}_vote" for name in CLASSES]
RATE = 200
WINDOW_SECONDS = {"spectrogram": 600, "eeg": 50}
FREQUENCIES = np.arange(3, 103) * RATE / 1024
ELECTRODES = "Fp1 F3 C3 P3 F7 T3 T5 O1 Fz Cz Pz Fp2 F4 C4 P4 F8 T4 T6 O2".split()  # noqa: SIM905
# Each left chain is followed by its mirror image, which the swap relies on.
CHAINS = {
    "LL": ["Fp1", "F7", "T3", "T5", "O1"],
    "RL": ["Fp2", "F8", "T4", "T6", "O2"],
    "LP": ["Fp1", "F3", "C3", "P3", "O1"],
    "RP": ["Fp2", "F4", "C4", "P4", "O2"],
}
BIPOLAR = [(chain[link], chain[link + 1]) for chain in CHAINS.values() for link in range(4)]
_LONGEST_SECONDS = 7 * 86_400
# Frequencies lie 0.195 Hz apart, so a name rounded to one place is still clear.
_HERTZ_TOLERANCE = 0.051


class Unusable(ValueError):
    """Says what is wrong with a recording's file, in words that follow its name."""


def file_of(folder: Path, part: str, kind: Kind, number: int) -> Path:
    """Return the path of a recording. `part` is "train" or "test"."""
    return folder / f"{part}_{kind}s" / f"{number}.parquet"


def offset_column(kind: Kind) -> str:
    return f"{kind}_label_offset_seconds"


def _matrix(file: pq.ParquetFile, names: list[str]) -> Floats:
    """Return a row for each column. A missing or infinite value becomes NaN."""
    table = file.read(names, use_threads=False)
    chunks = [chunk for column in table.columns for chunk in column.chunks]
    if len({chunk.type for chunk in chunks}) > 1:
        chunks = [chunk.cast(pa.float32(), safe=False) for chunk in chunks]
    # One conversion costs less than one for each of 400 columns.
    joined = pa.concat_arrays(chunks).cast(pa.float32(), safe=False)
    values = joined.to_numpy(zero_copy_only=False, writable=True).reshape(len(names), -1)
    values[np.isinf(values)] = np.nan
    return np.asarray(values)


def _eeg(file: pq.ParquetFile, names: list[str]) -> Floats:
    used = list(dict.fromkeys(name for pair in BIPOLAR for name in pair))
    if absent := [name for name in used if name not in names]:
        raise Unusable(f"lacks the columns {', '.join(absent)}")
    signals = dict(zip(used, _matrix(file, used), strict=True))
    return np.stack([signals[first] - signals[second] for first, second in BIPOLAR])[..., None]


def power_column(region: str, hertz: float) -> str:
    """Return the competition's name for it: to two places with halves up, and no trailing zeros."""
    return f"{region}_{math.floor(100 * hertz + 0.5) / 100:g}"


@functools.lru_cache(maxsize=8)
def _power_columns(names: tuple[str, ...]) -> list[str]:
    """Return the file's own name for each region and frequency, however the frequency
    was rounded.
    """
    found: dict[tuple[str, int], str] = {}
    for name in names:
        if parsed := re.fullmatch(r"([A-Za-z]+)_(\d+\.?\d*)", name.strip()):
            distances = np.abs(FREQUENCIES - float(parsed[2]))
            place = parsed[1].upper(), int(distances.argmin())
            if distances.min() < _HERTZ_TOLERANCE and found.setdefault(place, name) != name:
                raise Unusable(f"has one frequency twice, as {found[place]} and {name}")
    wanted = [(region, index) for region in CHAINS for index in range(len(FREQUENCIES))]
    absent = [power_column(x, FREQUENCIES[index]) for x, index in wanted if (x, index) not in found]
    if "time" not in names:
        absent.insert(0, "time")
    if absent:
        raise Unusable(f"lacks the columns {first_few(absent)}")
    return [found[place] for place in wanted]


def _spectrogram(file: pq.ParquetFile, names: list[str]) -> Floats:
    columns = _power_columns(tuple(names))
    time = _matrix(file, ["time"])[0]
    if not ((time >= 0) & (time <= _LONGEST_SECONDS)).all():
        raise Unusable("has a time that is missing, negative or past a week")
    rows = time.astype(int) // 2
    if len(np.unique(rows)) < len(rows):
        raise Unusable("has two rows within one step of 2 s")
    power = _matrix(file, columns).reshape(len(CHAINS), -1, len(time))
    # Placed by time, so that a row that the file lacks moves no other.
    grid = np.full((len(CHAINS), rows.max() + 1, len(FREQUENCIES)), np.nan, np.float32)
    grid[:, rows] = power.transpose(0, 2, 1)
    return grid


def decode(kind: Kind, content: bytes) -> Floats:
    """Return channel by time by width: 16 bipolar signals of width 1, or 4 regions of 100
    frequencies.
    """
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        if not file.metadata.num_rows:
            raise Unusable("has no rows")
        names = file.schema_arrow.names
        if repeated := sorted(name for name, count in Counter(names).items() if count > 1):
            raise Unusable(f"has the columns {first_few(repeated)} twice")
        return _eeg(file, names) if kind == "eeg" else _spectrogram(file, names)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = str(error).strip().partition("\n")[0][:80]
        raise Unusable(f"is unreadable ({cause})") from None


def rows_between(kind: Kind, start: Floats, seconds: float) -> tuple[np.ndarray, int]:
    """Return the first row at or after each second, and how many rows that many seconds hold."""
    if kind == "eeg":
        return np.round(start * RATE).astype(np.int64), round(seconds * RATE)
    return np.ceil((start - 1) / 2).astype(np.int64), round(seconds / 2)
