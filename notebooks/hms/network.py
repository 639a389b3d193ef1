"""Joins an arm's branches under its head. Importing this module loads torch."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from ledgerbook.errors import InputError, suggest

from hms.batches import Batches, Inputs
from hms.parts import Parts

__all__ = ["timm_backbone"]

_WEIGHT_PARAMETERS = {
    "spectrogram": "`backbone` and `weights`",
    "eeg": "`eeg_backbone` and `eeg_weights`",
}


def timm_backbone(name: str, **options: Any) -> Any:
    """Return timm's network of that name, with random weights and without its classifier.

    It fetches nothing, so a checkpoint loads with no network. Pretrained weights are loaded later,
    into the branch, or into its attribute `backbone` if it has one.
    """
    import timm  # Slow to import, and some arms do without.

    if not timm.is_model(name):
        raise InputError(f"timm has no '{name}'. {suggest(name, timm.list_models())}")
    backbone = timm.create_model(name, pretrained=False, num_classes=0, **options)
    return backbone.to(memory_format=torch.channels_last)


class Network(nn.Module):
    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.branches = nn.ModuleDict()
        width = 0
        for kind, branch in parts.branches.items():
            self.branches[kind], n_features = branch(parts.settings)
            width += n_features
        self.head = parts.head(parts.settings, width)

    def load_backbone(self, path: Path, kind: str = "spectrogram") -> None:
        """Load pretrained weights from a hub folder, or a file of safetensors or of torch's own
        format.
        """
        file = path / "model.safetensors" if path.is_dir() else path
        backbone = getattr(self.branches[kind], "backbone", self.branches[kind])
        try:
            is_safe = file.suffix == ".safetensors"
            weights = load_file(file) if is_safe else torch.load(file, "cpu", weights_only=True)
            absent = backbone.load_state_dict(weights, strict=False).missing_keys
            cause = f"it lacks {absent[0]}" if absent else None
        except (
            OSError,
            EOFError,
            KeyError,
            TypeError,
            RuntimeError,
            SafetensorError,
            pickle.PickleError,
        ) as error:
            cause = " ".join(str(error).split())[:160] or "it is cut short"
        if cause:
            raise InputError(
                f"{file} does not hold this backbone's weights: {cause}. Set "
                f"{_WEIGHT_PARAMETERS[kind]} to the same model."
            )

    def load_branch(self, fold: Path, kind: str) -> None:
        """Load a branch from the last checkpoint of another arm's stored fold."""
        prefix = f"branches.{kind}."
        weights = load_file(fold / "last.safetensors")
        own = {
            name.removeprefix(prefix): x for name, x in weights.items() if name.startswith(prefix)
        }
        self.branches[kind].load_state_dict(own)

    def forward(self, inputs: Inputs) -> torch.Tensor:
        """Return the logits. Features are joined in the order of the branches."""
        layout = {"spectrogram": torch.channels_last, "eeg": torch.contiguous_format}
        features = [
            branch(inputs[kind].contiguous(memory_format=layout[kind]))
            for kind, branch in self.branches.items()
        ]
        return torch.as_tensor(self.head(torch.cat(features, dim=1)))


def logits_of(
    networks: Sequence[Network], batches: Batches, rows: np.ndarray, batch_size: int
) -> torch.Tensor:
    """Return the logits by network, for the centre of each window, in full precision.

    Each batch is made once.
    """
    for network in networks:
        network.eval()
    found = []
    with torch.inference_mode():
        for start in range(0, len(rows), batch_size):
            inputs = batches.inputs(rows[start : start + batch_size])
            found.append(torch.stack([network(inputs) for network in networks]))
        return torch.cat(found, dim=1).cpu()
