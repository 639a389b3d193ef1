"""Spares a process needless work while it imports large libraries."""

import contextlib
import gc
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def quickly() -> Iterator[None]:
    """Imports leave little garbage. Looking for it would take a fifth of their time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def skip_address_parser() -> None:
    """JupyterLab brings a parser on which jsonschema spends seconds whenever nbformat is imported.

    It is optional, and checks nothing in a notebook.
    """
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
