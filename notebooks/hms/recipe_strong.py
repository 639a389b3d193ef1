"""Two stages: first every label, weighted by its votes, and then the labels with many votes."""

from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from hms.batches import Batches
from hms.sampling import one_of_each
from hms.stages import Batch, Stage, Windows, cosine

SAMPLES_A_SECOND = 200
LEFT = [0, 1, 2, 3, 8, 9, 10, 11]
RIGHT = [4, 5, 6, 7, 12, 13, 14, 15]


def draw_changes(settings: Any, n: int, length: int, random: Generator) -> dict[str, np.ndarray]:
    """Return what is to be done to each of `n` windows of EEG, which have `length` samples."""
    shape = n, settings.time_masks
    starts = random.integers(length, size=shape)
    widths = random.integers(round(settings.time_mask_seconds * SAMPLES_A_SECOND) + 1, size=shape)
    widths *= random.random(shape) < settings.mask_probability

    gains = np.ones((n, 16))
    for _ in range(settings.channel_masks):
        gains[np.arange(n), random.integers(16, size=n)] *= (
            random.random(n) >= settings.mask_probability
        )
    gains[random.random(n) < settings.negate_probability] *= -1

    order = np.tile(np.arange(16), (n, 1))
    for side in (LEFT, RIGHT) if settings.shuffle_channels else ():
        order[:, side] = random.permuted(order[:, side], axis=1)
    reverse = random.random(n) < settings.reverse_probability
    return {
        "starts": starts,
        "ends": starts + widths,
        "gains": gains,
        "order": order,
        "reverse": reverse,
    }


def changed(eeg: torch.Tensor, changes: dict[str, torch.Tensor]) -> torch.Tensor:
    """Change the whole batch at once, on its device."""
    samples = torch.arange(len(eeg), device=eeg.device)[:, None]
    eeg = eeg[samples, changes["order"].long()]
    eeg *= changes["gains"][..., None]
    time = torch.arange(eeg.shape[2], device=eeg.device)
    is_outside = (time < changes["starts"][..., None]) | (time >= changes["ends"][..., None])
    eeg *= is_outside.all(dim=1, keepdim=True)
    return torch.where(changes["reverse"].bool()[:, None, None], eeg.flip(2), eeg)


def first_stage(settings: Any) -> Stage:
    def draw(windows: Windows, random: Generator) -> Windows:
        return windows[one_of_each(windows.labels, random)]

    def batch(batches: Batches, windows: Windows, random: Generator) -> Batch:
        n = len(windows)
        choices = batches.draw(n, random, settings.mask_share, settings.swap_probability)
        inputs, targets, _ = batches.make(windows.rows, choices, windows.targets)
        numbers = {"weights": windows.votes / settings.votes_for_full_weight}
        if "eeg" in inputs:
            numbers |= draw_changes(settings, n, inputs["eeg"].shape[2], random)
        uploaded = batches.upload(numbers)
        if "eeg" in inputs:
            inputs["eeg"] = changed(inputs["eeg"], uploaded)
        return Batch(inputs, targets, uploaded["weights"])

    peak = settings.learning_rate
    n_rising = min(settings.warm_up, settings.epochs)
    rising = [peak * epoch / n_rising for epoch in range(1, n_rising)]
    falling = cosine(peak, settings.final_learning_rate, settings.epochs - n_rising)
    return Stage(
        rates=rising + falling,
        batch_size=settings.batch_size,
        weight_decay=settings.weight_decay,
        draw=draw,
        batch=batch,
    )


def second_stage(settings: Any) -> Stage:
    def draw(windows: Windows, random: Generator) -> Windows:
        trusted = windows[windows.votes >= settings.second_min_votes]
        return trusted[one_of_each(trusted.labels, random)]

    def batch(batches: Batches, windows: Windows, random: Generator) -> Batch:
        only_shifts = batches.draw(len(windows), random)
        return batches.make(windows.rows, only_shifts, windows.targets)

    ends = settings.second_learning_rate, settings.second_final_learning_rate
    return Stage(
        rates=cosine(*ends, settings.second_epochs - 1),
        batch_size=settings.second_batch_size,
        weight_decay=settings.weight_decay,
        draw=draw,
        batch=batch,
        counted_by="second_epochs",
    )


def stages(settings: Any) -> list[Stage]:
    """Return the stages. An arm that starts from trained branches needs only the second."""
    if settings.starts_from:
        return [second_stage(settings)]
    return [first_stage(settings), second_stage(settings)]
