"""`ledgerbook predict intents`."""

from collections.abc import Iterable, Sequence

from ledgerbook import terminal
from ledgerbook.answering import Answerer, print_answers
from ledgerbook.errors import InputError, suggest
from ledgerbook.intents.bundle import FOLDER, Bundle
from ledgerbook.pretrained import UNTRAINED
from ledgerbook.runs import Run


def _open(run: Run, model: str | None) -> Bundle:
    choice = run.saved("intents.transformer", "choice")
    model, sources = model or choice["chosen"], choice["sources"]
    if model not in sources:
        raise InputError(f"Run '{run.name}' has no model '{model}'. {suggest(model, sources)}")
    step, identity = sources[model], run.saved("intents.data", "identity")
    bundle = Bundle(run.folder / step / FOLDER / model, identity)
    manifest = run.manifest(step)
    if manifest and "generated" in manifest.status:
        terminal.warn("This model was trained on generated data, and knows no real intent.")
    elif manifest and UNTRAINED in manifest.recipe.models.values():
        terminal.warn("A small untrained encoder stood in for a pretrained one in this run.")
    return bundle


def answerer(bundle: Bundle) -> Answerer:
    _ = bundle._models

    def answer(texts: Sequence[str]) -> Iterable[tuple[str, float, bool]]:
        said = bundle.answer(texts)
        labels = [bundle.label_names[label] for label in said.predicted]
        return zip(labels, said.confidence, said.accepted, strict=True)

    return answer


def predict(
    run: Run, file: str, model: str | None = None, text: str | None = None, lines: bool = False
) -> None:
    print_answers(run, lambda: answerer(_open(run, model)), "intent", file, text, lines)
