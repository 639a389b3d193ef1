"""The copy of its function and arguments that each job gets, wherever it runs.

What jobs share is written to a file once. Each job maps that file's arrays into its memory, where
writing to them changes only its own copy.
"""

import dataclasses
import functools
import importlib
import io
import mmap
import os
import pickle
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from ledgerbook.errors import InputError
from ledgerbook.tracking.reach import is_global_random
from ledgerbook.tracking.supplement import Surroundings

_ALIGNMENT = 64
_ATOMS = (type(None), bool, int, float)
_SHARED, _BUFFERS = "shared.pickle", "buffers"
_LRU_CACHE = type(functools.cache(len))


@dataclass
class Call:
    """`namespace` is a function whose globals are those of the notebook's functions."""

    function: Callable[..., object]
    arguments: Mapping[str, Any]
    surroundings: Surroundings
    classes: Sequence[type] = ()
    namespace: Any = None

    def as_main(self) -> ModuleType:
        """Give the copied functions their globals, and return the module that stands for them.

        With it as `__main__`, a job can pickle an object of one of the notebook's classes.
        """
        main = ModuleType("__main__")
        names = self.namespace.__globals__ if self.namespace else {}
        names.update(self.surroundings.names)
        defined = [*self.classes, self.function, *self.arguments.values()]
        for each in (x for x in defined if isinstance(x, type | FunctionType)):
            setattr(main, each.__name__, each)
        vars(main).update({name: x for name, x in names.items() if not name.startswith("__")})
        return main


def holder_of(namespace: dict[str, Any] | None) -> FunctionType | None:
    return None if namespace is None else FunctionType((lambda: None).__code__, namespace, "_")


def _dispatcher(function: Callable[..., Any]) -> Any:
    return functools.singledispatch(function)


def _register(dispatcher: Any, registry: Mapping[type, Callable[..., Any]]) -> None:
    for kind, function in registry.items():
        dispatcher.register(kind, function)


class _Forwarder:
    """Stands for a function while it is being unpickled, since its own body may refer to it."""

    target: Callable[..., Any]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.target(*arguments, **keywords)


def _lru_cache(options: Mapping[str, Any]) -> Any:
    return functools.lru_cache(**options)(_Forwarder())


def _aim(cache: Any, function: Callable[..., Any]) -> None:
    cache.__wrapped__.target = function
    functools.update_wrapper(cache, function)


def _cached_property(function: Callable[..., Any], name: str) -> Any:
    made = functools.cached_property(function)
    made.attrname = name
    return made


def _attribute(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def _same(value: Any) -> Any:
    return value


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also copies what functools makes of a notebook's functions, which cloudpickle cannot."""

    def reducer_override(self, value: Any) -> Any:
        if is_global_random(value):  # Or else it would draw from a copy of the generator.
            is_pythons = getattr(random, value.__name__, None) is value
            return _attribute, ("random" if is_pythons else "numpy.random", value.__name__)
        if value is os.environ:
            return _attribute, ("os", "environ")
        if isinstance(value, functools.cached_property):
            return _cached_property, (value.func, value.attrname)
        if isinstance(value, _LRU_CACHE) and value.__module__ == "__main__":
            return _lru_cache, (value.cache_parameters(),), value.__wrapped__, None, None, _aim
        if isinstance(value, FunctionType) and hasattr(value, "dispatch"):
            if value.__module__ == "__main__":
                return _dispatcher, (_same,), dict(value.registry), None, None, _register  # type: ignore[attr-defined]
        elif (
            callable(value) and getattr(value, "__qualname__", "") == "InteractiveShell.get_ipython"
        ):
            return _attribute, ("IPython", "get_ipython")
        return super().reducer_override(value)


def _parts(value: Any, depth: int) -> Iterator[Any]:
    """Yield the value, and what the small containers in it hold."""
    if isinstance(value, _ATOMS) or (isinstance(value, str) and len(value) < 1000):
        return
    yield value
    inner: Any = ()
    if isinstance(value, dict | list | tuple) and len(value) < 100:
        inner = value.values() if isinstance(value, dict) else value
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        inner = getattr(value, "__dict__", {}).values()
    for each in inner if depth else ():
        yield from _parts(each, depth - 1)


def _refusal(error: Exception) -> InputError:
    return InputError(
        f"step.cached cannot send the function or its arguments to the job ({error}). Make that "
        "object inside the function, or pass plain values in the job."
    )


class Shared:
    """Writes to the folder what several of the calls refer to."""

    def __init__(self, calls: Iterable[Call], folder: Path) -> None:
        self.folder = folder
        counts: Counter[int] = Counter()
        values: dict[int, Any] = {}
        calls = list(calls)
        for call in calls:
            own = {id(x): x for x in _parts(call, depth=5)}
            counts.update(own.keys())
            values |= own
        shared = [values[key] for key, count in counts.items() if count > 1 or len(calls) == 1]
        self._places = {id(value): place for place, value in enumerate(shared)}
        self.spans: list[tuple[int, int]] = []
        with (folder / _SHARED).open("wb") as file, (folder / _BUFFERS).open("wb") as buffers:

            def write(buffer: pickle.PickleBuffer) -> None:
                buffers.write(bytes(-buffers.tell() % _ALIGNMENT))
                self.spans.append((buffers.tell(), buffers.write(buffer.raw())))

            self._pickler = _Pickler(file, protocol=5, buffer_callback=write)
            try:
                self._pickler.dump(shared)
            except (TypeError, pickle.PicklingError) as error:
                raise _refusal(error) from None
            buffers.write(b"\0")  # An empty file cannot be mapped.
        self._memo = self._pickler.memo.copy()

    def _reference(self, value: Any) -> tuple[str, int] | None:
        # An optimiser among one job's arguments must refer to the very model that all share.
        if id(value) in self._places:
            return "shared", self._places[id(value)]
        if id(value) in self._memo and not isinstance(value, str | bytes | tuple):
            return "inner", self._memo[id(value)][0]
        return None

    def pickled(self, call: Call) -> bytes:
        content = io.BytesIO()
        pickler = _ReferringPickler(content, protocol=5)
        pickler.reference = self._reference
        pickler.globals_ref = dict(self._pickler.globals_ref)
        try:
            pickler.dump(call)
        except (TypeError, pickle.PicklingError) as error:
            raise _refusal(error) from None
        return content.getvalue()


class _ReferringPickler(_Pickler):
    reference: Callable[[Any], tuple[str, int] | None]

    def persistent_id(self, value: Any) -> tuple[str, int] | None:
        return self.reference(value)


class _ReferringUnpickler(pickle.Unpickler):
    """Reads one job's own part, after the part that is shared."""

    def __init__(self, content: bytes, earlier: pickle.Unpickler) -> None:
        super().__init__(io.BytesIO(content))
        self._earlier = earlier
        self._shared = earlier.load()

    @functools.cached_property
    def _inner(self) -> Any:
        return self._earlier.memo.copy()

    def persistent_load(self, reference: tuple[str, int]) -> Any:
        kind, place = reference
        return (self._shared if kind == "shared" else self._inner)[place]


@dataclass(frozen=True)
class Parcel:
    folder: Path
    spans: Sequence[tuple[int, int]]
    content: bytes

    def opened(self) -> Call:
        with (self.folder / _BUFFERS).open("rb") as file:
            mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        buffers = [mapped[start : start + length] for start, length in self.spans]
        # Or else cloudpickle would hand back the notebook's own class, and overwrite its methods.
        sys.modules["cloudpickle.cloudpickle"]._DYNAMIC_CLASS_TRACKER_BY_ID.clear()
        with (self.folder / _SHARED).open("rb") as file:
            earlier = pickle.Unpickler(file, buffers=buffers)
            call: Call = _ReferringUnpickler(self.content, earlier).load()
        return call


@dataclass(frozen=True)
class Unsent:
    """A call that is pickled only when its turn comes, so that few copies exist at a time."""

    call: Call
    shared: Shared

    def parcel(self) -> Parcel:
        return Parcel(self.shared.folder, self.shared.spans, self.shared.pickled(self.call))
