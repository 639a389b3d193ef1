"""The reference protocol: one stage, with a sampler that favours rare classes, and mixup."""

from typing import Any

from numpy.random import Generator

from hms.batches import Batches
from hms.sampling import by_class, one_of_each
from hms.stages import Batch, Stage, Windows, cosine


def stages(settings: Any) -> list[Stage]:
    def draw(windows: Windows, random: Generator) -> Windows:
        if settings.one_window_per_recording:
            return windows[one_of_each(windows.recordings, random)]
        classes = windows.targets.argmax(axis=1)
        return windows[by_class(classes, settings.sampler_power, random)]

    def batch(batches: Batches, windows: Windows, random: Generator) -> Batch:
        choices = batches.draw(
            len(windows),
            random,
            mask_share=settings.mask_share,
            swap_probability=settings.swap_probability,
            mixup_probability=settings.mixup_probability,
            mixup_alpha=settings.mixup_alpha,
        )
        return batches.make(windows.rows, choices, windows.targets)

    # The cosine would reach its end in the epoch after the last.
    rates = cosine(settings.learning_rate, settings.final_learning_rate, settings.epochs)[:-1]
    stage = Stage(
        rates=rates,
        batch_size=settings.batch_size,
        weight_decay=settings.weight_decay,
        draw=draw,
        batch=batch,
    )
    return [stage]
