"""The EEG protocol written window by window: pandas, one cache file each, and a DataLoader."""

import numpy as np
import pandas as pd
import torch

REGIONS = ["LL", "RL", "LP", "RP"]
CHAINS = ["Fp1 F7 T3 T5 O1", "Fp2 F8 T4 T6 O2", "Fp1 F3 C3 P3 O1", "Fp2 F4 C4 P4 O2"]


def standardise(values):
    return np.nan_to_num((values - np.nanmean(values)) / (np.nanstd(values) + 1e-6))


def area_resize(image, n_rows):
    """The mean over each new row's extent, from the running sum of the old rows."""
    running = np.vstack([np.zeros(image.shape[1]), image.cumsum(axis=0)])
    edges = np.linspace(0, len(image), n_rows + 1)
    below = np.minimum(edges.astype(int), len(image) - 1)
    at_edges = running[below] + (edges - below)[:, None] * image[below]
    return np.diff(at_edges, axis=0) * n_rows / len(image)


def spectrogram(folder, row):
    """384 × 320. Near a file's edge it resizes the rows that exist, and is no oracle."""
    frame = pd.read_parquet(folder / f"train_spectrograms/{row.spectrogram_id}.parquet")
    offset = row.spectrogram_label_offset_seconds
    frame = frame[(frame["time"] >= offset - 75) & (frame["time"] < offset + 675)]
    regions = []
    for region in REGIONS:
        power = frame[[name for name in frame.columns if name.startswith(region)]].to_numpy()
        logs = standardise(np.log(np.clip(power, np.exp(-4), np.exp(8))))
        regions.append(area_resize(area_resize(logs, 320).T, 96))
    return np.vstack(regions)


def eeg(folder, row):
    """16 × 2,800."""
    frame = pd.read_parquet(folder / f"train_eegs/{row.eeg_id}.parquet")
    first = int((row.eeg_label_offset_seconds + 18) * 200)
    frame = frame.iloc[first : first + 2800]
    channels = []
    for chain in map(str.split, CHAINS):
        for one, other in zip(chain[:-1], chain[1:], strict=True):  # noqa: RUF007
            difference = frame[one].to_numpy(float) - frame[other].to_numpy(float)
            channels.append(np.clip(standardise(difference), -20, 20))
    return np.stack(channels)


def build_cache(folder, windows, cache):
    for row in windows.itertuples():
        np.save(cache / f"{row.label_id}-spectrogram", spectrogram(folder, row).astype(np.float16))
        np.save(cache / f"{row.label_id}-eeg", eeg(folder, row).astype(np.float16))


def mirrored(stacked):
    left_temporal, right_temporal, left_middle, right_middle = np.split(stacked, 4)
    return np.concatenate([right_temporal, left_temporal, right_middle, left_middle])


def crop_image(image, column, swap, masks):
    image = image[:, column : column + 256].astype(np.float32)
    image = mirrored(image) if swap else image
    image[slice(*masks[0])] = 0
    for mask in masks[1:]:
        image[:, slice(*mask)] = 0
    return np.repeat(image[None], 3, axis=0)


def crop_eeg(signals, sample, swap):
    signals = signals[:, sample : sample + 2000].astype(np.float32)
    return mirrored(signals) if swap else signals


class Samples(torch.utils.data.Dataset):
    def __init__(self, cache, windows, targets, kinds):
        self.cache, self.ids, self.kinds = cache, windows["label_id"].tolist(), kinds
        self.targets, self.random = targets.astype(np.float32), np.random.default_rng(0)

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, index):
        draw, sample = self.random.integers, {"target": self.targets[index]}
        swap = self.random.random() < 0.5
        if "spectrogram" in self.kinds:
            widths = [(size, draw(int(0.15 * size) + 1)) for size in (384, 256, 256)]
            masks = [np.array([0, width]) + draw(size - width + 1) for size, width in widths]
            image = np.load(self.cache / f"{self.ids[index]}-spectrogram.npy")
            sample["spectrogram"] = crop_image(image, draw(65), swap, masks)
        if "eeg" in self.kinds:
            signals = np.load(self.cache / f"{self.ids[index]}-eeg.npy")
            sample["eeg"] = crop_eeg(signals, draw(801), swap)
        return sample


def training_batches(samples, order, used, workers):
    """The inputs that are `used` and the targets, mixed up half of the time."""
    random = np.random.default_rng(0)
    for batch in torch.utils.data.DataLoader(samples, 32, sampler=order, num_workers=workers):
        parts = [batch[name] for name in (*used, "target")]
        if random.random() < 0.5:
            weight, partners = random.beta(0.2, 0.2), torch.randperm(len(parts[0]))
            parts = [weight * part + (1 - weight) * part[partners] for part in parts]
        yield parts
