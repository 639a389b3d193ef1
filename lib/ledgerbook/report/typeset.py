"""Has Quarto make the files, and traces what goes wrong to the cell that it comes from."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from rich.text import Text

from ledgerbook.errors import LedgerbookError, listing
from ledgerbook.files import read_text
from ledgerbook.report.assets import complete
from ledgerbook.report.manuscript.latex import finish_latex, preamble
from ledgerbook.report.manuscript.word import finish_word
from ledgerbook.report.parts import SOURCE, places
from ledgerbook.report.quarto import Quarto
from ledgerbook.report.quarto_cache import keep_cache, restore_cache
from ledgerbook.report.quarto_project import lay_out
from ledgerbook.report.rendered import FORMATS
from ledgerbook.report.stitch import Stitched
from ledgerbook.runner.processes import stop_group

# Written by the extension's filter.
_FAULTS = "faults.jsonl"
# Quarto exits with 0 after a missing citation or a Lua error.
_FAILURE = re.compile(r"^ERROR|Unable to resolve|citation .* not found", re.MULTILINE)

# With this much memory for new objects, Pandoc collects its garbage far less often. For a short
# report, claiming the memory takes longer than that saves.
_ROOMY_PANDOC = {"GHCRTS": "-A128m"}
_LONG_SOURCE_BYTES = 100_000
# The last of the levels to which notebook.lua simplifies a place.
_AS_TEXT = 2
# Each try is a whole render, so after this many places all the others lose their styles too.
_MOST_SINGLY = 4


@dataclass(frozen=True)
class Built:
    """A file, and the faults that typesetting it brought to light."""

    path: Path
    faults: list[str]


@contextmanager
def _rendering(
    quarto: Quarto,
    stitched: Stitched,
    suffix: str,
    folder: Path,
    levels: Mapping[str, int] | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """`levels` say, by place, how far the filter is to simplify it."""
    lay_out(stitched.results.run.project.root, folder, FORMATS[suffix])
    (folder / SOURCE).write_bytes(source := stitched.source(suffix))
    if suffix == "tex":
        (folder / "preamble.tex").write_text(preamble(source.decode()), encoding="utf-8")
        (folder / "figures").mkdir(exist_ok=True)
        for name, content in stitched.figures.pdfs.items():  # A filter measures them.
            (folder / name).write_bytes(content)
    if suffix == "html":
        restore_cache(quarto, folder)
    (folder / _FAULTS).write_text("")
    numbered = {n: (levels or {}).get(where, 0) for n, where in enumerate(places(stitched.parts))}
    (folder / "simplified.json").write_text(json.dumps(numbered))
    stitched.document.assets.write(folder, source)
    # Quarto writes its cache under the home folder, which may be read-only.
    cache = {} if os.access(Path.home(), os.W_OK) else {"XDG_CACHE_HOME": str(folder / ".cache")}
    memory = _ROOMY_PANDOC if len(source) > _LONG_SOURCE_BYTES else {}
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(
            [quarto.path, "render", "--to", FORMATS[suffix]],
            cwd=folder,
            env=cache | memory | dict(os.environ) | {"NO_COLOR": "1"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            stop_group(process)


def _errors(process: subprocess.Popen[bytes], folder: Path) -> list[str]:
    status = process.wait()
    # A filter's errors are coloured in spite of NO_COLOR.
    log = Text.from_ansi(read_text(folder / "log")).plain
    if not (status or _FAILURE.search(log)):
        return []
    start = re.search(r"\berror:|^error" if status else r"^(error|\[?warn)", log, re.I | re.M)
    messages = re.split(r"Stack trace|stack traceback", log[start.start() if start else 0 :])[0]
    return messages.strip().splitlines() or [f"It ended with the status {status}."]


def _named_place(errors: list[str], stitched: Stitched, folder: Path) -> str | None:
    """Return the place that an error names.

    Typst names a line of its source, and Quarto the reference that it cannot resolve.
    """
    text = "\n".join(errors)
    if line := re.search(r"report\.typ:(\d+)", text):
        before = read_text(folder / "report.typ").split("\n")[: int(line[1])]
        if marks := re.findall(r"(?m)^// place (\d+)$", "\n".join(before)):
            return places(stitched.parts)[int(marks[-1])]
    names = re.findall(r"(?:crossref @|citation )(\S+)", text)
    return next((where for name, where in stitched.document.references if name in names), None)


def _bisected(
    quarto: Quarto, stitched: Stitched, folder: Path, error: str, levels: Mapping[str, int]
) -> str | None:
    """Return the first place with which the report fails in this way.

    None if it fails with none.
    """
    order = places(stitched.parts)

    def fails(n_places: int) -> bool:
        kept = set(order[:n_places])
        head = replace(stitched, parts=[part for part in stitched.parts if part.where in kept])
        shutil.rmtree(folder)
        with _rendering(quarto, head, folder.name, folder, levels) as process:
            errors = _errors(process, folder)
        return re.sub(r"\d", "", error) in [re.sub(r"\d", "", line) for line in errors]

    if fails(0):
        return None
    sound, failing = 0, len(order)
    while failing - sound > 1:
        middle = (sound + failing) // 2
        sound, failing = (sound, middle) if fails(middle) else (middle, failing)
    return order[failing - 1]


def _may_be_simplified(stitched: Stitched, where: str) -> bool:
    """Return whether another tool may have written what Typst rejects at that place."""
    parts = (part for part in stitched.parts if part.where == where and part.only != "html")
    has_html = any(re.search(r"</\w+>|<img ", f"{x.text}{x.outputs}") for x in parts)
    return has_html or where in stitched.document.adopted


def _see_through(
    quarto: Quarto, stitched: Stitched, process: subprocess.Popen[bytes], folder: Path
) -> list[str]:
    """Wait for the file, and return the places that had to be simplified for it."""
    levels: dict[str, int] = {}
    failed: list[str] = []
    errors = _errors(process, folder)
    while errors:
        where = _named_place(errors, stitched, folder)
        where = where or _bisected(quarto, stitched, folder, errors[0], levels)
        may_retry = folder.name == "pdf" and where and _may_be_simplified(stitched, where)
        if not (where and may_retry) or levels.get(where) == _AS_TEXT:
            cause = f"Mend {where}" if where else "Mend _quarto.yml or a file that it names"
            title = f"Quarto could not render the {folder.name.upper()}. {cause}:"
            raise LedgerbookError(listing(title, errors, 20))
        levels[where] = levels.get(where, 0) + 1
        failed += [where] if where not in failed else []
        if len(failed) == _MOST_SINGLY:
            levels = dict.fromkeys(places(stitched.parts), 1) | levels
        shutil.rmtree(folder)
        with _rendering(quarto, stitched, folder.name, folder, levels) as again:
            errors = _errors(again, folder)
    return failed


def _finish(
    quarto: Quarto, stitched: Stitched, process: subprocess.Popen[bytes], folder: Path
) -> Built:
    suffix = folder.name
    document = stitched.document
    for where in _see_through(quarto, stitched, process, folder):
        document.note(where, "Typst rejects some of it, so the PDF has it in a plainer form.")
    path = folder / f"report.{suffix}"
    if suffix == "html":
        complete(path)
        keep_cache(quarto, folder)
    elif suffix == "docx":
        finish_word(path)
    elif suffix == "tex":
        finish_latex(path)
    faults = []
    for fault in map(json.loads, read_text(folder / _FAULTS).splitlines()):
        if (where := places(stitched.parts)[fault["place"]]) in document.adopted:
            document.note(where, fault["text"])
        else:
            faults.append(f"{where}: {fault['text']}")
    return Built(path, faults)


def typeset(
    quarto: Quarto, stitched: Stitched, suffixes: Sequence[str], scratch: Path
) -> Iterator[Built | LedgerbookError]:
    """Render the formats side by side, each in a folder of its own under `scratch`.

    One may fail alone.
    """
    with ExitStack() as stack:
        processes = {}
        for suffix in suffixes:
            try:
                started = _rendering(quarto, stitched, suffix, scratch / suffix)
                processes[suffix] = stack.enter_context(started)
            except LedgerbookError as error:
                yield error
        for suffix, process in processes.items():
            try:
                yield _finish(quarto, stitched, process, scratch / suffix)
            except LedgerbookError as error:
                yield error
