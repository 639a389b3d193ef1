"""Reads the stacked spectrogram with one of timm's image networks."""

from typing import Any

from torch import nn

from hms.network import timm_backbone


def branch(settings: Any) -> tuple[nn.Module, int]:
    """Return the network, and the number of features that it gives."""
    backbone = timm_backbone(settings.backbone, drop_rate=settings.backbone_dropout)
    return backbone, backbone.head_hidden_size
