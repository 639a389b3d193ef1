"""Fits each distinct network once, and keeps it in the store."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from ledgerbook.arrays import array_digest
from ledgerbook.cache import settings_fields
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.files import json_digest, read_json

from topics import network
from topics.classifier import Classifier
from topics.corpus import Corpus
from topics.job import fit_network
from topics.linear import fit_svm
from topics.training import Examples, Settings
from topics.vectoriser import TfIdf, Vectoriser

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["Fit", "Trial", "fit_all", "fit_linear", "summarise"]

# These tell the kinds of job apart in their keys, to which `step.cached` adds the code.
_NETWORK_ID = "5dee1699b828635418f4244fb087f45d038287317c3c26239e1d1312c1743fe4"
_SVM_ID = "b155dee0f14a9b2586ff95213fdcebbf08bbc90ebd430cb43caf4e114178b628"


class Trial(NamedTuple):
    """A fit to be made. With no `weighting`, its inputs are multi-hot."""

    settings: Settings
    training: Corpus
    validation: Corpus | None
    weighting: TfIdf | None = None


@dataclass(frozen=True, eq=False)
class Fit(Classifier):
    """A trained network. Its scores are those of the weights that were kept, with dropout off."""

    settings: Settings
    best_epoch: int
    training_accuracy: float
    history: pd.DataFrame
    validation: Predictions | None
    _training: tuple[Corpus, Examples] | None = field(default=None, repr=False)

    @property
    def capped(self) -> bool:
        """Return whether early stopping's best epoch was the last one allowed."""
        return bool(self.settings.patience) and self.best_epoch == self.settings.max_epochs


def _examples(vectoriser: Vectoriser, corpus: Corpus) -> tuple[Examples, str]:
    inputs = vectoriser.transform(corpus.documents)
    digest = array_digest(inputs.indptr, inputs.indices, inputs.data, corpus.labels)
    return Examples(inputs, corpus.labels), digest


def _weights(folder: Path) -> network.Weights:
    arrays = load_file(folder / "weights.safetensors")
    return [arrays[str(index)] for index in range(len(arrays))]


def _load(folder: Path, trial: Trial, vectoriser: Vectoriser, training: Examples) -> Fit:
    record = read_json(folder / "fit.json")
    names = list(trial.training.label_names)
    predictions = None
    if rows := trial.validation:
        probabilities = load_file(folder / "validation.safetensors")["probabilities"]
        predictions = Predictions(
            "validation", rows.row_ids, rows.labels, probabilities, names, by_position=True
        )
    return Fit(
        vectoriser,
        names,
        _weights(folder),
        trial.settings.dropout,
        trial.settings,
        record["best_epoch"],
        record["training_accuracy"],
        pd.DataFrame(record["history"]).set_index("epoch"),
        predictions,
        (trial.training, training),
    )


def fit_all(step: "Step", trials: Iterable[Trial], label: str) -> list[Fit]:
    """Return the fit of each trial. Those that are not stored are trained in parallel.

    Args:
        step: The running step.
        trials: The fits to make. Equal ones are trained once.
        label: Names the work in the progress lines.

    >>> [fit] = fit_all(step, [Trial(settings, training, validation)], "baseline")
    """
    fitted = cache(Vectoriser.fitted)
    vectorised = cache(_examples)
    jobs = {}
    costs = {}
    planned = []
    for trial in trials:
        settings, training, validation, weighting = trial
        if validation and (
            list(validation.label_names) != list(training.label_names)
            or list(validation.words) != list(training.words)
        ):
            raise ValueError("Training and validation rows must share label names and words.")
        vectoriser = fitted(training, settings.vocabulary_size, weighting)
        corpora = [training] if validation is None else [training, validation]
        examples, digests = zip(*(vectorised(vectoriser, x) for x in corpora), strict=True)
        key = json_digest([settings_fields(settings), digests, training.n_classes, _NETWORK_ID])
        jobs[key] = {"settings": settings, "n_classes": training.n_classes, "examples": examples}
        costs[key] = len(training) * sum(settings.hidden[:1])
        planned.append((key, trial, vectoriser, examples[0]))
    # The longest go first, so that no core is left with one at the end.
    keys = sorted(jobs, key=lambda key: -costs[key])
    stored = step.cached(fit_network, [jobs[key] for key in keys], label=label, keys=keys)
    folders = dict(zip(keys, stored, strict=True))
    return [
        _load(folders[key], trial, vectoriser, training)
        for key, trial, vectoriser, training in planned
    ]


def fit_linear(
    step: "Step", trials: Iterable[tuple[float, Corpus, TfIdf]], label: str
) -> list[Classifier]:
    """Return a class-balanced linear SVM for each inverse penalty, corpus and weighting.

    >>> [svm] = fit_linear(step, [(1.0, training, TfIdf())], "linear baseline")
    """
    fitted = cache(Vectoriser.fitted)
    vectorised = cache(_examples)
    jobs = []
    keys = []
    described = []
    for c, training, weighting in trials:
        vectoriser = fitted(training, len(training.words), weighting)
        examples, digest = vectorised(vectoriser, training)
        jobs.append({"c": c, **examples._asdict(), "n_classes": training.n_classes})
        keys.append(json_digest([float(c), digest, vectoriser.size, training.n_classes, _SVM_ID]))
        described.append((vectoriser, list(training.label_names)))
    folders = step.cached(fit_svm, jobs, label=label, keys=keys)
    return [
        Classifier(vectoriser, names, _weights(folder), 0.0)
        for (vectoriser, names), folder in zip(described, folders, strict=True)
    ]


def _gap(fit: Fit, validation: Predictions) -> float:
    if fit._training is None:
        return fit.training_accuracy - compute("accuracy", validation)
    rows, examples = fit._training
    predicted = network.log_probabilities(fit.weights, examples.inputs).argmax(axis=1)
    # Accuracy needs only the predicted classes, which take far less room to store.
    chosen = np.eye(rows.n_classes)[predicted]
    seen = Predictions(
        "training", rows.row_ids, rows.labels, chosen, fit.label_names, by_position=True
    )
    return compute("accuracy", seen, minus=validation)


def summarise(fits: Iterable[Fit]) -> pd.DataFrame:
    """Return a row of validation scores for each fit.

    The gap is training minus validation accuracy.
    """
    rows = []
    for fit in fits:
        if fit.validation is None:
            raise ValueError(f"{fit.settings.name} was fitted without validation rows.")
        rows.append(
            {
                "Parameters": fit.n_parameters,
                "Best epoch": f"{fit.best_epoch}*" if fit.capped else str(fit.best_epoch),
                "Loss": compute("cross_entropy", fit.validation),
                "Accuracy": compute("accuracy", fit.validation),
                "Macro F1": compute("macro_f1", fit.validation),
                "Gap": _gap(fit, fit.validation),
            }
        )
    return pd.DataFrame(rows)
