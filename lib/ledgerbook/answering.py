"""What `predict` does for any study of texts: reads them in chunks, and prints CSV."""

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TextIO

from ledgerbook.errors import InputError
from ledgerbook.project import OWN_DATA
from ledgerbook.runs import Run
from ledgerbook.spreadsheets import csv_text
from ledgerbook.tabular.files import open_texts

# For each text: its label, the confidence in it, and whether the answer is accepted.
Answerer = Callable[[Sequence[str]], Iterable[tuple[str, float, bool]]]
# Enough texts to sort into batches of like length, and few enough to keep memory flat.
_CHUNK_TEXTS, _CHUNK_CHARACTERS = 2048, 1_000_000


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
    answer: Answerer, heading: str, texts: Iterable[str], out: TextIO, most: int = _CHUNK_TEXTS
) -> None:
    out.write(csv_text([["text", heading, "confidence", "accepted"]]))
    for chunk in _chunks(texts, most):
        rows = (
            [text, label, f"{confidence:.4f}", "true" if accepted else "false"]
            if text.strip()
            else [text, "", "", "false"]
            for text, (label, confidence, accepted) in zip(chunk, answer(chunk), strict=True)
        )
        out.write(csv_text(rows))
        out.flush()


def print_answers(
    run: Run, load: Callable[[], Answerer], heading: str, file: str, column: str | None, lines: bool
) -> None:
    if lines and column:
        raise InputError("--lines reads no header, so --text cannot apply. Give one or the other.")
    is_typed, own = file == "-" and sys.stdin.isatty(), run.manifest(OWN_DATA)
    usual = [*([own.recipe.parameters["text_column"]] if own else []), "text"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    with open_texts(file, column, lines or (is_typed and not column), usual) as texts:
        with run.steady():  # No other command can replace the model's files meanwhile.
            answer = load()
        try:
            write_answers(answer, heading, texts, sys.stdout, 1 if is_typed else _CHUNK_TEXTS)
        except BrokenPipeError:
            # The reader, such as `head`, has all it wants. Python must not flush again on exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
