"""Reads the 16 signals with one-dimensional convolutions, each of which halves their rate."""

from itertools import pairwise
from typing import Any

from torch import nn


def branch(settings: Any) -> tuple[nn.Module, int]:
    """Return the network, and the number of features that it gives."""
    layers: list[nn.Module] = []
    for before, after in pairwise([16, *settings.eeg_widths]):
        layers.append(nn.Conv1d(before, after, kernel_size=7, stride=2, padding=3))
        layers.append(nn.BatchNorm1d(after))
        layers.append(nn.ReLU())
    network = nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten())
    return network, settings.eeg_widths[-1]
