"""The stored things that the study reads: generated recordings, features, and single windows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ledgerbook.arrays import Floats
from ledgerbook.cache import settings_fields
from ledgerbook.files import GENERATED_MARK, json_digest

from hms.features import build_for_training, lay_out, windows_digest
from hms.generating import generate_into
from hms.layout import KINDS, Kind
from hms.settings import Preprocessing
from hms.spans import SPAN, standardised_window, write_span

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = [
    "Recordings",
    "check_disk",
    "find_recordings",
    "open_recordings",
    "standardised_window",
    "stored_windows",
]

# These tell the kinds of job apart in their keys, to which `step.cached` adds the code.
_GENERATOR_ID = "22b81fb55a366b302f9343a1fc195a12d84d1e48b2602885a5b6c748473746cb"
_FEATURES_ID = "4c33a1492211170e0a925d209dc13493347b15a7340b1313bc093f58a687141c"


@dataclass(frozen=True)
class Recordings:
    """What `open_recordings` returns.

    Attributes:
        digest: Of their content.
        is_real: False if a program made them.
        folder: A function that returns their folder. It fails on a machine that lacks them.
    """

    digest: str
    is_real: bool
    folder: Callable[[], Path]


def find_recordings(step: "Step", generation: Mapping[str, int]) -> tuple[Path, bool]:
    """Return the folder of recordings, and whether they are real.

    It is the competition's, or else a stored one that `generate(**generation)` filled.
    """
    if found := step.data("hms"):
        return found["folder"], not (found["folder"] / GENERATED_MARK).exists()
    [folder] = step.cached(
        generate_into,
        [{"n_patients": generation["n_patients"], "seed": generation["seed"]}],
        label="generating",
        parallel=False,
        archive=False,
        kind="recordings",
        keys=[json_digest([dict(generation), _GENERATOR_ID])],
    )
    return folder, False


def open_recordings(step: "Step", generation: Mapping[str, int]) -> Recordings:
    """Return the recordings as `find_recordings` does, also on a machine that has only merged
    results.

    >>> recordings = open_recordings(step, {"n_patients": 64, "seed": 113})
    """
    digest = step.data_digest("hms")
    is_real = not digest.startswith("generated")
    if digest == "generated":
        folder = find_recordings(step, generation)[0]
        return Recordings(folder.name, False, lambda: folder)
    return Recordings(digest, is_real, lambda: find_recordings(step, generation)[0])


def features_key(kind: Kind, windows: pd.DataFrame, preprocessing: Preprocessing) -> str:
    settings = settings_fields(preprocessing) if kind == "eeg" else None
    return json_digest([kind, windows_digest(kind, windows), settings, _FEATURES_ID])


def check_disk(
    step: "Step",
    windows: pd.DataFrame,
    preprocessing: Preprocessing,
    kinds: Iterable[Kind] = KINDS,
    spare: int = 0,
) -> None:
    """Refuse if the features that are not stored yet, and `spare` more bytes, will not fit."""
    stored = {key.partition("-")[0] for key in step.stored("features")}
    absent = [kind for kind in kinds if features_key(kind, windows, preprocessing) not in stored]
    step.require_space(spare + sum(lay_out(x, windows, preprocessing).n_bytes for x in absent))


def stored_features(
    step: "Step", source: Path, kind: Kind, windows: pd.DataFrame, preprocessing: Preprocessing
) -> Path:
    [folder] = step.cached(
        build_for_training,
        [{"kind": kind, "source": source, "windows": windows, "preprocessing": preprocessing}],
        label=kind,
        parallel=False,
        archive=False,
        kind="features",
        keys=[features_key(kind, windows, preprocessing)],
    )
    return folder


def stored_windows(
    step: "Step",
    recordings: Recordings,
    kind: Kind,
    windows: pd.DataFrame,
    preprocessing: Preprocessing,
) -> list[Floats]:
    """Return `standardised_window` for each of a few windows, to draw.

    They are stored and travel in archives, so the figure can be edited without the recordings.

    >>> [signals] = stored_windows(step, recordings, "eeg", windows[:1], preprocessing)
    """
    singles = [windows.iloc[[row]] for row in range(len(windows))]
    folders = step.cached(
        write_span,
        [{"kind": kind, "window": window, "preprocessing": preprocessing} for window in singles],
        label=f"{kind} examples",
        parallel=False,
        kind="examples",
        keys=[features_key(kind, window, preprocessing) for window in singles],
        prepare=lambda: {"source": recordings.folder()},
    )
    return [np.load(folder / SPAN) for folder in folders]
