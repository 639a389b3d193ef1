"""Stored answers of bundles, and the count of those that have seen the test split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from safetensors.numpy import load_file, save_file

from ledgerbook.arrays import Floats
from ledgerbook.errors import InputError
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.files import json_digest

from intents.bundle import Answers, Bundle
from intents.corpus import Texts

if TYPE_CHECKING:
    from ledgerbook.cache import Work
    from ledgerbook.step import Step

__all__ = ["Scored", "answer_all", "score_test"]

# This marks the keys of answers, to which `step.cached` adds the code.
ANSWERS_ID = "880e9391ad0068821a50d4371f55e6f8e5d1208f5e5c39cea4c64f211dd9b694"


@dataclass(frozen=True)
class Scored:
    """By model, test predictions before and after calibration."""

    raw: dict[str, Predictions]
    calibrated: dict[str, Predictions]
    n_ever_scored: int


def _answer(
    work: "Work",
    name: str,
    bundles: Mapping[str, Bundle],
    texts: Sequence[str],
    known: dict[str, Floats],
) -> None:
    save_file({"logits": bundles[name]._logits(texts, known)}, work.folder / "logits.safetensors")


def _stored_answers(
    step: "Step", kind: str, bundles: Mapping[str, Bundle], texts: Sequence[str], label: str
) -> dict[str, Answers]:
    rows = json_digest(list(texts))[:16]
    folders = step.cached(
        _answer,
        [{"name": name, "texts": texts} for name in bundles],
        label=label,
        parallel=False,
        kind=kind,
        keys=[f"{rows}-{x._model_digest[:32]}-{ANSWERS_ID[:16]}" for x in bundles.values()],
        # These are not copied, so each model is loaded once and a blend reuses its members' logits.
        prepare=lambda: {"bundles": bundles, "known": {}},
    )
    return {
        name: bundle._answers(texts, load_file(folder / "logits.safetensors")["logits"])
        for (name, bundle), folder in zip(bundles.items(), folders, strict=True)
    }


def answer_all(
    step: "Step", bundles: Mapping[str, Bundle], texts: Sequence[str], label: str
) -> dict[str, Answers]:
    """Return each bundle's answers to texts without labels. `label` names the work."""
    return _stored_answers(step, "answers", bundles, texts, label)


def score_test(step: "Step", bundles: Mapping[str, Bundle], test: Texts) -> Scored:
    """Return each bundle's test predictions, which are computed once and then stored."""
    return score_bundles(step, "scorings", bundles, test)


def score_bundles(step: "Step", kind: str, bundles: Mapping[str, Bundle], test: Texts) -> Scored:
    """Score the bundles. Each `kind` of stored work has a count of its own."""
    own = {"test": test.digest, "test_ids": json_digest(list(test.row_ids))}
    for name, bundle in bundles.items():
        if fields := [x for x in own if own[x] != getattr(bundle._sealed.data, x)]:
            raise InputError(f"These are not the test rows that {name} names: {fields[0]} differs.")
    answers = _stored_answers(step, kind, bundles, test.texts, "test split")
    rows = json_digest(list(test.texts))[:16]
    ever = {key.split("-")[1] for key in step.stored(kind) if key.startswith(rows)}

    def predictions(probabilities: Floats) -> Predictions:
        return Predictions(
            "test", test.row_ids, test.labels, probabilities, test.label_names, by_position=True
        )

    return Scored(
        {name: predictions(each.raw) for name, each in answers.items()},
        {name: predictions(each.calibrated) for name, each in answers.items()},
        len(ever),
    )
