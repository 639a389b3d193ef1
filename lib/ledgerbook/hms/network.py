"""An arm's network. Importing this module loads torch."""

import pickle
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from ledgerbook.errors import InputError, suggest
from ledgerbook.hms.batches import Batches, Inputs
from ledgerbook.hms.layout import BIPOLAR, CLASSES
from ledgerbook.hms.settings import Arm


def _backbone(arm: Arm) -> Any:
    import timm  # Slow to import, and the EEG arm does without.

    if not timm.is_model(arm.backbone):
        raise InputError(
            f"timm has no '{arm.backbone}'. {suggest(arm.backbone, timm.list_models())}"
        )
    # timm never fetches weights here, so that a checkpoint loads with no network.
    return timm.create_model(
        arm.backbone, pretrained=False, num_classes=0, drop_rate=arm.backbone_dropout
    )


def _eeg_branch(arm: Arm) -> nn.Module:
    layers: list[nn.Module] = []
    for before, after in pairwise([len(BIPOLAR), *arm.eeg_widths]):
        layers += [
            nn.Conv1d(before, after, 7, stride=2, padding=3),
            nn.BatchNorm1d(after),
            nn.ReLU(),
        ]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten())


class Network(nn.Module):
    def __init__(self, arm: Arm) -> None:
        super().__init__()
        self.branches = nn.ModuleDict()
        width = 0
        if "spectrogram" in arm.kinds:
            self.branches["spectrogram"] = backbone = _backbone(arm)
            backbone.to(memory_format=torch.channels_last)
            width += backbone.head_hidden_size
        if "eeg" in arm.kinds:
            self.branches["eeg"] = _eeg_branch(arm)
            width += arm.eeg_widths[-1]
        self.head = nn.Sequential(
            nn.Linear(width, arm.head_units),
            nn.ReLU(),
            nn.Dropout(arm.head_dropout),
            nn.Linear(arm.head_units, len(CLASSES)),
        )

    def load_backbone(self, path: Path) -> None:
        """From a hub folder, or a file of safetensors or of torch's own format."""
        file = path / "model.safetensors" if path.is_dir() else path
        try:
            is_safe = file.suffix == ".safetensors"
            weights = load_file(file) if is_safe else torch.load(file, "cpu", weights_only=True)
            absent = (
                self.branches["spectrogram"].load_state_dict(weights, strict=False).missing_keys
            )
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
                f"{file} does not hold this backbone's weights: {cause}. Set `backbone` and "
                "`weights` to the same model."
            )

    def forward(self, inputs: Inputs) -> torch.Tensor:
        """Logits. Features are joined in the order of the branches."""
        layout = {"spectrogram": torch.channels_last, "eeg": torch.contiguous_format}
        features = [
            branch(inputs[kind].contiguous(memory_format=layout[kind]))
            for kind, branch in self.branches.items()
        ]
        return torch.as_tensor(self.head(torch.cat(features, dim=1)))

    def logits(self, batches: Batches, rows: np.ndarray, batch_size: int) -> torch.Tensor:
        """For the centre of each window, in full precision on any device."""
        self.eval()
        with torch.inference_mode():
            starts = range(0, len(rows), batch_size)
            return torch.cat(
                [self(batches.inputs(rows[at : at + batch_size])) for at in starts]
            ).cpu()
