"""The functions that make an arm: the project's, or for an `Arm` the library's own."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from ledgerbook.errors import InputError, LedgerbookError, first_few
from ledgerbook.hms.design import Design
from ledgerbook.hms.layout import Kind
from ledgerbook.hms.settings import Arm
from ledgerbook.hms.stages import Stage


@dataclass(frozen=True)
class Parts:
    settings: Any
    branches: Mapping[Kind, Callable[[Any], tuple[Any, int]]]
    head: Callable[[Any, int], Any]
    loss: Callable[..., Any]
    stages: Callable[[Any], list[Stage]]


class _Settings(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"'{name}' is not among the arm's settings. Read a parameter as settings.{name}, under "
            "just that name, so that it enters the arm's key."
        )


def _function(module: str, name: str) -> Any:
    if not callable(function := getattr(importlib.import_module(module), name, None)):
        raise InputError(f"{module}.py has no function `{name}`. See docs/hms.md.")
    return function


def parts_of(arm: Arm | Design) -> Parts:
    """This loads torch."""
    if isinstance(arm, Arm):
        from ledgerbook.hms import built_in

        branches = {kind: built_in.BRANCHES[kind] for kind in arm.kinds}
        return Parts(arm, branches, built_in.head, built_in.loss, built_in.stages)
    parts = Parts(
        _Settings(**arm.settings),
        {kind: _function(module, "branch") for kind, module in arm.branches.items()},
        _function(arm.head, "head"),
        _function(arm.head, "loss"),
        _function(arm.recipe, "stages") if arm.recipe else lambda _: [],
    )
    # Work must not be stored under the key of other code than made it.
    if edited := arm.edited():
        raise LedgerbookError(f"{first_few(edited)} changed after the step began. Run again.")
    return parts
