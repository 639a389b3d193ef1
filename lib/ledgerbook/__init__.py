"""Parameterised notebooks rendered as a checked report. docs/library.md lists what is public.

`import ledgerbook as lb` offers the names that most notebooks need. Each is imported when it is
first used, and __init__.pyi declares them for editors.
"""

import importlib
import os
import sys

_TYPES = """
    Budget Count Layout Local Margin Part Positive Probability Rate Seed Several Share Some Whole
"""
_MODULES = {
    "start": "step",
    "table": "tables",
    "Predictions": "evaluation.predictions",
    "Estimates": "evaluation.estimates",
    "bootstrap_interval": "evaluation.bootstrapping",
    "canvas": "evaluation.figures",
    "plot_comparison": "evaluation.figures",
    **dict.fromkeys(_TYPES.split(), "parameters"),
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'ledgerbook' has no attribute '{name}'")
    return getattr(importlib.import_module(f"ledgerbook.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(_MODULES)


def _is_run_by_hand() -> bool:
    """Return whether this is a notebook's kernel, and not one that a command has started."""
    ipython = sys.modules.get("IPython")
    has_shell = hasattr(ipython, "get_ipython") and ipython.get_ipython() is not None
    return has_shell and "_LEDGERBOOK_NOTICE" not in os.environ


# That module makes the project's modules importable, and notes what the notebook sets from here on.
if _is_run_by_hand():
    importlib.import_module("ledgerbook.step")
