"""Notices when a quoted key such as accuracy_2 has come to stand for another call.

Those scores are numbered in the order of the calls, so a new call renumbers the ones after it.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from pydantic import BaseModel

from ledgerbook.errors import InputError
from ledgerbook.files import Versioned, json_digest, read_record, write_record
from ledgerbook.latex.reading import read_paper
from ledgerbook.project.ledger import Entry
from ledgerbook.project.records import VALUES, Values
from ledgerbook.project.suite import Project
from ledgerbook.project.variables import names_in

_PAPERS = "_earlier/papers.json"


class _Papers(Versioned):
    paths: list[str]


class _Meaning(BaseModel):
    """The `entry` that a key stood for, while the lines that quoted it had the digest `lines`."""

    lines: str
    entry: Entry


class _Meanings(Versioned):
    by_key: dict[str, _Meaning]


def _file(run_folder: Path, step: str) -> Path:
    return run_folder / "_earlier" / f"{step}.quoted.json"


def _known_papers(run_folder: Path) -> _Papers:
    return read_record(run_folder / _PAPERS, _Papers) or _Papers(paths=[])


def note_papers(project: Project, run_folder: Path, paths: Iterable[Path]) -> None:
    """Have later runs watch the keys that these papers quote, listed in the suite or not."""
    known = _known_papers(run_folder).paths
    names = {os.path.relpath(path, project.root) for path in paths if path not in project.papers()}
    if not names.issubset(known):
        with contextlib.suppress(OSError):  # A project that cannot be written cannot run either.
            write_record(run_folder / _PAPERS, _Papers(paths=sorted(names.union(known))))


def _quoting_lines(project: Project, run_folder: Path) -> dict[str, str]:
    """Return, for each key, a digest of the lines that quote it."""
    texts = [("", text) for text in project.other_prose()]
    for name in _known_papers(run_folder).paths:
        with contextlib.suppress(InputError):  # It may have been moved since.
            texts.append(("", read_paper(project.root / name).as_markdown()))
    texts += [(x.name, cell.source) for x in project.steps.values() for cell in x.notebook.cells]
    lines: dict[str, list[str]] = {}
    for step, line in ((step, line) for step, text in texts for line in text.splitlines()):
        for name in names_in(line):
            lines.setdefault(name if "." in name else f"{step}.{name.lower()}", []).append(line)
    return {key: json_digest(each) for key, each in lines.items()}


def _meanings(run_folder: Path, step: str, quoting: Mapping[str, str]) -> dict[str, _Meaning]:
    stored = read_record(_file(run_folder, step), _Meanings)
    return {k: x for k, x in (stored.by_key if stored else {}).items() if quoting.get(k) == x.lines}


def _now_known_as(meant: Entry, key: str, entries: Mapping[str, Entry]) -> str | None:
    """Return the other key that has the same predictions, or else the same model and rows."""
    kind = key.rpartition("_")[0]
    alike = {k: x for k, x in entries.items() if x.cell and k.rpartition("_")[0] == kind}
    by_predictions = [k for k, x in alike.items() if meant.score and x.score == meant.score]
    names = meant.description, meant.split
    by_names = [k for k, x in alike.items() if (x.description, x.split) == names]
    found = by_predictions or by_names
    return found[0] if found and key not in found else None


def remember_quoted_scores(project: Project, run_folder: Path, step: str) -> None:
    """Before a step's result is replaced, note what each of its numbered keys is quoted for."""
    values = read_record(run_folder / step / VALUES, Values)
    if not (values and any(entry.cell for entry in values.entries.values())):
        return
    quoting = _quoting_lines(project, run_folder)
    entries = values.entries
    now = {
        k: _Meaning(lines=quoting[k], entry=x)
        for k, x in entries.items()
        if x.cell and k in quoting
    }
    earlier = _meanings(run_folder, step, quoting).items()
    unmended = {key: x for key, x in earlier if _now_known_as(x.entry, key, entries)}
    write_record(_file(run_folder, step), _Meanings(by_key=now | unmended))


def renumbered(project: Project, run_folder: Path, step: str) -> Iterator[tuple[str, str]]:
    """Yield each quoted key whose score now has another, with the fault."""
    if not _file(run_folder, step).exists():
        return
    values = read_record(run_folder / step / VALUES, Values)
    for key, meaning in _meanings(run_folder, step, _quoting_lines(project, run_folder)).items():
        if values and (other := _now_known_as(meaning.entry, key, values.entries)):
            fault = (
                f"{key} was {meaning.entry.text} when it was quoted, and that score is now "
                f"{other}, since the calls have changed. Quote that, or put the score in a "
                "variable and quote its name. If the first key is meant, reword a line that has it."
            )
            yield key, fault
