"""Stored fits. A key covers training and validation rows, settings and training code."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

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
from ledgerbook.store import checkpoint_of, made_with

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["Fit", "Tuning", "blend", "fine_tune", "fit_frozen", "fit_linear", "summarise"]

Kind = Literal["ngrams", "encoder"]
_MADE_WITH = {"ngrams": ["Python", "scikit-learn"], "encoder": ["Python", "torch", "transformers"]}


_LINEAR, _ENCODER = "ledgerbook.intents.linear", "ledgerbook.intents.encoder_jobs"
_CODE = {module: module_digest(module) for module in (_LINEAR, _ENCODER)}


def _work(module: str, code: str, function: str, *arguments: Any) -> None:
    """Imports late, so that reusing a fit loads neither scikit-learn nor torch."""
    getattr(import_unchanged(module, code), function)(*arguments)


def _job(module: str, function: str, *arguments: Any) -> partial[None]:
    return partial(_work, module, _CODE[module], function, *arguments)


def _resuming(job: partial[None], folder: Path) -> None:
    job(checkpoint_of(folder), folder)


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
    keys = [json_digest([asdict(each), data, _CODE[_LINEAR]]) for each in candidates]
    pairs = list(zip(keys, candidates, strict=True))
    jobs = {key: _job(_LINEAR, "fit_ngrams", each, *rows) for key, each in pairs}
    folders = step._work.stored("fits", jobs, "linear models", trainer=_LINEAR)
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
    key = json_digest([named["encoder_sha256"], max_length, data, _CODE[_ENCODER]])
    texts = train.texts, validation.texts
    job = _job(_ENCODER, "embed", encoder.path, max_length, *texts, step._ticker())
    embedded = step._work.stored(
        "embeddings", {key: job}, "frozen encoder", "gpus or here", _ENCODER
    )[key]

    keys = {c: json_digest([key, float(c), _CODE[_LINEAR]]) for c in cs}
    vectors = embedded / "embeddings.safetensors"
    jobs = {keys[c]: _job(_LINEAR, "fit_head", c, vectors, train.labels) for c in cs}
    heads = step._work.stored("fits", jobs, "heads", trainer=_LINEAR)
    return [
        _load("encoder", [embedded, heads[keys[c]]], train, validation, named | {"c": c})
        for c in cs
    ]


class Tuning(NamedTuple):
    """Fine-tuning to be done, of the encoder and head of a fit from `fit_frozen`.

    A bare encoder as the `start` gets the random classifier that transformers gives it, and reads
    `max_length` tokens.
    """

    start: Fit | Pretrained
    settings: FineTuning
    max_length: int = 96


def fine_tune(
    step: "Step", tunings: Sequence[Tuning], train: Texts, validation: Texts
) -> list[Fit]:
    """A fit for each, on a GPU of its own where there are several. Each resumes by epoch."""
    data, builds, planned = _check(train, validation), {}, []
    examples = (train.texts, train.labels), (validation.texts, validation.labels)
    for start, settings, max_length in tunings:
        if isinstance(start, Pretrained):
            about, origin = _named(start, max_length), [start.digest, max_length]
            job = _job(_ENCODER, "tune_stock", start.path, max_length, train.n_classes)
        else:
            folders = start._members[0].folders
            if len(start._members) > 1 or len(folders) != 2 or start._train_digest != train.digest:
                raise InputError("A fit to tune is what fit_frozen returned for the same rows.")
            about, origin = start.about["settings"], [folders[1].parent.name]
            job = _job(_ENCODER, "tune_from_head", folders[0], folders[1] / HEAD)
        key = json_digest([origin, asdict(settings), data, _CODE[_ENCODER]])
        builds[key] = partial(_resuming, partial(job, settings, examples, step._ticker()))
        planned.append((key, about | asdict(settings)))
    stored = step._work.stored("fits", builds, "fine-tuning", "gpus or here", _ENCODER)
    return [_load("encoder", [stored[key]], train, validation, about) for key, about in planned]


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
