"""Stored fits. A key covers training and validation rows, settings and training code."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ledgerbook.cache import made_with, settings_fields
from ledgerbook.errors import InputError
from ledgerbook.evaluation.calibration import fit_temperature
from ledgerbook.evaluation.metrics import compute
from ledgerbook.files import json_digest
from ledgerbook.inputs.pretrained import Pretrained

from intents.corpus import Texts
from intents.embedding import embed
from intents.fitfile import EMBEDDINGS, HEAD, MODEL, read_fit
from intents.fitted import Fit, Kind, Member
from intents.linear import fit_head, fit_ngrams
from intents.settings import FineTuning, Linear
from intents.tuning import FittedHead, StockClassifier, tune

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["Fit", "Tuning", "blend", "fine_tune", "fit_frozen", "fit_linear", "summarise"]

_MADE_WITH = {"ngrams": ["Python", "scikit-learn"], "encoder": ["Python", "torch", "transformers"]}
# These tell the kinds of job apart in their keys, to which `step.cached` adds the code.
_LINEAR_ID = "edddc7c1a4c4d20e11d1b2a696a7813fc0d120c969498ef06f81782d96710ca9"
_ENCODER_ID = "bb6372361017d7e53653311a54e5c2e64b9357b5b2acaeaa28bf3a7e2ff27a22"


def _check(train: Texts, validation: Texts) -> list[Any]:
    """Check the rows, and return what a key says of them."""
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
    """Return an n-gram model for each candidate. Those not stored are trained in parallel.

    >>> [fit] = fit_linear(step, [Linear(classifier="svm", c=1, words=(1, 2))], train, validation)
    """
    data = _check(train, validation)
    rows = {"texts": train.texts, "labels": train.labels, "validation": validation.texts}
    folders = step.cached(
        fit_ngrams,
        [{"settings": settings, **rows} for settings in candidates],
        label="linear models",
        keys=[json_digest([settings_fields(x), data, _LINEAR_ID]) for x in candidates],
    )
    return [
        _load("ngrams", [folder], train, validation, settings_fields(settings))
        for folder, settings in zip(folders, candidates, strict=True)
    ]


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
    """Return the unchanged encoder under a logistic head, for each inverse penalty in `cs`.

    The texts are embedded once, each cut to `max_length` tokens.

    >>> heads = fit_frozen(step, step.model(encoder), 96, [10, 100], train, validation)
    """
    data = _check(train, validation)
    named = _named(encoder, max_length)
    texts = {"training": train.texts, "validation": validation.texts}
    [embedded] = step.cached(
        embed,
        [{"source": encoder.path, "max_length": max_length, **texts}],
        label="frozen encoder",
        gpu=True,
        parallel=False,
        kind="embeddings",
        keys=[json_digest([named["encoder_sha256"], max_length, data, _ENCODER_ID])],
    )
    heads = step.cached(
        fit_head,
        [{"c": c, "embeddings": embedded / EMBEDDINGS, "labels": train.labels} for c in cs],
        label="heads",
        keys=[json_digest([embedded.name, float(c), _LINEAR_ID]) for c in cs],
    )
    return [
        _load("encoder", [embedded, head], train, validation, named | {"c": c})
        for c, head in zip(cs, heads, strict=True)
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
    """Return a fit for each tuning. Each has a GPU of its own if there are several, and resumes.

    >>> [tuned] = fine_tune(step, [Tuning(frozen, settings)], train, validation)
    """
    data = _check(train, validation)
    rows = {
        "training": (train.texts, train.labels),
        "validation": (validation.texts, validation.labels),
    }
    jobs = []
    keys = []
    abouts = []
    for start, settings, max_length in tunings:
        network: FittedHead | StockClassifier
        if isinstance(start, Pretrained):
            about = _named(start, max_length)
            origin = [start.digest, max_length]
            network = StockClassifier(start.path, max_length, train.n_classes)
        else:
            folders = start._members[0].folders
            if len(start._members) > 1 or len(folders) != 2 or start._train_digest != train.digest:
                raise InputError("A fit to tune is what fit_frozen returned for the same rows.")
            about = start.about["settings"]
            origin = [folders[1].parent.name]
            network = FittedHead(folders[0], folders[1] / HEAD)
        jobs.append({"start": network, "settings": settings, **rows})
        keys.append(json_digest([origin, settings_fields(settings), data, _ENCODER_ID]))
        abouts.append(about | asdict(settings))
    stored = step.cached(tune, jobs, label="fine-tuning", gpu=True, parallel=False, keys=keys)
    fits = []
    for folder, about in zip(stored, abouts, strict=True):
        fit = _load("encoder", [folder], train, validation, about)
        fit.about["history"] = step.curves(folder).drop(columns="job").to_dict("records")
        fits.append(fit)
    return fits


def blend(parts: Mapping[str, tuple[Fit, float]]) -> Fit:
    """Return the sum of calibrated logits. Each part is a fit with its weight, under its name."""
    first = next(iter(parts.values()))[0]
    members: list[Member] = []
    logits = np.zeros(first.logits.shape)
    about = {}
    for name, (fit, weight) in parts.items():
        is_same_training = fit._train_digest == first._train_digest
        if not is_same_training or fit.validation.digest != first.validation.digest:
            raise InputError(f"{name} was fitted on other rows than the rest of the blend.")
        temperature = fit_temperature(fit.logits, fit.validation.labels)
        scale = weight / temperature
        members += [replace(each, scale=each.scale * scale) for each in fit._members if weight]
        logits += scale * fit.logits.astype(np.float64)
        about[name] = {"weight": weight, "temperature": temperature, **fit.about}
    return Fit(members, first._train_digest, first.validation, logits, {"parts": about})


def summarise(fits: Iterable[Fit]) -> pd.DataFrame:
    """Return a row of validation scores for each fit, at the temperature that suits it."""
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
