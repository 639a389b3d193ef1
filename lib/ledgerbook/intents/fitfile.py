"""What every stored fit of this study holds beside its model."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from ledgerbook.arrays import Floats
from ledgerbook.formats import FORMAT, refuse_newer

MODEL, HEAD = "model", "head.safetensors"


def save_arrays(path: Path, **arrays: Floats) -> None:
    # safetensors writes an array's memory as it lies, which would scramble a transposed one.
    save_file({name: np.ascontiguousarray(x, np.float32) for name, x in arrays.items()}, path)


def write_fit(folder: Path, logits: Floats, **about: Any) -> None:
    """`logits` are those of the validation rows."""
    save_arrays(folder / "validation.safetensors", logits=logits)
    text = json.dumps({"format": FORMAT, "about": about}, indent=1)
    (folder / "fit.json").write_text(text, encoding="utf-8")


def read_fit(folder: Path) -> tuple[Floats, dict[str, Any]]:
    record = json.loads((folder / "fit.json").read_bytes())
    refuse_newer(folder / "fit.json", record["format"])
    return load_file(folder / "validation.safetensors")["logits"], record["about"]
