"""The reference protocol, for a notebook that gives `cross_validate` an `Arm` and no modules.

Importing this module loads torch.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import nn

from ledgerbook.hms.batches import Batches
from ledgerbook.hms.layout import BIPOLAR, CLASSES
from ledgerbook.hms.network import timm_backbone
from ledgerbook.hms.sampling import by_class, one_of_each
from ledgerbook.hms.settings import Arm
from ledgerbook.hms.stages import Batch, Stage, Windows, cosine


def _image_branch(arm: Arm) -> tuple[nn.Module, int]:
    backbone = timm_backbone(arm.backbone, drop_rate=arm.backbone_dropout)
    return backbone, backbone.head_hidden_size


def _eeg_branch(arm: Arm) -> tuple[nn.Module, int]:
    layers: list[nn.Module] = []
    for before, after in pairwise([len(BIPOLAR), *arm.eeg_widths]):
        convolution = nn.Conv1d(before, after, 7, stride=2, padding=3)
        layers += [convolution, nn.BatchNorm1d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten()), arm.eeg_widths[-1]


BRANCHES = {"spectrogram": _image_branch, "eeg": _eeg_branch}


def head(arm: Arm, width: int) -> nn.Module:
    hidden = nn.Linear(width, arm.head_units)
    dropout = nn.Dropout(arm.head_dropout)
    return nn.Sequential(hidden, nn.ReLU(), dropout, nn.Linear(arm.head_units, len(CLASSES)))


def loss(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    return nn.functional.kl_div(logits.log_softmax(dim=1), batch.targets, reduction="batchmean")


def stages(arm: Arm) -> list[Stage]:
    def draw(windows: Windows, random: np.random.Generator) -> Windows:
        if arm.one_window_per_recording:
            return windows[one_of_each(windows.recordings, random)]
        return windows[by_class(windows.targets.argmax(axis=1), arm.sampler_power, random)]

    def batch(batches: Batches, windows: Windows, random: np.random.Generator) -> Batch:
        strengths = arm.mask_share, arm.swap_probability, arm.mixup_probability, arm.mixup_alpha
        choices = batches.draw(len(windows), random, *strengths)
        return batches.make(windows.rows, choices, windows.targets)

    rates = cosine(arm.learning_rate, arm.final_learning_rate, arm.epochs)[:-1]
    sizes = {"batch_size": arm.batch_size, "weight_decay": arm.weight_decay}
    return [Stage(rates=rates, draw=draw, batch=batch, **sizes)]  # type: ignore[arg-type]
