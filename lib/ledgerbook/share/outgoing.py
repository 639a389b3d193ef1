"""A run's records as they travel: without secrets or hidden outputs, and with folders veiled."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from ledgerbook.errors import InputError
from ledgerbook.files import read_json, read_text
from ledgerbook.gate.folders import map_texts, unveiled, veiled, without_folders
from ledgerbook.gate.outputs import Output, changed_outputs, hidden_source
from ledgerbook.gate.products import Gate
from ledgerbook.gate.scanning import Content, bytes_of
from ledgerbook.project.journal import Journal
from ledgerbook.project.notebooks import Cell, read_notebook
from ledgerbook.project.records import MANIFEST, NOTEBOOK, VALUES, Manifest, Recipe, Record, Values
from ledgerbook.project.runs import Run
from ledgerbook.project.settings import parse_yaml
from ledgerbook.project.suite import StepSpec, quarto_settings
from ledgerbook.report.cells.options import Options, defaults_in, read_options
from ledgerbook.report.cells.printed import printed
from ledgerbook.report.cells.shown import withheld, without_unused_versions
from ledgerbook.report.prose.conditions import holds
from ledgerbook.report.prose.markup import front_matter
from ledgerbook.runner.gating import passed_manifest, passed_values_file
from ledgerbook.runner.results import Results
from ledgerbook.store.progress import ASIDE, RECORDED

Model = TypeVar("Model", bound=BaseModel)


def with_veiled_paths(record: Model) -> Model:
    return type(record).model_validate(map_texts(record.model_dump(mode="json"), veiled))


def veiled_file(path: Path) -> Content:
    """Return a record of what some work read, in the format that it has."""
    fields = read_json(path)
    passed = map_texts(fields, veiled)
    return path if passed == fields else json.dumps(passed, indent=1).encode()


def unveil_file(path: Path) -> None:
    fields = read_json(path)
    if (found := map_texts(fields, unveiled)) != fields:
        path.write_text(json.dumps(found, indent=1), encoding="utf-8")


def passed_record(record: Record, gate: Gate) -> Record:
    hide = gate.secrets.hide_parameters
    profile = record.profile_copy.model_copy(update={"set": hide(record.profile_copy.set)})
    hidden = {"overrides": hide(record.overrides), "defaults": hide(record.defaults)}
    return with_veiled_paths(record.model_copy(update=hidden | {"profile_copy": profile}))


def passed_recipe(recipe: Recipe, gate: Gate) -> Recipe:
    parameters = gate.secrets.hide_parameters(recipe.parameters)
    return with_veiled_paths(recipe.model_copy(update={"parameters": parameters}))


def passed_journal(journal: Journal, gate: Gate) -> Journal:
    hide = gate.secrets.hide_parameters
    series = [x.model_copy(update={"fields": hide(x.fields)}) for x in journal.series]
    kept = journal.model_copy(update={"local": {}, "recipe": None, "series": series})
    return with_veiled_paths(kept)


def _options(run: Run, step: StepSpec) -> dict[str, Options]:
    """Return those of each code cell today, by its id. What is wrong with them is not said here."""
    settings = parse_yaml(read_text(quarto_settings(run.project.root)), "_quarto.yml")
    defaults = defaults_in(settings if isinstance(settings, dict) else {}, lambda _: None)
    found = {}
    for cell in step.notebook.cells:
        if cell.kind != "code":
            defaults = defaults | defaults_in(front_matter(cell.source)[0], lambda _: None)
            continue
        try:
            found[cell.id] = defaults | read_options(cell, step.file, lambda _: None)
        except InputError:
            found[cell.id] = {"output": False}
    return found


def _is_hidden(options: Options, own: Results) -> bool:
    """Return whether the report hides the cell.

    `own` has the step's own values, and a condition on any other may hold after a merge.
    """
    if False in (options.get("include"), options.get("output")):
        return True
    condition = str(options.get("when", True))
    with contextlib.suppress(ValueError):
        return "ran(" not in condition and not holds(condition, own)
    return False


def _shown_outputs(cell: Cell, options: Options, own: Results) -> Iterator[Output]:
    is_hidden = _is_hidden(options, own)
    for output in changed_outputs(cell.outputs, own.gate.clean):
        metadata = output.get("metadata", {})
        if ASIDE in metadata:
            yield from [output] if RECORDED in metadata else []
        elif is_hidden:
            yield withheld("output")
        elif output["output_type"] != "stream":
            yield without_unused_versions(output)
        elif output["name"] == "stderr" and not options.get("warning"):
            yield withheld("warning")
        elif output["name"] == "stdout" and not options.get("stdout", True):
            yield withheld("stdout")
        else:
            is_prose = options.get("output") == "asis"
            yield output if is_prose else output | {"text": printed(output["text"])}


def passed_cells(run: Run, step: StepSpec, gate: Gate) -> dict[str, dict[str, Any]]:
    """Return the code cells of the step's result by id, with the outputs that a report may show."""
    folder = run.folder / step.name
    own = Results(run, {}, Values.model_validate(read_json(folder / VALUES)).entries, gate)
    options = _options(run, step)
    return {
        cell.id: {
            "cell_type": "code",
            "execution_count": None,
            "id": cell.id,
            "metadata": {"tags": cell.tags},
            "outputs": list(_shown_outputs(cell, options.get(cell.id, {"output": False}), own)),
            "source": gate.cut(hidden_source(cell.source, cell.tags, gate.secrets)),
        }
        for cell in read_notebook(folder / NOTEBOOK).cells
        if cell.is_executed or "injected-parameters" in cell.tags
    }


def _passed_manifest(manifest: Manifest, changed: Mapping[str, Content], gate: Gate) -> bytes:
    passed = passed_manifest(manifest, gate)
    digests = {name: hashlib.sha256(bytes_of(x)).hexdigest() for name, x in changed.items()}
    passed.files = manifest.files | digests
    for each in passed.trace.accepted:
        each.changes = list(map(without_folders, each.changes))
    return with_veiled_paths(passed).model_dump_json(indent=1).encode()


def step_files(run: Run, step: StepSpec, manifest: Manifest, gate: Gate) -> dict[str, Content]:
    """Return the files of the step's result by name. Its own files stay as they are."""
    folder = run.folder / step.name
    cells = list(passed_cells(run, step, gate).values())
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    ours = {
        NOTEBOOK: json.dumps(notebook, indent=1).encode(),
        VALUES: passed_values_file(folder / VALUES, gate),
    }
    files: dict[str, Content] = {name: folder / name for name in manifest.files}
    return files | ours | {MANIFEST: _passed_manifest(manifest, ours, gate)}
