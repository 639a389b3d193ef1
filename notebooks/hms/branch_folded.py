"""Folds the 16 signals into a picture, and reads that with one of timm's image networks."""

from typing import Any

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import nn

from hms.network import timm_backbone

TAPS = 10


class Fold(nn.Module):
    """Gives each signal ten rows, in three colours, at a tenth of its length.

    At first `image[10c + k, t]` is `signals[c, 10t + k]` in every colour. Training may then turn
    each row into a weighted mean of those ten samples.
    """

    def __init__(self, is_learnt: bool) -> None:
        super().__init__()
        self.filters = nn.Parameter(torch.eye(TAPS).repeat(3, 1), requires_grad=is_learnt)

    def forward(self, signals: torch.Tensor) -> torch.Tensor:
        # This product is a convolution whose stride is its length.
        filtered = torch.unflatten(signals, 2, (-1, TAPS)) @ self.filters.T
        by_colour = torch.unflatten(filtered, 3, (3, TAPS))  # sample, channel, time, colour, row
        return by_colour.permute(0, 3, 1, 4, 2).flatten(2, 3)

    def constrain(self) -> None:
        # The training loop calls this after each step.
        self.filters.abs_()
        self.filters.div_(self.filters.sum(dim=1, keepdim=True))


class Folded(nn.Module):
    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, settings: Any) -> None:
        super().__init__()
        self.limit = settings.clip_microvolts
        self.fold = Fold(settings.learn_fold)
        self.backbone = timm_backbone(settings.eeg_backbone, drop_path_rate=settings.drop_path)
        self.register_buffer("mean", torch.tensor(IMAGENET_DEFAULT_MEAN).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(IMAGENET_DEFAULT_STD).view(3, 1, 1))

    def image(self, microvolts: torch.Tensor) -> torch.Tensor:
        """Fold the signals into an image.

        One scale serves every window, so the network sees how large a pattern is.
        """
        # Near a half, float16 could not tell one microvolt from the next.
        with torch.autocast("cuda", enabled=False):
            shades = self.fold((microvolts + self.limit) / (2 * self.limit))
        return torch.as_tensor((shades - self.mean) / self.deviation)

    def forward(self, microvolts: torch.Tensor) -> torch.Tensor:
        image = self.image(microvolts).contiguous(memory_format=torch.channels_last)
        features: torch.Tensor = self.backbone.forward_features(image)
        # The label is for the middle of the window: of 32 columns, numbers 15 and 16.
        columns = features.shape[3]
        return features[..., (columns - 1) // 2 : columns // 2 + 1].mean(dim=(2, 3))


def branch(settings: Any) -> tuple[nn.Module, int]:
    """Return the network, and the number of features that it gives."""
    if settings.eeg_scale != "constant":
        raise ValueError("The folded branch reads microvolts. Set eeg_scale to constant.")
    network = Folded(settings)
    return network, network.backbone.num_features
