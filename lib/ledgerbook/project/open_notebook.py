"""Finds the steps of the notebook that someone has open, and runs by hand."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ledgerbook.errors import InputError
from ledgerbook.project.suite import Project, StepSpec

# JupyterLab and VS Code each tell the kernel its notebook's path under one of these names.
_PATH_NAMES = ("__vsc_ipynb_file__", "__session__")


def steps_of_open_notebook(
    project: Project, namespace: Mapping[str, Any], cell: str
) -> list[StepSpec]:
    """Return the notebook's step, or its arms, given its variables and its running cell.

    Where the editor gives no path, the notebook is the one that has that cell. Plain papermill
    may run it from any folder of the project.
    """
    here = [x for x in project.steps.values() if x.path.parent.resolve() == Path.cwd().resolve()]
    if given := next(filter(None, map(namespace.get, _PATH_NAMES)), None):
        found = [step for step in here if step.path.name == Path(given).name]
    else:
        alike = [x for x in project.steps.values() if cell.strip() in map(str.strip, x.sources())]
        found = [step for step in alike if step in here] or alike
    if len({step.file for step in found}) != 1:
        raise InputError(
            "It is not known which step this notebook is. If it is new, list it with `ledgerbook "
            'add`. If it was renamed, restart its kernel. Or name it, as in start("STUDY.STEP").'
        )
    return found


def arm_with(arms: Sequence[StepSpec], parameters: Mapping[str, Any]) -> StepSpec:
    """Return the arm that has these parameters, or else the first."""
    alike = (x for x in arms if all(parameters.get(key) == x.arm[key] for key in x.arm))
    return max(alike, key=lambda x: len(x.arm), default=arms[0])
