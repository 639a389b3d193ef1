"""Saves the state of unfinished training, whole or not at all. Importing this loads torch."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from ledgerbook.arrays import array_digest
from ledgerbook.files import replacing
from ledgerbook.store.resuming import saved_epoch

__all__ = ["copied", "resume_checkpoint", "save_checkpoint", "saved_epoch"]

Tensors = dict[str, torch.Tensor]


def copied(tensors: Mapping[str, torch.Tensor]) -> Tensors:
    """Return copies on the CPU, which training cannot change, laid out as safetensors needs."""
    plain = torch.contiguous_format
    return {n: x.detach().to("cpu", copy=True, memory_format=plain) for n, x in tensors.items()}


def _digest(tensors: Tensors, notes: str) -> str:
    text = np.frombuffer(json.dumps([sorted(tensors), notes]).encode(), np.uint8)
    return array_digest(text, *(tensors[name].numpy() for name in sorted(tensors)))


def save_checkpoint(
    path: Path,
    epoch: int,
    now: Tensors,
    best: Tensors,
    optimiser: torch.optim.Optimizer,
    notes: object,
) -> None:
    """Write the state of training after an epoch, with a checksum and with no pickle.

    Args:
        path: Usually `work.checkpoint`.
        epoch: The epochs done. Of two checkpoints of a job, `merge` keeps the later.
        now: The model's weights.
        best: Its weights at the best epoch so far.
        optimiser: An optimiser whose state consists of tensors, as Adam's does.
        notes: Any JSON data, such as the state of a scaler.
    """
    parts = {"now": now, "best": best, **optimiser.state_dict()["state"]}
    tensors = copied({f"{part}/{n}": x for part, each in parts.items() for n, x in each.items()})
    text = json.dumps(notes)
    about = {"epoch": str(epoch), "notes": text, "sha256": _digest(tensors, text)}
    with replacing(path) as temporary:
        temporary.write_bytes(save(tensors, about))


def resume_checkpoint(
    path: Path, model: torch.nn.Module, optimiser: torch.optim.Optimizer
) -> tuple[Tensors, Any] | None:
    """Restore the model and the optimiser from what `save_checkpoint` wrote.

    Returns the best weights and the notes, or None if the file is absent or damaged.
    """
    try:
        with safe_open(path, "pt") as file:
            about = file.metadata()
            names = file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
        if about["sha256"] != _digest(tensors, about["notes"]):
            return None
    except (FileNotFoundError, SafetensorError, KeyError, TypeError):
        return None
    parts: dict[str, Tensors] = {}
    for name, tensor in tensors.items():
        part, _, own = name.partition("/")
        parts.setdefault(part, {})[own] = tensor
    model.load_state_dict(parts.pop("now"), strict=False)
    best = parts.pop("best")
    weights = [weight for group in optimiser.param_groups for weight in group["params"]]
    for index, state in parts.items():
        weight = weights[int(index)]
        # A fused optimiser wants its moments laid out as the weight is, and its count beside them.
        counted_on = weight.device if optimiser.defaults.get("fused") else "cpu"
        optimiser.state[weight] = {
            name: torch.empty_like(weight).copy_(x) if x.ndim else x.to(counted_on)
            for name, x in state.items()
        }
    return best, json.loads(about["notes"])
