"""The fingerprint of a cached function, with all that it reaches, and of a job's arguments."""

import ast
import copyreg
import dataclasses
import dis
import enum
import functools
import hashlib
import importlib.util
import inspect
import linecache
import os
import pickle
import re
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping, Set
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import ledgerbook
from ledgerbook.errors import InputError
from ledgerbook.files import json_digest
from ledgerbook.project.fingerprints import (
    code_digest,
    imported_names,
    parse,
    quoted_words,
    tree_digest,
    with_parents,
)
from ledgerbook.project.library import later_versions, module_file, with_imports
from ledgerbook.project.observing import is_installed, module_source

# These names of `import ledgerbook as lb` decide numbers.
_OF_SCORES = re.compile(r"\b(?:Predictions|Estimates|bootstrap_interval)\b")
# Code that uses one of these may reach any module.
_DYNAMIC = ("import_module", "__import__")
_PLAIN = {type(None), bool, int, float, str, bytes, list, tuple, dict, set, frozenset}
ADDED_LATER = {"ledgerbook": "added later"}


def settings_fields(settings: Any) -> dict[str, Any]:
    """Return the fields of a dataclass of settings that belong in a key.

    A field declared with `metadata=ADDED_LATER` is left out while it has its default, so that
    work which was stored before the field existed is still found.

    >>> momentum: float = field(default=0.0, metadata=ADDED_LATER)
    """
    return {
        field.name: getattr(settings, field.name)
        for field in dataclasses.fields(settings)
        if field.metadata != ADDED_LATER or getattr(settings, field.name) != field.default
    }


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _global_names(code: CodeType) -> list[str]:
    instructions = (each for nested in _nested(code) for each in dis.get_instructions(nested))
    return sorted({x.argval for x in instructions if x.opname in ("LOAD_GLOBAL", "LOAD_NAME")})


def _own_file(module: str) -> Path | None:
    """Return the source of a module that is not an installed package's.

    Nothing is imported to find it.
    """
    spec = None
    for name in with_parents(module):
        if loaded := getattr(sys.modules.get(name), "__spec__", None):
            spec = loaded
        elif name in sys.modules:
            return None
        elif spec is None:
            spec = importlib.util.find_spec(name)
        else:
            spec = PathFinder.find_spec(name, list(spec.submodule_search_locations or ()))
        if spec is None or is_installed(spec.origin or ""):
            return None
    origin = (spec and spec.origin) or ""
    return Path(origin).absolute() if origin.endswith(".py") else None


def class_definition(cls: type) -> ast.ClassDef | None:
    """Return the class's definition from the cells that ran, since Python keeps no source for a
    notebook's class.
    """
    methods = [x.__code__ for x in vars(cls).values() if isinstance(x, FunctionType)]
    places = [("".join(linecache.getlines(x.co_filename)), x.co_firstlineno) for x in methods]
    places += [(cell, 0) for cell in reversed(vars(sys.modules["__main__"]).get("In", []))]
    for source, line in places:
        for node in reversed(list(ast.walk(parse(source) or ast.Pass()))):
            is_named = isinstance(node, ast.ClassDef) and node.name == cls.__name__
            if is_named and (not line or node.lineno <= line <= (node.end_lineno or line)):  # type: ignore[attr-defined]
                return node  # type: ignore[return-value]
    return None


def is_global_random(value: Any) -> bool:
    """Return whether it is a function such as `random.shuffle`, a method of a generator whose state
    keeps changing.
    """
    modules = (sys.modules.get(name) for name in ("random", "numpy.random"))
    name = getattr(value, "__name__", None) if callable(value) else None
    return isinstance(name, str) and any(getattr(x, name, None) is value for x in modules)


def _tensor_digest(tensor: Any) -> list[Any]:
    # NumPy has no bfloat16 or float8, so those count by their bytes.
    torch = sys.modules["torch"]
    try:
        return _array_digest(tensor.numpy())
    except TypeError:
        content = tensor.to_dense().contiguous().reshape(-1).view(torch.uint8).numpy()
        return [str(tensor.dtype), list(tensor.shape), _array_digest(content)]


def captured(function: FunctionType) -> list[Any]:
    """Return the values in the function's closure."""
    values = []
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:  # The variable has no value yet.
            values.append(None)
    return values


def _array_digest(array: Any) -> list[Any]:
    import numpy as np

    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return [str(array.dtype), list(array.shape), hashlib.sha256(content.data).hexdigest()]


class Reach:
    """Describes values as JSON data, and collects the modules of the code among them.

    Code in a notebook's cells is followed name by name, so the rest of the notebook does not
    count. A module counts whole, with the modules that it imports. Stored fits are found by these
    descriptions, so they must not change: what they leave out is added in supplement.py.

    Attributes:
        sources: The text of all the code that was reached.
        global_names: The global names that the notebook's code uses.
        packages: The top-level names of the installed packages that were reached.
        objects: Every value that was met and is not of a plain type, by its id.
        namespace: The notebook's globals, if one of its functions was reached.

    Args:
        describe_path: Gives the fingerprint of a path, or None for a text that is just text.
        ignored: Global names that change no result.
        memo: Descriptions of large values, by id, to share with the other jobs of a call.
    """

    def __init__(
        self,
        describe_path: Callable[[Path | str], str | None],
        ignored: Set[str],
        memo: dict[Any, tuple[object, Any]],
    ) -> None:
        self.modules: dict[str, Path] = {}
        self.library: set[str] = set()
        self.paths: set[Path] = set()
        self.words: set[str] = set()
        self.sources: set[str] = set()
        self.global_names: set[str] = set()
        self.packages: set[str] = set()
        self.objects: dict[int, Any] = {}
        self.namespace: dict[str, Any] | None = None
        self.is_dynamic = False
        self._describe_path = describe_path
        self._ignored = ignored
        self._memo = memo
        self._visited: dict[int, tuple[object, int]] = {}
        self._has_met_objects = False

    def include(self, other: "Reach") -> None:
        self.modules |= other.modules
        self.library |= other.library
        self.paths |= other.paths
        self.words |= other.words
        self.sources |= other.sources
        self.global_names |= other.global_names
        self.packages |= other.packages
        self.objects |= other.objects
        self.namespace = self.namespace or other.namespace
        self.is_dynamic |= other.is_dynamic

    def empty(self) -> "Reach":
        """Return a new one with the same settings, which has reached nothing."""
        return Reach(self._describe_path, self._ignored, self._memo)

    def digest(self, value: Any, name: str) -> str:
        """Return the digest of a description, which is made once for all the jobs of a call."""
        # An object that was met before is described by its number, which depends on the others.
        plain, after_others = (id(value), "plain"), (id(value), *self._visited)
        if (known := self._memo.get(plain) or self._memo.get(after_others)) is None:
            part = self.empty()
            part._visited = dict(self._visited)
            known = value, (json_digest(part.describe(value, name)), part)
            self._memo[after_others if part._has_met_objects else plain] = known
        digest, part = known[1]
        self.include(part)
        if part._has_met_objects:
            self._visited = dict(part._visited)
        return str(digest)

    def module_digests(self) -> dict[str, str]:
        return {name: code_digest(module_source(path)) for name, path in self.modules.items()}

    def code_fingerprint(self) -> str | None:
        """Return a digest of the modules that were reached, or None if none of them counts."""
        parts = [self.module_digests(), later_versions(self.library), {}]
        return json_digest(parts) if any(parts) else None

    def _of_code(self, digest: str) -> str:
        """Return what stands in a description for a function or a class with that digest."""
        return digest

    def describe(self, value: Any, name: str) -> Any:
        """Return the value as JSON data. A message calls it `name` if it cannot be described."""
        try:
            return self._describe(value)
        except InputError:
            raise
        except (TypeError, RuntimeError, pickle.PicklingError) as error:
            raise InputError(
                f"step.cached cannot tell whether {name} has changed, since it cannot be copied "
                f"({error}). Make it inside the function, or pass plain values in the job."
            ) from None

    def _describe(self, value: Any) -> Any:
        if type(value) not in _PLAIN:
            self.objects[id(value)] = value
        if isinstance(value, enum.Enum):
            return [self._describe(type(value)), value.name]
        if isinstance(value, Path | str) and (digest := self._describe_path(value)):
            self.paths.add(Path(value))
            return ["path", digest]
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, bytes):
            return ["bytes", hashlib.sha256(value).hexdigest()]
        if type(value) in (list, tuple):
            return ["list", *map(self._describe, value)]
        if type(value) is dict:
            return ["dict", *([self._describe(k), self._describe(x)] for k, x in value.items())]
        if isinstance(value, set | frozenset):
            return ["set", *sorted(json_digest(self._describe(x)) for x in sorted(value, key=repr))]
        if hasattr(type(value), "__array__") or hasattr(type(value), "tocsr"):
            if id(value) not in self._memo:
                self._memo[id(value)] = value, json_digest(self._describe_array(value))
            return self._memo[id(value)][1]
        if isinstance(value, ModuleType):
            self.add_module(value.__name__)
            return value.__name__
        if value is os.environ:  # Only the variables that the job reads count.
            return "os.environ"
        self._has_met_objects = True
        if id(value) in self._visited:
            return ["again", self._visited[id(value)][1]]
        self._visited[id(value)] = value, len(self._visited)
        return self._describe_object(value)

    def _describe_array(self, value: Any) -> Any:
        # By values alone, so that other versions of NumPy and pandas give the same.
        import numpy as np
        import pandas as pd

        if isinstance(value, pd.DataFrame):
            columns = [self._describe_array(column) for _, column in value.items()]
            return [self._describe(value.index), columns]
        if isinstance(value, pd.Series | pd.Index):
            is_numeric = isinstance(value.dtype, np.dtype) and value.dtype.kind in "biufc"
            values = _array_digest(value.to_numpy()) if is_numeric else list(map(repr, value))
            if value.dtype == object and not all(isinstance(cell, str) for cell in value):
                values = [self._describe(cell) for cell in value]
            index = self._describe(value.index) if isinstance(value, pd.Series) else None
            categories = list(map(repr, getattr(value.dtype, "categories", ())))
            return [repr(value.name), index, values, categories]
        if hasattr(value, "tocsr"):
            rows = value.tocsr()
            return [rows.shape, *map(_array_digest, (rows.data, rows.indices, rows.indptr))]
        if isinstance(value, np.ma.MaskedArray):
            return [self._describe_array(value.data), _array_digest(np.ma.getmaskarray(value))]
        if (torch := sys.modules.get("torch")) and torch.is_tensor(value):
            return _tensor_digest(value.detach().cpu())
        array = np.asarray(value)
        return self._describe(array.tolist()) if array.dtype.kind in "OT" else _array_digest(array)

    def _describe_object(self, value: Any) -> Any:
        if isinstance(value, functools.partial):
            return self._describe([value.func, value.args, value.keywords])
        if is_global_random(value):
            return value.__name__
        if isinstance(value, MethodType):
            return self._describe([value.__func__, value.__self__])
        if isinstance(value, FunctionType):
            return self._describe_function(value)
        if isinstance(value, type):
            return self._describe_class(value)
        if wrapped := getattr(value, "__dict__", {}).get("__wrapped__"):
            return self._describe(wrapped)
        if dataclasses.is_dataclass(value):
            if isinstance(digest := getattr(value, "_fingerprint", None), str):
                return digest
            return self._describe([type(value), settings_fields(value)])
        # Anything else is described by what pickle would store of it.
        reduce = copyreg.dispatch_table.get(type(value))
        reduced: Any = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return reduced
        parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
        if len(parts) > 2 and isinstance(parts[2], dict):
            parts[2] = {name: x for name, x in parts[2].items() if name != "_sklearn_version"}
        return self._describe(parts)

    def _describe_function(self, function: FunctionType) -> Any:
        module = function.__globals__.get("__name__") or "__main__"
        if module != "__main__":
            if not self.add_module(module):
                wrapped = vars(function).get("__wrapped__")
                return [module.partition(".")[0], function.__name__, self._describe(wrapped)]
            is_nested = "<locals>" in function.__code__.co_qualname
            bound = [function.__defaults__, function.__kwdefaults__, captured(function)]
            return [function.__qualname__, self._describe(bound if is_nested else None)]
        self.namespace = function.__globals__
        return self.describe_by_source(function)

    def describe_by_source(self, function: FunctionType) -> Any:
        """Describe a function that is sent whole, with the globals that it uses."""
        bound = [function.__defaults__, function.__kwdefaults__, captured(function)]
        code = function.__code__
        try:
            source = textwrap.dedent(inspect.getsource(code))
            own = self._of_code(code_digest(source))
        except OSError:  # It was defined by exec, or under a cell magic.
            source = ""
            own = json_digest(
                [
                    [
                        x.co_code.hex(),
                        x.co_names,
                        [repr(c) for c in x.co_consts if not inspect.iscode(c)],
                    ]
                    for x in _nested(code)
                ]
            )
        return [own, self._describe(bound), self._follow(code, source, function.__globals__)]

    def _describe_class(self, cls: type) -> Any:
        if cls.__module__ != "__main__":
            is_own = self.add_module(cls.__module__)
            return [None if is_own else cls.__module__.partition(".")[0], cls.__name__]
        members = {
            name: member
            for name, member in vars(cls).items()
            if not name.startswith("_")
            and isinstance(member, bool | int | float | str | list | dict)
        }
        node = class_definition(cls)
        if node is None:
            methods = [x for x in vars(cls).values() if isinstance(x, FunctionType)]
            return self._describe([cls.__name__, cls.__bases__, members, methods])
        code = compile(ast.Module([node], []), "<class>", "exec", dont_inherit=True)
        method = next((x for x in vars(cls).values() if isinstance(x, FunctionType)), None)
        namespace = vars(sys.modules["__main__"]) | (method.__globals__ if method else {})
        namespace = {name: x for name, x in namespace.items() if not name.startswith("__")}
        reached = self._follow(code, ast.unparse(node), namespace)
        return [self._of_code(tree_digest(node)), self._describe([cls.__bases__, members]), reached]

    def _follow(self, code: CodeType, source: str, namespace: Mapping[str, Any]) -> Any:
        """Describe the globals that a notebook's code uses."""
        self._scan(source, "")
        attributes = sorted({name for nested in _nested(code) for name in nested.co_names})
        reached = {}
        for name in _global_names(code):
            self.global_names.add(name)
            if name in namespace and name not in self._ignored:
                value = namespace[name]
                reached[name] = self.describe(value, f"`{name}`")
                # What `lb` offers is found in the source, whichever modules it has loaded so far.
                is_lb = value is ledgerbook and name != "ledgerbook"
                if isinstance(value, ModuleType) and not is_lb:
                    reached[f"{name}."] = self._attributes(value, attributes, set())
        return reached

    def _attributes(self, module: ModuleType, names: list[str], seen: set[str]) -> Any:
        """Return what the code may take from one of the user's modules, as in `config.rate`."""
        if module.__name__ in seen or is_installed(getattr(module, "__file__", None) or ""):
            return None
        seen.add(module.__name__)
        found = {}
        for name in names if module.__name__ not in sys.stdlib_module_names else ():
            if isinstance(value := vars(module).get(name), ModuleType):
                self.add_module(value.__name__)
                found[name] = self._attributes(value, names, seen)
            elif name in vars(module):
                found[name] = self.describe(value, f"`{module.__name__}.{name}`")
        return found

    def _scan(self, source: str, package: str) -> None:
        self.sources.add(source)
        self.words |= quoted_words(source)
        self.is_dynamic |= any(word in source for word in _DYNAMIC)
        for name in sorted(imported_names(source, package)):
            self.add_module(name)
        for name in _OF_SCORES.findall(source):
            self.add_module(f"ledgerbook.{ledgerbook._MODULES[name]}")

    def add_module(self, name: str) -> bool:
        """Reach the module, and return whether it is the user's or the library's."""
        if module_file(name):
            self.library |= with_imports([name])
        elif name not in self.modules:
            if name.partition(".")[0] == "ledgerbook" or (path := _own_file(name)) is None:
                self.packages.add(name.partition(".")[0])
                return False
            self.modules[name] = path
            package = name if path.name == "__init__.py" else name.rpartition(".")[0]
            self._scan(module_source(path), package)
            for parent in with_parents(name)[:-1]:
                self.add_module(parent)
        return True
