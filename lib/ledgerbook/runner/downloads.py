"""Gets the data and pretrained models that steps need, before any of them runs."""

from collections.abc import Sequence, Set

from ledgerbook import terminal
from ledgerbook.errors import InputError
from ledgerbook.inputs import datasets, folders, pretrained
from ledgerbook.inputs.pretrained import UNTRAINED
from ledgerbook.inputs.requirements import is_generated, missing_extra
from ledgerbook.project.observing import ABSENT
from ledgerbook.project.records import GENERATED
from ledgerbook.project.runs import Run
from ledgerbook.project.suite import StepSpec
from ledgerbook.runner.plan import Plan, plan_step


def wanted_data(run: Run, plan: Plan) -> list[str]:
    """Return the absent data sets that are worth a download."""
    if run.profile.data == "generated":
        return []
    absent = [
        x for x, files in plan.inputs.data.items() if not files and x in run.project.suite.data
    ]
    return [name for name in absent if plan.reasons or plan.recipe.data[name] == GENERATED]


def wanted_models(run: Run, plan: Plan, is_expected_to_run: bool = False) -> dict[str, str]:
    """Return the fingerprint of each absent model that is worth a download, by its name."""
    lacks_data = plan.runs_from_cache and not all(plan.inputs.data.values())
    if run.profile.data == "generated" or lacks_data:
        return {}
    may_run = plan.reasons or is_expected_to_run
    used = {plan.recipe.parameters[key]: digest for key, digest in plan.recipe.models.items()}
    return {
        name: digest
        for name, digest in used.items()
        if not (plan.inputs.models[name].path or pretrained.is_local(name, run.project.root))
        and (may_run or digest == UNTRAINED)
    }


def _fetch_data(run: Run, name: str, has_sample: bool) -> None:
    dataset = run.project.suite.data[name]
    with terminal.following(f"Downloading {name}"):
        problem = datasets.download(name, dataset)
    if problem is None:
        terminal.say(f"Downloaded the {name} data.")
    elif has_sample:
        terminal.warn(
            f"The {name} data is absent ({problem}), so this run uses a generated sample and "
            f"its numbers say nothing about real data. {datasets.how_to_get(name, dataset)}"
        )
    else:
        terminal.warn(f"The {name} data is absent ({problem}).")


def _fetch_model(run: Run, name: str, is_untrained: bool) -> None:
    with terminal.following(f"Downloading {name}"):
        problem = pretrained.download(name)
    if problem is None:
        terminal.say(f"Downloaded the model {name}.")
    elif is_untrained:
        terminal.warn(
            f"The model {name} is absent ({problem}), so a small untrained one stands in, and "
            f"its scores say nothing about {name}. {pretrained.how_to_get(name, run.project.root)}"
        )
    else:
        terminal.warn(f"The model {name} is absent ({problem}).")


def _refuse_hopeless(run: Run, plan: Plan) -> None:
    # A step that cannot run is no error as long as it has results that may stand.
    old = plan.manifest.recipe if plan.manifest else None
    may_stand = old is not None
    if old and run.profile.data == "real":
        # A generated folder that the user supplied was asked for, and stands in for nothing.
        is_supplied = any(x != GENERATED and is_generated(x) for x in old.data.values())
        has_sample = "generated" in old.status and not is_supplied
        may_stand = not (has_sample or UNTRAINED in old.models.values())
    if old and UNTRAINED in old.models.values() and ABSENT in plan.recipe.models.values():
        may_stand = False
    if not (plan.can_run or may_stand):
        raise InputError(plan.missing_requirement)


def fetch_models(run: Run, steps: Sequence[StepSpec], forced: Set[str] = frozenset()) -> None:
    """Fetch the models.

    This comes first, since a large folder takes minutes to read and the hub may refuse.
    """
    plans = [plan_step(run, step, "presence") for step in steps if step.models]
    models: dict[str, str] = {}
    for plan in plans:
        # Where the data is at hand, it may turn out to have changed.
        may_run = plan.step.name in forced or any(plan.inputs.data.values())
        models |= wanted_models(run, plan, may_run)
    for name, fingerprint in models.items():
        _fetch_model(run, name, fingerprint == UNTRAINED)
    for plan in plans:
        if models:
            plan = plan_step(run, plan.step, "presence")
        lacks_model = ABSENT in plan.recipe.models.values()
        if lacks_model and all(plan.inputs.data.values()):
            _refuse_hopeless(run, plan)


def prepare(run: Run, steps: Sequence[StepSpec], forced: Set[str]) -> dict[str, Plan]:
    """Fetch what is absent, and refuse now what would otherwise fail hours later.

    Returns the plans that it made, which hold until a step runs.
    """
    fetch_models(run, steps, forced)
    needy = [
        step for step in steps if step.data or step.models or step.files or missing_extra(step)
    ]
    plans = [plan_step(run, step) for step in needy]
    data = {name: plan.recipe.data[name] for plan in plans for name in wanted_data(run, plan)}
    for name, fingerprint in data.items():
        _fetch_data(run, name, fingerprint == GENERATED)
    for name, spec in run.project.suite.folders.items():
        if run.profile.data == "auto" and any(x.recipe.data.get(name) == GENERATED for x in plans):
            terminal.warn(
                f"The {name} data is absent, so this run uses generated data and its numbers say "
                f"nothing about real data. {folders.how_to_get(name, spec)}"
            )
    if data:
        plans = [plan_step(run, step) for step in needy]
    for plan in plans:
        if plan.loses_real_results:
            raise InputError(
                f"Run '{run.name}' holds results on real data, which generated data would "
                "replace. Give this profile another name with --run."
            )
        _refuse_hopeless(run, plan)
    return {plan.step.name: plan for plan in plans}
