"""Trains one network."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pydantic
from pydantic import NonNegativeInt
from scipy.sparse import csr_array

from ledgerbook.arrays import Floats, Integers
from ledgerbook.cache import ADDED_LATER
from ledgerbook.evaluation.confusion import Counts
from ledgerbook.parameters import CHECKED, Count, Margin, Positive, Rate

from topics import network
from topics.optimisers import OPTIMISERS

__all__ = ["Examples", "Settings", "Trained", "epochs_of", "starting_weights", "train"]


@pydantic.dataclasses.dataclass(frozen=True, kw_only=True, config=CHECKED)
class Settings:
    """Everything that decides a fit, but for its data."""

    hidden: tuple[Count, ...]
    vocabulary_size: Count
    seed: NonNegativeInt
    batch_size: Count
    max_epochs: Count
    patience: Count | None = None
    min_delta: Margin = 0.0
    stop_on: Literal["loss", "accuracy", "macro_f1"] = "loss"
    dropout: Rate = 0.0
    optimiser: Literal["rmsprop", "adam"] = "rmsprop"
    learning_rate: Positive = 0.001
    class_weights: Literal["balanced"] | tuple[Margin, ...] | None = None
    class_weight_power: Margin = 1.0
    track_training: bool = False
    drop_last: bool = field(default=False, metadata=ADDED_LATER)

    @property
    def layout(self) -> str:
        return str(list(self.hidden))

    @property
    def name(self) -> str:
        dropout = f"dropout {self.dropout:g}" if self.dropout else "no dropout"
        return f"{self.layout}, {dropout}, {self.vocabulary_size:,} words"


class Examples(NamedTuple):
    """Real-valued sparse rows and their classes."""

    inputs: csr_array
    labels: Integers


@dataclass(frozen=True)
class Trained:
    """The weights of `best_epoch`, and scores by epoch. All scores are taken with dropout off."""

    weights: network.Weights
    best_epoch: int
    training_accuracy: float
    history: list[dict[str, float]]


def _scores(weights: network.Weights, examples: Examples) -> dict[str, float]:
    inputs, labels = examples
    logs = network.log_probabilities(weights, inputs)
    counts = Counts.of(labels, logs.argmax(axis=1), logs.shape[1])
    return {
        "loss": float(-logs[np.arange(len(labels)), labels].mean()),
        "accuracy": float(counts.accuracy()),
        "macro_f1": float(counts.macro_f1()),
    }


def _checked(examples: Examples, width: int, n_classes: int) -> Examples:
    inputs = csr_array(examples.inputs, dtype=np.float32)
    labels = np.asarray(examples.labels)
    if inputs.shape != (len(labels), width) or not len(labels):
        raise ValueError(
            f"The inputs have shape {inputs.shape} for {len(labels)} labels. Give one row for "
            f"each label, at least one, and vocabulary_size = {width} columns."
        )
    if not np.isfinite(inputs.data).all():
        raise ValueError("The inputs hold NaN or infinity. Replace those values before training.")
    if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= n_classes:
        raise ValueError(f"Labels must be whole numbers from 0 to {n_classes - 1}.")
    return Examples(inputs, labels)


def _row_weights(settings: Settings, labels: Integers, n_classes: int) -> Floats:
    if settings.class_weights == "balanced":
        weights = np.bincount(labels)[labels] ** -settings.class_weight_power
        return np.asarray(weights / weights.mean(), np.float32)
    by_class = settings.class_weights or (1.0,) * n_classes
    if len(by_class) != n_classes:
        raise ValueError(f"class_weights has {len(by_class)} entries. Give one for each class.")
    return np.array(by_class, np.float32)[labels]


def random_streams(seed: int) -> list[np.random.Generator]:
    """Return streams for weights, batches and masks, so that adding dropout changes
    nothing else.
    """
    return np.random.default_rng(seed).spawn(3)


def starting_weights(settings: Settings, n_classes: int) -> network.Weights:
    """Return the weights from which `train` starts, in the order of Keras's `set_weights`."""
    widths = [settings.vocabulary_size, *settings.hidden, n_classes]
    return network.initial_weights(widths, random_streams(settings.seed)[0])


def epochs_of(settings: Settings, n_rows: int) -> Iterator[list[Integers]]:
    """Yield, for each epoch that `train` may run, the rows of each of its batches."""
    random = random_streams(settings.seed)[1]
    size = settings.batch_size
    n_used = n_rows - n_rows % size if settings.drop_last and n_rows > size else n_rows
    for _ in range(settings.max_epochs):
        yield np.split(random.permutation(n_rows)[:n_used], range(size, n_used, size))


def train(
    settings: Settings, training: Examples, validation: Examples | None, n_classes: int
) -> Trained:
    """Fit a network, stopping early as Keras's `EarlyStopping(restore_best_weights=True)` does.

    Without `patience` every epoch runs and the last one's weights are kept.
    """
    if settings.patience and validation is None:
        raise ValueError("Early stopping needs validation rows. Pass some, or set patience=None.")
    width = settings.vocabulary_size
    training = _checked(training, width, n_classes)
    watched = {"training": training} if settings.track_training else {}
    if validation is not None:
        watched["validation"] = _checked(validation, width, n_classes)

    for_masks = random_streams(settings.seed)[2]
    weights = starting_weights(settings, n_classes)
    update = OPTIMISERS[settings.optimiser](weights, settings.learning_rate)
    inputs, labels = training
    row_weights = _row_weights(settings, labels, n_classes)

    history: list[dict[str, float]] = []
    kept = weights
    best_epoch = settings.max_epochs
    best = np.inf
    for epoch, batches in enumerate(epochs_of(settings, len(labels)), start=1):
        for rows in batches:
            masks = network.dropout_masks(len(rows), settings.hidden, settings.dropout, for_masks)
            update(network.gradients(weights, inputs[rows], labels[rows], row_weights[rows], masks))
        if not all(np.isfinite(array).all() for array in weights):
            raise ValueError(
                f"Training diverged in epoch {epoch}. Lower learning_rate, or scale the inputs."
            )

        history.append({"epoch": epoch})
        for split, examples in watched.items():
            history[-1] |= {f"{split}_{name}": x for name, x in _scores(weights, examples).items()}
        if settings.patience:
            sign = 1 if settings.stop_on == "loss" else -1
            current = sign * history[-1][f"validation_{settings.stop_on}"]
            if current < best - settings.min_delta:
                kept = [array.copy() for array in weights]
                best_epoch = epoch
                best = current
            elif epoch - best_epoch >= settings.patience:
                break
    return Trained(kept, best_epoch, _scores(kept, training)["accuracy"], history)
