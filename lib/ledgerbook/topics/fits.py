"""Fits each distinct network once, and keeps it in the store."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd
from safetensors.numpy import load_file

from ledgerbook.arrays import array_digest
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.formats import json_digest
from ledgerbook.topics import network
from ledgerbook.topics.corpus import Corpus
from ledgerbook.topics.job import CODE, fit_into
from ledgerbook.topics.training import Examples, Settings
from ledgerbook.topics.vectoriser import Vectoriser

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["Fit", "Trial", "fit_all", "summarise"]


class Trial(NamedTuple):
    """A fit to be made."""

    settings: Settings
    training: Corpus
    validation: Corpus | None


@dataclass(frozen=True, eq=False)
class Fit:
    """A trained network. Its scores are those of the weights that were kept, with dropout off."""

    settings: Settings
    vectoriser: Vectoriser
    label_names: list[str]
    weights: network.Weights
    best_epoch: int
    training_accuracy: float
    history: pd.DataFrame
    validation: Predictions | None

    @property
    def n_parameters(self) -> int:
        return sum(array.size for array in self.weights)

    @property
    def capped(self) -> bool:
        """Whether early stopping's best epoch was the last one allowed."""
        return bool(self.settings.patience) and self.best_epoch == self.settings.max_epochs


def _load(folder: Path, trial: Trial, vectoriser: Vectoriser) -> Fit:
    record = json.loads((folder / "fit.json").read_bytes())
    arrays = load_file(folder / "weights.safetensors")
    weights = [arrays[str(index)] for index in range(len(arrays))]
    names, predictions = list(trial.training.label_names), None
    if rows := trial.validation:
        probabilities = load_file(folder / "validation.safetensors")["probabilities"]
        predictions = Predictions("validation", rows.row_ids, rows.labels, probabilities, names)
    return Fit(
        trial.settings,
        vectoriser,
        names,
        weights,
        record["best_epoch"],
        record["training_accuracy"],
        pd.DataFrame(record["history"]).set_index("epoch"),
        predictions,
    )


def fit_all(step: "Step", trials: Iterable[Trial], label: str) -> list[Fit]:
    """The fit of each trial, trained in parallel unless it is stored. `label` names the work."""
    jobs, costs, planned = {}, {}, []
    vectorised: dict[tuple[Corpus, int], tuple[Examples, str]] = {}
    for trial in trials:
        settings, training, validation = trial
        if validation and (
            list(validation.label_names) != list(training.label_names)
            or list(validation.words) != list(training.words)
        ):
            raise ValueError("Training and validation rows must share label names and words.")
        size = settings.vocabulary_size
        vectoriser = Vectoriser(training.words, size)
        corpora = [training] if validation is None else [training, validation]
        for corpus in corpora:
            if (corpus, size) not in vectorised:
                inputs = vectoriser.transform(corpus.documents)
                digest = array_digest(inputs.indptr, inputs.indices, inputs.data, corpus.labels)
                vectorised[corpus, size] = Examples(inputs, corpus.labels), digest
        examples, digests = zip(*(vectorised[corpus, size] for corpus in corpora), strict=True)
        key = json_digest([asdict(settings), digests, training.n_classes, CODE])
        jobs[key] = partial(fit_into, CODE, settings, training.n_classes, examples)
        costs[key] = len(training) * sum(settings.hidden[:1])
        planned.append((key, trial, vectoriser))
    # The longest go first, so that no core is left with one at the end.
    ordered = {key: jobs[key] for key in sorted(jobs, key=lambda key: -costs[key])}
    folders = step._work.stored("fits", ordered, label, trainer=Settings.__module__)
    return [_load(folders[key], trial, vectoriser) for key, trial, vectoriser in planned]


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
