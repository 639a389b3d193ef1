"""Stored fits. A key covers training and validation rows, settings and training code."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from scipy.special import softmax

from ledgerbook.arrays import Floats
from ledgerbook.errors import InputError
from ledgerbook.evaluation.calibration import fit_temperature
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.fingerprint import import_unchanged, module_digest
from ledgerbook.formats import json_digest
from ledgerbook.intents.corpus import Texts
from ledgerbook.intents.fitfile import HEAD, MODEL, read_fit
from ledgerbook.intents.settings import FineTuning, Linear
from ledgerbook.pretrained import Pretrained
from ledgerbook.store import made_with, resume_folder

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["Fit", "blend", "fine_tune", "fine_tune_stock", "fit_frozen", "fit_linear", "summarise"]

Kind = Literal["ngrams", "encoder"]
_MADE_WITH = {"ngrams": ["Python", "scikit-learn"], "encoder": ["Python", "torch", "transformers"]}


_CODE = {name: module_digest(f"ledgerbook.intents.{name}") for name in ("linear", "encoder_jobs")}


def _work(module: str, code: str, function: str, *arguments: Any) -> None:
    """Imports late, so that reusing a fit loads neither scikit-learn nor torch."""
    getattr(import_unchanged(f"ledgerbook.intents.{module}", code), function)(*arguments)


def _job(module: str, function: str, *arguments: Any) -> partial[None]:
    return partial(_work, module, _CODE[module], function, *arguments)


@dataclass(frozen=True)
class Member:
    """One model, whose files are those of all its `folders`. Its logits count `scale` times."""

    kind: Kind
    folders: Sequence[Path]
    scale: float = 1.0


@dataclass(frozen=True, eq=False)
class Fit:
    """A trained model, with its `logits` for the validation rows. `about` says how it was made."""

    _members: Sequence[Member]
    _train_digest: str
    validation: Texts
    logits: Floats
    about: dict[str, Any]

    def predictions(self, temperature: float = 1.0) -> Predictions:
        rows = self.validation
        probabilities = softmax(self.logits.astype(np.float64) / temperature, axis=1)
        return Predictions("validation", rows.row_ids, rows.labels, probabilities, rows.label_names)


def _check(train: Texts, validation: Texts) -> list[Any]:
    """What a key says of the data."""
    if list(train.label_names) != list(validation.label_names):
        raise InputError("Training and validation rows must share their label names.")
    if not train.support.all():
        name = train.label_names[int(train.support.argmin())]
        raise InputError(f"No training row has the label '{name}'. Add some, or drop the label.")
    return [train.digest, validation.digest, train.n_classes]


def _load(
    kind: Kind, folders: Sequence[Path], train: Texts, validation: Texts, settings: dict[str, Any]
) -> Fit:
    logits, about = read_fit(folders[-1])
    # Only what the fit cannot have done without: the rest depends on which process made it.
    versions = {name: made_with(folders[0])[name] for name in _MADE_WITH[kind]}
    member = Member(kind, [folder / MODEL for folder in folders])
    about = {"settings": settings, **about, "environment": versions}
    return Fit([member], train.digest, validation, logits, about)


def fit_linear(
    step: "Step", candidates: Sequence[Linear], train: Texts, validation: Texts
) -> list[Fit]:
    """An n-gram model for each candidate, trained in parallel."""
    data, rows = _check(train, validation), (train.texts, train.labels, validation.texts)
    keys = [json_digest([asdict(each), data, _CODE["linear"]]) for each in candidates]
    pairs = list(zip(keys, candidates, strict=True))
    jobs = {key: _job("linear", "fit_ngrams", each, *rows) for key, each in pairs}
    folders = step._stored("fits", jobs, "linear models")
    return [_load("ngrams", [folders[key]], train, validation, asdict(each)) for key, each in pairs]


def _named(encoder: Pretrained, max_length: int) -> dict[str, Any]:
    name = encoder.name if encoder.path else "a small untrained encoder"
    return {"encoder": name, "encoder_sha256": encoder.digest, "max_length": max_length}


def fit_frozen(
    step: "Step",
    encoder: Pretrained,
    max_length: int,
    cs: Sequence[float],
    train: Texts,
    validation: Texts,
) -> list[Fit]:
    """The unchanged encoder under a logistic head, for each inverse penalty in `cs`."""
    data, named = _check(train, validation), _named(encoder, max_length)
    key = json_digest([named["encoder_sha256"], max_length, data, _CODE["encoder_jobs"]])
    texts = train.texts, validation.texts
    job = _job("encoder_jobs", "embed", encoder.path, max_length, *texts, step._ticker())
    embedded = step._stored("embeddings", {key: job}, "frozen encoder", alone=True)[key]

    keys = {c: json_digest([key, float(c), _CODE["linear"]]) for c in cs}
    vectors = embedded / "embeddings.safetensors"
    jobs = {keys[c]: _job("linear", "fit_head", c, vectors, train.labels) for c in cs}
    heads = step._stored("fits", jobs, "heads")
    return [
        _load("encoder", [embedded, heads[keys[c]]], train, validation, named | {"c": c})
        for c in cs
    ]


def _tune(
    step: "Step",
    function: str,
    start: tuple[Any, ...],
    origin: list[Any],
    settings: FineTuning,
    train: Texts,
    validation: Texts,
) -> Path:
    key = json_digest([origin, asdict(settings), _check(train, validation), _CODE["encoder_jobs"]])
    examples = (train.texts, train.labels), (validation.texts, validation.labels)
    job = _job("encoder_jobs", function, *start, settings, examples, step._ticker())
    builds = {key: lambda folder: job(resume_folder(folder), folder)}
    return step._stored("fits", builds, "fine-tuning", alone=True)[key]


def fine_tune(step: "Step", frozen: Fit, settings: FineTuning, train: Texts) -> Fit:
    """Train the encoder and head of a fit from `fit_frozen` together. It resumes by epoch."""
    folders = frozen._members[0].folders
    if len(frozen._members) > 1 or len(folders) != 2 or frozen._train_digest != train.digest:
        raise InputError("fine_tune starts from what fit_frozen returned for the same rows.")
    start, origin = (folders[0], folders[1] / HEAD), [folders[1].parent.name]
    folder = _tune(step, "tune_from_head", start, origin, settings, train, frozen.validation)
    described = frozen.about["settings"] | asdict(settings)
    return _load("encoder", [folder], train, frozen.validation, described)


def fine_tune_stock(
    step: "Step",
    encoder: Pretrained,
    max_length: int,
    settings: FineTuning,
    train: Texts,
    validation: Texts,
) -> Fit:
    """Train the encoder under the randomly started classifier that transformers gives it."""
    named, start = _named(encoder, max_length), (encoder.path, max_length, train.n_classes)
    origin = [named["encoder_sha256"], max_length]
    folder = _tune(step, "tune_stock", start, origin, settings, train, validation)
    return _load("encoder", [folder], train, validation, named | asdict(settings))


def blend(parts: Mapping[str, tuple[Fit, float]]) -> Fit:
    """The sum of calibrated logits. Each part is a fit with its weight, under its name."""
    first = next(iter(parts.values()))[0]
    members: list[Member] = []
    logits, about = np.zeros(first.logits.shape), {}
    for name, (fit, weight) in parts.items():
        if (fit._train_digest, fit.validation.digest) != (
            first._train_digest,
            first.validation.digest,
        ):
            raise InputError(f"{name} was fitted on other rows than the rest of the blend.")
        temperature = fit_temperature(fit.logits, fit.validation.labels)
        scale = weight / temperature
        members += [replace(each, scale=each.scale * scale) for each in fit._members if weight]
        logits += scale * fit.logits.astype(np.float64)
        about[name] = {"weight": weight, "temperature": temperature, **fit.about}
    return Fit(members, first._train_digest, first.validation, logits, {"parts": about})


def summarise(fits: Iterable[Fit]) -> pd.DataFrame:
    """A row of validation scores for each fit, at the temperature that suits it."""
    rows = []
    for fit in fits:
        temperature = fit_temperature(fit.logits, fit.validation.labels)
        calibrated = fit.predictions(temperature)
        rows.append(
            {
                "Accuracy": compute("accuracy", calibrated),
                "Macro F1": compute("macro_f1", calibrated),
                "Temperature": temperature,
                "Loss": compute("cross_entropy", calibrated),
            }
        )
    return pd.DataFrame(rows)
