"""One window as the networks get it, for a figure."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ledgerbook.arrays import Floats

from hms import features
from hms.layout import Kind
from hms.settings import Preprocessing

if TYPE_CHECKING:
    from ledgerbook.cache import Work

SPAN = "span.npy"


def standardised_window(
    source: Path, kind: Kind, window: pd.DataFrame, preprocessing: Preprocessing
) -> Floats:
    """Return the whole span of a table's one window, by channel, time and width. Gaps are NaN."""
    with tempfile.TemporaryDirectory() as scratch:
        features.build(kind, source, "train", window, preprocessing, lambda *_: None, Path(scratch))
        store = features.Features(Path(scratch), kind, features.windows_digest(kind, window))
        first = np.zeros(1, int)
        channels = np.arange(store.channels)[None]
        [values] = store.crops(store.places(first, channels, first), store.span)
        [mean], [scale] = store.moments(first, channels)
    return np.asarray((values - mean[:, None, None]) * scale[:, None, None])


def write_span(
    work: "Work", source: Path, kind: Kind, window: pd.DataFrame, preprocessing: Preprocessing
) -> None:
    span = standardised_window(source, kind, window, preprocessing)
    np.save(work.folder / SPAN, span)
