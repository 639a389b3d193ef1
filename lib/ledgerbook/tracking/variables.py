"""The environment variables that the user's code reads or sets, and their salted digests."""

import contextlib
import functools
import os
import re
import secrets
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ledgerbook.files import json_digest, write_atomically
from ledgerbook.gate.credentials import is_credential
from ledgerbook.project.fingerprints import quoted_words
from ledgerbook.project.observing import ABSENT, is_users

_OF_THE_MACHINE = re.compile(
    r"HOME|USER(NAME|PROFILE)?|LOGNAME|HOST(NAME)?|(OLD)?PWD|SHELL|SHLVL|TERM|COLORTERM|DISPLAY"
    r"|COLUMNS|LINES|LANG(UAGE)?|TMP(DIR)?|TEMP|(MAN|PYTHON)?PATH|PYTHONHOME|VIRTUAL_ENV|EDITOR"
    r"|(GIT_)?PAGER|(NO|FORCE)_COLOR|CLICOLOR\w*|CI|MPLBACKEND|(CUDA|HIP|ROCR)_VISIBLE_DEVICES"
    r"|CUDA_HOME|\w+_NUM_THREADS|(?i:(https?|no|all)_proxy)|MAKE(FLAGS|LEVEL)|MFLAGS|_"
    r"|(LC|LD|DYLD|XDG|SSH|TERM|TMUX|CONDA|PYENV|NVIDIA|SLURM|JPY|JUPYTER|DASK|_?LEDGERBOOK)_.*"
    r"|(KAGGLE|COLAB|GITHUB|RUNNER|PYTEST)_.*"
)
_URL_PASSWORD = re.compile(r"(?<=://)([^/:@]*):[^/@]*@")
_MENTION = re.compile(r"environ|getenv|%env|\benv\b", re.IGNORECASE)
_IN_SHELL = re.compile(r"\$\{?([A-Za-z_]\w*)")
_NAME = re.compile(r"[A-Z][A-Z0-9_]+")
# These read or set a variable on behalf of whoever calls them.
_AGENTS = {"os", "collections.abc", "_collections_abc", "posixpath"}
_SETTERS = ("dotenv", "IPython.core.magics")

_readers: list[set[str]] = []
_set_by_user: set[str] = set()
# The names that the last walk over all the variables gave out. A copy reads every one.
_listed: dict[int, str] = {}


def counts(name: str) -> bool:
    return not (_OF_THE_MACHINE.fullmatch(name) or is_credential(name))


def _is_called_by_user() -> bool:
    frame: Any = sys._getframe(2)
    while frame and frame.f_globals.get("__name__") in _AGENTS:
        frame = frame.f_back
    if frame is None:
        return False
    module = frame.f_globals.get("__name__") or ""
    return module.startswith(_SETTERS) or is_users(frame.f_code.co_filename)


@functools.cache
def install_hook() -> None:
    """Give `os.environ` a subclass that notes reads, for which Python raises no audit event."""
    base: Any = type(os.environ)

    class Watched(base):  # type: ignore[misc]
        def __getitem__(self, name: str) -> Any:
            if _readers and id(name) not in _listed and _is_called_by_user():
                for names in _readers:
                    names.add(name)
            return super().__getitem__(name)

        def __setitem__(self, name: str, value: str) -> None:
            super().__setitem__(name, value)
            if _is_called_by_user():
                _set_by_user.add(name)

        def __delitem__(self, name: str) -> None:
            super().__delitem__(name)
            if _is_called_by_user():
                _set_by_user.add(name)

        def __iter__(self) -> Iterator[str]:
            names = list(super().__iter__())
            _listed.clear()
            _listed.update((id(name), name) for name in names if len(name) > 1)
            return iter(names)

    os.environ.__class__ = Watched


def start_reading() -> set[str]:
    """Return a set that gains the name of each variable that the user's code reads."""
    install_hook()
    _readers.append(set())
    return _readers[-1]


def set_by_user() -> dict[str, str | None]:
    return {name: os.environ.get(name) for name in sorted(_set_by_user)}


@contextlib.contextmanager
def for_job(given: Mapping[str, str | None]) -> Iterator[set[str]]:
    """Set the variables for the block, and give the names that it reads. Its changes are undone."""
    before, set_before = dict(os.environ), set(_set_by_user)
    _update(given)
    names = start_reading()
    try:
        yield names
    finally:
        _readers.pop()
        _update(dict.fromkeys(os.environ) | before)
        _set_by_user.intersection_update(set_before)


def _update(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        elif os.environ.get(name) != value:
            os.environ[name] = value


def named_in(sources: Iterable[str]) -> set[str]:
    """Return the variables that the code names, since no hook sees what a child process reads.

    A text such as "APP_" stands for all that begin with it, and is returned as "APP_*".
    """
    names: set[str] = set()
    for source in sources:
        words = {word for word in quoted_words(source) if _NAME.fullmatch(word)}
        names.update(_IN_SHELL.findall(source))
        if _MENTION.search(source):
            names.update(f"{word}*" if word.endswith("_") else word for word in words)
        else:
            names.update(words & os.environ.keys())
    return names


def project_salt(root: Path) -> str:
    """Return a salt that stays the same, so that an unchanged result keeps its bytes."""
    file = root / "runs" / "_store" / "_salt"
    if not file.exists():
        write_atomically(file, secrets.token_hex(8))
    return file.read_text()


def fingerprint(name: str, environment: Mapping[str, str], salt: str) -> str:
    if name.endswith("*"):
        names = [x for x in environment if x.startswith(name[:-1]) and counts(x)]
    else:
        names = [name] if name in environment else []
    values = {x: _URL_PASSWORD.sub(r"\1@", environment[x]) for x in names}
    return f"{salt} {json_digest([salt, values])}" if values else ABSENT


def fingerprints(
    names: Iterable[str], environment: Mapping[str, str], root: Path
) -> dict[str, str]:
    """Return those of the variables that count: no secret, and none that describes the machine."""
    wanted = sorted(filter(counts, names))
    salt = project_salt(root) if wanted else ""
    return {name: fingerprint(name, environment, salt) for name in wanted}


def changed(recorded: Mapping[str, str]) -> dict[str, str]:
    """Return today's fingerprint of each variable that differs from its record."""
    now = {x: fingerprint(x, os.environ, old.partition(" ")[0]) for x, old in recorded.items()}
    return {name: new for name, new in now.items() if new != recorded[name]}
