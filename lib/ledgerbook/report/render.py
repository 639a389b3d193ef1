"""The `render` command. A file reaches the output folder only after it has passed its audit."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml
from pydantic import Field

from ledgerbook import terminal
from ledgerbook.errors import LedgerbookError, listing
from ledgerbook.files import (
    Versioned,
    file_digest,
    read_record,
    read_text,
    write_atomically,
    write_record,
)
from ledgerbook.project.runs import Run
from ledgerbook.project.settings import parse_yaml
from ledgerbook.report.audit import audit
from ledgerbook.report.quarto import Quarto, get_quarto
from ledgerbook.report.stitch import SOURCE, Stitched, stitch, support_files
from ledgerbook.runner.processes import stop_group
from ledgerbook.runner.results import read_results

FORMATS = {"html": "html", "pdf": "typst"}
_RECORD = "_rendered.json"


class Rendered(Versioned):
    """By file name: the digest of what it was made from, and of the file itself."""

    sources: dict[str, str] = Field(default_factory=dict)
    files: dict[str, str] = Field(default_factory=dict)


def report_path(run: Run, suffix: str) -> Path:
    return run.project.root / "report" / "_output" / run.name / f"report.{suffix}"


def rendered(path: Path) -> Rendered:
    return read_record(path.with_name(_RECORD), Rendered) or Rendered()


def _is_current(path: Path, stitched: Stitched) -> bool:
    record = rendered(path)
    same_source = record.sources.get(path.name) == stitched.digest
    return same_source and path.is_file() and record.files.get(path.name) == file_digest(path)


def _export(stitched: Stitched) -> None:
    folder = report_path(stitched.results.run, "html").parent
    exports = stitched.exports
    for old in folder.glob("tables/tbl-*.csv"):
        if f"tables/{old.name}" not in exports:
            old.unlink()
    for name, text in exports.items():
        write_atomically(folder / name, text)


def publish(built: Sequence[Path], stitched: Stitched) -> list[Path]:
    if problems := [problem for path in built for problem in audit(path, stitched)]:
        raise LedgerbookError(listing("The rendered report is wrong, and was not kept:", problems))
    targets = [report_path(stitched.results.run, path.suffix[1:]) for path in built]
    for path, target in zip(built, targets, strict=True):
        target.parent.mkdir(parents=True, exist_ok=True)
        Path(shutil.copyfile(path, target.with_name(f".{target.name}"))).replace(target)
        record = rendered(target)
        record.sources[target.name] = stitched.digest
        record.files[target.name] = file_digest(target)
        write_record(target.with_name(_RECORD), record)
    _export(stitched)
    return targets


def _lay_out(stitched: Stitched, folder: Path) -> None:
    """A private copy of the Quarto project, so that renders can overlap."""
    root = stitched.results.run.project.root
    stitched.write(folder)
    for path in support_files(root):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(root / path, folder / path)
    text = read_text(root / "_quarto.yml")
    parse_yaml(text, "_quarto.yml")  # Says what is wrong with it, and where.
    # Read and written by one library, every scalar goes back as it came.
    settings = yaml.safe_load(text) or {}
    settings["project"] = {"type": "default", "render": [SOURCE]}
    (folder / "_quarto.yml").write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")


@contextmanager
def _rendering(quarto: Quarto, folder: Path, suffix: str) -> Iterator[subprocess.Popen[bytes]]:
    # Quarto writes its cache under the home folder, which may be read-only.
    cache = {} if os.access(Path.home(), os.W_OK) else {"XDG_CACHE_HOME": str(folder / ".cache")}
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(
            [quarto.path, "render", "--to", FORMATS[suffix]],
            cwd=folder,
            env=cache | dict(os.environ) | {"NO_COLOR": "1"},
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


def build(quarto: Quarto, stitched: Stitched, suffixes: Sequence[str], scratch: Path) -> list[Path]:
    """Have Quarto make the files, side by side, each in a folder of its own under `scratch`."""
    with ExitStack() as stack:
        processes = {}
        for suffix in suffixes:
            _lay_out(stitched, scratch / suffix)
            processes[suffix] = stack.enter_context(_rendering(quarto, scratch / suffix, suffix))
        for suffix, process in processes.items():
            status = process.wait()
            log = read_text(scratch / suffix / "log")
            # Quarto exits with 0 after a missing citation or a Lua error.
            if status or re.search(r"^ERROR|Unable to resolve|citation .* not found", log, re.M):
                start = re.search(r"^(error|\[?warn)", log, re.I | re.M)
                messages = log[start.start() if start else 0 :].partition("Stack trace")[0].strip()
                raise LedgerbookError(
                    listing(
                        f"Quarto could not render the {suffix.upper()}:", messages.splitlines(), 20
                    )
                )
    return [scratch / suffix / f"report.{suffix}" for suffix in suffixes]


def render_run(run: Run, only: str | None = None) -> list[Path]:
    run.require_results()
    paths = {suffix: report_path(run, suffix) for suffix in ([only] if only else FORMATS)}
    with run.exclusive("rendering"):
        stitched = stitch(read_results(run))
        steps = stitched.results.steps
        if stale := [name for name, result in steps.items() if "stale" in result.status]:
            terminal.warn(f"The report marks these steps as stale: {', '.join(stale)}.")
        if any("generated" in result.status for result in steps.values()):
            terminal.warn("The report uses generated data, and says so.")
        if due := [suffix for suffix, path in paths.items() if not _is_current(path, stitched)]:
            terminal.say(f"Rendering {' and '.join(map(str.upper, due))}", "bold")
            quarto = get_quarto()
            with (
                tempfile.TemporaryDirectory() as scratch,
                terminal.following("Quarto is rendering"),
            ):
                publish(build(quarto, stitched, due, Path(scratch)), stitched)
        else:
            _export(stitched)
        if faults := stitched.document.faults:
            terminal.warn(listing("This is a draft, which `check` will refuse:", faults))
    return list(paths.values())


def show_paths(paths: Sequence[Path]) -> None:
    for path in paths:
        terminal.say(f"{path.suffix[1:].upper() + ':':6}{path}", "green")
