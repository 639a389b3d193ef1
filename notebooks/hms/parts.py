"""Imports the functions that an arm's design names."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from ledgerbook.errors import InputError, LedgerbookError, first_few

from hms.design import Design
from hms.layout import Kind
from hms.stages import Stage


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


def parts_of(arm: Design) -> Parts:
    """Import the design's functions. This loads torch."""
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
