"""Whose code a file is, the text of each module as it was imported, and what is not observed."""

import contextlib
import functools
import importlib.util
import os
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ledgerbook.supervisor.events import CONTROL

LIBRARY = Path(__file__).parent.parent
ABSENT = "absent"
# Stands for the fingerprint of a file that changed while it was in use, and so equals no other.
UNSETTLED = "unsettled"

# Homebrew reaches the standard library through a link, so it has two names.
_STANDARD_LIBRARY = tuple(
    place + os.sep
    for name in ("stdlib", "platstdlib")
    for place in (sysconfig.get_path(name), os.path.realpath(sysconfig.get_path(name)))
)
_PACKAGE_MARKS = ("site-packages", "dist-packages", ".dist-info", ".egg-info")

# The text of each module that is not an installed package's, as this process imported it.
_imported: dict[Path, str] = {}
_thread = threading.local()


@functools.lru_cache(maxsize=4096)
def _is_standard(folder: str) -> bool:
    with unobserved():
        return (os.path.realpath(folder) + os.sep).startswith(_STANDARD_LIBRARY)


def is_installed(file: str) -> bool:
    """Return whether the file belongs to Python, or to an installed package other than this one."""
    if file.startswith(f"{LIBRARY}{os.sep}"):
        return False
    if file.startswith(_STANDARD_LIBRARY) or any(mark in file for mark in _PACKAGE_MARKS):
        return True
    return _is_standard(file.rpartition(os.sep)[0])


def is_users(file: str) -> bool:
    """Return whether code with that file name is a notebook's cell or one of the user's modules."""
    return not (file.startswith((f"{LIBRARY}{os.sep}", "<frozen")) or is_installed(file))


def tell_supervisor(order: str) -> bool:
    """Give one of the orders that supervisor/main.py lists. Return whether one is listening."""
    return os.access(CONTROL + order, os.F_OK)


def is_observed() -> bool:
    return not getattr(_thread, "is_muted", False)


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Keep what this thread opens inside the block out of the step's dependencies."""
    if not is_observed():
        yield
        return
    _thread.is_muted = True
    tell_supervisor("mute")
    try:
        yield
    finally:
        tell_supervisor("unmute")
        _thread.is_muted = False


def source_on_disk(path: Path) -> str:
    with unobserved():
        content = path.read_bytes()
    try:
        return importlib.util.decode_source(content)
    except (SyntaxError, UnicodeError):
        return content.decode("latin-1")


def module_source(path: Path) -> str:
    """Return the module's text as this process imported it, or else as it is on disk."""
    return _imported[path] if path in _imported else source_on_disk(path)


def loaded_modules() -> dict[str, Path]:
    """Return the file of each imported module that is not an installed package's."""
    found = {}
    for name, module in sys.modules.copy().items():
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and file.endswith(".py") and not is_installed(file):
            found[name] = absolute(file)
    return found


@contextlib.contextmanager
def own_modules_set_aside() -> Iterator[None]:
    """Inside the block the user's modules are imported anew, with none of their earlier state."""

    def own() -> set[str]:
        places = {name: _place_of(module) for name, module in sys.modules.copy().items()}
        users = {name: place for name, place in places.items() if place and is_users(place)}
        # A compiled module cannot be loaded twice, so its package stays.
        compiled = {x.partition(".")[0] for x, at in users.items() if at.endswith((".so", ".pyd"))}
        return {x for x in users if x.partition(".")[0] not in {*compiled, "__main__"}}

    modules = {name: sys.modules.pop(name) for name in own()}
    texts = dict(_imported)
    try:
        yield
    finally:
        for name in own():
            del sys.modules[name]
        sys.modules.update(modules)
        for path in _imported.keys() - texts.keys():
            if not path.is_relative_to(LIBRARY):
                del _imported[path]
        _imported.update(texts)


def _place_of(module: object) -> str | None:
    """Return the module's file, or the folder of a package that has no __init__.py."""
    attributes = getattr(module, "__dict__", {})
    place = attributes.get("__file__")
    if place is None and type(attributes.get("__loader__")).__name__ == "NamespaceLoader":
        with contextlib.suppress(KeyError):  # Its parent is no longer loaded.
            place = next(iter(attributes["__path__"]), "") + os.sep
    return place if isinstance(place, str) and place.startswith(os.sep) else None


def absolute(name: Any) -> Path:
    return Path(os.path.abspath(os.fsdecode(name)))  # noqa: PTH100 (links are not to be followed)


def named_paths(words: Iterable[str], folder: Path) -> Iterator[Path]:
    """Yield what texts in code may name. "data/day" or "data/*.csv" stands for its whole folder."""
    for word in sorted(x for x in words if len(x) < 250 and x.isprintable()):
        path = absolute(folder / word)
        yield (
            path
            if path.exists() or "/" not in word
            else absolute(folder / word.split("*")[0].rpartition("/")[0])
        )


def source_of_bytecode(path: str) -> str:
    """Return the source of a file in __pycache__, to whose name a tool may have added anything."""
    folder, _, name = path.rpartition("/__pycache__/")
    return f"{folder}/{name.partition('.')[0]}.py"


def drop_old_bytecode(source: Path) -> None:
    """Delete the module's bytecode if the source was touched after that was written.

    Python compares only the size and the second, and so can run code that has since been edited.
    """
    cached = Path(importlib.util.cache_from_source(str(source)))
    with unobserved(), contextlib.suppress(OSError):
        if source.stat().st_ctime_ns >= cached.stat().st_mtime_ns:
            cached.unlink()


def note_import(source: Path) -> None:
    """Keep the text of a module that is being imported."""
    with contextlib.suppress(OSError):
        _imported[source] = source_on_disk(source)
