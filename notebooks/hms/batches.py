"""Cuts, standardises and augments whole batches on the device. Importing this loads torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ledgerbook.arrays import Floats, Integers

from hms.features import Features
from hms.layout import RATE, Kind
from hms.stages import Batch

__all__ = ["Batches"]

_EEG_LIMIT = 20
_MIRRORED = np.array([1, 0, 3, 2])
# What training itself may need of a GPU's memory. By calculation, the activations of the multimodal
# arm come to 8.3 GB. Its weights, gradients, optimiser and cuDNN's workspace are added to that.
_RESERVED_BYTES = 11 * 10**9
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


def _room_on(device: str) -> int:
    """Return the bytes of features that may stay on the device."""
    if device != "cuda":
        return 0
    # The driver counts as used what torch has cached from an earlier fold, and can use again.
    cached = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    return torch.cuda.mem_get_info()[0] + cached - _RESERVED_BYTES


def area_weights(before: int, after: int) -> Floats:
    """Return the matrix that resizes by giving each new cell the mean of the area that
    it covers.
    """
    edges = np.arange(after + 1) * before / after
    covered = np.diff((edges[:, None] - np.arange(before)).clip(0, 1), axis=0)
    return np.asarray(covered * after / before, np.float32)


class Batches:
    """Makes a recipe's batches. A store that fits the device stays there, and is cut there.

    A batch costs one upload for each kind of input, and one for all its small numbers.
    """

    def __init__(self, stores: Mapping[Kind, Features], settings: Any, device: str) -> None:
        self._stores = stores
        self._device = device
        # An arm without a spectrogram has neither setting, but still draws the image's choices.
        self._region_rows = getattr(settings, "region_rows", 96)
        self._image_columns = getattr(settings, "image_columns", 256)
        self._margin = stores["eeg"].margin if "eeg" in stores else 2 * RATE
        self._resident: dict[Kind, torch.Tensor] = {}
        room = _room_on(device)
        for kind, store in stores.items():
            if (size := store.file.stat().st_size) <= room:
                values = torch.from_file(str(store.file), size=size // 2, dtype=torch.float16)
                self._resident[kind] = values.to(device)
                room -= size
        if image := stores.get("spectrogram"):
            columns = self._image_columns
            self._rows = self._upload(area_weights(image.width, self._region_rows))
            self._columns = self._upload(area_weights(image.span, columns * 5 // 4).T)
            self._places = self._upload(np.arange(max(4 * self._region_rows, columns)))

    def centred(self, n: int) -> Augmentation:
        """Return the choices that change none of `n` windows."""
        columns = np.full(n, self._image_columns // 8)
        no_masks = np.zeros((n, 3, 2), int)
        return Augmentation(
            columns, np.full(n, self._margin), np.zeros(n, int), no_masks, np.arange(n)
        )

    def draw(
        self,
        n: int,
        random: np.random.Generator,
        mask_share: float = 0,
        swap_probability: float = 0,
        mixup_probability: float = 0,
        mixup_alpha: float = 0.2,
    ) -> Augmentation:
        """Return random choices for `n` windows. By default they only shift each view in time.

        Every arm draws every choice, so that arms of one recipe meet the same batches.

        Args:
            n: The size of the batch.
            random: The epoch's generator.
            mask_share: The most of the spectrogram that one of its three masks covers.
            swap_probability: That left and right change places, in both views at once.
            mixup_probability: That the batch is mixed with a shuffled copy of itself.
            mixup_alpha: Of the beta distribution that gives that copy's weight.
        """
        sizes = np.array([4 * self._region_rows, self._image_columns, self._image_columns])
        widths = random.integers((mask_share * sizes).astype(int) + 1, size=(n, 3))
        starts = random.integers(sizes - widths + 1)
        mixes = random.random() < mixup_probability
        return Augmentation(
            columns=random.integers(self._image_columns // 4 + 1, size=n),
            samples=random.integers(2 * self._margin + 1, size=n),
            swapped=(random.random(n) < swap_probability).astype(int),
            masks=np.stack([starts, starts + widths], axis=-1),
            partners=random.permutation(n),
            weight=random.beta(mixup_alpha, mixup_alpha) if mixes else 1.0,
        )

    def _upload(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device, non_blocking=True)

    def upload(self, arrays: Mapping[str, np.ndarray]) -> dict[str, torch.Tensor]:
        """Return small arrays, each with a row for each window, as float32 on the device."""
        tables = [array.reshape(len(array), array[0].size) for array in arrays.values()]
        joined = self._upload(np.concatenate(tables, axis=1, dtype=np.float32))
        parts = joined.split([table.shape[1] for table in tables], dim=1)  # type: ignore[no-untyped-call]
        return {
            name: part.reshape(array.shape)
            for (name, array), part in zip(arrays.items(), parts, strict=True)
        }

    def _crops(
        self, kind: Kind, rows: Integers, channels: Integers, choices: Augmentation
    ) -> torch.Tensor:
        store = self._stores[kind]
        shifts, length = np.zeros_like(rows), store.span
        if kind == "eeg":
            shifts, length = choices.samples, store.span - 2 * store.margin
        if store.keeps_scale:
            shifts = store.inside_files(rows, shifts)
        places = store.places(rows, channels, shifts)
        if kind not in self._resident:
            return self._upload(store.crops(places, length))
        every_crop = self._resident[kind].unfold(0, length * store.width, 1)
        return every_crop[self._upload(places)].reshape(*places.shape, length, store.width)

    def _image(
        self, regions: torch.Tensor, columns: torch.Tensor, masks: torch.Tensor
    ) -> torch.Tensor:
        width = self._image_columns
        stacked = (self._rows @ regions.transpose(2, 3)).flatten(1, 2)
        # Resizing and cropping are one product, with the columns that each crop keeps.
        crops = self._columns.unfold(1, width, 1).transpose(0, 1)
        image = stacked @ crops[columns.long()]
        kept = (self._places < masks[..., :1]) | (self._places >= masks[..., 1:])
        image *= kept[:, 0, : image.shape[1], None]
        image *= kept[:, 1:2, :width] & kept[:, 2:, :width]
        return image

    def make(self, rows: Integers, choices: Augmentation, targets: Floats) -> Batch:
        """Return the inputs of these windows and their targets, mixed up alike.

        The spectrogram is by sample, colour, frequency and time. The EEG is by sample, channel
        and time, with the channels of `layout.BIPOLAR`.
        """
        small = {name: getattr(choices, name) for name in ("columns", "masks", "partners")}
        small["targets"] = targets
        crops = {}
        for kind, store in self._stores.items():
            straight = np.arange(store.channels)
            mirrored = straight.reshape(4, -1)[_MIRRORED].ravel()
            channels = np.stack([straight, mirrored])[choices.swapped]
            crops[kind] = self._crops(kind, rows, channels, choices)
            small[f"{kind} mean"], small[f"{kind} scale"] = store.moments(rows, channels)
        numbers = self.upload(small)

        def mix(batch: torch.Tensor) -> torch.Tensor:
            if choices.weight == 1:
                return batch
            return batch[numbers["partners"].long()].lerp_(batch, choices.weight)

        inputs: Inputs = {}
        for kind, crop in crops.items():
            if self._stores[kind].keeps_scale:
                inputs[kind] = mix(crop.float().squeeze(-1))
                continue
            centred = crop.float().sub_(numbers[f"{kind} mean"][..., None, None])
            standard = centred.mul_(numbers[f"{kind} scale"][..., None, None]).nan_to_num_(0)
            if kind == "eeg":
                inputs[kind] = mix(standard.squeeze(-1).clamp_(-_EEG_LIMIT, _EEG_LIMIT))
            else:
                image = mix(self._image(standard, numbers["columns"], numbers["masks"]))
                inputs[kind] = image[:, None].expand(-1, 3, -1, -1)
        return Batch(inputs, mix(numbers["targets"].contiguous()))

    def inputs(self, rows: Integers, choices: Augmentation | None = None) -> Inputs:
        """Return the inputs alone. With no `choices`, of the exact centre of each window."""
        return self.make(rows, choices or self.centred(len(rows)), np.zeros(len(rows))).inputs
