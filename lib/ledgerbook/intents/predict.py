"""`ledgerbook predict intents`."""

import csv
import io
import json
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from ledgerbook import terminal
from ledgerbook.errors import InputError, suggest
from ledgerbook.formats import damaged_files
from ledgerbook.intents.bundle import FOLDER, SUMS, Bundle
from ledgerbook.pretrained import UNTRAINED
from ledgerbook.runs import Manifest, Run
from ledgerbook.textfiles import open_texts

# Enough texts to sort into batches of like length, and few enough to keep memory flat.
_CHUNK_TEXTS, _CHUNK_CHARACTERS = 2048, 1_000_000


def _manifests(run: Run) -> dict[str, Manifest]:
    names = [step.name for step in run.project.steps.values() if step.study == "intents"]
    return {name: manifest for name in names if (manifest := run.manifest(name))}


def _saved(run: Run, name: str) -> Any:
    """What a step of the study saved under that name."""
    file, again = f"{name}.json", run.command("run intents")
    for step, manifest in _manifests(run).items():
        if file in manifest.files:
            if damaged_files(run.folder / step, {file: manifest.files[file]}):
                raise InputError(f"{run.folder / step / file} is damaged. Use {again}.")
            return json.loads((run.folder / step / file).read_bytes())["content"]
    raise InputError(f"Run '{run.name}' has not chosen an intent model yet. Use {again} first.")


def _open(run: Run, model: str | None) -> Bundle:
    identity, model = _saved(run, "identity"), model or _saved(run, "choice")["chosen"]
    sealed = {
        file.split("/")[1]: (step, manifest)
        for step, manifest in _manifests(run).items()
        for file in manifest.files
        if file.startswith(f"{FOLDER}/") and file.endswith(f"/{SUMS}")
    }
    if model not in sealed:
        raise InputError(f"Run '{run.name}' has no model '{model}'. {suggest(model, sealed)}")
    step, manifest = sealed[model]
    bundle = Bundle(run.folder / step / FOLDER / model, identity)
    if "generated" in manifest.recipe.status:
        terminal.warn("This model was trained on generated data, and knows no real intent.")
    elif UNTRAINED in manifest.recipe.models.values():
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


def predict(run: Run, file: str, model: str | None, column: str | None, lines: bool) -> None:
    is_typed = file == "-" and sys.stdin.isatty()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    with open_texts(file, column, lines or (is_typed and not column)) as texts:
        with run.steady():
            bundle = _open(run, model)
        try:
            write_answers(bundle, texts, sys.stdout, 1 if is_typed else _CHUNK_TEXTS)
        except BrokenPipeError:
            # The reader, such as `head`, has all it wants. Python must not flush again on exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
