"""What decides an arm, apart from its data."""

from dataclasses import field
from typing import Any, Literal

from pydantic import NonNegativeInt
from pydantic.dataclasses import dataclass

from ledgerbook.cache import ADDED_LATER
from ledgerbook.errors import InputError
from ledgerbook.parameters import CHECKED, Count, Margin, Positive, Probability

__all__ = ["Arm", "Preprocessing"]

# What an arm has in place of the settings of a branch that it lacks.
PROTOCOL_BRANCHES: dict[str, Any] = {
    "backbone": "tf_efficientnet_b0.ns_jft_in1k",
    "backbone_dropout": 0.0,
    "region_rows": 96,
    "image_columns": 256,
    "eeg_widths": (32, 64, 128, 128, 128),
}


def require_whole_columns(image_columns: int) -> None:
    if image_columns % 8:
        raise InputError(
            f"image_columns cannot be {image_columns}. Give a multiple of 8, so that 75 s on "
            "each side are whole columns."
        )


@dataclass(frozen=True, kw_only=True, config=CHECKED)
class Preprocessing:
    """`eeg_seconds` is what the network sees. `band_pass` is in hertz.

    Training may shift a window by `shift_seconds`. Each channel is standardised over its window,
    unless there is a `clip_microvolts`: then gaps become 0, the signal is clipped before and after
    the filter, and the network gets microvolts.
    """

    eeg_seconds: Count
    band_pass: tuple[float, ...] | None
    shift_seconds: NonNegativeInt = field(default=2, metadata=ADDED_LATER)
    clip_microvolts: Positive | None = field(default=None, metadata=ADDED_LATER)

    def __post_init__(self) -> None:
        if self.eeg_seconds > 50:
            raise InputError(
                f"A window has 50 s of EEG, so eeg_seconds cannot be {self.eeg_seconds}."
            )
        if (self.clip_microvolts or 0) > 60_000:
            raise InputError("Features are stored as float16. Keep clip_microvolts under 60,000.")
        band = self.band_pass
        if band is not None and not (len(band) == 2 and 0 < band[0] < band[1] < 100):
            raise InputError("Give band_pass as [low, high], rising, between 0 and 100 Hz.")


@dataclass(frozen=True, kw_only=True, config=CHECKED)
class Arm:
    """A region of the image has `region_rows` by `image_columns`, which always cover 600 s."""

    modality: Literal["spectrogram", "eeg", "multimodal"]
    backbone: str
    backbone_dropout: Probability
    region_rows: Count
    image_columns: Count
    eeg_widths: tuple[Count, ...]
    epochs: Count
    batch_size: Count
    learning_rate: Margin
    sampler_power: Margin
    one_window_per_recording: bool
    seed: NonNegativeInt
    final_learning_rate: Margin = 1e-6
    weight_decay: Margin = 0.01
    head_units: Count = 256
    head_dropout: Probability = 0.5
    mask_share: Probability = 0.15
    swap_probability: Probability = 0.5
    mixup_probability: Probability = 0.5
    mixup_alpha: Margin = 0.2

    def __post_init__(self) -> None:
        require_whole_columns(self.image_columns)

    @property
    def kinds(self) -> tuple[Literal["spectrogram", "eeg"], ...]:
        """The inputs that the arm uses."""
        return ("spectrogram", "eeg") if self.modality == "multimodal" else (self.modality,)
