"""A run: its remembered settings, and the stored result of each step."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field

from ledgerbook import profiles
from ledgerbook.errors import InputError, suggest
from ledgerbook.formats import Versioned, damaged_files, read_record, read_settings, write_record
from ledgerbook.journal import Journal
from ledgerbook.ledger import Entry, Status
from ledgerbook.profiles import Profile
from ledgerbook.project import Project, StepSpec

GENERATED = "generated"
MANIFEST, VALUES, NOTEBOOK = "manifest.json", "values.json", "notebook.ipynb"


class Recipe(BaseModel):
    """What goes into a step, as known before it runs."""

    code: dict[str, str]
    parameters: dict[str, Any]
    library: dict[str, str]
    data: dict[str, str]
    models: dict[str, str] = Field(default_factory=dict)
    files: dict[str, str] = Field(default_factory=dict)
    status: list[Status]


class Trace(BaseModel):
    """What a step used, as known after it ran. It did without the work that is `absent`."""

    inputs: dict[str, dict[str, str]] = Field(default_factory=dict)
    stored: dict[str, list[str]] = Field(default_factory=dict)
    absent: dict[str, list[str]] = Field(default_factory=dict)
    environment: dict[str, str] = Field(default_factory=dict)
    partial: bool = False


class Manifest(Versioned):
    recipe: Recipe
    trace: Trace
    files: dict[str, str]
    seconds: float

    @property
    def status(self) -> list[Status]:
        marks: set[Status] = {"partial"} if self.trace.partial else set()
        return sorted(marks.union(self.recipe.status))


class Values(Versioned):
    entries: dict[str, Entry]


class Record(Versioned):
    profile: str
    # Used when the profile's file is gone, as it is on another machine.
    profile_copy: Profile
    overrides: dict[str, Any]
    # The fingerprints of the data and models with which merged work was done, by their names.
    merged: dict[str, str] = Field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    project: Project
    name: str
    record: Record

    @property
    def folder(self) -> Path:
        return self.project.root / "runs" / self.name

    @property
    def profile(self) -> Profile:
        return self.record.profile_copy

    @cached_property
    def overrides(self) -> dict[str, Any]:
        remembered = f"Run '{self.name}' remembers a --set, which `run --reset` forgets"
        return {
            **profiles.expand(self.project, self.profile.set, self.record.profile),
            **profiles.expand(self.project, self.record.overrides, remembered),
        }

    def with_record(self, **changes: Any) -> "Run":
        return replace(self, record=self.record.model_copy(update=changes))

    def with_assignments(self, assignments: Sequence[str]) -> "Run":
        typed = profiles.parse_assignments(assignments)
        given = profiles.expand(self.project, typed, "--set", typed_in=True)
        return self.with_record(overrides=self.record.overrides | given)

    def parameters(self, step: StepSpec) -> dict[str, Any]:
        return {
            name: self.overrides.get(f"{step.name}.{name}", default)
            for name, default in step.defaults().items()
        } | step.arm

    def given_path(self, key: str) -> Path | None:
        """The path in the parameter `study.step.name`, from the project's root."""
        owner, _, name = key.rpartition(".")
        known = self.parameters(self.project.steps[owner]) if owner in self.project.steps else {}
        if name not in known:
            raise InputError(f"params/suite.yml names the parameter {key}, which no step has.")
        return self.project.root / Path(known[name]).expanduser() if known[name] else None

    def verified(self, step: str, name: str) -> Path:
        """A file or a folder that a step wrote, for a command that runs no notebook."""
        manifest, again = self.manifest(step), self.command(f"run {step}")
        written = manifest.files.items() if manifest else ()
        if not (files := {x: digest for x, digest in written if Path(x).is_relative_to(name)}):
            raise InputError(f"{step} has not run in '{self.name}'. Use {again} first.")
        for file in damaged_files(self.folder / step, files):
            raise InputError(f"{self.folder / step / file} is damaged. Use {again}.")
        return self.folder / step / name

    def saved(self, step: str, name: str) -> Any:
        return json.loads(self.verified(step, f"{name}.json").read_bytes())["content"]

    def command(self, verb: str) -> str:
        """The command line that does `verb` for this run, to quote in a message."""
        option = "" if self.name == profiles.DEFAULT else f" --run {self.name}"
        return f"`ledgerbook {verb}{option}`"

    def remember(self) -> None:
        write_record(self.folder / "run.json", self.record)

    def manifest(self, step: str) -> Manifest | None:
        return read_record(self.folder / step / MANIFEST, Manifest)

    def journal_file(self, step: str) -> Path:
        return self.folder / "_journals" / f"{step}.json"

    def journal(self, step: str) -> Journal | None:
        return read_record(self.journal_file(step), Journal)

    def require_results(self) -> None:
        if any(self.manifest(step) for step in self.project.steps):
            return
        others = {path.parts[-3] for path in self.folder.parent.glob(f"*/*/{MANIFEST}")}
        hint = f" Or name another with --run or LEDGERBOOK_RUN. {suggest(self.name, others)}"
        raise InputError(
            f"Run '{self.name}' has no results yet. Make them with {self.command('run')}."
            + (hint if others - {self.name} else "")
        )

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        """An empty folder for a step to write in. The caller holds the run's lock."""
        drafts = self.folder / "_drafts"
        shutil.rmtree(drafts, ignore_errors=True)
        # A new name each time, since the kernel of a killed command lives on for a moment.
        draft = drafts / uuid.uuid4().hex
        draft.mkdir(parents=True)
        try:
            yield draft
        finally:
            shutil.rmtree(drafts, ignore_errors=True)

    def failed_copy(self, step: str) -> Path:
        return self.folder / "_failed" / f"{step}.ipynb"

    @contextmanager
    def steady(self) -> Iterator[None]:
        """Hold off commits for a moment, and undo one that was cut short."""
        if not self.folder.is_dir():
            yield
            return
        with FileLock(self.folder / "_commit.lock"):
            for old in self.folder.glob("_replaced/*"):
                if not (self.folder / old.name).exists():
                    old.rename(self.folder / old.name)
            shutil.rmtree(self.folder / "_replaced", ignore_errors=True)
            yield

    def commit(self, step: str, draft: Path) -> None:
        """Make the draft the step's result."""
        target, replaced = self.folder / step, self.folder / "_replaced"
        with self.steady():
            if target.exists():
                replaced.mkdir()
                target.rename(replaced / step)
            draft.rename(target)
            shutil.rmtree(replaced, ignore_errors=True)
        self.failed_copy(step).unlink(missing_ok=True)

    @contextmanager
    def exclusive(self, activity: str) -> Iterator[None]:
        """Wait until no other process is doing this to the run. A dead one holds no lock."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / f"_{activity}.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            print(f"Waiting for another process that is {activity} '{self.name}'.", flush=True)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()


def open_run(
    project: Project,
    profile: str | None = None,
    name: str | None = None,
    assignments: Sequence[str] = (),
    reset: bool = False,
) -> Run:
    """The run with today's settings laid over those it remembers. Nothing is written."""
    path = profiles.find_profile(project, profile) if profile else None
    if name is None:
        name = path.stem if path else os.environ.get("LEDGERBOOK_RUN") or profiles.DEFAULT
    if not re.fullmatch(r"[^\W_][\w.-]{0,99}", name):
        raise InputError(
            f"'{name}' cannot name a run. Give --run a name of letters, digits, '.', '_' and '-' "
            "that starts with a letter or a digit."
        )
    file = project.root / "runs" / name / "run.json"
    stored = read_record(file, Record)
    if stored is None and file.exists() and not reset:
        raise InputError(
            f"{file} is damaged. Give the run's profile and overrides again with "
            f"`ledgerbook run --run {name} --reset -p PROFILE`; its results are kept."
        )

    if path is None and stored:
        path = project.root / stored.profile
    elif path is None:
        known = name in profiles.profile_names(project)
        path = profiles.find_profile(project, name if known else profiles.DEFAULT)
    content = stored.profile_copy if stored and not path.is_file() else read_settings(path, Profile)
    shown = path.relative_to(project.root) if path.is_relative_to(project.root) else path

    record = Record(
        profile=shown.as_posix(),
        profile_copy=content,
        overrides=stored.overrides if stored and not reset else {},
        merged=stored.merged if stored else {},
    )
    return Run(project, name, record).with_assignments(assignments)
