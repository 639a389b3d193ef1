"""Finds out what is private in a run, and takes that out of its records."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from ledgerbook.files import read_json
from ledgerbook.gate import credentials
from ledgerbook.gate.folders import map_texts
from ledgerbook.gate.hiding import Secrets, finder_for
from ledgerbook.gate.outputs import changed_outputs, hidden_source
from ledgerbook.gate.products import Gate, Product
from ledgerbook.gate.rows import PrivateRows
from ledgerbook.project.notebooks import Notebook
from ledgerbook.project.observing import ABSENT
from ledgerbook.project.records import MANIFEST, Manifest, Values
from ledgerbook.project.runs import Run, read_manifest
from ledgerbook.project.suite import OWN_DATA
from ledgerbook.store.aliases import Acceptance

_IN_HOME = """
    .env .netrc .pgpass .git-credentials .kaggle/kaggle.json .kaggle/access_token .aws/credentials
    .config/kaggle/kaggle.json .cache/huggingface/token
"""
# A step that reads more of them reads data, and its settings lie nearest to the root.
_MOST_FILES = 200
_SUFFIXES = (".py", ".yml", ".yaml", ".json", ".toml", ".ini", ".cfg", ".conf", ".sh", ".txt")


def _credentials_files(run: Run) -> Iterator[Path]:
    """Return the credentials files where tools look for them: beside a notebook or above it, and in
    the home folder.
    """
    root = run.project.root
    places = {up for step in run.project.steps.values() for up in step.path.parents}
    for folder in sorted(x for x in places if x.is_relative_to(root) and x.is_dir()):
        yield from filter(credentials.is_credentials_file, sorted(folder.iterdir()))
    yield from (Path.home() / name for name in _IN_HOME.split())


def _settings_among(root: Path, names: Iterable[str]) -> Iterator[Path]:
    likely = (x for x in names if x.endswith(_SUFFIXES) or "." not in x.rpartition("/")[2][1:])
    paths = (root / name for name in sorted(likely, key=lambda name: name.count("/")))
    return islice(filter(finder_for, islice(paths, 10 * _MOST_FILES)), _MOST_FILES)


def _manifests(run: Run) -> dict[str, Manifest]:
    found = {name: read_manifest(run.folder / name / MANIFEST) for name in run.project.steps}
    return {name: manifest for name, manifest in found.items() if manifest}


def secrets_of(run: Run, read: Iterable[str] = ()) -> Secrets:
    """Return those of the run's settings, code and machine, and of the files that were `read`."""
    root = run.project.root
    secrets = Secrets()
    for step in run.project.steps.values():
        secrets.learn_parameters(run.parameters(step))
    secrets.learn_variables(os.environ)
    for path in dict.fromkeys([*_credentials_files(run), *_settings_among(root, read)]):
        secrets.learn_file(path)
    for step in {step.file: step for step in run.project.steps.values()}.values():
        for cell in step.notebook.cells:
            secrets.learn(cell.source, credentials.in_code)
    return secrets


@functools.lru_cache(maxsize=2)
def _rows_in(folder: Path, _digests: tuple[str, ...]) -> PrivateRows:
    def saved(name: str) -> Any:
        return read_json(folder / f"{name}.json")["content"]

    parts = [saved("train"), saved("test")]
    places = place_names(saved("places")) if (folder / "places.json").exists() else {}
    rows = [
        (text, places.get(row, row))
        for part in parts
        for row, text in zip(part["row_ids"], part["texts"], strict=True)
    ]
    rows += [(text, "a text out of scope") for text in saved("out_of_scope")["texts"]]
    return PrivateRows(rows, parts[0]["label_names"])


def place_names(places: dict[str, list[Any]]) -> dict[str, str]:
    """Return where the user finds each row, by its id, from what `places_of` gave."""
    files = places.get("file") or [""] * len(places["row"])
    rows = zip(places["row_id"], files, places["row"], strict=True)
    return {name: f"{file} row {number}".strip() for name, file, number in rows}


def _private_rows(run: Run, manifest: Manifest | None) -> PrivateRows:
    if manifest is None or run.snapshot:
        return PrivateRows()
    if run.parameters(run.project.steps[OWN_DATA]).get("show_texts"):
        return PrivateRows()
    try:
        return _rows_in(run.folder / OWN_DATA, tuple(manifest.files.values()))
    except (OSError, ValueError, KeyError):  # The step is damaged, which its readers will say.
        return PrivateRows()


def gate_of(run: Run, product: Product = Product.HTML) -> Gate:
    """Return the gate through which the run's results pass on their way into the product."""
    manifests = _manifests(run)
    secrets = secrets_of(run, {name for each in manifests.values() for name in each.trace.reads})
    then = [manifest.recipe.parameters for manifest in manifests.values()]
    for parameters in then:
        secrets.learn_parameters(parameters)
    now = [run.parameters(step) for step in run.project.steps.values()]
    rows = PrivateRows() if product.carries_data else _private_rows(run, manifests.get(OWN_DATA))
    return Gate(run.project.root, secrets, rows, {"now": now, "then": then})


def changed_values(values: Values, change: Callable[[str], str]) -> Values:
    """Return the ledger's entries with the change made to each of their texts."""
    changed = values.model_copy(deep=True)
    for entry in changed.entries.values():
        entry.description = change(entry.description)
        if isinstance(entry.value, str):
            entry.value, entry.text = change(entry.value), change(entry.text)
        if other := entry.companion:
            other.text, other.description = change(other.text), change(other.description)
    return changed


def passed_values_file(path: Path, gate: Gate) -> bytes:
    # A later step may know the file by its digest, so it keeps its bytes if nothing is private.
    values = Values.model_validate_json(content := path.read_bytes())
    passed = changed_values(values, gate.clean)
    return content if passed == values else passed.model_dump_json(indent=1).encode()


def passed_notebook(notebook: Notebook, gate: Gate) -> Notebook:
    cells = [
        replace(
            cell,
            source=hidden_source(cell.source, cell.tags, gate.secrets),
            outputs=changed_outputs(cell.outputs, gate.clean),
        )
        for cell in notebook.cells
    ]
    return Notebook("", cells)


def without_texts(reads: Mapping[str, str], hide: Callable[[str], str]) -> dict[str, str]:
    """Leave out the private texts of which some code asked whether they name a file."""
    return {name: x for name, x in reads.items() if x != ABSENT or hide(name) == name}


def passed_manifest(manifest: Manifest, gate: Gate) -> Manifest:
    """Return a copy without secrets. Its paths are whole, so that they can be cut from texts."""
    hide = gate.secrets.hide_in_code
    parameters = gate.secrets.hide_parameters(manifest.recipe.parameters)
    accepted = [
        Acceptance(changes=list(map(hide, each.changes)), why=hide(each.why))
        for each in manifest.trace.accepted
    ]
    tolerated = map_texts(manifest.trace.tolerated, hide)
    recipe = manifest.recipe.model_copy(update={"parameters": parameters})
    reads = without_texts(manifest.trace.reads, gate.hide)
    changed = {"accepted": accepted, "tolerated": tolerated, "reads": reads}
    trace = manifest.trace.model_copy(update=changed)
    return manifest.model_copy(update={"recipe": recipe, "trace": trace})
