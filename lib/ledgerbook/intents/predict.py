"""`ledgerbook predict intents`."""

import csv
import io
import os
import sys
from collections.abc import Iterable, Iterator
from typing import TextIO

from ledgerbook import terminal
from ledgerbook.errors import InputError, suggest
from ledgerbook.intents.bundle import FOLDER, Bundle
from ledgerbook.pretrained import UNTRAINED
from ledgerbook.runs import Run
from ledgerbook.textfiles import open_texts

# Enough texts to sort into batches of like length, and few enough to keep memory flat.
_CHUNK_TEXTS, _CHUNK_CHARACTERS = 2048, 1_000_000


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
    _ = bundle._models  # Loaded while no other command can replace the files.
    return bundle


def _chunks(texts: Iterable[str], most: int) -> Iterator[list[str]]:
    chunk: list[str] = []
    size = 0
    for text in texts:
        chunk.append(text)
        size += len(text)
        if len(chunk) == most or size > _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def write_answers(
    bundle: Bundle, texts: Iterable[str], out: TextIO, most: int = _CHUNK_TEXTS
) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(["text", "intent", "confidence", "accepted"])
    for chunk in _chunks(texts, most):
        answers = bundle.answer(chunk)
        columns = chunk, answers.blank, answers.predicted, answers.confidence, answers.accepted
        for text, blank, label, confidence, accepted in zip(*columns, strict=True):
            answer = ["", ""] if blank else [bundle.label_names[label], f"{confidence:.4f}"]
            writer.writerow([text, *answer, "true" if accepted else "false"])
        out.flush()


def predict(
    run: Run, file: str, model: str | None = None, text: str | None = None, lines: bool = False
) -> None:
    if lines and text:
        raise InputError("--lines reads no header, so --text cannot apply. Give one or the other.")
    is_typed = file == "-" and sys.stdin.isatty()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    with open_texts(file, text, lines or (is_typed and not text)) as texts:
        with run.steady():
            bundle = _open(run, model)
        try:
            write_answers(bundle, texts, sys.stdout, 1 if is_typed else _CHUNK_TEXTS)
        except BrokenPipeError:
            # The reader, such as `head`, has all it wants. Python must not flush again on exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
