"""Stored answers of bundles, and the count of those that have seen the test split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors.numpy import load_file, save_file

from ledgerbook.arrays import Floats
from ledgerbook.errors import InputError
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.fingerprint import module_digest
from ledgerbook.formats import json_digest
from ledgerbook.intents.bundle import Answers, Bundle
from ledgerbook.intents.corpus import Texts

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["Scored", "answer_all", "score_test"]

CODE = json_digest([module_digest(f"ledgerbook.intents.{x}") for x in ("linear", "network")])


@dataclass(frozen=True)
class Scored:
    """By model, test predictions before and after calibration."""

    raw: dict[str, Predictions]
    calibrated: dict[str, Predictions]
    n_ever_scored: int


def _stored_answers(
    step: "Step", kind: str, bundles: Mapping[str, Bundle], texts: Sequence[str], label: str
) -> dict[str, Answers]:
    rows, known = json_digest(list(texts))[:16], dict[str, Floats]()
    keys = {name: f"{rows}-{x._model_digest[:32]}-{CODE[:16]}" for name, x in bundles.items()}

    def build(bundle: Bundle, folder: Path) -> None:
        save_file({"logits": bundle._logits(texts, known)}, folder / "logits.safetensors")

    builds = {keys[name]: partial(build, bundle) for name, bundle in bundles.items()}
    folders = step._work.stored(kind, builds, label, "here")
    files = {name: folders[key] / "logits.safetensors" for name, key in keys.items()}
    return {
        name: x._answers(texts, load_file(files[name])["logits"]) for name, x in bundles.items()
    }


def answer_all(
    step: "Step", bundles: Mapping[str, Bundle], texts: Sequence[str], label: str
) -> dict[str, Answers]:
    """Each bundle's answers to texts without labels. `label` names the work."""
    return _stored_answers(step, "answers", bundles, texts, label)


def score_test(step: "Step", bundles: Mapping[str, Bundle], test: Texts) -> Scored:
    """Each bundle's test predictions, which are computed once and then stored."""
    own = {"test": test.digest, "test_ids": json_digest(list(test.row_ids))}
    for name, bundle in bundles.items():
        for field in (field for field in own if own[field] != getattr(bundle._sealed.data, field)):
            raise InputError(f"These are not the test rows that {name} names: {field} differs.")
    answers = _stored_answers(step, "scorings", bundles, test.texts, "test split")
    rows = json_digest(list(test.texts))[:16]
    ever = {key.split("-")[1] for key in step._store.keys("scorings") if key.startswith(rows)}

    def predictions(probabilities: Floats) -> Predictions:
        return Predictions("test", test.row_ids, test.labels, probabilities, test.label_names)

    return Scored(
        {name: predictions(each.raw) for name, each in answers.items()},
        {name: predictions(each.calibrated) for name, each in answers.items()},
        len(ever),
    )
