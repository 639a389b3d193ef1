"""Cuts, standardises and augments whole batches on the device. Importing this loads torch."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from ledgerbook.arrays import Floats, Integers
from ledgerbook.hms.features import MARGIN_SECONDS, Features
from ledgerbook.hms.layout import RATE, Kind
from ledgerbook.hms.settings import Arm

_EEG_MARGIN, _EEG_LIMIT = MARGIN_SECONDS["eeg"] * RATE, 20
_MIRRORED = np.array([1, 0, 3, 2])
Inputs = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Augmentation:
    """A batch's random choices. `masks` are ranges: one of frequency, then two of time."""

    columns: Integers
    samples: Integers
    swapped: Integers
    masks: Integers
    partners: Integers
    weight: float = 1.0

    @classmethod
    def none(cls, n: int, arm: Arm) -> "Augmentation":
        centre, zeros = np.full(n, arm.image_columns // 8), np.zeros(n, int)
        return cls(centre, np.full(n, _EEG_MARGIN), zeros, np.zeros((n, 3, 2), int), np.arange(n))

    @classmethod
    def draw(cls, n: int, arm: Arm, random: np.random.Generator) -> "Augmentation":
        """Every arm draws every choice, so that all three meet the same batches."""
        sizes = np.array([4 * arm.region_rows, arm.image_columns, arm.image_columns])
        widths = random.integers((arm.mask_share * sizes).astype(int) + 1, size=(n, 3))
        starts = random.integers(sizes - widths + 1)
        mixes = random.random() < arm.mixup_probability
        return cls(
            columns=random.integers(arm.image_columns // 4 + 1, size=n),
            samples=random.integers(2 * _EEG_MARGIN + 1, size=n),
            swapped=(random.random(n) < arm.swap_probability).astype(int),
            masks=np.stack([starts, starts + widths], axis=-1),
            partners=random.permutation(n),
            weight=random.beta(arm.mixup_alpha, arm.mixup_alpha) if mixes else 1.0,
        )

    def mix(self, batch: torch.Tensor) -> torch.Tensor:
        if self.weight == 1:
            return batch
        return batch[torch.as_tensor(self.partners, device=batch.device)].lerp_(batch, self.weight)


def area_weights(before: int, after: int) -> Floats:
    """The matrix that resizes by giving each new cell the mean of the area that it covers."""
    edges = np.arange(after + 1) * before / after
    covered = np.diff((edges[:, None] - np.arange(before)).clip(0, 1), axis=0)
    return np.asarray(covered * after / before, np.float32)


class Batches:
    def __init__(self, stores: Mapping[Kind, Features], arm: Arm, device: str) -> None:
        self._stores, self._arm, self._device = stores, arm, device
        if store := stores.get("spectrogram"):
            self._rows = self._tensor(area_weights(store.width, arm.region_rows))
            self._columns = self._tensor(area_weights(store.span, arm.image_columns * 5 // 4).T)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, device=self._device)

    def _standardised(
        self, kind: Kind, rows: Integers, swapped: Integers, shifts: Integers, length: int
    ) -> torch.Tensor:
        store = self._stores[kind]
        straight = np.arange(store.channels)
        orders = np.stack([straight, straight.reshape(4, -1)[_MIRRORED].ravel()])
        crops, mean, scale = map(self._tensor, store.gather(rows, orders[swapped], shifts, length))
        centred = crops.float().sub_(mean[..., None, None])
        return centred.mul_(scale[..., None, None]).nan_to_num_(0)

    def _eeg(self, rows: Integers, choices: Augmentation) -> torch.Tensor:
        length = self._stores["eeg"].span - 2 * _EEG_MARGIN
        signals = self._standardised("eeg", rows, choices.swapped, choices.samples, length)
        return choices.mix(signals.squeeze(-1).clamp_(-_EEG_LIMIT, _EEG_LIMIT))

    def _image(self, rows: Integers, choices: Augmentation) -> torch.Tensor:
        span, width = self._stores["spectrogram"].span, self._arm.image_columns
        regions = self._standardised("spectrogram", rows, choices.swapped, 0 * rows, span)
        stacked = (self._rows @ regions.transpose(2, 3)).flatten(1, 2)
        # Resizing and cropping are one product, with the columns that each crop keeps.
        crops = self._columns.unfold(1, width, 1).transpose(0, 1)
        image = stacked @ crops[self._tensor(choices.columns)]
        places = np.arange(max(image.shape[1:]))
        kept = (places < choices.masks[..., :1]) | (places >= choices.masks[..., 1:])
        image *= self._tensor(kept[:, 0, : image.shape[1], None])
        image *= self._tensor(kept[:, 1:2, :width] & kept[:, 2:, :width])
        return choices.mix(image)[:, None].expand(-1, 3, -1, -1)

    def inputs(self, rows: Integers, choices: Augmentation | None = None) -> Inputs:
        """With no `choices`, the exact centre of each window."""
        choices = choices or Augmentation.none(len(rows), self._arm)
        make = {"spectrogram": self._image, "eeg": self._eeg}
        return {kind: make[kind](rows, choices) for kind in self._stores}
