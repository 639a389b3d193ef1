"""What is done to a recording's values before they are stored, and the statistics of a window."""

import numpy as np

from ledgerbook.arrays import Floats, Integers

from hms.layout import RATE

_LOG_POWER = (-4, 8)
MOST_MICROVOLTS = 60_000
_FLAT = 1e-3


def centred(signals: Floats) -> Floats:
    """Return the signals without each channel's offset, and clipped to what float16 can hold."""
    ranked = np.sort(signals[:, ::37, 0], axis=1)  # NaN sorts last.
    middle = ranked[np.arange(len(ranked)), np.isfinite(ranked).sum(axis=1) // 2]
    return np.asarray(signals - np.nan_to_num(middle)[:, None, None]).clip(
        -MOST_MICROVOLTS, MOST_MICROVOLTS
    )


def band_passed(signals: Floats, band: tuple[float, ...]) -> Floats:
    from scipy import signal

    sections = signal.butter(4, band, "bandpass", fs=RATE, output="sos")
    # Forwards and backwards, so that nothing moves in time.
    filtered = signal.sosfiltfilt(sections, np.nan_to_num(centred(signals)), axis=1)
    return np.where(np.isnan(signals), np.nan, filtered).astype(np.float32)


def in_microvolts(signals: Floats, limit: float, band: tuple[float, ...] | None) -> Floats:
    from scipy import signal

    clipped = np.where(np.isnan(signals), 0, signals).clip(-limit, limit)
    if band is None:
        return clipped
    sections = signal.butter(3, band, "bandpass", fs=RATE, output="sos")
    return np.asarray(signal.sosfiltfilt(sections, clipped, axis=1), np.float32).clip(-limit, limit)


def logarithms(power: Floats) -> Floats:
    return np.asarray(np.log(power.clip(*np.exp(_LOG_POWER).tolist())))


def moments(stretch: Floats, starts: Integers, span: int) -> tuple[Floats, Floats, Integers]:
    """Return, by window and channel: the mean, the inverse deviation and the number of finite
    values.
    """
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
