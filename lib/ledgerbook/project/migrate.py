"""Converts what earlier releases stored, as it is read. No other module knows their formats.

Format 1 was written by two releases. The first recorded a digest for each imported module, and no
reads. The second recorded the project's files that Python itself opened. Both had the three studies
in the library, and format_1.json leads from their code to today's:

    first_release: The digest of each of the library's modules in the first release.
    moved: For each module that left the library, the digests with which it trains as it did there.
    arm_modules: The digests that the modules of the reference protocol had.
    rewritten: For each module of an EEG arm, its digest then and its digest since the move.
"""

import contextlib
import functools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ledgerbook.errors import InputError, first_few
from ledgerbook.files import (
    FORMAT,
    Versioned,
    json_digest,
    read_json,
    read_record,
    write_atomically,
)
from ledgerbook.project.fingerprints import code_digest
from ledgerbook.project.helpers import NOTEBOOKS, module_folders
from ledgerbook.project.ledger import Entry, Value, visibly
from ledgerbook.project.library import part_of
from ledgerbook.project.notebooks import read_notebook
from ledgerbook.project.observing import absolute, source_on_disk, unobserved
from ledgerbook.project.suite import Project, StepSpec
from ledgerbook.store import curves
from ledgerbook.store.aliases import has_alias
from ledgerbook.store.entries import CHECKPOINT, Dependencies, Store, read_entry
from ledgerbook.store.resuming import notes_of

STUDIES = ("topics", "intents", "hms")
# `upgrade` lists here the digests of the code that it rewrote.
UPGRADED = "params/upgraded.json"
MOVED_NAME = re.compile(rf"\bledgerbook\.({'|'.join(STUDIES)}|constraints)\b")
MOVED_IMPORT = re.compile(rf"from ledgerbook import .*\b({'|'.join(STUDIES)}|constraints)\b")
# Each name that is gone, with what takes its place.
REMOVED = {
    "Arm": "hms.design.design_of",
    "read_cohort": "hms.cohort.load_cohort",
    "common_folds": "hms.comparing.shared_folds",
    "plot_reliability": "ledgerbook.evaluation.figures.plot_bins",
}
_IMPORT = re.compile(r"from (?:ledgerbook\.)?(?:hms|evaluation)\.\w+ import (\([^)]*|.*)")

# These are of records.py, which imports this module.
_Manifest = Any
_Record = Any


@functools.cache
def _table() -> dict[str, Any]:
    with unobserved():
        return dict(json.loads(Path(__file__).with_name("format_1.json").read_bytes()))


# The project's code


class Rewrites(Versioned):
    """Leads from the digest of a cell, a function or a module to its digest after `upgrade`."""

    digests: dict[str, str]

    def after(self, digest: str) -> str:
        return self.digests.get(digest, digest)

    def before(self, digest: str) -> str:
        return next((old for old, new in self.digests.items() if new == digest), digest)


def rewrites_of(root: Path) -> Rewrites:
    """Return what `upgrade` rewrote in the project, and what the move did in our own modules."""
    with unobserved():
        own = read_record(root / UPGRADED, Rewrites)
    return Rewrites(digests=_table()["rewritten"] | (own.digests if own else {}))


def is_moved(module: str) -> bool:
    """Return whether the module, such as "topics.corpus", was once the library's."""
    return module in _table()["moved"]


def moved_file(module: str) -> str:
    """Return the path of such a module from the project's root."""
    study, _, name = module.partition(".")
    return f"{NOTEBOOKS}/{study}/{name or '__init__'}.py"


def are_as_moved(root: Path, digests: Mapping[Path, str]) -> bool:
    """Return whether those of the files that left the library still train as they did there."""
    moved = {absolute(root / moved_file(k)): known for k, known in _table()["moved"].items()}
    moved |= {path.resolve(): known for path, known in moved.items()}
    return all(digest in moved[path] for path, digest in digests.items() if path in moved)


def removed_names(source: str) -> list[str]:
    """Return the names that the code imports, and that no longer exist."""
    imported = {word for names in _IMPORT.findall(source) for word in re.findall(r"\w+", names)}
    return [name for name in REMOVED if name in imported]


def needs_removed_name(step: StepSpec) -> str | None:
    """Return why the step cannot run, if it imports a name that no longer exists."""
    for name in (name for source in step.sources() for name in removed_names(source)):
        return (
            f"{step.name} imports {name}, which no longer exists. In {step.file}, use "
            f"{REMOVED[name]}, as the notebooks of a new `ledgerbook init` do."
        )
    return None


def project_modules(root: Path) -> list[Path]:
    """Return the Python files that the project's notebooks can import."""
    found = (path for folder in module_folders(root) for path in folder.rglob("*.py"))
    return sorted(x for x in found if not any(y[0] == "." for y in x.relative_to(root).parts))


def _code_of(project: Project) -> Iterator[tuple[str, str]]:
    for study in project.suite.studies.values():
        yield "params/suite.yml", study.predictor or ""
    for step in project.steps.values():
        if not step.executed and step.path.is_file():
            yield from ((step.file, source) for source in step.sources())
    for path in project_modules(project.root):
        yield path.relative_to(project.root).as_posix(), source_on_disk(path)


def require_upgraded(project: Project) -> None:
    """Refuse a project whose code looks for the studies in the library."""
    uses = re.compile(rf"(?m)^\s*(?:from |import )?{MOVED_NAME.pattern}|^\s*{MOVED_IMPORT.pattern}")
    if files := list(dict.fromkeys(name for name, code in _code_of(project) if uses.search(code))):
        raise InputError(
            f"This project is from an earlier release. Modules that {first_few(files)} name have "
            "left the library. Use `ledgerbook upgrade`, which keeps your results and fits."
        )


# Records


def journal(fields: Any) -> Any:
    """Return a stored journal's fields as today's format has them."""
    if not isinstance(fields, dict) or not isinstance(fields.get("code"), dict):
        return fields
    # The first release had at most one series, with one key for each part.
    if not (isinstance(series := fields.get("series"), dict) and "keys" in series):
        return fields | {"series": []}
    keys = {part: [key] for part, key in dict(series["keys"]).items()}
    return fields | {"series": [series | {"keys": keys}]}


def _library_of_first_release(recorded: Mapping[str, str], trace: Mapping[str, Any]) -> Any:
    """Return the library's state as the second release would have recorded it."""
    first = _table()["first_release"]
    own = {name: x for name, x in recorded.items() if name.partition(".")[0] == "ledgerbook"}
    modules = set(own)
    # Every EEG step listed the generator, and no step a module that only its jobs imported.
    if "recordings" not in trace.get("stored", {}):
        modules -= {"ledgerbook.hms.generator", "ledgerbook.hms.signals"}
    if "ledgerbook.intents.encoder_jobs" in modules:
        modules |= {f"ledgerbook.intents.{x}" for x in ("tuning", "finetuning", "network")}
    edits = {name: x for name, x in own.items() if x[:16] != first.get(name)}
    return {"modules": sorted(modules), "edits": edits}


def _split_library(library: Mapping[str, Any]) -> dict[str, Any]:
    """Part the library's own modules from the studies', which are marked if they were as today."""
    modules, edited = library.get("modules", []), set(library.get("edits", ()))
    if library.get("versions", {}).get("EEG generator") != 2:
        edited.add("ledgerbook.hms.generator")
    computing = list(filter(part_of, modules))
    names = {name.removeprefix("ledgerbook."): name not in edited for name in modules}
    return {
        "library": {
            "modules": computing,
            "sources": {name: ("edited", "edited") for name in computing if name in edited},
        },
        "moved_modules": {name: is_plain for name, is_plain in names.items() if is_moved(name)},
    }


def manifest(fields: Any) -> Any:
    """Return a stored manifest's fields as today's format has them, as far as they alone tell."""
    if not isinstance(fields, dict) or fields.get("format", FORMAT) != 1:
        return fields
    trace, recipe = fields.get("trace"), fields.get("recipe")
    if not (isinstance(trace, dict) and isinstance(recipe, dict)):
        return fields
    versions = dict(trace.get("environment", {}))
    added = {
        "reads": trace.get("files", {}),
        "is_fully_observed": False,
        "making_seconds": trace.get("stored_seconds", 0),
        "distributions": {k: x for k, x in versions.items() if k not in ("Platform", "ledgerbook")},
    }
    if (library := trace.get("library")) is None:
        recorded = recipe.get("library", {})
        library = _library_of_first_release(recorded, trace)
        added["own_modules"] = {k: x for k, x in recorded.items() if not k.startswith("ledgerbook")}
    return fields | {"format": FORMAT, "trace": trace | added | _split_library(library)}


def _find_moved_modules(trace: Any, root: Path) -> None:
    """Tie a result to the project's copies of the studies' modules, once it has those."""
    if not any((root / moved_file(name)).is_file() for name in trace.moved_modules):
        return
    while trace.moved_modules:
        name, is_plain = trace.moved_modules.popitem()
        known, path = _table()["moved"][name], root / moved_file(name)
        today = code_digest(source_on_disk(path)) if path.is_file() else None
        trace.reads[moved_file(name)] = (today if today in known else known[0]) if is_plain else "?"


def complete(stored: _Manifest, step: StepSpec, notebook: Path | None) -> None:
    """Fill in what only the project can tell of a manifest of format 1.

    `notebook` is the step's executed copy, if that is at hand and whole.
    """
    recipe, trace = stored.recipe, stored.trace
    if recipe.displays is None and notebook:
        recipe.displays = read_notebook(notebook).displays()
    while trace.own_modules:
        name, digest = trace.own_modules.popitem()
        stem = step.path.parent.joinpath(*name.split("."))
        path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
        trace.reads[absolute(path).relative_to(step.root).as_posix()] = digest
    _find_moved_modules(trace, step.root)
    if (step.root / UPGRADED).exists():
        after = rewrites_of(step.root).after
        for digests in (recipe.code, recipe.displays or {}, trace.reads):
            digests.update({name: after(digest) for name, digest in digests.items()})


def was_merged(stored: _Manifest, record: _Record) -> bool:
    """Return whether a step of format 1 was merged, which only the files it lacked here tell."""
    trace = stored.trace
    return not trace.is_fully_observed and bool(trace.reads.items() & record.merged.items())


def entry(stored: Entry) -> Entry:
    """Return a ledger entry with more digits where the first release stored its text as 0.000."""

    def mended(text: str, value: Value) -> str:
        # Between equal scores, that release left a difference that was only rounding.
        is_rounding = stored.minus and abs(float(value)) < 1e-12
        return text if is_rounding else visibly(text, value)

    today = stored.model_copy(update={"text": mended(stored.text, stored.value)})
    if bounds := stored.interval:
        ends = map(mended, bounds.text.split(" to "), [bounds.low, bounds.high])
        today.interval = bounds.model_copy(update={"text": " to ".join(ends)})
    return today


def saved(root: Path, name: str, content: Any) -> Any:
    """Return what a step gave to `step.save`. An EEG arm gets the design that it has today."""
    if not (name == "arm" and isinstance(content, dict) and "folds_sha256" in content):
        return content
    design = content.get("design")
    if design is None:  # The first release had the reference protocol built in.
        modality = content["settings"]["modality"]
        both = {"spectrogram": "branch_image", "eeg": "branch_convolutions"}
        branches = {kind: x for kind, x in both.items() if modality in (kind, "multimodal")}
        code = {x: _table()["arm_modules"][x] for x in (*branches.values(), "head")}
        design = {"branches": branches, "head": "head", "recipe": "recipe_reference", "code": code}
    after = rewrites_of(root).after
    return content | {"design": design | {"code": {k: after(x) for k, x in design["code"].items()}}}


# Stored work


def reads_of(root: Path, work: Dependencies) -> dict[str, str]:
    """Return what stored work read, with the digests that rewritten modules have today."""
    if not (modules := [name for name in work.reads if name.endswith(".py")]):
        return work.reads
    after = rewrites_of(root).after
    return work.reads | {name: after(work.reads[name]) for name in modules}


def is_unclaimed(store: Store, kind: str, key: str) -> bool:
    """Return whether the key has work of format 1 that no job has yet taken over.

    Such work was keyed by less than a job is today, and not all of its reads were seen.
    """
    stored = read_entry(store.folder(kind, key))
    return stored is not None and stored.format == 1 and not has_alias(store, kind, key)


def has_old_work(store: Store, kind: str) -> bool:
    """Return whether a job of that kind might find work under its key of format 1."""
    has_checkpoint = any(store.root.glob(f"_drafts/{kind}-*.resume"))
    return has_checkpoint or any(is_unclaimed(store, kind, key) for key in store.keys(kind))


def resume_folder(store: Store, kind: str, key: str) -> Path:
    """Return the job's folder for checkpoints, in which the first release used another name."""
    folder = store.resume_folder(kind, key)
    if (former := folder / "state.safetensors").exists():
        former.replace(folder / CHECKPOINT)
    return folder


def checkpoint_files(unpacked: Path) -> dict[str, Path]:
    """Return the files of an archive's checkpoint by name. The first release packed just one."""
    return {CHECKPOINT: unpacked} if unpacked.is_file() else {x.name: x for x in unpacked.iterdir()}


def take_over_checkpoint(store: Store, kind: str, former_key: str, key: str) -> None:
    """Move a checkpoint of format 1 to the key that its job has today."""
    former, today = (resume_folder(store, kind, each) for each in (former_key, key))
    reads = former / "reads.json"
    is_old = not reads.exists() or "untracked" in json.loads(reads.read_bytes())
    if (former / CHECKPOINT).exists() and is_old and not today.exists():
        former.rename(today)


def logged_rows(folder: Path) -> list[curves.Row]:
    """Return the rows of a stored job. Before `work.log`, two trainers kept their own history."""
    if rows := curves.read_lines(folder / curves.STORED):
        return rows
    for name in ("fold.json", "fit.json"):
        with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            record = read_json(folder / name)
            return [dict(row) for row in record.get("about", record)["history"]]
    return []


def take_history_from_checkpoint(resume: Path, title: str) -> None:
    """Give a job the rows that those two trainers kept in the notes of their checkpoints."""
    if (resume / curves.RUNNING).exists() or "notes" not in (
        about := notes_of(resume / CHECKPOINT)
    ):
        return
    with contextlib.suppress(ValueError, KeyError, TypeError):
        notes = json.loads(about["notes"])
        rows = notes if isinstance(notes, list) else notes["history"]
        if rows and all({"epoch", "training_loss"} <= set(row) for row in rows):
            lines = curves.as_lines({"job": title, "row": row} for row in rows)
            write_atomically(resume / curves.RUNNING, lines)


_EEG_TRAINER = "16e19c57e5c72930afac79d8d32b6b22be2a08ba8752c5c185a336f80084577f"
# The settings by which a fold of the reference protocol was keyed, with any default.
_REFERENCE_SETTINGS: dict[str, Any] = {
    "backbone": "tf_efficientnet_b0.ns_jft_in1k",
    "backbone_dropout": 0.0,
    "region_rows": 96,
    "image_columns": 256,
    "eeg_widths": [32, 64, 128, 128, 128],
    "learning_rate": 0.0,
    "sampler_power": 0.0,
    "final_learning_rate": 1e-6,
    "weight_decay": 0.01,
    "head_dropout": 0.5,
    "mask_share": 0.15,
    "swap_probability": 0.5,
    "mixup_probability": 0.5,
    "mixup_alpha": 0.2,
    **dict.fromkeys(("epochs", "batch_size", "one_window_per_recording", "seed", "head_units")),
}


def _reference_settings(modality: str, values: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {"modality": modality}
    for name, default in _REFERENCE_SETTINGS.items():
        value = values.get(name, default)
        found[name] = float(value) if isinstance(default, float) else value
    return found


def _former_arm(store: Store, key: str) -> Path:
    """Return the file that leads from an arm's key to its former one, for those that it starts."""
    return store.root / "_aliases" / f"arm-{key}.txt"


def _fold_fields(
    store: Store, root: Path, job: Mapping[str, Any], today: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Return what the fold's key was made of in the second release, and then in the first."""
    arm, before = job["arm"], rewrites_of(root).before
    if any(is_moved(name) and x not in _table()["moved"][name] for name, x in arm.code.items()):
        return []
    code = {name: before(digest) for name, digest in arm.code.items() if not is_moved(name)}
    data = {k: x for k, x in today.items() if re.fullmatch(r"data|folds|weights|\w+ prep\w+", k)}
    data["training code"] = _EEG_TRAINER
    starts = today["the arms that it starts from"]
    is_plain = job["is_scored"].all() and not (starts or today["eeg weights"])
    if is_plain and code.items() <= _table()["arm_modules"].items() and arm.settings["head_units"]:
        return [data | _reference_settings(arm.modality, x) for x in (arm.settings, arm.parameters)]
    files = {kind: _former_arm(store, key) for kind, key in starts.items()}
    fields = {k: x for k, x in today.items() if k in ("votes", "eeg weights", "modules")}
    fields |= {k: x for k, x in today.items() if k.startswith("the setting ")}
    fields |= {f"the code of {name}.py": digest for name, digest in code.items()}
    fields["trained branches"] = starts | {k: x.read_text() for k, x in files.items() if x.exists()}
    return [data | fields]


def _first_held(store: Store, keys: Iterable[str]) -> str | None:
    places = (store.folder, store.resume_folder)
    return next((key for key in keys if any(x("folds", key).exists() for x in places)), None)


def key_of_study(
    store: Store,
    root: Path,
    module: str,
    own_key: str,
    job: Mapping[str, Any],
    about: Mapping[str, Any],
) -> str | None:
    """Return the key in format 1 of a job that one of the studies' modules gives a key itself."""
    if module == "hms.generating":
        return f"{own_key}-{json_digest([{}, {'EEG generator': 2}, {}])[:16]}"
    if module != "hms.job":
        return own_key
    today = {name.rpartition(" of ")[0]: value for name, value in about.items()}
    if json_digest([today, job["fold"]]) != own_key:  # The project has keys of its own making.
        return None
    if candidates := _fold_fields(store, root, job, today):
        write_atomically(_former_arm(store, json_digest(today)), json_digest(candidates[0]))
    return _first_held(store, (json_digest([fields, job["fold"]]) for fields in candidates))
