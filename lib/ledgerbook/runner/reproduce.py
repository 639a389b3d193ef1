"""The `reproduce` command."""

import contextlib
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError, LedgerbookError, first_few, listing
from ledgerbook.files import file_digest, is_clutter
from ledgerbook.project.ledger import Entry
from ledgerbook.project.observing import LIBRARY, absolute
from ledgerbook.project.records import MANIFEST, Trace
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import Project
from ledgerbook.runner.command import run_steps
from ledgerbook.runner.handoffs import handoffs_of
from ledgerbook.runner.results import Results, read_results
from ledgerbook.tracking.assuming import holds_programs
from ledgerbook.tracking.packages import other_versions
from ledgerbook.tracking.scope import is_outside

_TIMING = re.compile(
    r"(^|[._])(latency|timings?|seconds|secs|ms|elapsed|runtime|throughput"
    r"|(fit|train|training|score|predict|inference|wall|cpu|run)_time)([._]|$)"
)


def _copy_project(root: Path, copy: Path, outputs: set[str], inputs: Iterable[Path]) -> None:
    """Copy all but the results. Folders of declared data, which steps only read, become links."""
    left_out = {root / x for x in ("runs", "results", "report/_output", *outputs)} | {LIBRARY}
    linked = {path for path in inputs if path.is_dir() and path.is_relative_to(root)}
    # A step's writes would pass through a link, so what such a link leads to is copied.
    written_in = {folder for name in outputs for folder in (root / name).parents}

    def copy_folder(folder: Path, target: Path) -> None:
        target.mkdir(parents=True)
        for path in folder.iterdir():
            if path in left_out or is_clutter(path.name) or path.suffix == ".ledgerbook":
                continue
            is_link = path.is_dir() and (
                path.is_symlink() or path in linked or holds_programs(str(path))
            )
            if is_link and path not in written_in:
                (target / path.name).symlink_to(path.resolve())
            elif path.is_dir():
                copy_folder(path, target / path.name)
            elif path.is_file():
                shutil.copy2(path, target / path.name)

    copy_folder(root, copy)


def _place_for_copy(root: Path, scratch: Path) -> Path:
    """Return a folder with links to all that lies beside and above the project, for `../data`."""
    folder, original = scratch, Path(root.anchor)
    for part in root.parts[1:]:
        with contextlib.suppress(OSError):
            for path in original.iterdir():
                if path.name != part:
                    (folder / path.name).symlink_to(path)
        folder, original = folder / part, original / part
        if original != root:
            folder.mkdir()
    return folder


@contextlib.contextmanager
def _kept_as_they_are(paths: Iterable[Path], scratch: Path) -> Iterator[None]:
    """Put the files back afterwards, since a notebook may write to them by their whole paths."""
    copies = {path: scratch / str(number) for number, path in enumerate(paths) if path.is_file()}
    for path, copy in copies.items():
        shutil.copy2(path, copy)
    try:
        yield
    finally:
        for path, copy in copies.items():
            if not path.is_file() or file_digest(path) != file_digest(copy):
                shutil.copy2(copy, path)


def _printed(entry: Entry) -> str:
    return entry.text + (f" ({entry.interval.text})" if entry.interval else "")


def _values(results: Results, steps: set[str]) -> dict[str, str]:
    return {key: _printed(entry) for key, entry in results.ledger.items() if entry.step in steps}


def _run_a_copy(
    run: Run, names: Sequence[str], traces: Mapping[str, Trace], jobs: int | None
) -> Results:
    root = run.project.root.resolve()
    written = {name for trace in traces.values() for name in trace.written}
    built_on = {name for trace in traces.values() for name in (*trace.reread, *trace.updated)}
    made = {name for trace in traces.values() for name in trace.made}
    outputs = {name for name in (written - built_on) | made if not is_outside(name)}
    folders = (run.given_path(x.parameter) for x in run.project.suite.folders.values())
    with tempfile.TemporaryDirectory(prefix="ledgerbook-") as scratch:
        (mirror := Path(scratch, "copy")).mkdir()
        (kept := Path(scratch, "kept")).mkdir()
        copy = _place_for_copy(root, mirror)
        _copy_project(root, copy, outputs, [x.resolve() for x in folders if x])
        for name in traces:  # The copy learns from these in which order the steps hand on files.
            (place := copy / "results" / run.name / name).mkdir(parents=True)
            shutil.copyfile(run.folder / name / MANIFEST, place / MANIFEST)
        record = run.record.model_copy(update={"merged": {}, "defaults": {}})
        cold = Run(Project(copy), run.name, record)
        originals = [absolute(root / name) for name in sorted(written)]
        with _kept_as_they_are(originals, kept), cold.exclusive("running"):
            run_steps(cold, [cold.project.steps[name] for name in names], jobs, yes=True)
            return read_results(cold)


def reproduce(run: Run, targets: Sequence[str], jobs: int | None) -> None:
    stored = read_results(run)
    handoffs = handoffs_of(run)
    names = [step.name for step in handoffs.in_order(run.project.with_needs(targets))]
    if not targets:
        names = [name for name in names if name in stored.steps]
    if lacking := [name for name in names if name not in stored.steps]:
        raise InputError(
            f"{first_few(lacking)} has no results to compare. Use {run.command('run')}."
        )
    terminal.say("Running a copy of the project from an empty store.")
    then = _values(stored, set(names))
    now = _values(_run_a_copy(run, names, handoffs.traces, jobs), set(names))
    timings = [key for key in then | now if _TIMING.search(key)]
    compared = [key for key in then | now if key not in timings]
    if versions := other_versions(stored.steps[x].manifest.trace.distributions for x in names):
        terminal.say(
            listing("The stored results were made with other versions:", versions, len(versions))
        )
    if timings:
        terminal.say(f"Left out as timings: {first_few(timings, 8)}.")
    lines = [
        f"{key}: {then.get(key, 'nothing')} is stored, and {now.get(key, 'nothing')} came out"
        for key in compared
        if then.get(key) != now.get(key)
    ]
    if lines:
        title = f"{len(lines):,} of {len(compared):,} values were not reproduced:"
        raise LedgerbookError(listing(title, lines, len(lines)))
    terminal.say(f"All {len(compared):,} values were reproduced as printed.", "green")
