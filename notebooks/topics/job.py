"""What a worker does for one fit. It imports little, so that workers start quickly."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import save_file

from ledgerbook.files import write_json

from topics.network import log_probabilities
from topics.training import Examples, Settings, train

if TYPE_CHECKING:
    from ledgerbook.cache import Work


def fit_network(
    work: "Work", settings: Settings, n_classes: int, examples: Sequence[Examples]
) -> None:
    """Train on the first examples, validate on the second if there are any, and write the fit."""
    validation = examples[1] if len(examples) > 1 else None
    trained = train(settings, examples[0], validation, n_classes)
    arrays = {str(index): array for index, array in enumerate(trained.weights)}
    save_file(arrays, work.folder / "weights.safetensors")
    if validation:
        probabilities = np.exp(log_probabilities(trained.weights, validation.inputs))
        save_file({"probabilities": probabilities}, work.folder / "validation.safetensors")
    record = {
        "settings": asdict(settings),
        "best_epoch": trained.best_epoch,
        "training_accuracy": trained.training_accuracy,
        "history": trained.history,
    }
    write_json(work.folder / "fit.json", record, indent=1)
