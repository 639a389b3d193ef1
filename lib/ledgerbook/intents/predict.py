"""`ledgerbook predict intents`."""

from collections.abc import Iterable, Sequence

from ledgerbook import terminal
from ledgerbook.errors import InputError, suggest
from ledgerbook.intents.bundle import FOLDER, SUMS, Bundle
from ledgerbook.predicting import Answerer, SavedRun, print_answers


def _open(run: SavedRun, model: str | None) -> Bundle:
    choice = run.saved("intents.transformer", "choice")
    model = model or choice["chosen"]
    sources = choice["sources"]
    if model not in sources:
        raise InputError(f"Run '{run.name}' has no model '{model}'. {suggest(model, sources)}")
    step = sources[model]
    folder = run.verified(step, f"{FOLDER}/{model}/{SUMS}").parent
    bundle = Bundle(folder, run.saved("intents.data", "identity"))
    status = run.status(step) or ()
    if "generated" in status:
        terminal.warn("This model was trained on generated data, and knows no real intent.")
    elif "untrained" in status:
        terminal.warn("A small untrained encoder stood in for a pretrained one in this run.")
    return bundle


def answerer(bundle: Bundle) -> Answerer:
    _ = bundle._models

    def answer(texts: Sequence[str]) -> Iterable[tuple[str, float, bool]]:
        answers = bundle.answer(texts)
        labels = [bundle.label_names[label] for label in answers.predicted]
        return zip(labels, answers.confidence, answers.accepted, strict=True)

    return answer


def predict(
    run: SavedRun, file: str, model: str | None = None, text: str | None = None, lines: bool = False
) -> None:
    print_answers(run, lambda: answerer(_open(run, model)), "intent", file, text, lines)
