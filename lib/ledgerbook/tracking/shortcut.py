"""Lets a process that reads thousands of files log them itself, and so pass its supervisor by.

To be stopped for the supervisor costs more than to read a small file. So `open` is given an opener
that logs the path, and marks the system call as one that the filter lets through. Any other way
of opening a file is stopped as before.
"""

import builtins
import functools
import io
import os
import sys
from collections.abc import Sequence
from typing import Any

from ledgerbook.project.observing import is_observed
from ledgerbook.supervisor import events

_READING = ("r", "rb", "rt")
_PLACE_OF_OPENER = 5  # Among the arguments after the mode.
_original = io.open


class _Open:
    """An object, since a function would become a method wherever a class keeps `open`."""

    def __init__(self, writers: Sequence[events.Writer]) -> None:
        functools.update_wrapper(self, _original)
        self._writers = writers
        self.__module__ = "io"

    def __reduce__(self) -> str:
        return "open"

    def _opener(self, name: Any, flags: int) -> int:
        if type(name) is not str or not is_observed():
            return os.open(name, flags)
        path = name if name.startswith("/") else f"{os.getcwd()}/{name}"
        if all((events.READ, path) in writer.seen for writer in self._writers):
            return os.open(name, flags | events.LOGGED)
        try:
            descriptor = os.open(name, flags | events.LOGGED)
        except OSError:
            return os.open(name, flags)  # The supervisor logs what is absent.
        stamp = events.stamp_of(descriptor)
        for writer in self._writers:
            writer.add_with_state(events.READ, path, stamp)
        return descriptor

    def __call__(self, file: Any, mode: str = "r", *others: Any, **options: Any) -> Any:
        if mode in _READING and len(others) <= _PLACE_OF_OPENER and "opener" not in options:
            options["opener"] = self._opener
        return _original(file, mode, *others, **options)


def take(writers: Sequence[events.Writer]) -> None:
    """From now on, log reads to whichever of the `writers` the list then holds."""
    builtins.open = io.open = replacement = _Open(writers)
    if shell := sys.modules.get("IPython.core.interactiveshell"):  # A notebook's `open` calls this.
        vars(shell)["io_open"] = replacement
