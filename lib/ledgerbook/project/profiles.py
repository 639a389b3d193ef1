"""Profiles and `--set`: overrides of the defaults in the parameters cells."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from ledgerbook.errors import InputError, suggest
from ledgerbook.project.settings import Strict, parse_yaml
from ledgerbook.project.suite import Project

DEFAULT = "laptop"
DataPolicy = Literal["generated", "auto", "real"]


class Profile(Strict):
    data: DataPolicy = "auto"
    protocol: bool = False
    include: list[str] = Field(default_factory=list)
    needs: dict[str, list[str]] = Field(default_factory=dict)
    set: dict[str, Any] = Field(default_factory=dict)

    @field_validator("set", mode="before")
    @classmethod
    def _allow_empty(cls, value: object) -> object:
        return {} if value is None else value


def profile_names(project: Project) -> list[str]:
    return sorted(
        {path.stem for path in (project.root / "params").glob("*.yml")} - {"suite", "quoted"}
    )


def find_profile(project: Project, name_or_file: str) -> Path:
    names = profile_names(project)
    if name_or_file in names:
        return project.root / "params" / f"{name_or_file}.yml"
    if Path(name_or_file).is_file():
        return Path(name_or_file).resolve()
    raise InputError(
        f"'{name_or_file}' is neither a profile nor a file. {suggest(name_or_file, names)}"
    )


def expand(
    project: Project, overrides: Mapping[str, Any], where: str, typed_in: bool = False
) -> dict[str, Any]:
    """Return the checked values by `study.step.name`, from keys that may leave out the step or
    both.

    Values that were `typed_in` are read as YAML, except where the parameter is text.
    """
    targets: dict[str, list[tuple[str, str]]] = {}
    for step in project.steps.values():
        for name in step.parameters:
            owners = {step.study, step.sweep or step.name, step.name}
            for key in (name, *(f"{owner}.{name}" for owner in owners)):
                targets.setdefault(key, []).append((step.name, name))
    values = {}
    # The narrower key wins: a study's comes before a sweep's, and that before one arm's.
    for key in sorted(overrides, key=lambda key: (key.count("."), -len(targets.get(key, ())))):
        if key not in targets:
            raise InputError(f"{where}: there is no parameter '{key}'. {suggest(key, targets)}")
        # An arm keeps its own value, while the steps beside it take this one.
        free = [
            (owner, name) for owner, name in targets[key] if name not in project.steps[owner].arm
        ]
        if not free:
            owner, name = targets[key][0]
            raise InputError(
                f"{where}: {name} is what makes {owner} an arm, and cannot be set. To run one "
                f"arm, name it: `ledgerbook run {owner}`."
            )
        for owner, name in free:
            parameter = project.steps[owner].parameters[name]
            value = overrides[key]
            if typed_in and parameter.annotation is not str:
                value = parse_yaml(value, f"{where} {key}")
            values[f"{owner}.{name}"] = parameter.validate(value, where)
    return values


def parse_parts(text: str) -> list[int]:
    """Read numbers and ranges, as in 0-4,7."""
    text = text.replace(" ", "")
    if not re.fullmatch(r"\d{1,3}(-\d{1,3})?(,\d{1,3}(-\d{1,3})?)*", text):
        raise InputError(f"--folds {text}: write numbers and ranges, as in 0-4 or 0,2,5.")
    ends = [[int(end) for end in part.split("-")] for part in text.split(",")]
    return sorted({number for pair in ends for number in range(min(pair), max(pair) + 1)})


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write KEY=VALUE, with no spaces around '='.")
        values[key.strip()] = text
    return values
