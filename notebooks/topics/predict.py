"""`ledgerbook predict topics`."""

import os
from collections.abc import Iterable, Sequence

import numpy as np

from ledgerbook import terminal
from ledgerbook.errors import InputError, suggest
from ledgerbook.predicting import Answerer, SavedRun, print_answers

from topics.corpus import MARKERS, encode
from topics.model import load_model
from topics.network import log_probabilities

# The step that saves each model, and its folder there.
_MODELS = {
    "strong": ("topics.strong", "models/strong"),
    "linear": ("topics.strong", "models/linear"),
    "weighted_linear": ("topics.strong", "models/weighted_linear"),
    "reference": ("topics.final", "model"),
}


def _load(run: SavedRun, name: str) -> Answerer:
    if name not in _MODELS:
        raise InputError(f"The topic study has no model '{name}'. {suggest(name, _MODELS)}")
    step, place = _MODELS[name]
    folder = run.verified(step, place)
    if "generated" in (run.status(step) or ()):
        terminal.warn("This model was trained on generated data, and knows no real topic.")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    model, vectoriser, label_names = load_model(folder)
    weights = model.get_weights()
    index_of = {word: index for index, word in enumerate(vectoriser.words)}

    def answer(texts: Sequence[str]) -> Iterable[tuple[str, float, bool]]:
        inputs = vectoriser.transform(encode(texts, index_of))
        logs = log_probabilities(weights, inputs)
        labels = [label_names[label] for label in logs.argmax(axis=1)]
        knows_a_word = inputs[:, len(MARKERS) :].sum(axis=1) > 0
        return zip(labels, np.exp(logs.max(axis=1)), knows_a_word, strict=True)

    return answer


def predict(
    run: SavedRun,
    file: str,
    model: str = "strong",
    text: str | None = None,
    lines: bool = False,
    encoding: str | None = None,
    no_header: bool = False,
) -> None:
    print_answers(
        run, lambda: _load(run, model), "topic", file, text, lines, encoding, not no_header
    )
