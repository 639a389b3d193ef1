"""Compares the files and variables that a step used, and the files it wrote, with today's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ledgerbook.errors import first_few
from ledgerbook.gate.credentials import is_credentials_file
from ledgerbook.git import ignored_by_git
from ledgerbook.project.fingerprints import lists_folders, matches_any, name_patterns, quoted_words
from ledgerbook.project.observing import ABSENT, UNSETTLED
from ledgerbook.project.records import MANIFEST, Trace
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.handoffs import Handoffs, handoffs_of
from ledgerbook.tracking import assuming, contents
from ledgerbook.tracking.activity import folders_above
from ledgerbook.tracking.changes import (
    Changes,
    changed_files,
    changes_since,
    forgive_absences,
    path_in,
)
from ledgerbook.tracking.scope import Names, Scope, is_outside

Origin = Literal["here", "archive", "snapshot"]


class Edit(str):
    """A reason to run a step that is the user's own edit of its code or parameters."""

    __slots__ = ()


@dataclass
class Verdict:
    """`elsewhere` has the project's files that the step read on another machine, and this lacks."""

    reasons: list[str] = field(default_factory=list)
    elsewhere: set[str] = field(default_factory=set)


def places_of(run: Run, step: StepSpec, names: Names, sources: Iterable[str] = ()) -> set[str]:
    """Return the files and folders that the step's code, its parameters or the sources name."""
    texts = [x for x in run.parameters(step).values() if isinstance(x, str)]
    words = {word for source in sources for word in quoted_words(source)}
    return assuming.named_places(names, {*step.quoted_words(), *texts, *words}, step.path.parent)


def unrecorded_changes(run: Run, step: StepSpec, trace: Trace) -> Iterator[str]:
    """For a result whose reads were not all seen, name what its code names and is newer than it."""
    root = step.root
    written_at = (run.folder / step.name / MANIFEST).stat().st_mtime_ns
    places = {*places_of(run, step, Names(Scope(root))), assuming.WITH_CODE}
    named = (name for name in assuming.files_under(root, places) if name not in trace.reads)
    if newer := [name for name in named if (root / name).stat().st_mtime_ns > written_at]:
        yield f"{first_few(newer)} may have changed"


def _without_later_files(changes: Changes, handoffs: Handoffs, step: str, trace: Trace) -> None:
    later = handoffs.later_files(step)
    changes.assumed = {name: x for name, x in changes.assumed.items() if name not in later}
    for name, now in list(changes.files.items()):
        # The size of a file that several steps write, or a later one, is not this step's to know.
        is_shared = name in later or len(handoffs.writers.get(name, ())) > 1
        if is_shared and all(
            x.startswith(contents.PRESENT) for x in (now, trace.reads.get(name, ""))
        ):
            del changes.files[name]
    if changes.listings:
        leading = folders_above(later)
        for folder in handoffs.folders_written_in(step) & changes.listings.keys():
            changes.listings[folder] -= leading.get(folder, set())


def _as_their_writers_left(changes: Changes, handoffs: Handoffs, step: str, trace: Trace) -> None:
    # An archive brings no file that a step handed on, so its writer's record stands for it.
    for name in handoffs.writers.keys() & trace.reads.keys():
        traces = (handoffs.traces.get(x) for x in handoffs.writers[name] if x != step)
        if written := [each.written[name] for each in traces if each]:
            changes.files.pop(name, None)
            if not contents.form_of(trace.reads[name]) and trace.reads[name] not in written:
                changes.files[name] = written[-1]


def _without_what_stayed_here(changes: Changes, step: StepSpec, trace: Trace) -> None:
    # A launcher takes no credentials file, and of a folder only what the code's patterns pick.
    for name in filter(is_credentials_file, list(changes.files)):
        if trace.reads.get(name) == ABSENT:
            del changes.files[name]
    sources = step.sources()
    words = {word for source in sources for word in name_patterns(source)}
    patterns = {part for word in words for part in word.split("/") if "*" in part}
    for folder, names in changes.listings.items():
        listed = trace.listings[folder]
        is_picked = any(matches_any(name, patterns) for name in listed)
        is_picked = is_picked and not any(map(lists_folders, sources))
        for name in names.difference(listed):
            if is_credentials_file(name) or (is_picked and not matches_any(name, patterns)):
                names.remove(name)


def _without_private_files(changes: Changes, root: Path) -> None:
    # A snapshot leaves out the names that git ignores.
    listed = [path_in(folder, x) for folder, names in changes.listings.items() for x in names]
    ignored = ignored_by_git(root, [*listed, *(x for x in changes.assumed if not is_outside(x))])
    changes.assumed = {name: x for name, x in changes.assumed.items() if name not in ignored}
    for folder, names in changes.listings.items():
        names -= {name for name in names if path_in(folder, name) in ignored}


def _sentences(changes: Changes, trace: Trace) -> Iterator[str]:
    then = trace.assumed | trace.reads
    groups: dict[str, list[str]] = {}
    for name, now in (changes.assumed | changes.files).items():
        if then.get(name) == UNSETTLED:
            event = "changed while it ran"
        elif now == ABSENT:
            event = "is missing"
        else:
            event = "is new" if then.get(name, ABSENT) == ABSENT else "changed"
        groups.setdefault(event, []).append(name)
    for event, names in groups.items():
        is_code = event == "changed" and any(name.endswith(".py") for name in names)
        yield (Edit if is_code else str)(f"{first_few(names)} {event}")
    for folder, differing in changes.listings.items():
        if gained := sorted(differing.difference(trace.listings[folder])):
            yield f"the folder {folder} gained {first_few(gained)}"
        if lost := sorted(differing.intersection(trace.listings[folder])):
            yield f"the folder {folder} lost {first_few(lost)}"
    if changes.variables:
        yield f"the variable {first_few(changes.variables)} changed"


def _is_used_here(run: Run, handoffs: Handoffs, step: str, file: str) -> bool:
    readers = (x for x, trace in handoffs.traces.items() if x != step and file in trace.reads)
    return any(not run.is_merged(reader) for reader in readers)


def _output_changes(run: Run, step: str, trace: Trace, origin: Origin) -> Iterator[str]:
    handoffs = handoffs_of(run)
    changed = {}
    for name, now in changed_files(run.project.root, trace.written).items():
        writers = handoffs.writers.get(name, [])
        if name in trace.updated and step in writers:  # It builds on what the earlier ones left.
            writers = writers[writers.index(step) :]
        if any(x in handoffs.traces and handoffs.traces[x].written[name] == now for x in writers):
            continue
        if origin == "archive" and not _is_used_here(run, handoffs, step, name):
            continue
        if origin == "snapshot" and now == ABSENT and not _is_in_git(run, trace, name):
            continue
        changed[name] = now
    if missing := [name for name, now in changed.items() if now == ABSENT]:
        yield f"{first_few(missing)}, which it wrote, is missing"
    if others := [name for name, now in changed.items() if now != ABSENT]:
        yield f"{first_few(others)}, which it wrote, was changed"


def _is_in_git(run: Run, trace: Trace, name: str) -> bool:
    # A result must have its code, so a module that is gone counts wherever it was kept.
    return name.endswith(".py") or name in trace.in_git or run.project.is_in_git(name)


def judge_reads(run: Run, step: str, trace: Trace, origin: Origin) -> Verdict:
    root = run.project.root
    handoffs = handoffs_of(run)
    changes = changes_since(root, trace)
    elsewhere: set[str] = set()
    if origin == "archive":
        _as_their_writers_left(changes, handoffs, step, trace)
        _without_what_stayed_here(changes, run.project.steps[step], trace)
        # An archive's machine may have had only a part of the project.
        changes.assumed = {name: x for name, x in changes.assumed.items() if name in trace.assumed}
    if origin == "snapshot":
        _without_private_files(changes, root)
    if origin != "here":
        elsewhere = forgive_absences(changes, root, trace, lambda x: _is_in_git(run, trace, x))
    _without_later_files(changes, handoffs, step, trace)
    reasons = [*_sentences(changes, trace), *_output_changes(run, step, trace, origin)]
    return Verdict(reasons, {name for name in elsewhere if not is_outside(name)})
