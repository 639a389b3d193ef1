"""Cuts, standardises and augments whole batches on the device. Importing this loads torch."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from ledgerbook.arrays import Floats, Integers
from ledgerbook.hms.features import MARGIN_SECONDS, Features
from ledgerbook.hms.layout import RATE, Kind
from ledgerbook.hms.settings import Arm

_EEG_MARGIN = MARGIN_SECONDS["eeg"] * RATE
_EEG_LIMIT = 20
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
        centre = np.full(n, arm.image_columns // 8)
        zeros = np.zeros(n, int)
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


def area_weights(before: int, after: int) -> Floats:
    """The matrix that resizes by giving each new cell the mean of the area that it covers."""
    edges = np.arange(after + 1) * before / after
    covered = np.diff((edges[:, None] - np.arange(before)).clip(0, 1), axis=0)
    return np.asarray(covered * after / before, np.float32)


class Batches:
    """A batch costs one upload for each kind of input, and one for all its small numbers."""

    def __init__(self, stores: Mapping[Kind, Features], arm: Arm, device: str) -> None:
        self._stores = stores
        self._arm = arm
        self._device = device
        if store := stores.get("spectrogram"):
            self._rows = self._upload(area_weights(store.width, arm.region_rows))
            self._columns = self._upload(area_weights(store.span, arm.image_columns * 5 // 4).T)
            self._places = self._upload(np.arange(max(4 * arm.region_rows, arm.image_columns)))

    def _upload(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device, non_blocking=True)

    def _upload_together(self, arrays: Mapping[str, np.ndarray]) -> dict[str, torch.Tensor]:
        """Each array has a row for each window. Single precision holds the whole numbers too."""
        tables = [array.reshape(len(array), -1) for array in arrays.values()]
        joined = self._upload(np.concatenate(tables, axis=1, dtype=np.float32))
        parts = joined.split([table.shape[1] for table in tables], dim=1)  # type: ignore[no-untyped-call]
        return {
            name: part.reshape(array.shape)
            for (name, array), part in zip(arrays.items(), parts, strict=True)
        }

    def _gather(
        self, kind: Kind, rows: Integers, choices: Augmentation
    ) -> tuple[Floats, Floats, Floats]:
        store = self._stores[kind]
        straight = np.arange(store.channels)
        orders = np.stack([straight, straight.reshape(4, -1)[_MIRRORED].ravel()])[choices.swapped]
        if kind == "eeg":
            return store.gather(rows, orders, choices.samples, store.span - 2 * _EEG_MARGIN)
        return store.gather(rows, orders, np.zeros_like(rows), store.span)

    def _image(
        self, regions: torch.Tensor, columns: torch.Tensor, masks: torch.Tensor
    ) -> torch.Tensor:
        width = self._arm.image_columns
        stacked = (self._rows @ regions.transpose(2, 3)).flatten(1, 2)
        # Resizing and cropping are one product, with the columns that each crop keeps.
        crops = self._columns.unfold(1, width, 1).transpose(0, 1)
        image = stacked @ crops[columns.long()]
        kept = (self._places < masks[..., :1]) | (self._places >= masks[..., 1:])
        image *= kept[:, 0, : image.shape[1], None]
        image *= kept[:, 1:2, :width] & kept[:, 2:, :width]
        return image

    def make(
        self, rows: Integers, choices: Augmentation, targets: Floats
    ) -> tuple[Inputs, torch.Tensor]:
        """The inputs of these windows and their targets, mixed up alike."""
        small = {name: getattr(choices, name) for name in ("columns", "masks", "partners")}
        small["targets"] = targets
        crops = {}
        for kind in self._stores:
            values, small[f"{kind} mean"], small[f"{kind} scale"] = self._gather(
                kind, rows, choices
            )
            crops[kind] = self._upload(values)
        numbers = self._upload_together(small)

        def mix(batch: torch.Tensor) -> torch.Tensor:
            if choices.weight == 1:
                return batch
            return batch[numbers["partners"].long()].lerp_(batch, choices.weight)

        inputs: Inputs = {}
        for kind, crop in crops.items():
            centred = crop.float().sub_(numbers[f"{kind} mean"][..., None, None])
            standard = centred.mul_(numbers[f"{kind} scale"][..., None, None]).nan_to_num_(0)
            if kind == "eeg":
                inputs[kind] = mix(standard.squeeze(-1).clamp_(-_EEG_LIMIT, _EEG_LIMIT))
            else:
                image = mix(self._image(standard, numbers["columns"], numbers["masks"]))
                inputs[kind] = image[:, None].expand(-1, 3, -1, -1)
        return inputs, mix(numbers["targets"].contiguous())

    def inputs(self, rows: Integers, choices: Augmentation | None = None) -> Inputs:
        """With no `choices`, the exact centre of each window."""
        choices = choices or Augmentation.none(len(rows), self._arm)
        return self.make(rows, choices, np.zeros(len(rows)))[0]
