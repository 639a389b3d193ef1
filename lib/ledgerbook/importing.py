"""Spares a process needless work while it imports large libraries."""

import contextlib
import gc
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


@contextlib.contextmanager
def quickly() -> Iterator[None]:
    # Imports leave little garbage. Looking for it would take a fifth of their time.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Watcher:
    def __init__(self, name: str, when_imported: Callable[[str], None]) -> None:
        self._name = name
        self._when_imported = when_imported
        self._is_asking = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._is_asking:  # Another finder may ask all the others too.
            return None
        self._is_asking = True
        try:
            spec: Any = next(
                filter(None, (x.find_spec(name, path, target) for x in sys.meta_path)), None
            )
        finally:
            self._is_asking = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_tell(module: ModuleType) -> None:
                del spec.loader.exec_module
                execute(module)
                self._when_imported(name)

            spec.loader.exec_module = execute_and_tell
        return spec or None


@contextlib.contextmanager
def watching(name: str, when_imported: Callable[[str], None]) -> Iterator[None]:
    """Call the function as soon as the module of that name is imported inside the block."""
    sys.meta_path.insert(0, watcher := _Watcher(name, when_imported))
    try:
        yield
    finally:
        sys.meta_path.remove(watcher)


def skip_address_parser() -> None:
    # JupyterLab brings a parser on which jsonschema spends seconds whenever nbformat is imported.
    # It is optional, and checks nothing in a notebook.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
