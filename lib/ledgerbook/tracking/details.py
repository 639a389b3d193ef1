"""What decides an object's behaviour, beyond that which `Reach` describes of it."""

import ast
import contextlib
import dataclasses
import enum
import functools
import inspect
import linecache
import sys
from collections.abc import Iterator
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from ledgerbook.project.fingerprints import parse, tree_digest, with_parents
from ledgerbook.project.observing import is_users
from ledgerbook.tracking.module_state import is_machinery, package_of
from ledgerbook.tracking.reach import captured, class_definition

_KNOWN_ARRAYS = {"numpy", "pandas", "scipy", "torch"}
_WITHOUT_SETTINGS = ("no_grad", "enable_grad", "inference_mode")


class Detail(NamedTuple):
    """A value that belongs in a key.

    It `is_decisive` if a fit that was stored without regard to it is likely to be wrong. One that
    `is_optional` is passed over if it cannot be copied.
    """

    name: str
    value: Any
    is_decisive: bool = True
    is_optional: bool = False


class BySource(NamedTuple):
    """A function that is to be described as a notebook's is."""

    function: Any


def _is_inside(code: CodeType, node: ast.Lambda) -> bool:
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    # The instructions that enter and leave a function have no width.
    spans = [x for x in code.co_positions() if x[0] and x[3] and (x[0], x[2]) != (x[1], x[3])]
    inside = [start <= (x[0], x[2]) and (x[1], x[3]) <= end for x in spans]
    return any(inside)


def _which_definition(function: FunctionType, is_notebooks: bool) -> str | None:
    """Return a digest of the function's own syntax, if its line or its name does not tell it."""
    code = function.__code__
    tree = parse("".join(linecache.getlines(code.co_filename))) or ast.Pass()
    if code.co_name != "<lambda>":
        named = [x for x in ast.walk(tree) if getattr(x, "name", None) == code.co_name]
        defined = [x for x in named if isinstance(x, ast.FunctionDef)]
        if is_notebooks or len(defined) < 2:
            return None
        own = (x for x in defined if x.lineno >= code.co_firstlineno)
        return tree_digest(min(own, key=lambda node: node.lineno, default=defined[0]))
    lambdas = [x for x in ast.walk(tree) if isinstance(x, ast.Lambda)]
    on_line = [x for x in lambdas if x.lineno == code.co_firstlineno]
    is_alone = len(on_line) == 1 and on_line[0].end_lineno == code.co_firstlineno
    if (is_alone and is_notebooks) or not on_line or (len(lambdas) == 1 and not is_notebooks):
        return None
    # Of nested lambdas the outer one holds the inner one's code too, and comes first.
    matches = [x for x in on_line if _is_inside(code, x)]
    if not matches:
        return repr(
            [code.co_code, code.co_names, [x for x in code.co_consts if not inspect.iscode(x)]]
        )
    return tree_digest(matches[-1])


def _found_at(module: str, name: str) -> Any:
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = (
            vars(found).get(part) if isinstance(found, ModuleType) else getattr(found, part, None)
        )
    return found


def _public_name(value: Any) -> Iterator[Detail]:
    """Tell scipy.linalg.norm from scipy.sparse.linalg.norm, in a way that outlasts an upgrade."""
    name = getattr(value, "__qualname__", None) or value.__name__
    module = getattr(value, "__module__", None) or "numpy"  # Its ufuncs once had none.
    place = next((x for x in with_parents(module) if _found_at(x, name) is value), module)
    if isinstance(value, type | FunctionType):
        is_plain = "." not in place + name
    else:
        is_plain = place in ("numpy", "builtins") or _found_at("numpy", name) is value
    if not is_plain:
        yield Detail(name, f"{place}.{name}", is_decisive=False)


def _own_attributes(value: object) -> dict[str, Any]:
    attributes = getattr(value, "__dict__", {}).items()
    return {
        name: x for name, x in attributes if not (name.startswith("__") and name.endswith("__"))
    }


def _is_users(cls: type) -> bool:
    return package_of(cls) is None


def _of_function(function: FunctionType) -> Iterator[Detail]:
    name = f"the function `{function.__name__}`"
    is_notebooks = function.__globals__.get("__name__") in ("__main__", None)
    module = function.__module__ or "__main__"
    if module != "__main__" and _found_at(module, function.__qualname__) is function:
        if package_of(function) not in (None, "ledgerbook"):
            yield from _public_name(function)
        return
    if hasattr(function, "registry") and hasattr(function, "dispatch"):
        yield Detail(name, dict(function.registry), is_decisive=len(function.registry) > 1)
        return
    if definition := _which_definition(function, is_notebooks):
        yield Detail(name, definition)
    is_own = is_notebooks or is_users(function.__code__.co_filename)
    if is_own and (attributes := _own_attributes(function)):
        yield Detail(name, attributes)
    home = function.__globals__.get("__name__", "")
    if is_own and not is_notebooks:
        if getattr(sys.modules.get(home), "__spec__", None) is None:  # It was loaded by its path.
            yield Detail(name, BySource(function))
        elif function.__name__ == "<lambda>" and function.__defaults__:
            yield Detail(name, function.__defaults__)
    elif not is_own and not home.startswith("ledgerbook"):
        wrapped = vars(function).get("__wrapped__")
        held = [x for x in captured(function) if x is not wrapped and x is not function]
        owners = (type(getattr(x, "__self__", None)).__name__ for x in held)
        if wrapped is None:
            yield Detail(name, [held, function.__defaults__, function.__kwdefaults__])
        elif not all(owner in _WITHOUT_SETTINGS for owner in owners):
            yield Detail(name, held, is_decisive=False, is_optional=True)


def _written_in_body(cls: type) -> dict[str, Any]:
    """Return the names that the class's body binds, each with its value if that is a literal."""
    found: dict[str, Any] = {}
    node = class_definition(cls)
    for statement in node.body if node else ():
        match statement:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                found[name] = ...
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                found[name] = ...
                with contextlib.suppress(ValueError, TypeError):
                    found[name] = ast.literal_eval(value or "")
    return found


def _unwrapped(member: Any) -> Any:
    if isinstance(member, property):
        return [member.fget, member.fset, member.fdel]
    if isinstance(member, functools.cached_property):
        return member.func
    return member.__func__ if isinstance(member, staticmethod | classmethod) else member


def _of_class(cls: type) -> Iterator[Detail]:
    if cls.__module__ != "__main__":
        if package_of(cls) not in (None, "ledgerbook"):
            yield from _public_name(cls)
        elif "<locals>" in cls.__qualname__:
            yield from _members(cls, {})
    elif issubclass(cls, enum.Enum):
        yield Detail(cls.__name__, {x.name: x.value for x in cls}, is_decisive=False)
    else:
        yield from _members(cls, _written_in_body(cls))


def _members(cls: type, written: dict[str, Any]) -> Iterator[Detail]:
    for name, member in vars(cls).items():
        value = _unwrapped(member)
        is_inherited = isinstance(value, FunctionType) and not is_users(value.__code__.co_filename)
        if is_machinery(name, member) or (is_inherited and name.startswith("_")):
            continue
        literal = written.get(name, ...)
        if literal is not ... and repr(literal) == repr(member):
            continue
        is_described = isinstance(member, bool | int | float | str | list | dict) and name[0] != "_"
        is_elsewhere = isinstance(value, FunctionType) and "." not in value.__qualname__
        is_decisive = not is_described and (
            name not in written or literal is not ... or is_elsewhere
        )
        yield Detail(f"`{cls.__name__}.{name}`", value, is_decisive, name.startswith("_"))


def _of_array(value: Any) -> Iterator[Detail]:
    # Arrays and frames are described by their numbers, which is not all that they hold.
    cls = type(value)
    name = f"an object of the type {cls.__name__}"
    if package_of(cls) not in _KNOWN_ARRAYS:
        reduced = value.__reduce_ex__(4)
        parts = [list(x) if isinstance(x, Iterator) else x for x in reduced]
        yield Detail(name, [cls, parts, _own_attributes(value)], is_decisive=_is_users(cls))
        return
    frame = cls.__name__ == "DataFrame"
    dtypes = list(value.dtypes) if frame else [getattr(value, "dtype", None)]
    further = {
        "type": cls.__name__ in ("matrix", "recarray") and cls.__name__,
        "format": hasattr(cls, "tocsr") and cls.__name__,
        "requires_grad": package_of(cls) == "torch" and value.requires_grad,
        "attrs": package_of(cls) == "pandas" and getattr(value, "attrs", None),
        "names": cls.__name__ == "MultiIndex" and list(value.names),
        "columns": frame and value.columns.name,
        "ordered": [at for at, dtype in enumerate(dtypes) if getattr(dtype, "ordered", False)],
    }
    if further := {key: x for key, x in further.items() if x}:
        yield Detail(name, further, is_decisive=False)


def details_of(value: Any) -> Iterator[Detail]:
    cls = type(value)
    name = f"an object of the type {cls.__name__}"
    if isinstance(value, FunctionType):
        yield from _of_function(value)
    elif isinstance(value, type):
        yield from _of_class(value)
    elif isinstance(value, ModuleType | enum.Enum | Path) or package_of(cls) == "ledgerbook":
        return
    elif isinstance(value, BuiltinFunctionType) or cls.__name__ == "ufunc":
        if not isinstance(getattr(value, "__self__", None), type):
            yield from _public_name(value)
    elif hasattr(cls, "__array__") or hasattr(cls, "tocsr"):
        yield from _of_array(value)
    elif dataclasses.is_dataclass(value):
        fields = {field.name for field in dataclasses.fields(value)}
        if others := {k: x for k, x in _own_attributes(value).items() if k not in fields}:
            yield Detail(name, others)
    elif _is_users(cls) and (
        isinstance(value, int | float | str | bytes | set | frozenset | functools.partial)
        or "__wrapped__" in getattr(value, "__dict__", {})
    ):
        yield Detail(name, [cls, _own_attributes(value)])
