"""One step as its author has it on screen: its unsaved edits, and what its kernel has computed."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from ledgerbook.errors import InputError, first_few
from ledgerbook.files import changed_keys
from ledgerbook.gate.hiding import as_shown
from ledgerbook.lab.cell_runs import CellRun
from ledgerbook.lab.outdated import outdated_cells
from ledgerbook.lab.request import OpenNotebook
from ledgerbook.project.fingerprints import code_digest
from ledgerbook.project.ledger import Entry
from ledgerbook.project.notebooks import Cell, Notebook
from ledgerbook.project.open_notebook import arm_with
from ledgerbook.project.parameters import declared_parameters, is_same
from ledgerbook.project.records import MANIFEST
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.project.variables import Held, Variables
from ledgerbook.runner.results import Results
from ledgerbook.supervisor.events import stamp_of


class Mark(NamedTuple):
    """Why a value on screen is not simply the report's."""

    look: Literal["stale", "unreported"]
    why: str


def stale(reason: str) -> Mark:
    return Mark("stale", f"Stale: {reason}.")


UNREPORTED = Mark("unreported", "From the notebook's kernel, and not yet in the report.")


def _defaults_in(cell: Cell, source: str) -> dict[str, Any]:
    """Return the defaults of a parameters cell that holds that source, or none if it is wrong."""
    with contextlib.suppress(InputError):
        declared = declared_parameters(Notebook("", [replace(cell, source=source)]), "")
        return {name: parameter.default for name, parameter in declared.items()}
    return {}


def _runs_by_cell(notebook: Notebook, opened: OpenNotebook) -> dict[str, CellRun]:
    """Return the runs by our ids. A cell that was pasted, or opened anew, is known by its code."""
    ids = opened.ids(notebook)
    runs = {ids[theirs]: run for theirs, run in opened.runs.cells.items() if theirs in ids}
    unmatched = [x for x in opened.runs.cells.items() if x[0] not in ids]
    for theirs, run in sorted(unmatched, key=lambda item: -item[1].ended_at):
        alike = [x.id for x in notebook.cells if x.kind == "code" and x.source == run.source]
        runs.setdefault(next((x for x in alike if x not in runs), f"gone {theirs}"), run)
    return runs


class Draft:
    """`arms` are the steps of the open notebook.

    Attributes:
        step: The step, with the cells that are on screen.
        runs: By cell id, the runs by hand that were made as this step.
    """

    def __init__(
        self, results: Results, saved: StepSpec, opened: OpenNotebook, arms: list[StepSpec]
    ) -> None:
        self._results = results
        self._saved = saved
        self._result = results.steps.get(saved.name)
        notebook = opened.notebook(cell.id for cell in saved.notebook.cells)
        self.step = replace(saved, unsaved=notebook)
        self._code = [cell for cell in notebook.cells if cell.is_executed and cell.has_statements]
        self.parameters_cell = next((x for x in self._code if "parameters" in x.tags), None)
        if self.parameters_cell and saved.adopted and not saved.parameters:
            self.parameters_cell = None
        self.runs = _runs_by_cell(notebook, opened)
        self.kernels_arm = arm_with(arms, self._parameters_by_hand or self.defaults)
        if self.kernels_arm is not saved:
            self.runs = {}

    @property
    def _run(self) -> Run:
        return self._results.run

    @cached_property
    def defaults(self) -> dict[str, Any]:
        cell = self.parameters_cell
        return _defaults_in(cell, cell.source) if cell else {}

    @property
    def _parameters_by_hand(self) -> dict[str, Any]:
        cell = self.parameters_cell
        run = self.runs.get(cell.id) if cell else None
        return _defaults_in(cell, run.source) | run.arm if cell and run else {}

    @cached_property
    def _wanted_parameters(self) -> dict[str, Any]:
        """Return those with which `run` would execute the step, if it were saved."""
        overrides, step = self._run.overrides, self._saved
        given = {k: overrides.get(f"{step.name}.{k}", x) for k, x in self.defaults.items()}
        return given | step.arm_values()

    def _unsaved_edits(self) -> Iterator[str]:
        before, now = self._saved.code(), self.step.code()
        ids = {*changed_keys(before, now)}
        if not self._saved.executed:
            ids.update(changed_keys(self._saved.displays(), self.step.displays()))
        if numbers := [x.number for x in self.step.notebook.cells if x.id in ids]:
            yield f"cell {first_few(numbers)} was edited, and is not saved"
        elif list(before) != list(now):
            yield "a cell was moved or deleted, and that is not saved"
        saved = self._run.parameters(self._saved)
        wanted = self._wanted_parameters
        if edited := [x for x in saved | wanted if not is_same(saved.get(x), wanted.get(x))]:
            yield f"{first_few(edited)} was edited, and is not saved"

    @cached_property
    def unsaved_edits(self) -> list[str]:
        return [] if self._saved.executed else list(self._unsaved_edits())

    @cached_property
    def is_fresh(self) -> bool:
        return bool(self._result and "stale" not in self._result.status and not self.unsaved_edits)

    @cached_property
    def _reported(self) -> set[str]:
        """Return the ids of the cells whose code is that of the step's result."""
        if self._result is None:
            return set()
        digests = self._result.manifest.recipe.code
        alike = {x.id for x in self._code if digests.get(x.id) == code_digest(x.source)}
        given, wanted = self._result.manifest.recipe.parameters, self._wanted_parameters
        hidden = self._results.gate.secrets.hide_parameters(wanted)
        if self.parameters_cell and (self.is_fresh or hidden == given):
            alike.add(self.parameters_cell.id)
        return alike

    @cached_property
    def _shown_runs(self) -> dict[str, Mark]:
        """Return a mark for each cell whose run by hand takes the place of the step's result."""
        outdated = outdated_cells(self._code, self.runs, self._reported)
        stamp = stamp_of(str(self._run.folder / self.step.name / MANIFEST))
        made_at = stamp[1] if stamp else 0
        marks = {}
        is_as_reported = True
        for cell in self._code:
            is_as_reported &= cell.id in self._reported
            if run := self.runs.get(cell.id):
                is_newer = run.ended_at > made_at
                if cell.id not in outdated and (is_newer or not is_as_reported):
                    marks[cell.id] = UNREPORTED
                elif cell.id in outdated and is_newer and not self.is_fresh:
                    marks[cell.id] = stale(outdated[cell.id])
        return marks

    def mark_of(self, cell: str | None) -> Mark | None:
        """Return the mark of what the cell has left, if that is shown from the kernel."""
        return self._shown_runs.get(cell or "")

    def _kept_keys(self) -> dict[tuple[str, str], str]:
        """Return the key of each of scikit-learn's scores, by its cell and its key so far.

        They are numbered through the notebook, so a cell that gains one moves those under it.
        """
        own = [x for x in self._results.ledger.items() if x[1].step == self.step.name]
        counts: Counter[str] = Counter()
        keys = {}
        for cell in self._code:
            stored = [key for key, x in own if x.cell == cell.id and not x.variable]
            for key in self.runs[cell.id].kept if cell.id in self._shown_runs else stored:
                counts[stem := key.rpartition("_")[0]] += 1
                keys[cell.id, key] = f"{stem}_{counts[stem]}"
        return keys

    def entries(self) -> dict[str, Entry]:
        """Return the entries from the kernel. Each has the `cell` that made it."""
        keys = self._kept_keys()
        found = {}
        for cell in self._shown_runs:
            run = self.runs[cell]
            kept = {keys[cell, key]: entry for key, entry in run.kept.items()}
            for key, entry in (run.entries | kept).items():
                if entry.step == self.step.name:
                    found[key] = entry.model_copy(update={"cell": cell})
        return found

    def is_recorded(self, key: str) -> bool:
        """Return whether a cell recorded the key, as against calling a metric of scikit-learn's."""
        return any(key in run.entries for run in self.runs.values())

    def variables(self) -> Variables:
        stored = self._result.variables.changes if self._result else {}
        keys = self._kept_keys()
        changes: dict[str, dict[str, Held]] = {}
        for cell in self._code:
            held = {name: its[cell.id] for name, its in stored.items() if cell.id in its}
            if cell.id in self._shown_runs:
                held = {
                    name: Held(value=x.value, score=keys.get((cell.id, x.score or ""), x.score))
                    for name, x in self.runs[cell.id].variables.items()
                }
            for name, each in held.items():
                changes.setdefault(name, {})[cell.id] = each
        for name in stored.keys() - changes.keys():  # The cell that set it is gone.
            changes[name] = stored[name]
        return Variables(changes=changes)

    def parameters(self) -> tuple[dict[str, Any], dict[str, Mark]]:
        """Return the values to show, and the marks of those that have one."""
        hide = self._results.gate.secrets.hide_parameters
        wanted = hide(self._wanted_parameters)
        reported = self._result.manifest.recipe.parameters if self._result else wanted
        shown = dict(wanted) | reported
        marks = {}
        if self.parameters_cell and self.mark_of(self.parameters_cell.id):
            by_hand = hide(self._parameters_by_hand)
            wanted = hide(self.defaults | self.runs[self.parameters_cell.id].arm)
            shown |= by_hand
            new = (k for k, x in by_hand.items() if not self._result or reported.get(k) != x)
            marks = dict.fromkeys(new, UNREPORTED)
        return shown, marks | stale_parameters(shown, wanted)


def stale_parameters(shown: dict[str, Any], wanted: dict[str, Any]) -> dict[str, Mark]:
    return {
        name: stale(
            f"it is now {as_shown(name, wanted[name])!r}" if name in wanted else "it is gone"
        )
        for name, value in shown.items()
        if name not in wanted or wanted[name] != value
    }
