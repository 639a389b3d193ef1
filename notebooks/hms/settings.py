"""What is done to the EEG before a network sees it."""

from dataclasses import field

from pydantic import NonNegativeInt
from pydantic.dataclasses import dataclass

from ledgerbook.cache import ADDED_LATER
from ledgerbook.errors import InputError
from ledgerbook.parameters import CHECKED, Count, Positive

__all__ = ["Preprocessing"]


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
