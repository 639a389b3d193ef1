"""One consistent reading of a run: its ledger, its executed notebooks and what is stale."""

from dataclasses import dataclass

from ledgerbook.errors import LedgerbookError
from ledgerbook.formats import read_record
from ledgerbook.ledger import Entry, Status
from ledgerbook.notebooks import Notebook, read_notebook
from ledgerbook.pretrained import UNTRAINED
from ledgerbook.runner.plan import Plan, plan_step
from ledgerbook.runs import NOTEBOOK, VALUES, Manifest, Run, Values


@dataclass(frozen=True)
class Result:
    plan: Plan
    manifest: Manifest
    notebook: Notebook
    status: list[Status]
    # Whether an untrained model stood in for a pretrained one, here or in a step that it needs.
    untrained: bool


@dataclass(frozen=True)
class Results:
    """`steps` holds those that have run, in the order of the report."""

    run: Run
    steps: dict[str, Result]
    ledger: dict[str, Entry]

    def missing(self, study: str) -> list[str]:
        """The study's steps that have not run."""
        steps = self.run.project.steps.values()
        return [step.name for step in steps if step.study == study and step.name not in self.steps]

    def studies(self) -> list[str]:
        """The studies with at least one result."""
        return list(dict.fromkeys(result.plan.step.study for result in self.steps.values()))


def read_results(run: Run) -> Results:
    found: dict[str, Result] = {}
    values: dict[str, Values] = {}
    with run.steady():
        run.require_results()
        for step in run.project.with_needs():
            plan, folder = plan_step(run, step), run.folder / step.name
            if plan.manifest is None:
                continue
            recorded = read_record(folder / VALUES, Values)
            if plan.damaged or recorded is None:
                raise LedgerbookError(
                    f"{folder / [*plan.damaged, VALUES][0]} is missing or was changed after its "
                    f"step ran. Make it again with {run.command('run')}."
                )
            status = plan.manifest.status
            if plan.reasons or any(
                n not in found or "stale" in found[n].status for n in step.needs
            ):
                status.append("stale")
            untrained = UNTRAINED in plan.manifest.recipe.models.values() or any(
                found[need].untrained for need in step.needs if need in found
            )
            notebook = read_notebook(folder / NOTEBOOK)
            found[step.name] = Result(plan, plan.manifest, notebook, status, untrained)
            values[step.name] = recorded

    steps = {name: found[name] for name in run.project.steps if name in found}
    ledger: dict[str, Entry] = {}
    for name, result in steps.items():
        for key, entry in values[name].entries.items():
            if key in ledger:
                raise LedgerbookError(
                    f"{key} is recorded by both {ledger[key].step} and {name}. Rename one, "
                    f"then use {run.command('run')}."
                )
            ledger[key] = entry.model_copy(update={"status": result.status})
    return Results(run, steps, ledger)
