"""The strong recipe's input, written sample by sample: pandas, SciPy and loops."""

import numpy as np
import pandas as pd
import torch
from scipy import signal

from reference.windows import CHAINS, mirrored

LEFT = [0, 1, 2, 3, 8, 9, 10, 11]
RIGHT = [4, 5, 6, 7, 12, 13, 14, 15]


def microvolts(folder, eeg_id):
    """A whole recording, decoded and filtered."""
    frame = pd.read_parquet(folder / f"train_eegs/{eeg_id}.parquet")
    channels = []
    for chain in map(str.split, CHAINS):
        for link in range(4):
            channels.append(frame[chain[link]].to_numpy() - frame[chain[link + 1]].to_numpy())
    clipped = np.clip(np.nan_to_num(np.stack(channels)), -1024, 1024)
    numerator, denominator = signal.butter(3, [0.5, 45], "bandpass", fs=200)
    return np.clip(signal.filtfilt(numerator, denominator, clipped), -1024, 1024).astype(np.float32)


def window(recording, offset, shift=0):
    """The 50 s from the offset, moved by `shift` samples as far as the file allows."""
    first = min(max(round(offset * 200) + shift, 0), recording.shape[1] - 10_000)
    return recording[:, first : first + 10_000].copy()


def augmented(signals, swap, order, gains, starts, ends, reverse):
    signals = (mirrored(signals) if swap else signals)[order]
    for channel, gain in enumerate(gains):
        signals[channel] *= gain
    for start, end in zip(starts, ends, strict=True):
        signals[:, start:end] = 0
    return signals[:, ::-1].copy() if reverse else signals


def picture(signals):
    """3 × 160 × 1,000."""
    image = np.zeros((160, 1000), np.float32)
    for channel in range(16):
        for row in range(10):
            image[10 * channel + row] = (signals[channel, row::10] + 1024) / 2048
    colours = zip((0.485, 0.456, 0.406), (0.229, 0.224, 0.225), strict=True)
    return np.stack([(image - mean) / deviation for mean, deviation in colours])


class Samples(torch.utils.data.Dataset):
    """Those of stage 1. `load` gives a filtered recording by its id."""

    def __init__(self, load, windows, targets):
        self.load = load
        self.rows = list(windows.itertuples())
        self.targets = targets.astype(np.float32)
        self.random = np.random.default_rng(0)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        row, random = self.rows[index], self.random
        shift = random.integers(-1000, 1001)
        signals = window(self.load(row.eeg_id), row.eeg_label_offset_seconds, shift)
        order = np.arange(16)
        for side in (LEFT, RIGHT):
            order[side] = random.permutation(side)
        gains = np.full(16, random.choice([-1, 1]))
        for _ in range(2):
            gains[random.integers(16)] *= random.integers(2)
        starts = random.integers(10_000, size=3)
        ends = starts + random.integers(201, size=3) * random.integers(2, size=3)
        swap, reverse = random.integers(2, size=2)
        return augmented(signals, swap, order, gains, starts, ends, reverse), self.targets[index]
