"""What every stored fit of this study holds beside its model."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from ledgerbook.arrays import Floats
from ledgerbook.files import read_json, write_json

MODEL = "model"
HEAD = "head.safetensors"
EMBEDDINGS = "embeddings.safetensors"


def save_arrays(path: Path, **arrays: Floats) -> None:
    # safetensors writes an array's memory as it lies, which would scramble a transposed one.
    save_file({name: np.ascontiguousarray(x, np.float32) for name, x in arrays.items()}, path)


def write_fit(folder: Path, logits: Floats, **about: Any) -> None:
    """Write the record of a fit. `logits` are those of the validation rows."""
    save_arrays(folder / "validation.safetensors", logits=logits)
    write_json(folder / "fit.json", {"about": about}, indent=1)


def read_fit(folder: Path) -> tuple[Floats, dict[str, Any]]:
    record = read_json(folder / "fit.json")
    return load_file(folder / "validation.safetensors")["logits"], record["about"]
