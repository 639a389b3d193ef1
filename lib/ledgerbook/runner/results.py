"""One consistent reading of a run: its ledger, its executed notebooks and what is stale."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from ledgerbook.errors import LedgerbookError
from ledgerbook.files import read_record
from ledgerbook.gate.products import Gate
from ledgerbook.inputs.pretrained import UNTRAINED
from ledgerbook.inputs.requirements import is_generated
from ledgerbook.project import migrate
from ledgerbook.project.ledger import Entry, Status
from ledgerbook.project.notebooks import FAILURE, Notebook, read_notebook
from ledgerbook.project.records import NOTEBOOK, VALUES, Manifest, Trace, Values
from ledgerbook.project.runs import Run
from ledgerbook.project.variables import VARIABLES, Variables
from ledgerbook.runner.gating import changed_values, gate_of, passed_manifest, passed_notebook
from ledgerbook.runner.handoffs import handoffs_of
from ledgerbook.runner.plan import Plan, plan_step
from ledgerbook.runner.quoted import read_quoted
from ledgerbook.runner.quoted_variables import Names, StepValues, quoted_variables
from ledgerbook.runner.snapshot_plan import plan_from_snapshot
from ledgerbook.store.progress import RECORDED


@dataclass(frozen=True)
class Result:
    plan: Plan
    manifest: Manifest
    notebook: Notebook
    status: list[Status]
    # Whether an untrained model stood in for a pretrained one, here or in a step that it needs.
    untrained: bool
    variables: Variables = field(default_factory=Variables)
    # Why it has no result, if it stands for an adopted notebook that failed.
    failure: str | None = None

    @cached_property
    def echoes(self) -> dict[str, tuple[str, str]]:
        """Return, by key, the id of the cell that recorded it, and what that cell printed."""
        return {
            key: (cell.id, "".join(output["data"]["text/plain"]))
            for cell in self.notebook.cells
            for output in cell.outputs
            if (key := output.get("metadata", {}).get(RECORDED))
        }

    def place(self, key: str) -> str:
        """Return the notebook and the cell that recorded the key."""
        return self.place_of_cell(self.echoes.get(key, ("",))[0])

    def place_of_cell(self, cell_id: str) -> str:
        step = self.plan.step
        return step.file + "".join(f", {x.place}" for x in step.notebook.cells if x.id == cell_id)


@dataclass(frozen=True)
class Results:
    """`steps` holds those that have run, in the order of the report. All has passed the `gate`.

    `failed` has the adopted notebooks that did, each as far as it got.
    """

    run: Run
    steps: dict[str, Result]
    ledger: dict[str, Entry]
    gate: Gate
    failed: dict[str, Result] = field(default_factory=dict)
    names: Names = field(default_factory=Names)

    def missing(self, study: str) -> list[str]:
        """Return the study's steps that have not run."""
        steps = self.run.project.steps.values()
        return [step.name for step in steps if step.study == study and step.name not in self.steps]

    def place(self, key: str) -> str:
        entry = self.ledger[key]
        if (result := self.steps.get(entry.step)) is None:
            return entry.step
        return result.place_of_cell(entry.cell) if entry.cell else result.place(key)

    def is_of_a_stand_in(self, entry: Entry) -> bool:
        """Return whether the value comes from generated data or from an untrained model."""
        result = self.steps.get(entry.step)
        return "generated" in entry.status or bool(result and result.untrained)

    def values_of(self, step: str) -> StepValues:
        recorded = {key: x for key, x in self.ledger.items() if x.step == step and not x.variable}
        result = self.steps[step]
        return StepValues(result.plan.step, result.variables, result.status, recorded)

    def with_variables(self, more_prose: Iterable[str] = ()) -> "Results":
        """Return the results with just those variables in the ledger that today's prose quotes."""
        recorded = {key: entry for key, entry in self.ledger.items() if not entry.variable}
        project = self.run.project
        notebooks = project.steps | {name: x.plan.step for name, x in self.steps.items()}
        values = {name: self.values_of(name) for name in self.steps}
        names = quoted_variables(notebooks.values(), [*project.other_prose(), *more_prose], values)
        places = {step: place for place, step in enumerate(self.steps)}
        entries = [*recorded.items(), *(x for x in names.entries.items() if x[0] not in recorded)]
        ledger = sorted(entries, key=lambda item: places.get(item[1].step, len(places)))
        return replace(self, ledger=dict(ledger), names=names)

    def studies(self) -> list[str]:
        """Return the studies with at least one result, or one failure to show."""
        steps = (x for x in self.run.project.steps.values() if x.name in self.steps | self.failed)
        return list(dict.fromkeys(step.study for step in steps))


def _damage(run: Run, plan: Plan, recorded: Values | None) -> LedgerbookError:
    folder = run.folder / plan.step.name
    name = [*plan.damaged, VALUES][0]
    fault = f"{folder / name} is missing or was changed after its step ran."
    for key, entry in recorded.entries.items() if recorded and NOTEBOOK not in plan.damaged else ():
        if plan.manifest and name in [each.file for each in entry.evidence]:
            result = Result(plan, plan.manifest, read_notebook(folder / NOTEBOOK), [], False)
            fault = (
                f"{result.place(key)}: the predictions of {key} do not match their hash. {fault}"
            )
            break
    return LedgerbookError(f"{fault} {run.remedy()}")


def without_result(plan: Plan, notebook: Notebook, failure: str | None = None) -> Result:
    manifest = Manifest(recipe=plan.recipe, trace=Trace(), files={}, seconds=0)
    return Result(plan, manifest, notebook, [], False, failure=failure)


def _failed(run: Run, plan: Plan, gate: Gate) -> Result | None:
    copy = run.failed_copy(plan.step.name)
    if not (plan.step.adopted and plan.why_stale and copy.is_file()):
        return None
    notebook = read_notebook(copy)
    failure = json.loads(notebook.text).get("metadata", {}).get(FAILURE, "It failed.")
    result = without_result(plan, passed_notebook(notebook, gate), gate.clean(failure))
    return replace(result, manifest=passed_manifest(result.manifest, gate))


def read_results(run: Run) -> Results:
    found: dict[str, Result] = {}
    failed: dict[str, Result] = {}
    values: dict[str, Values] = {}
    with run.commit_lock():
        run.require_results()
        handoffs = handoffs_of(run)
        gate = gate_of(run)
        for step in handoffs.in_order(run.project.with_needs()):
            plan = (plan_from_snapshot if run.snapshot else plan_step)(run, step)
            folder = run.folder / step.name
            if failure := _failed(run, plan, gate):
                failed[step.name] = failure
            if plan.manifest is None:
                continue
            recorded = read_record(folder / VALUES, Values)
            if plan.damaged or recorded is None:
                raise _damage(run, plan, recorded)
            status = plan.manifest.status
            sources = handoffs.sources[step.name]
            if plan.why_stale or any(x not in found or "stale" in found[x].status for x in sources):
                status.append("stale")
            untrained = UNTRAINED in plan.manifest.recipe.models.values() or any(
                found[need].untrained for need in sources if need in found
            )
            notebook = passed_notebook(read_notebook(folder / NOTEBOOK), gate)
            manifest = passed_manifest(plan.manifest, gate)
            plan = replace(plan, reasons=list(map(gate.secrets.hide, plan.reasons)))
            is_ours = VARIABLES in manifest.files
            variables = (is_ours and read_record(folder / VARIABLES, Variables)) or Variables()
            found[step.name] = Result(plan, manifest, notebook, status, untrained, variables)
            values[step.name] = changed_values(recorded, gate.clean)

    steps = {name: found[name] for name in run.project.steps if name in found}
    results = Results(run, steps, {}, gate, failed)
    entries = [
        (key, migrate.entry(entry).model_copy(update={"status": result.status}), result.place(key))
        for name, result in steps.items()
        for key, entry in values[name].entries.items()
    ]
    used = (item for result in steps.values() for item in result.manifest.recipe.data.items())
    quoted = read_quoted(run.project.root, {name for name, x in used if not is_generated(x)})
    for key, entry, place in [*entries, *((key, x, x.step) for key, x in quoted.items())]:
        if key in results.ledger:
            raise LedgerbookError(
                f"{place}: {key} is recorded twice, here and in {results.place(key)}. Rename "
                f"one, then use {run.command('run')}."
            )
        results.ledger[key] = entry
    return results.with_variables()
