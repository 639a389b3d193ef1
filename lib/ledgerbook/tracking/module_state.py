"""What a notebook has changed in modules and classes since they were imported.

A job imports the user's modules anew, so it has these changes only because they are sent to it.
"""

import ast
import contextlib
import functools
import importlib
import sys
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import FunctionType, ModuleType
from typing import Any, Literal

from ledgerbook.files import json_digest
from ledgerbook.project.fingerprints import imported_names, parse
from ledgerbook.project.observing import (
    absolute,
    is_users,
    loaded_modules,
    module_source,
    unobserved,
)
from ledgerbook.tracking.reach import Reach

_Path = tuple[str, ...]
_MISSING = object()
_MUTATORS = {"update", "append", "extend", "insert", "add", "setdefault", "pop", "remove", "clear"}
# Their state is sent by other means, or decides no result.
_LEFT_ALONE = {"os", "sys", "warnings", "logging", "pandas", "matplotlib", "tqdm", "IPython"}


@dataclass(frozen=True)
class Setting:
    """The value at a path of attributes from a module, which is given by its name, or a class.

    To "fill" keeps the object that is there, since others may refer to it, and gives it the
    value's content. To "register" adds to a function of `functools.singledispatch`.
    """

    owner: str | type
    path: _Path
    value: Any
    action: Literal["set", "fill", "delete", "register"] = "set"

    @property
    def name(self) -> str:
        return ".".join([getattr(self.owner, "__name__", str(self.owner)), *self.path])

    def apply(self, undo: contextlib.ExitStack) -> None:
        start = importlib.import_module(self.owner) if isinstance(self.owner, str) else self.owner
        holder = functools.reduce(getattr, self.path[:-1], start)
        name = self.path[-1]
        before = getattr(holder, name, _MISSING)
        if self.action == "register":
            for kind, function in self.value.items():
                holder.register(kind, function)  # type: ignore[union-attr]
        elif self.action == "fill" and type(before) is type(self.value):
            content = before if isinstance(before, dict | list | set) else vars(before)
            undo.callback(_fill, before, content.copy())
            _fill(before, self.value if content is before else vars(self.value))
        elif before is not self.value:
            if isinstance(holder, type):
                before = vars(holder).get(name, _MISSING)
            undo.callback(_put, holder, name, before)
            _put(holder, name, _MISSING if self.action == "delete" else self.value)


def _put(holder: object, name: str, value: object) -> None:
    if value is not _MISSING:
        setattr(holder, name, value)
    else:
        with contextlib.suppress(AttributeError):
            delattr(holder, name)


def _fill(target: Any, content: Any) -> None:
    if isinstance(target, list):
        target[:] = content
    else:
        holder = target if isinstance(target, dict | set) else vars(target)
        holder.clear()
        holder.update(content)


def is_machinery(name: str, value: object) -> bool:
    """Return whether Python or a library put this attribute on a class or a module for
    its own use.
    """
    if isinstance(value, FunctionType):
        return value.__code__.co_filename.startswith("<string")  # As dataclasses make them.
    if isinstance(value, property | staticmethod | classmethod | functools.cached_property):
        return False
    is_reserved = (name.startswith("_") and name.endswith("_")) or name == "_abc_impl"
    own_file = getattr(sys.modules.get(type(value).__module__), "__file__", None) or ""
    is_users_type = type(value).__module__ == "__main__" or (own_file and is_users(own_file))
    return is_reserved or (hasattr(type(value), "__get__") and not is_users_type)


def _is_borrowed(value: object) -> bool:
    """Return whether it is the state of the process or of a library, which a module has only
    imported.
    """
    return value is sys.path or value is sys.modules or type(value).__name__ == "RcParams"


def _attributes(holder: Any, module: str, path: _Path) -> Iterator[tuple[_Path, Any]]:
    """Yield what a module holds, and what is held by the classes and functions that it defines."""
    if isinstance(holder, FunctionType):
        if hasattr(holder, "registry") and hasattr(holder, "dispatch"):
            yield (*path, "registry"), dict(holder.registry)
            return
        yield (*path, "__defaults__"), holder.__defaults__
        yield (*path, "__kwdefaults__"), holder.__kwdefaults__
    for name, value in list(vars(holder).items()):
        if isinstance(value, ModuleType) or is_machinery(name, value) or _is_borrowed(value):
            continue
        yield (*path, name), value
        is_defined_here = isinstance(value, type | FunctionType) and value.__module__ == module
        if is_defined_here and value.__qualname__ == ".".join((*path, name)):
            yield from _attributes(value, module, (*path, name))


def _is_code(value: object) -> bool:
    return isinstance(value, type | FunctionType | property | staticmethod | classmethod)


def _mark(value: Any) -> str | None:
    """Return a digest of data, and None for code or for what cannot be copied."""
    if _is_code(value):
        return None
    try:
        return json_digest(Reach(lambda _: None, set(), {}).describe(value, ""))
    except Exception:  # Pickling runs the code of any library.
        return None


@dataclass(frozen=True)
class _Snapshot:
    """A module as imported. One that `is_derived` imported others that had been changed by then."""

    values: dict[_Path, tuple[Any, str | None]]
    is_derived: bool = False

    @classmethod
    def of(cls, module: ModuleType, is_derived: bool = False) -> "_Snapshot":
        with unobserved():
            found = _attributes(module, module.__name__, ())
            return cls({path: (value, _mark(value)) for path, value in found}, is_derived)


_snapshots: "weakref.WeakKeyDictionary[ModuleType, _Snapshot]" = weakref.WeakKeyDictionary()


def changed_in(name: str) -> list[Setting]:
    """Return what differs in one of the user's modules from what importing it gives."""
    if (module := sys.modules.get(name)) is None:
        return []
    now = _Snapshot.of(module)
    then = _snapshots.setdefault(module, now)
    settings = []
    for path, (value, mark) in now.values.items():
        old, old_mark = then.values.get(path, (_MISSING, None))
        is_same = mark == old_mark if mark else value is old
        if is_same and not (then.is_derived and mark):
            continue
        if mark is None and not _is_code(value) and path[-1].startswith("_"):
            continue  # A connection or a lock that the module made for itself.
        if path[-1] == "registry" and len(path) > 1 and isinstance(value, dict):
            settings.append(Setting(name, path, value, "register"))
        else:
            can_fill = isinstance(value, dict | list | set) or _is_plain_object(value)
            settings.append(
                Setting(name, path, value, "fill" if value is old and can_fill else "set")
            )
    gone = (x for x in then.values if x not in now.values and (len(x) == 1 or x[:-1] in now.values))
    replaced = {setting.path for setting in settings}
    return settings + [Setting(name, x, None, "delete") for x in gone if x[:-1] not in replaced]


def _is_plain_object(value: object) -> bool:
    return bool(getattr(value, "__dict__", None)) and not hasattr(type(value), "__array__")


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with unobserved():
            imported = imported_names(module_source(absolute(self.path)), module.__package__ or "")
            is_derived = any(changed_in(x) for x in imported if sys.modules.get(x) in _finished)
        super().exec_module(module)
        _snapshots[module] = _Snapshot.of(module, is_derived)
        _finished.add(module)


_finished: "weakref.WeakSet[ModuleType]" = weakref.WeakSet()


class _Finder:
    """Has each of the user's modules noted as soon as it is imported."""

    is_paused = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        for finder in sys.meta_path if not self.is_paused else ():
            find = None if finder is self else getattr(finder, "find_spec", None)
            spec: ModuleSpec | None = find and find(name, path, target)
            if spec:
                if type(spec.loader) is SourceFileLoader and is_users(spec.loader.path):
                    spec.loader = _Loader(name, spec.loader.path)
                return spec
        return None


_finder = _Finder()


def install_hook() -> None:
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def note_loaded_modules() -> None:
    """Take the modules that were imported before the hook to be unchanged so far."""
    for name, path in loaded_modules().items():
        if is_users(str(path)) and name != "__main__" and sys.modules[name] not in _snapshots:
            _snapshots[sys.modules[name]] = _Snapshot.of(sys.modules[name])


@contextlib.contextmanager
def hook_paused() -> Iterator[None]:
    _finder.is_paused = True
    try:
        yield
    finally:
        _finder.is_paused = False


def dotted(node: ast.expr) -> list[str]:
    """Return the names in an expression such as `a.b.c`, or none if it is of another form."""
    if isinstance(node, ast.Attribute) and (start := dotted(node.value)):
        return [*start, node.attr]
    return [node.id] if isinstance(node, ast.Name) else []


@functools.cache
def _assigned_paths(source: str) -> list[tuple[list[str], bool]]:
    """Return each `a.b.c` that the code assigns to, with whether it changes that in place."""
    found = []
    for node in ast.walk(parse(source) or ast.Pass()):
        match node:
            case ast.Attribute(ctx=ast.Store()):
                found.append((dotted(node), False))
            case ast.Subscript(value=inner, ctx=ast.Store()):
                while isinstance(inner, ast.Subscript):
                    inner = inner.value
                found.append((dotted(inner), True))
            case ast.Call(func=ast.Attribute(value=inner, attr=name)) if name in _MUTATORS:
                found.append((dotted(inner), True))
            case ast.Call(func=ast.Name("setattr"), args=[inner, ast.Constant(str(name)), _]):
                found.append(([*dotted(inner), name], False))
    return [(names, in_place) for names, in_place in found if len(names) > 1]


def package_of(value: object) -> str | None:
    """Return the installed package, or this library, that a module, class or function is from."""
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    if not isinstance(module, str) or module == "__main__" or module not in sys.modules:
        return None
    file = vars(sys.modules[module]).get("__file__")
    return None if file and is_users(file) else module.partition(".")[0]


def assigned_in_packages(code: Iterable[tuple[str, Mapping[str, Any]]]) -> dict[str, list[Setting]]:
    """Return, by package, the attributes of installed modules and classes that the code assigns.

    `code` has each source with its globals. Packages change their own state all the time, so that
    cannot be compared with what it was.
    """
    settings: dict[str, dict[str, Setting]] = {}
    for source, namespace in code:
        for (first, *path), in_place in _assigned_paths(source):
            start = namespace.get(first)
            package = package_of(start) if isinstance(start, ModuleType | type) else None
            if package is None or package in _LEFT_ALONE:
                continue
            if in_place and path[-1].startswith("_"):  # The package's own, which it keeps changing.
                continue
            value = _value_at(start, path)
            if value is not _MISSING and (not in_place or isinstance(value, dict | list | set)):
                owner = start if isinstance(start, type) else start.__name__  # type: ignore[union-attr]
                setting = Setting(owner, tuple(path), value, "fill" if in_place else "set")
                settings.setdefault(package, {})[setting.name] = setting
    return {package: list(each.values()) for package, each in settings.items()}


def _value_at(start: object, path: Sequence[str]) -> Any:
    for name in path:
        start = getattr(start, name, _MISSING)
    return start
