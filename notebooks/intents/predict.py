"""`ledgerbook predict intents`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ledgerbook import terminal
from ledgerbook.errors import InputError, suggest
from ledgerbook.evaluation.guarantees import fewest_answers, prediction_sets, set_threshold
from ledgerbook.predicting import Answerer, SavedRun, print_answers

from intents.bundle import FOLDER, SUMS, Bundle
from intents.recommended import BUNDLE, CALIBRATION, NAME, Recommended, load_recommended

_CHOOSER = "intents.transformer"


def _warn_of_stand_ins(run: SavedRun, step: str) -> None:
    status = run.status(step) or ()
    if "generated" in status:
        terminal.warn("This model was trained on generated data, and knows no real intent.")
    elif "untrained" in status:
        terminal.warn("A small untrained encoder stood in for a pretrained one in this run.")


def _open_recommended(run: SavedRun) -> Recommended:
    if NAME not in run.saved(_CHOOSER, "choice"):
        raise InputError(
            f"Run '{run.name}' set no calibration rows apart, so it has no recommended model and "
            "can promise no risk. Its notebooks are from an earlier release. Make a new project "
            "with `ledgerbook init`, and run that."
        )
    _warn_of_stand_ins(run, _CHOOSER)
    files = run.verified(_CHOOSER, BUNDLE), run.verified(_CHOOSER, CALIBRATION)
    return load_recommended(*files, run.saved("intents.data", "identity"))


def _open(run: SavedRun, model: str | None) -> Bundle:
    if model == NAME:
        return _open_recommended(run).bundle
    choice = run.saved(_CHOOSER, "choice")
    model = model or choice["chosen"]
    sources = choice["sources"]
    if model not in sources:
        known = [*sources, *choice.keys() & {NAME}]
        raise InputError(f"Run '{run.name}' has no model '{model}'. {suggest(model, known)}")
    step = sources[model]
    folder = run.verified(step, f"{FOLDER}/{model}/{SUMS}").parent
    bundle = Bundle(folder, run.saved("intents.data", "identity"))
    _warn_of_stand_ins(run, step)
    return bundle


def answerer(bundle: Bundle) -> Answerer:
    _ = bundle._models

    def answer(texts: Sequence[str]) -> Iterable[tuple[str, float, bool]]:
        answers = bundle.answer(texts)
        labels = [bundle.label_names[label] for label in answers.predicted]
        return zip(labels, answers.confidence, answers.accepted, strict=True)

    return answer


def guaranteed_answerer(recommended: Recommended, max_risk: float) -> Answerer:
    bundle, calibration = recommended.bundle, recommended.calibration
    if (threshold := recommended.threshold(max_risk)) is None:
        n, needed = len(calibration), fewest_answers(max_risk)
        cause = (
            f"the model errs too often, or their labels do, for {n:,} calibration rows to show it"
        )
        if n < needed:
            cause = f"{n:,} calibration rows are too few, since it takes at least {needed:,}"
        raise InputError(
            f"A risk of {100 * max_risk:g}% cannot be promised: {cause}. Allow a higher one, from "
            "the report's table of promises, or label more rows."
        )
    least = set_threshold(calibration, max_risk)
    names = np.array(bundle.label_names)
    _ = bundle._models

    def answer(texts: Sequence[str]) -> Iterable[tuple[str, float, bool, str]]:
        answers = replace(bundle.answer(texts), threshold=threshold)
        sizes = prediction_sets(answers.calibrated, least).sum(axis=1)
        ranked = names[np.argsort(-answers.calibrated, axis=1, kind="stable")]
        sets = [" | ".join(row[:size]) for row, size in zip(ranked, sizes, strict=True)]
        return zip(ranked[:, 0], answers.confidence, answers.accepted, sets, strict=True)

    return answer


def predict(
    run: SavedRun,
    file: str,
    model: str | None = None,
    text: str | None = None,
    lines: bool = False,
    encoding: str | None = None,
    no_header: bool = False,
    max_risk: float | None = None,
) -> None:
    def load() -> Answerer:
        if max_risk is None:
            return answerer(_open(run, model))
        recommended = _open_recommended(run)
        if model and _open(run, model)._model_digest != recommended.bundle._model_digest:
            raise InputError(
                f"The calibration rows were spent on another model than '{model}', and no other "
                "can promise a risk. Leave out --model or --max-risk."
            )
        return guaranteed_answerer(recommended, max_risk)

    more = () if max_risk is None else ["candidates"]
    print_answers(run, load, "intent", file, text, lines, encoding, not no_header, more)
