"""What decides an arm, apart from its data."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

from ledgerbook.errors import InputError

__all__ = ["Arm", "Preprocessing"]

_CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False)
_Count = Annotated[int, Field(ge=1)]
_Amount = Annotated[float, Field(ge=0)]
_Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True, kw_only=True, config=_CHECKED)
class Preprocessing:
    """`eeg_seconds` is what the network sees. `band_pass` is in hertz."""

    eeg_seconds: _Count
    band_pass: tuple[float, ...] | None

    def __post_init__(self) -> None:
        if self.eeg_seconds > 50:
            raise InputError(
                f"A window has 50 s of EEG, so eeg_seconds cannot be {self.eeg_seconds}."
            )
        band = self.band_pass
        if band is not None and not (len(band) == 2 and 0 < band[0] < band[1] < 100):
            raise InputError("Give band_pass as [low, high], rising, between 0 and 100 Hz.")


@dataclass(frozen=True, kw_only=True, config=_CHECKED)
class Arm:
    """A region of the image has `region_rows` by `image_columns`, which always cover 600 s."""

    modality: Literal["spectrogram", "eeg", "multimodal"]
    backbone: str
    backbone_dropout: _Share
    region_rows: _Count
    image_columns: _Count
    eeg_widths: tuple[_Count, ...]
    epochs: _Count
    batch_size: _Count
    learning_rate: _Amount
    sampler_power: _Amount
    one_window_per_recording: bool
    seed: Annotated[int, Field(ge=0)]
    final_learning_rate: _Amount = 1e-6
    weight_decay: _Amount = 0.01
    head_units: _Count = 256
    head_dropout: _Share = 0.5
    mask_share: _Share = 0.15
    swap_probability: _Share = 0.5
    mixup_probability: _Share = 0.5
    mixup_alpha: _Amount = 0.2

    def __post_init__(self) -> None:
        if self.image_columns % 8:
            raise InputError(
                f"image_columns cannot be {self.image_columns}. Give a multiple of 8, so that "
                "75 s on each side are whole columns."
            )

    @property
    def kinds(self) -> tuple[Literal["spectrogram", "eeg"], ...]:
        """The inputs that the arm uses."""
        return ("spectrogram", "eeg") if self.modality == "multimodal" else (self.modality,)
