"""The `snapshot` command."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.errors import InputError, first_few
from ledgerbook.files import (
    changed_keys,
    damaged_files,
    file_digest,
    folder_digests,
    is_as_written,
    read_record,
    write_atomically,
    write_record,
)
from ledgerbook.gate.folders import short, with_short_paths, without_folders
from ledgerbook.gate.products import Product
from ledgerbook.git import commit_of, git
from ledgerbook.keeping import Keeper
from ledgerbook.project.notebooks import read_notebook
from ledgerbook.project.records import (
    MANIFEST,
    NOTEBOOK,
    SNAPSHOT,
    VALUES,
    Snapshot,
    SnapshotManifest,
    Trace,
    Values,
)
from ledgerbook.project.runs import Run, snapshot_folder
from ledgerbook.project.variables import VARIABLES
from ledgerbook.report.document import Document
from ledgerbook.report.prose.ties import TIES, Ties
from ledgerbook.report.stitch import compose, verified
from ledgerbook.runner.gating import passed_values_file
from ledgerbook.runner.handoffs import handoffs_of
from ledgerbook.runner.results import Result, Results, read_results
from ledgerbook.share.snapshot.names import SharedNames
from ledgerbook.share.snapshot.outputs import notebook_text
from ledgerbook.share.snapshot.predictions import is_same_table, metrics_by_file, write_reduced
from ledgerbook.share.snapshot.requirements import REQUIREMENTS, requirements_text
from ledgerbook.staging import clear_leftovers, staging_folder

_REWRITTEN = (NOTEBOOK, VALUES, VARIABLES, TIES)
_FOR_GIT = {
    ".gitattributes": "# Checksums cover these files, so git must leave their line endings alone.\n"
    "* -text linguist-generated\n",
    ".gitignore": "# All of this belongs in git, whatever the project ignores.\n!*.json\n"
    "!*.ipynb\n!*.parquet\n!*.txt\n!*/\n",
}


def _manifest(
    result: Result, shared: SharedNames, sources: set[str], folder: Path
) -> SnapshotManifest:
    whole = result.manifest
    files = folder_digests(folder)
    parameters = with_short_paths(whole.recipe.parameters)
    return SnapshotManifest(
        recipe=whole.recipe.model_copy(update={"parameters": parameters}),
        trace=shared.trace(whole.trace, sources),
        files=files,
        seconds=whole.seconds,
        originals={name: whole.files[name] for name in files if name not in _REWRITTEN},
        stale=list(map(without_folders, result.plan.why_stale)),
    )


def _without_git(trace: Trace) -> Trace:
    return trace.model_copy(update={"in_git": []})


def _write_for_the_prose(name: str, document: Document, folder: Path) -> None:
    """Write the variables that the prose quotes, and what its typed numbers are tied to."""
    ledger = document.results.ledger.values()
    if quoted := {x.variable.lower() for x in ledger if x.variable and x.step == name}:
        write_record(folder / VARIABLES, document.results.steps[name].variables.only(quoted))
    if ties := document.ties.get(name):
        # They may rest on a variable or an output that the report does not show.
        hidden = [
            tie.model_copy(update={"was": tie.typed, "name": None, "now": tie.now and "another"})
            for tie in ties
        ]
        write_record(folder / TIES, Ties(all=hidden))


def _write_step(
    name: str, document: Document, shared: SharedNames, folder: Path, old: Path
) -> None:
    """Write a step's files.

    Where the result is the same as in the folder `old`, so are the bytes.
    """
    result = document.results.steps[name]
    source = document.results.run.folder / name
    gate = document.results.gate
    write_atomically(folder / NOTEBOOK, notebook_text(result, document.outputs.get(name, {}), gate))
    (folder / VALUES).write_bytes(passed_values_file(source / VALUES, gate))
    _write_for_the_prose(name, document, folder)
    values = Values.model_validate_json((folder / VALUES).read_bytes())
    metrics = metrics_by_file(values, read_notebook(folder / NOTEBOOK))
    metrics = {file: names for file, names in metrics.items() if file in result.manifest.files}
    write_reduced(source, metrics, folder)
    before = read_record(old / MANIFEST, SnapshotManifest)
    if before and not damaged_files(old, before.files):
        for file in metrics:
            if is_same_table(old / file, folder / file):
                shutil.copyfile(old / file, folder / file)
    sources = handoffs_of(document.results.run).sources[name] - {*result.plan.step.needs}
    manifest = _manifest(result, shared, sources, folder)
    if before and (before.files, before.recipe) == (manifest.files, manifest.recipe):
        manifest.seconds = before.seconds
        if _without_git(before.trace) == _without_git(manifest.trace):
            manifest.trace = before.trace  # Or else committing it would be a reason for a new one.
    write_record(folder / MANIFEST, manifest)


def _old_steps(target: Path) -> list[str]:
    return sorted(path.parent.name for path in target.glob(f"*/{MANIFEST}"))


def _losses(results: Results, target: Path) -> Iterator[str]:
    yield from (f"{name}, which has not run here" for name in results.run.only_in_snapshot())
    for name, now in results.steps.items():
        before = read_record(target / name / MANIFEST, SnapshotManifest)
        if before and "generated" in set(now.status) - set(before.status):
            yield f"{name} on real data"


def _require_no_older_result(results: Results, staged: Path, target: Path) -> None:
    """Refuse a stale result, unless it takes the place of itself or of one that was
    stale already.
    """
    replaced = []
    for name in (name for name, result in results.steps.items() if "stale" in result.status):
        before, now = (read_record(x / name / MANIFEST, SnapshotManifest) for x in (target, staged))
        if before and now and not before.stale and _outcome(before) != _outcome(now):
            replaced.append(name)
    if replaced:
        raise InputError(
            f"{first_few(replaced)} is stale here, and the snapshot in "
            f"{target.relative_to(results.run.project.root)} has another result of it, which may "
            f"be newer. It was left as it is. Use {results.run.command('run')} first, or delete "
            "that folder to give it up."
        )


def _outcome(manifest: SnapshotManifest) -> object:
    return manifest.recipe, manifest.files.get(VALUES), manifest.trace.reads


def _require_no_loss(results: Results, target: Path) -> None:
    shown = target.relative_to(results.run.project.root)
    if any(target.glob("[!.]*")) and not (target / SNAPSHOT).exists():
        raise InputError(f"{shown} holds files, and is no snapshot. Move them elsewhere.")
    if lost := list(_losses(results, target)):
        raise InputError(
            f"The snapshot in {shown} has {first_few(lost, 3, '; ')}. It was left as it is. Make "
            "or merge those results first, or delete that folder to give them up."
        )


def _index(results: Results, staged: Path, before: Snapshot | None) -> Snapshot:
    run, gate = results.run, results.gate
    index = Snapshot(
        profile=short(run.record.profile),
        profile_copy=run.profile.model_copy(update={"set": gate.shown(run.profile.set)}),
        overrides=gate.shown(run.record.overrides),
        defaults=gate.shown(run.record.defaults),
        steps={name: file_digest(staged / name / MANIFEST) for name in results.steps},
        files={name: file_digest(staged / name) for name in (*_FOR_GIT, REQUIREMENTS)},
    )
    # Or else committing a snapshot would be a reason for a new one.
    if before and before.model_copy(update={"commit": None, "uncommitted": False}) == index:
        return before
    root = run.project.root
    index.commit = commit_of(root, "HEAD")
    sources = [".", ":!results", ":!.packing-*"]
    index.uncommitted = bool(git(root, "status", "--porcelain", "--", *sources))
    return index


def _keep_edits(keeper: Keeper, index: Snapshot, target: Path, changed: list[str]) -> None:
    """Move away what someone has changed in, or added to, the parts that are to be replaced."""
    before = read_record(target / SNAPSHOT, Snapshot)
    if (file := target / SNAPSHOT).exists() and not (before and is_as_written(file, before)):
        keeper.keep(file)
    for name, digest in index.files.items():
        keeper.keep_unless(target / name, digest, before.files.get(name) if before else None)
    for name in changed:
        manifest = read_record(target / name / MANIFEST, SnapshotManifest)
        digests = {MANIFEST: before.steps.get(name, "")} if before else {}
        keeper.keep_changed(target / name, (manifest.files if manifest else {}) | digests)


def _install(index: Snapshot, staged: Path, target: Path, root: Path) -> list[str]:
    """Return the steps that changed. The index goes first, and shows up a write cut short."""
    names = {*_old_steps(target), *index.steps}
    changed = changed_keys(*({x: folder_digests(up / x) for x in names} for up in (target, staged)))
    with Keeper(root) as keeper:
        _keep_edits(keeper, index, target, changed)
    write_record(target / SNAPSHOT, index)
    for name in (*index.files, *changed):
        shutil.rmtree(target / name, ignore_errors=True)
        if (staged / name).exists():
            shutil.move(staged / name, target / name)
    return sorted(changed)


def _summarise(results: Results, target: Path, changed: list[str]) -> None:
    run = results.run
    shown = target.relative_to(run.project.root).as_posix()
    if stale := [name for name, result in results.steps.items() if result.plan.why_stale]:
        terminal.warn(f"`check` will refuse this snapshot, as it has stale {first_few(stale)}.")
    if git(run.project.root, "check-ignore", f"{shown}/{SNAPSHOT}"):
        terminal.warn(f"git ignores {shown}. Take it out of .gitignore to share it.")
    size = sum(path.stat().st_size for path in target.rglob("*") if path.is_file())
    news = f"Changed: {first_few(changed, 6)}." if changed else "No step has changed."
    terminal.say(f"Wrote {shown} ({size / 1e6:,.2f} MB). {news}")


def write_snapshot(run: Run) -> None:
    run.require_results()
    root = run.project.root
    target = snapshot_folder(run.project, run.name)
    clear_leftovers(root)
    with run.exclusive("running"), staging_folder(root, "packing") as staged:
        results = read_results(run)
        _require_no_loss(results, target)
        document = verified(compose(results))
        shared = SharedNames(root)
        for name in results.steps:
            _write_step(name, document, shared, staged / name, target / name)
        _require_no_older_result(results, staged, target)
        for name, text in (_FOR_GIT | {REQUIREMENTS: requirements_text(results)}).items():
            write_atomically(staged / name, text)
        index = _index(results, staged, read_record(target / SNAPSHOT, Snapshot))
        files = {name: staged / name for name in folder_digests(staged)}
        results.gate.let_out(Product.SNAPSHOT, files | {SNAPSHOT: index.model_dump_json().encode()})
        changed = _install(index, staged, target, root)
    _summarise(results, target, changed)
