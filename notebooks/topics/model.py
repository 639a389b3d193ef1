"""A fit as an ordinary Keras model, saved with its vectoriser. The one module that needs Keras."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors.numpy import load_file, save_file

from ledgerbook.arrays import array_digest
from ledgerbook.errors import InputError
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.files import json_digest, read_json, write_json
from ledgerbook.inputs.requirements import how_to_install

from topics.classifier import Classifier
from topics.corpus import START, UNKNOWN, Corpus
from topics.training import Settings
from topics.vectoriser import Vectoriser

if TYPE_CHECKING:
    from ledgerbook.cache import Work
    from ledgerbook.step import Step

__all__ = ["audit_layers", "build_model", "load_model", "predict_test", "save_model"]

_BATCH_ROWS = 512


def _keras() -> Any:
    try:
        import keras
    except ImportError:
        raise InputError(f"Keras models need {how_to_install('tensorflow', 'topics')}") from None
    return keras


def audit_layers(model: Any) -> list[str]:
    """Return the kinds of layer in a Keras model, or an error if any is neither Dense
    nor Dropout.
    """
    kinds = sorted({type(layer).__name__ for layer in model.layers})
    if others := [kind for kind in kinds if kind not in ("Dense", "Dropout")]:
        raise InputError(f"The study allows Dense and Dropout only. Remove {', '.join(others)}.")
    return kinds


def _sequential(size: int, hidden: Sequence[int], dropout: float, n_classes: int) -> Any:
    keras = _keras()
    layers = [keras.Input((size,))]
    for units in hidden:
        layers.append(keras.layers.Dense(units, activation="relu"))
        if dropout:
            layers.append(keras.layers.Dropout(dropout))
    return keras.Sequential([*layers, keras.layers.Dense(n_classes, activation="softmax")])


def build_model(settings: Settings, n_classes: int) -> Any:
    """Return the untrained Keras model that the settings describe."""
    return _sequential(settings.vocabulary_size, settings.hidden, settings.dropout, n_classes)


def save_model(fit: Classifier, folder: Path) -> None:
    """Write model.keras, and vectoriser.json with all else that a prediction needs."""
    vectoriser = fit.vectoriser
    *hidden, n_classes = map(len, fit.weights[1::2])
    model = _sequential(vectoriser.size, hidden, fit.dropout, n_classes)
    model.set_weights(fit.weights)
    folder.mkdir(parents=True, exist_ok=True)
    model.save(folder / "model.keras")
    about = {
        "weights": None if vectoriser.weights is None else vectoriser.weights.tolist(),
        "lead": vectoriser.lead,
        "size": vectoriser.size,
        "start": START,
        "unknown": UNKNOWN,
        "label_names": fit.label_names,
        "words": list(vectoriser.words),
    }
    write_json(folder / "vectoriser.json", about)


def load_model(folder: Path) -> tuple[Any, Vectoriser, list[str]]:
    """Return the audited Keras model, its vectoriser and its label names."""
    try:
        about = read_json(folder / "vectoriser.json")
        model = _keras().saving.load_model(folder / "model.keras", compile=False)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} holds no whole model. Save it again. ({error})") from None
    audit_layers(model)
    weights = None if about["weights"] is None else np.array(about["weights"])
    vectoriser = Vectoriser(about["words"], about["size"], weights, about["lead"])
    return model, vectoriser, about["label_names"]


def _predict(work: "Work", model: Any, inputs: Any) -> None:
    batches = (inputs[at : at + _BATCH_ROWS] for at in range(0, inputs.shape[0], _BATCH_ROWS))
    with _keras().device("cpu"):
        probabilities = np.vstack([model(rows.toarray(), training=False) for rows in batches])
    save_file({"probabilities": probabilities}, work.folder / "test.safetensors")


def predict_test(step: "Step", folder: Path, test: Corpus) -> tuple[Predictions, int]:
    """Score the test rows with the model that `save_model` wrote in the folder.

    Returns:
        The predictions, which are stored once, and the number of models that this step has ever
        scored on these rows.
    """
    # A GPU rounds differently, and the stored predictions must not depend on the device.
    with _keras().device("cpu"):
        model, vectoriser, label_names = load_model(folder)
    if (list(test.words), list(test.label_names)) != (vectoriser.words, label_names):
        raise InputError(f"The model in {folder} has other words or labels than the test rows.")
    inputs = vectoriser.transform(test.documents)
    # The rows are named by their ids, so that another vocabulary does not restart the count.
    rows = json_digest([step.name, list(test.row_ids), label_names])[:16]
    scored = array_digest(*model.get_weights(), inputs.indptr, inputs.indices, inputs.data)
    [stored] = step.cached(
        _predict,
        [{"inputs": inputs}],
        label="test split",
        parallel=False,
        kind="scorings",
        keys=[f"{rows}-{scored}"],
        prepare=lambda: {"model": model},  # To copy it would mean saving and loading it again.
    )
    probabilities = load_file(stored / "test.safetensors")["probabilities"]
    n_models = len({key.split("-")[1] for key in step.stored("scorings") if key.startswith(rows)})
    fields = test.row_ids, test.labels, probabilities, label_names
    return Predictions("test", *fields, by_position=True), n_models
