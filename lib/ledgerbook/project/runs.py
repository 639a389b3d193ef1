"""A run: its remembered settings, and the stored result of each step."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ledgerbook.errors import InputError, suggest
from ledgerbook.files import damaged_files, read_json, read_record, write_record
from ledgerbook.keeping import Keeper
from ledgerbook.project import migrate, profiles
from ledgerbook.project.journal import Journal
from ledgerbook.project.printed_numbers import remember_numbers
from ledgerbook.project.profiles import Profile
from ledgerbook.project.records import MANIFEST, SNAPSHOT, Manifest, Record, Snapshot
from ledgerbook.project.renumbering import remember_quoted_scores
from ledgerbook.project.settings import read_settings
from ledgerbook.project.suite import Project, StepSpec
from ledgerbook.store.entries import MERGED
from ledgerbook.supervisor.events import Stamp, stamp_of

SETTINGS = "run.json"
DRAFTS = "_drafts"
_RESTORE_SNAPSHOT = "Restore the snapshot from git, or use `ledgerbook snapshot` where the run is."


def snapshot_folder(project: Project, name: str) -> Path:
    return project.root / "results" / name


@lru_cache(maxsize=4096)
def _manifest_with(path: Path, stamp: Stamp | None) -> Manifest | None:
    return read_record(path, Manifest)


def read_manifest(path: Path) -> Manifest | None:
    """Return the manifest, or None if it is absent or damaged. Callers share it, and leave it be.

    It can list a great many files, and is asked for often, so each version is read once.
    """
    return _manifest_with(path, stamp_of(str(path)))


def runs_with_results(root: Path) -> set[str]:
    """Return the names of the runs that have results, in runs/ or in a snapshot."""
    made = {path.parts[-3] for path in root.glob(f"runs/[!_]*/[!_]*/{MANIFEST}")}
    return made | {path.parent.name for path in root.glob(f"results/*/{SNAPSHOT}")}


@dataclass(frozen=True)
class Run:
    """Its `project` has the steps and the needs that its profile gives it.

    With a `snapshot`, its results are read from there. One that `trains_nothing` executes only
    steps whose work is all in the store.
    """

    project: Project
    name: str
    record: Record
    snapshot: Snapshot | None = None
    trains_nothing: bool = False

    def __post_init__(self) -> None:
        profile = self.profile
        seen = self.project.for_profile(profile.include, profile.needs, self.record.profile)
        object.__setattr__(self, "project", seen)

    @property
    def folder(self) -> Path:
        if self.snapshot:
            return snapshot_folder(self.project, self.name)
        return self.project.root / "runs" / self.name

    @property
    def output_folder(self) -> Path:
        return self.project.root / "report" / "_output" / self.name

    @property
    def remote_rows(self) -> Path:
        """Return the folder with a file of logged rows for each run that is going on Kaggle."""
        return self.folder / "_rows"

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
        if not assignments:
            return self
        typed = profiles.parse_assignments(assignments)
        given = profiles.expand(self.project, typed, "--set", typed_in=True)
        defaults = {key: x for key, x in self.record.defaults.items() if key not in given}
        return self.with_record(overrides=self.record.overrides | given, defaults=defaults)

    def with_parts(self, steps: Sequence[StepSpec], text: str | None) -> "Run":
        """Return the run with `--folds TEXT` given to each of the steps that has a `Part`
        parameter.
        """
        if text is None:
            return self
        keys = [f"{step.name}.{name}" for step in steps for name in step.part_parameters()]
        if not keys:
            raise InputError(
                "None of these steps has folds. Leave --folds out, or give a notebook the "
                "parameter `folds: Part = None`."
            )
        chosen = dict.fromkeys(keys, profiles.parse_parts(text))
        defaults = {key: x for key, x in self.record.defaults.items() if key not in chosen}
        return self.with_record(overrides=self.record.overrides | chosen, defaults=defaults)

    def count_parts(self, step: StepSpec, name: str) -> int | None:
        """Return how many `folds` there are, if the step or a need has the parameter `n_folds`."""
        own = (x for x in self.project.with_needs([step.name]) if x.study == step.study)
        count = {key: value for x in own for key, value in self.parameters(x).items()}.get(
            f"n_{name}"
        )
        return count if isinstance(count, int) else None

    def require_known_parts(self, steps: Sequence[StepSpec]) -> None:
        """Refuse a fold that does not exist."""
        for step in steps:
            for name in step.part_parameters():
                chosen = self.parameters(step)[name]
                count = self.count_parts(step, name)
                if chosen and count and not 0 <= min(chosen) <= max(chosen) < count:
                    raise InputError(
                        f"{step.name} has {count} {name}. Choose some from 0 to {count - 1}."
                    )

    def parameters(self, step: StepSpec) -> dict[str, Any]:
        return {
            name: self.overrides.get(f"{step.name}.{name}", default)
            for name, default in step.defaults().items()
        } | step.arm_values()

    def protocol(self, step: StepSpec) -> dict[str, Any]:
        """Return the values below which a budget counts as cut."""
        if not self.profile.protocol:
            return step.defaults()
        given = profiles.expand(self.project, self.profile.set, self.record.profile)
        return {name: given.get(f"{step.name}.{name}", x) for name, x in step.defaults().items()}

    def given_path(self, key: str) -> Path | None:
        """Return the path in the parameter `study.step.name`, from the project's root."""
        owner, _, name = key.rpartition(".")
        known = self.parameters(self.project.steps[owner]) if owner in self.project.steps else {}
        if name not in known:
            raise InputError(f"params/suite.yml names the parameter {key}, which no step has.")
        return self.project.root / Path(known[name]).expanduser() if known[name] else None

    def verified(self, step: str, name: str) -> Path:
        """Return the path of a file or a folder that a step wrote, after its checksums were
        compared.
        """
        manifest = self.manifest(step)
        again = self.command(f"run {step}")
        written = manifest.files.items() if manifest else ()
        if not (files := {x: digest for x, digest in written if Path(x).is_relative_to(name)}):
            raise InputError(f"{step} has not run in '{self.name}'. Use {again} first.")
        if damaged := damaged_files(self.folder / step, files):
            raise InputError(f"{self.folder / step / damaged[0]} is damaged. Use {again}.")
        return self.folder / step / name

    def command(self, verb: str) -> str:
        """Return the command line that does `verb` for this run, to quote in a message."""
        option = "" if self.name == profiles.DEFAULT else f" --run {self.name}"
        return f"`ledgerbook {verb}{option}`"

    def remedy(self) -> str:
        """Return what to do for a result that is damaged."""
        if self.snapshot:
            return _RESTORE_SNAPSHOT
        return f"Make it again with {self.command('run')}."

    def default_of(self, key: str) -> Any:
        """Return the notebook's default of the parameter `study.step.name`."""
        owner, _, name = key.rpartition(".")
        return self.project.steps[owner].parameters[name].default

    def remember(self) -> None:
        """Store the settings. A new override is stored with the default that it replaces."""
        known = self.record.defaults
        keys = [key for key in self.record.overrides if key in self.overrides]
        defaults = {key: known[key] if key in known else self.default_of(key) for key in keys}
        write_record(self.folder / SETTINGS, self.record.model_copy(update={"defaults": defaults}))

    def _how_to_restore(self, step: str) -> str:
        again = self.command(f"run {step} --force")
        return f"Restore it from a copy, or use {again}, which reuses the step's stored fits."

    def manifest(self, step: str) -> Manifest | None:
        """Return the step's manifest, or None if it has not run.

        One that is lost or unreadable is an error.
        """
        path = self.folder / step / MANIFEST
        manifest = read_manifest(path) or read_record(path, Manifest, self._how_to_restore(step))
        # Asked in this order, a commit that happens meanwhile cannot look like a loss.
        if manifest is None and path.parent.is_dir() and not path.exists():
            raise InputError(f"{path} is missing. {self._how_to_restore(step)}")
        return manifest

    def is_merged(self, step: str) -> bool:
        """Return whether the step's result came in an archive."""
        if (self.folder / step / MERGED).exists():
            return True
        manifest = self.manifest(step)
        return manifest is not None and migrate.was_merged(manifest, self.record)

    def journal_file(self, step: str) -> Path:
        return self.folder / "_journals" / f"{step}.json"

    def journal(self, step: str) -> Journal | None:
        return read_record(self.journal_file(step), Journal, self._how_to_restore(step))

    def set_aside_damaged(self, step: str) -> list[Path]:
        """Move the step's result or journal out of the way if it is unreadable, and say where."""
        moved = []
        places = {self.folder / step: self.manifest, self.journal_file(step): self.journal}
        for path, read in places.items():
            try:
                read(step)
            except InputError:
                with suppress(OSError, UnicodeError, json.JSONDecodeError):
                    read_json(path / MANIFEST if path.is_dir() else path)  # Refuses a newer format.
                target = self.folder / "_damaged" / f"{uuid.uuid4().hex[:8]}-{path.name}"
                target.parent.mkdir(exist_ok=True)
                moved.append(path.rename(target))
        return moved

    def only_in_snapshot(self) -> list[str]:
        """Return the steps that have no result in the run, and one in its snapshot."""
        shared = snapshot_folder(self.project, self.name)
        held = (step for step in self.project.steps if (shared / step / MANIFEST).exists())
        return [step for step in held if not (self.folder / step).exists()]

    def require_results(self) -> None:
        if self.snapshot or any(self.manifest(step) for step in self.project.steps):
            return
        if any(
            x.adopted and self.failed_copy(x.name).exists() for x in self.project.steps.values()
        ):
            return  # Its chapter shows the error.
        others = runs_with_results(self.project.root)
        if (snapshot_folder(self.project, self.name) / SNAPSHOT).exists():
            raise InputError(
                f"Only a snapshot of '{self.name}' is here, and this needs the run itself. Merge "
                f"its archive, or make it with {self.command('run')}."
            )
        message = f"Run '{self.name}' has no results yet. Make them with {self.command('run')}."
        if others - {self.name}:
            message += (
                f" Or name another with --run or LEDGERBOOK_RUN. {suggest(self.name, others)}"
            )
        raise InputError(message)

    @contextmanager
    def staging_folder(self) -> Iterator[Path]:
        """Give an empty folder for a step to write in. The caller holds the run's lock."""
        parent = self.folder / DRAFTS
        shutil.rmtree(parent, ignore_errors=True)
        # A new name each time, since the kernel of a killed command lives on for a moment.
        folder = parent / uuid.uuid4().hex
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(parent, ignore_errors=True)

    def failed_copy(self, step: str) -> Path:
        return self.folder / "_failed" / f"{step}.ipynb"

    def failed_reads(self, step: str) -> Path:
        """Return the file that says what the step had read and looked for when it failed."""
        return self.failed_copy(step).with_suffix(".json")

    def drop_failed_copy(self, step: str) -> None:
        self.failed_reads(step).unlink(missing_ok=True)
        with Keeper(self.project.root) as keeper:
            keeper.keep_unless_written(self.failed_copy(step))
        self.failed_copy(step).unlink(missing_ok=True)

    @contextmanager
    def commit_lock(self) -> Iterator[None]:
        """Hold off commits for a moment, and undo one that was cut short."""
        if self.snapshot or not os.access(self.folder, os.W_OK):  # Nothing is committed there.
            yield
            return
        with FileLock(self.folder / "_commit.lock"):
            for old in self.folder.glob("_replaced/*"):
                if not (self.folder / old.name).exists():
                    old.rename(self.folder / old.name)
            shutil.rmtree(self.folder / "_replaced", ignore_errors=True)
            yield

    def _keep_edits(self, result: Path) -> None:
        manifest = read_manifest(result / MANIFEST)
        with Keeper(self.project.root) as keeper:
            records = (MANIFEST, MERGED) if manifest else ()
            keeper.keep_changed(result, manifest.files if manifest else {}, *records)

    def commit(self, step: str, staged: Path) -> None:
        """Make the staged folder the step's result."""
        target = self.folder / step
        replaced = self.folder / "_replaced"
        with self.commit_lock():
            if (spec := self.project.steps.get(step)) and spec.adopted:
                remember_numbers(self.folder, step, spec.notebook)
            remember_quoted_scores(self.project, self.folder, step)
            if target.exists():
                self._keep_edits(target)
                replaced.mkdir()
                target.rename(replaced / step)
            staged.rename(target)
            shutil.rmtree(replaced, ignore_errors=True)
        self.project.handoffs_seen.clear()
        self.drop_failed_copy(step)

    def _lock(self, activity: str) -> FileLock:
        folder = self.output_folder if self.snapshot else self.folder
        folder.mkdir(parents=True, exist_ok=True)
        return FileLock(folder / f"_{activity}.lock")

    def is_busy(self, activity: str) -> bool:
        """Return whether some process is in `exclusive` for that activity."""
        try:
            with self._lock(activity).acquire(timeout=0):
                return False
        except Timeout:
            return True

    @contextmanager
    def exclusive(self, activity: str, waits: bool = True) -> Iterator[None]:
        """Wait until no other process is doing this to the run. A dead one holds no lock."""
        lock = self._lock(activity)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            if not waits:
                raise InputError(f"Another process is {activity} '{self.name}'.") from None
            print(f"Waiting for another process that is {activity} '{self.name}'.", flush=True)
            lock.acquire()
        self.project.handoffs_seen.clear()
        try:
            yield
        finally:
            lock.release()


def run_name(profile: Path | None, name: str | None) -> str:
    if name is None:
        name = profile.stem if profile else os.environ.get("LEDGERBOOK_RUN") or profiles.DEFAULT
    if not re.fullmatch(r"[^\W_][\w.-]{0,99}", name):
        raise InputError(
            f"'{name}' cannot name a run. Give --run a name of letters, digits, '.', '_' and '-' "
            "that starts with a letter or a digit."
        )
    return name


def _todays_record(
    project: Project, name: str, path: Path | None, stored: Record | None, reset: bool = False
) -> Record:
    # With the profile at `path`, or else the one that the run remembers.
    if path is None and stored:
        path = project.root / stored.profile
    elif path is None:
        known = name in profiles.profile_names(project)
        path = profiles.find_profile(project, name if known else profiles.DEFAULT)
    content = stored.profile_copy if stored and not path.is_file() else read_settings(path, Profile)
    shown = path.relative_to(project.root) if path.is_relative_to(project.root) else path
    return Record(
        profile=shown.as_posix(),
        profile_copy=content,
        overrides=stored.overrides if stored and not reset else {},
        defaults=stored.defaults if stored and not reset else {},
        merged=stored.merged if stored else {},
    )


def open_run(
    project: Project,
    profile: str | None = None,
    name: str | None = None,
    assignments: Sequence[str] = (),
    reset: bool = False,
) -> Run:
    """Open the run with today's settings laid over those it remembers. Nothing is written."""
    path = profiles.find_profile(project, profile) if profile else None
    name = run_name(path, name)
    file = project.root / "runs" / name / SETTINGS
    fix = (
        f"Restore it, or give the run's settings again with `ledgerbook run --run {name} --reset "
        "-p PROFILE --set ...`. Its results are kept, and each manifest.json lists its parameters."
    )
    stored = read_record(file, Record, None if reset else fix)
    has_begun = any(file.parent.glob(f"[!_]*/{MANIFEST}")) or any(file.parent.glob("_journals/*"))
    if stored is None and has_begun and not reset and not file.exists():
        raise InputError(f"{file} is missing, so the run's settings are not known. {fix}")
    record = _todays_record(project, name, path, stored, reset)
    return Run(project, name, record).with_assignments(assignments)


def open_results(project: Project, profile: str | None = None, name: str | None = None) -> Run:
    """Open a run that is only to be read: from runs/ if it has a result there, or from its
    snapshot.
    """
    path = profiles.find_profile(project, profile) if profile else None
    name = run_name(path, name)
    if not any((project.root / "runs" / name).glob("[!_]*/")):
        file = snapshot_folder(project, name) / SNAPSHOT
        if snapshot := read_record(file, Snapshot, _RESTORE_SNAPSHOT):
            return Run(project, name, _todays_record(project, name, path, snapshot), snapshot)
    return open_run(project, profile, name)
