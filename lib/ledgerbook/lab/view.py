"""A run's results as JupyterLab shows them, with the open notebooks laid over them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ledgerbook.lab.draft import UNREPORTED, Draft, Mark, stale, stale_parameters
from ledgerbook.lab.request import OpenNotebook
from ledgerbook.project.ledger import Entry
from ledgerbook.project.records import Recipe
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.handoffs import handoffs_of
from ledgerbook.runner.plan import plan_step
from ledgerbook.runner.results import Result, Results, without_result


def arms_of(results: Results, opened: OpenNotebook) -> list[StepSpec]:
    return [step for step in results.run.project.steps.values() if step.path == opened.path]


@dataclass
class View:
    """What the prose on screen is filled in from.

    Attributes:
        stored: The results as the report has them.
        shown: The same, with the values from the kernels.
        drafts: The steps of the open notebooks, by name.
        why_stale: The reasons of each step that has a result, and is not fresh.
    """

    stored: Results
    shown: Results
    drafts: dict[str, Draft]
    why_stale: dict[str, list[str]]
    _by_hand: dict[str, Mark | None] = field(default_factory=dict)
    _parameters: dict[str, Mark] = field(default_factory=dict)

    def _as_reported(self, key: str, entry: Entry) -> bool:
        """Return whether a fresh result has the same value, so that the kernel adds nothing."""
        result = self.stored.steps.get(entry.step)
        if result is None or entry.step in self.why_stale:
            return False
        if entry.variable:
            above = self.shown.values_of(entry.step).cells_above(entry.cell or "")
            has_it = entry.variable in result.variables.changes
            held = result.variables.after(entry.variable, above) if has_it else None
            return bool(held and held[1].value == entry.value)
        theirs = self.stored.ledger.get(key)
        return bool(theirs and theirs.value == entry.value)

    def mark(self, key: str) -> Mark | None:
        entry = self.shown.ledger[key]
        draft = self.drafts.get(entry.step)
        mark = draft.mark_of(entry.cell) if draft and entry.variable else self._by_hand.get(key)
        if mark:
            return None if mark is UNREPORTED and self._as_reported(key, entry) else mark
        reasons = self.why_stale.get(entry.step)
        return stale(f"in {entry.step}, {'; '.join(reasons)}") if reasons else None

    def mark_of_parameter(self, step: str, name: str) -> Mark | None:
        if step in self.drafts or step not in self.stored.steps:
            return self._parameters.get(f"{step}.{name}")
        result = self.stored.steps[step]
        wanted = self.stored.gate.secrets.hide_parameters(result.plan.recipe.parameters)
        return stale_parameters(result.manifest.recipe.parameters, wanted).get(name)

    def lay_over(self, draft: Draft) -> None:
        name = draft.step.name
        parameters, marks = draft.parameters()
        self._parameters |= {f"{name}.{parameter}": mark for parameter, mark in marks.items()}
        result = self.stored.steps.get(name) or _without_result(self.stored, draft)
        for key, entry in draft.entries().items():
            self._by_hand[key] = draft.mark_of(entry.cell)
            cell = None if draft.is_recorded(key) else entry.cell
            self.shown.ledger[key] = entry.model_copy(update={"cell": cell})
        recipe = Recipe(code={}, parameters=parameters)
        self.shown.steps[name] = replace(
            result,
            plan=replace(result.plan, step=draft.step),
            manifest=result.manifest.model_copy(update={"recipe": recipe}),
            variables=draft.variables(),
        )


def _without_result(results: Results, draft: Draft) -> Result:
    saved = results.run.project.steps[draft.step.name]
    return without_result(plan_step(results.run, saved, "nothing"), draft.step.notebook)


def _why_stale(results: Results, drafts: dict[str, Draft]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    handoffs = handoffs_of(results.run)
    for step in handoffs.in_order(list(results.run.project.steps.values())):
        if result := results.steps.get(step.name):
            reasons = list(result.plan.why_stale)
            reasons += drafts[step.name].unsaved_edits if step.name in drafts else []
            behind = (
                x for x in handoffs.sources[step.name] if x in found or x not in results.steps
            )
            if reasons := reasons or [f"it needs {x}, which is not fresh" for x in sorted(behind)]:
                found[step.name] = reasons
    return found


def view_of(results: Results, notebooks: Sequence[OpenNotebook], prose: Sequence[str]) -> View:
    """Return the view. `prose` has any texts on screen that are no cells of a notebook."""
    drafts = {
        step.name: Draft(results, step, opened, arms)
        for opened in notebooks
        for arms in [arms_of(results, opened)]
        for step in arms
    }
    shown = replace(results, steps=dict(results.steps), ledger=dict(results.ledger))
    view = View(results, shown, drafts, _why_stale(results, drafts))
    for draft in drafts.values():
        if draft.step.name in results.steps or draft.runs:
            view.lay_over(draft)
    view.shown = shown.with_variables(prose)
    return view
