"""What the toolbar of a notebook shows."""

import json
from collections.abc import Iterator
from typing import Any

from ledgerbook.gate.hiding import as_shown
from ledgerbook.lab.draft import Draft
from ledgerbook.lab.request import OpenNotebook
from ledgerbook.lab.view import View, arms_of
from ledgerbook.project.runs import Run
from ledgerbook.runner.running_now import running_steps
from ledgerbook.scaffold.finding import step_names


def chosen_draft(view: View, opened: OpenNotebook) -> Draft | None:
    """Return the arm that the user has chosen, or else the one that the kernel runs as."""
    arms = [step.name for step in arms_of(view.stored, opened)]
    if not arms:
        return None
    return view.drafts[opened.arm if opened.arm in arms else view.drafts[arms[0]].kernels_arm.name]


def _overrides(run: Run, draft: Draft) -> Iterator[str]:
    for name, default in draft.defaults.items():
        key = f"{draft.step.name}.{name}"
        if key in run.overrides and name not in draft.step.arm and run.overrides[key] != default:
            given, own = (repr(as_shown(name, x)) for x in (run.overrides[key], default))
            source = "a remembered --set" if key in run.record.overrides else run.record.profile
            yield f"{name} is {given} in the report, by {source}, and {own} in the cell"


def _kernel_code(run: Run, draft: Draft, opened: OpenNotebook) -> str:
    """Return the code that has a kernel note its cells' values. It leaves no name behind."""
    step, cell = draft.step, draft.parameters_cell
    ids = {ours: theirs for theirs, ours in opened.ids(step.notebook).items()}
    orders = {
        "root": str(step.root),
        "run": run.name,
        "step": step.name,
        "keeps_scores": step.keeps_scores,
        "parameters_cell": ids[cell.id] if cell else None,
        "arm": run.project.steps[step.name].arm_values() if opened.arm == step.name else {},
    }
    module = "__import__('importlib').import_module('ledgerbook.lab.in_kernel')"
    return f"{module}.follow({json.dumps(orders)!r})"


def _no_step(run: Run, opened: OpenNotebook) -> dict[str, Any]:
    project = run.project
    if name := project.left_out_step_of(opened.path):
        why = f"{name} is optional, and the profile {run.record.profile} does not include it"
        return {"state": "left out", "reasons": [why]}
    known = {step.name: step.path for step in project.steps.values()}
    return {
        "state": "no step",
        "reasons": ["params/suite.yml does not list this notebook, so it is not in the report"],
        "suggestion": step_names([opened.path], known)[opened.path],
    }


def toolbar(view: View, opened: OpenNotebook) -> dict[str, Any]:
    results = view.stored
    run = results.run
    if (draft := chosen_draft(view, opened)) is None:
        return _no_step(run, opened)
    name = draft.step.name
    state, reasons = "stale", view.why_stale.get(name, [])
    if name not in results.steps:
        state = "not run"
    elif not reasons:
        state = "fresh"
    elif missing := results.steps[name].plan.missing_requirement:
        reasons = [*reasons, missing.rstrip(".")]
    if state != "fresh" and run.failed_copy(name).exists():
        reasons = [*reasons, "it failed when it last ran"]
    return {
        "state": state,
        "step": name,
        "run": run.name,
        "arms": [step.name for step in arms_of(results, opened)],
        "reasons": reasons,
        "overrides": list(_overrides(run, draft)),
        "can_forget": any(key.rpartition(".")[0] == name for key in run.record.overrides),
        "running": [each._asdict() | {"text": str(each)} for each in running_steps(run)],
        "kernel_code": None if draft.step.executed else _kernel_code(run, draft, opened),
    }
