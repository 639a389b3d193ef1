"""Fits each distinct network once, and keeps it in the store."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd
from safetensors.numpy import load_file

from ledgerbook.arrays import array_digest
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.fingerprint import module_digest
from ledgerbook.formats import json_digest
from ledgerbook.topics import network
from ledgerbook.topics.classifier import Classifier
from ledgerbook.topics.corpus import Corpus
from ledgerbook.topics.job import CODE, fit_into
from ledgerbook.topics.linear import fit_svm
from ledgerbook.topics.training import Examples, Settings
from ledgerbook.topics.vectoriser import TfIdf, Vectoriser

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["Fit", "Trial", "fit_all", "fit_linear", "summarise"]

_SVM_CODE = module_digest(fit_svm.__module__)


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

    @property
    def capped(self) -> bool:
        """Whether early stopping's best epoch was the last one allowed."""
        return bool(self.settings.patience) and self.best_epoch == self.settings.max_epochs


def _examples(vectoriser: Vectoriser, corpus: Corpus) -> tuple[Examples, str]:
    inputs = vectoriser.transform(corpus.documents)
    digest = array_digest(inputs.indptr, inputs.indices, inputs.data, corpus.labels)
    return Examples(inputs, corpus.labels), digest


def _weights(folder: Path) -> network.Weights:
    arrays = load_file(folder / "weights.safetensors")
    return [arrays[str(index)] for index in range(len(arrays))]


def _load(folder: Path, trial: Trial, vectoriser: Vectoriser) -> Fit:
    record = json.loads((folder / "fit.json").read_bytes())
    names, predictions = list(trial.training.label_names), None
    if rows := trial.validation:
        probabilities = load_file(folder / "validation.safetensors")["probabilities"]
        predictions = Predictions("validation", rows.row_ids, rows.labels, probabilities, names)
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
    )


def fit_all(step: "Step", trials: Iterable[Trial], label: str) -> list[Fit]:
    """The fit of each trial, trained in parallel unless it is stored. `label` names the work."""
    jobs, costs, planned = {}, {}, []
    fitted, vectorised = cache(Vectoriser.fitted), cache(_examples)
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
        key = json_digest([asdict(settings), digests, training.n_classes, CODE])
        jobs[key] = partial(fit_into, CODE, settings, training.n_classes, examples)
        costs[key] = len(training) * sum(settings.hidden[:1])
        planned.append((key, trial, vectoriser))
    # The longest go first, so that no core is left with one at the end.
    ordered = {key: jobs[key] for key in sorted(jobs, key=lambda key: -costs[key])}
    folders = step._work.stored("fits", ordered, label, trainer=Settings.__module__)
    return [_load(folders[key], trial, vectoriser) for key, trial, vectoriser in planned]


def fit_linear(
    step: "Step", trials: Iterable[tuple[float, Corpus, TfIdf]], label: str
) -> list[Classifier]:
    """A class-balanced linear SVM for each inverse penalty, training corpus and weighting."""
    jobs, planned = {}, []
    fitted, vectorised = cache(Vectoriser.fitted), cache(_examples)
    for c, training, weighting in trials:
        vectoriser = fitted(training, len(training.words), weighting)
        examples, digest = vectorised(vectoriser, training)
        key = json_digest([float(c), digest, vectoriser.size, training.n_classes, _SVM_CODE])
        jobs[key] = partial(fit_svm, c, *examples, training.n_classes)
        planned.append((key, vectoriser, list(training.label_names)))
    folders = step._work.stored("fits", jobs, label, trainer=fit_svm.__module__)
    return [Classifier(x, names, _weights(folders[key]), 0.0) for key, x, names in planned]


def summarise(fits: Iterable[Fit]) -> pd.DataFrame:
    """A row of validation scores for each fit. The gap is training minus validation accuracy."""
    rows = []
    for fit in fits:
        if fit.validation is None:
            raise ValueError(f"{fit.settings.name} was fitted without validation rows.")
        accuracy = compute("accuracy", fit.validation)
        rows.append(
            {
                "Parameters": fit.n_parameters,
                "Best epoch": f"{fit.best_epoch}{'*' * fit.capped}",
                "Loss": compute("cross_entropy", fit.validation),
                "Accuracy": accuracy,
                "Macro F1": compute("macro_f1", fit.validation),
                "Gap": fit.training_accuracy - accuracy,
            }
        )
    return pd.DataFrame(rows)
