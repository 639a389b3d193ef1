"""What a study's predictor is given by `ledgerbook predict`, and how it answers a file of texts."""

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TextIO

from ledgerbook.errors import InputError
from ledgerbook.files import read_json, write_atomically
from ledgerbook.inputs.pretrained import UNTRAINED
from ledgerbook.inputs.requirements import missing_extra
from ledgerbook.inputs.tabular.files import open_texts
from ledgerbook.keeping import write_ours
from ledgerbook.project import migrate
from ledgerbook.project.helpers import importing_as
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import OWN_DATA, find_root
from ledgerbook.share.attached import Attached
from ledgerbook.spreadsheets import csv_text

__all__ = ["Answerer", "Attached", "SavedRun", "print_answers", "write_output"]

# For each text: its label, the confidence in it, whether the answer is accepted, and the cells of
# any further columns.
Answerer = Callable[[Sequence[str]], Iterable[tuple[str, float, bool, *tuple[str, ...]]]]
# Enough texts to sort into batches of like length, and few enough to keep memory flat.
_CHUNK_TEXTS = 2048
_CHUNK_CHARACTERS = 1_000_000


class SavedRun:
    """A run's results, as the first argument of a predictor's `predict(run, source, ...)`.

    Attributes:
        name: The run's name.
    """

    def __init__(self, run: Run) -> None:
        self.name = run.name
        self._run = run

    def arms(self, parameter: str) -> dict[str, str]:
        """Return the names of the steps that are arms, by their value of the parameter.

        Of several with one value, that is the first.
        """
        found: dict[str, str] = {}
        for step in self._run.project.steps.values():
            if parameter in step.arm:
                found.setdefault(step.arm[parameter], step.name)
        return found

    def siblings(self, step: str) -> list[str]:
        """Return the names of all the steps that have that step's notebook."""
        steps = self._run.project.steps
        return [name for name, other in steps.items() if other.file == steps[step].file]

    def importing(self, step: str) -> AbstractContextManager[None]:
        """Return a context in which the project's modules are found as the step finds them."""
        project = self._run.project
        return importing_as(project.root, project.steps[step].file)

    def status(self, step: str) -> list[str] | None:
        """Return the marks of the step's result, "untrained" among them; None if it has not run."""
        manifest = self._run.manifest(step)
        if manifest is None:
            return None
        is_untrained = UNTRAINED in manifest.recipe.models.values()
        return [*manifest.status, "untrained"] if is_untrained else [*manifest.status]

    def verified(self, step: str, name: str) -> Path:
        """Return the path of a file or a folder that the step wrote, unless it is damaged."""
        return self._run.verified(step, name)

    def saved(self, step: str, name: str) -> Any:
        """Return what the step gave to `step.save`."""
        content = read_json(self.verified(step, f"{name}.json"))["content"]
        return migrate.saved(self._run.project.root, name, content)

    def stored(self, kind: str, key: str) -> Path | None:
        """Return the folder of work from `step.cached`, or None if it is damaged or missing."""
        return self._run.project.store.find(kind, key)

    def require_imports(self, step: str) -> None:
        """Raise an InputError that names the extra, if a module of the step's is not installed."""
        if missing := missing_extra(self._run.project.steps[step]):
            raise InputError(missing)

    def command(self, verb: str) -> str:
        """Return the command line that does `verb` for this run, to quote in a message."""
        return self._run.command(verb)

    def commit_lock(self) -> AbstractContextManager[None]:
        """Return a context in which no other command replaces a step's files."""
        return self._run.commit_lock()


def write_output(path: Path, text: str) -> None:
    """Write a predictor's file. One there that ledgerbook did not write as it is, is kept aside."""
    if root := find_root(Path.cwd()):
        write_ours(root, path, text)
    else:
        write_atomically(path, text)


def _chunks(texts: Iterable[str], most: int) -> Iterator[list[str]]:
    chunk: list[str] = []
    size = 0
    for text in texts:
        chunk.append(text)
        size += len(text)
        if len(chunk) == most or size > _CHUNK_CHARACTERS:
            yield chunk
            chunk = []
            size = 0
    if chunk:
        yield chunk


def write_answers(
    answer: Answerer,
    heading: str,
    texts: Iterable[str],
    out: TextIO,
    most: int = _CHUNK_TEXTS,
    more: Sequence[str] = (),
) -> None:
    out.write(csv_text([["text", heading, "confidence", "accepted", *more]]))
    for chunk in _chunks(texts, most):
        rows = (
            [text, label, f"{confidence:.4f}", "true" if accepted else "false", *cells]
            if text.strip()
            else [text, "", "", "false", *[""] * len(more)]
            for text, (label, confidence, accepted, *cells) in zip(
                chunk, answer(chunk), strict=True
            )
        )
        out.write(csv_text(rows))
        out.flush()


def print_answers(
    run: SavedRun,
    load: Callable[[], Answerer],
    heading: str,
    file: str,
    column: str | None,
    lines: bool,
    encoding: str | None = None,
    header: bool = True,
    more: Sequence[str] = (),
) -> None:
    """Read texts in chunks, and print each with its answer as CSV.

    Args:
        run: The run whose model answers.
        load: Returns the function that answers. It is called once the file has been opened.
        heading: The name of the column of labels.
        file: A table or a file of lines, or "-" for standard input.
        column: The column of texts, if it is not the usual one.
        lines: Whether every line is a text.
        encoding: That of the file. By default, it is guessed.
        header: If false, the first row is a text too, and columns are numbered from 1.
        more: The names of any further columns.
    """
    if lines and column:
        raise InputError("--lines reads no header, so --text cannot apply. Give one or the other.")
    is_typed = file == "-" and sys.stdin.isatty()
    own = run._run.manifest(OWN_DATA)
    usual = [own.recipe.parameters["text_column"], "text"] if own else ["text"]
    if header and own and not own.recipe.parameters.get("header", True):
        usual = ["text"]  # A row that holds the column's number is no header.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    is_lines = lines or (is_typed and not column)
    with open_texts(file, column, is_lines, usual, encoding, header) as texts:
        with run.commit_lock():  # No other command can replace the model's files meanwhile.
            answer = load()
        try:
            write_answers(answer, heading, texts, sys.stdout, 1 if is_typed else _CHUNK_TEXTS, more)
        except BrokenPipeError:
            # The reader, such as `head`, has all it wants. Python must not flush again on exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
