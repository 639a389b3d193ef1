"""Which paths can be inputs, and the names under which they are recorded."""

import functools
import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from ledgerbook.files import is_clutter
from ledgerbook.inputs.datasets import cache_folder
from ledgerbook.project.observing import LIBRARY, absolute

_SYSTEM_FOLDERS = """
    /bin /sbin /lib /lib32 /lib64 /libx32 /dev /etc /proc /sys /nix /gnu /snap /System /Library
    /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec /usr/include /usr/share
    /usr/X11R6 /usr/local/bin /usr/local/sbin /usr/local/lib /usr/local/lib64 /usr/local/etc
    /usr/local/include /usr/local/share /usr/local/cuda /usr/local/nvidia /usr/local/Cellar
    /var/cache /var/run /run/user /run/systemd /run/secrets /opt/homebrew /opt/conda /opt/bin
    /private/etc /Applications
"""
# Where tools keep their settings, credentials and compiled code, under the home folder. Their
# downloads of data and models are not among these.
_HOUSEKEEPING = """
    .ipython .jupyter .matplotlib .fonts .fontconfig .nv .triton .cupy .pyenv .conda .condarc .ssh
    .aws .netrc .gitconfig .curlrc .wgetrc .wget-hsts .bashrc .bash_profile .profile .zshenv
    .kaggle .keras/keras.json .config/matplotlib .config/fontconfig .config/git .config/pip
    .config/gcloud .config/kaggle .config/dask .config/wandb .local/bin .local/lib
    .local/share/jupyter .local/share/fonts .local/share/uv .cache/matplotlib .cache/fontconfig
    .cache/pip .cache/uv .cache/jedi .cache/parso .cache/wandb .cache/torch_extensions
    .cache/torch/kernels .cache/huggingface/token .cache/huggingface/stored_tokens
    .cache/huggingface/xet .cache/huggingface/hub/.locks Library/Fonts Library/Jupyter
    Library/Preferences
"""
_TOOL_VARIABLES = ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "MPLCONFIGDIR", "NUMBA_CACHE_DIR")
_ORDINARY_FILE = re.compile(r"[^\W_][\w.-]*\.(?!(lock|db|ini)$)\w+")
_INSTALLED = re.compile(r"/(site|dist)-packages(/|$)|\.(dist|egg)-info(/|$)")
_TOOL_FILE = re.compile(
    r"\.lock$|/torchinductor_[^/]*(/|$)|/cuda-[\d.]+/|/(matplotlib|fontconfig)/"
)


def _prefixes(folders: Iterable[str | Path]) -> tuple[str, ...]:
    """Return each folder's path with a final slash, both as given and with its links followed."""
    names = {x for each in folders for x in (str(absolute(each)), os.path.realpath(each))}
    return tuple(f"{name}/" for name in names if name != "/")


def _python_folders() -> list[Path]:
    # The prefix itself may be /usr or the home folder, which can hold data too.
    prefixes = [Path(x) for x in (sys.prefix, sys.base_prefix)]
    parts = ("bin", "lib", "lib64", "share", "etc", "include", "ssl", "conda-meta", "pyvenv.cfg")
    return [prefix / part for prefix in prefixes for part in parts]


@functools.cache
def _prefixes_of_machine(home: Path, *named: str) -> tuple[str, ...]:
    in_home = [home / name for name in _HOUSEKEEPING.split()]
    return _prefixes([*_SYSTEM_FOLDERS.split(), *_python_folders(), *in_home, *named])


def _system_prefixes() -> tuple[str, ...]:
    return _prefixes_of_machine(Path.home(), *filter(None, map(os.environ.get, _TOOL_VARIABLES)))


def is_outside(name: str) -> bool:
    return name.startswith(("/", "../")) or name == ".."


def is_cache(name: str) -> bool:
    """Return whether the path lies in a hidden folder outside the project, where tools keep
    downloads.
    """
    return is_outside(name) and re.search(r"/(\.[^./]|Library/Caches/)", name) is not None


@dataclass
class Scope:
    """Which paths count.

    Attributes:
        declared: The inputs that are known by other means, each with the time at which its
            content was looked at, in nanoseconds.
        patterns: For a declared folder of which only some files are known, their glob patterns.
    """

    root: Path
    declared: dict[Path, int] = field(default_factory=dict)
    patterns: dict[Path, list[str]] = field(default_factory=dict)

    def declared_as(self, path: Path) -> Path | None:
        return next((each for each in (path, *path.parents) if each in self.declared), None)

    def passed_over(self) -> list[str]:
        """Return the folders whose paths are not worth logging."""
        own = _prefixes([LIBRARY, self.root / "runs" / "_store"])
        return [x for x in (*_system_prefixes(), *own) if not f"{self.root}/".startswith(x)]


class Names:
    """Names paths for one scope. It works on text, since a step may read a great many files."""

    def __init__(self, scope: Scope) -> None:
        root = scope.root
        self.root = root
        self._roots = _prefixes([root])
        self._system = _system_prefixes()
        results = [root / "runs", root / "runs" / "_store", root / "report" / "_output"]
        self._ignored = tuple(
            prefix
            for prefix in _prefixes([LIBRARY, cache_folder(), *results, *_python_folders()])
            if not f"{root}/".startswith(prefix)
        )
        self._declared = {x: path for path in scope.declared for x in _prefixes([path])}
        self._declared_prefixes = tuple(self._declared)
        self._patterns = scope.patterns
        # The name of each folder in which all ordinary files count.
        self._folders: dict[str, str | None] = {}

    def path(self, name: str) -> str:
        return name if name.startswith("/") else f"{self.root}/{name}"

    def declared_as(self, path: str) -> Path | None:
        """Return the declared input whose fingerprint covers the path."""
        if not self._declared:
            return None
        if not f"{(path := os.path.normpath(path))}/".startswith(self._declared_prefixes):
            return None
        prefix = next(x for x in self._declared if f"{path}/".startswith(x))
        owner = self._declared[prefix]
        inner = PurePosixPath(path[len(prefix) :])
        patterns = self._patterns.get(owner)
        if patterns is None or any(map(inner.match, patterns)) or not Path(path).is_file():
            return owner
        return None

    def of(self, given: str) -> str | None:
        """Return the name of a whole path, or None if it cannot be an input."""
        folder, _, file = given.rpartition("/")
        if not _ORDINARY_FILE.fullmatch(file):
            return self._of(given)
        if folder not in self._folders:
            name = self._of(folder or "/")
            self._folders[folder] = name if name and not self.is_above(name) else None
        return f"{name}/{file}" if (name := self._folders[folder]) else self._of(given)

    def _of(self, given: str) -> str | None:
        path = os.path.normpath(given)
        folder = f"{path}/"
        if folder.startswith(self._ignored) or ("-" in path and _INSTALLED.search(path)):
            return None
        if folder.startswith(self._roots):
            prefix = self._roots[0] if folder.startswith(self._roots[0]) else self._roots[-1]
            name = path[len(prefix) :] or "."
        elif folder.startswith(self._system) or _TOOL_FILE.search(path):
            return None
        elif "/../" in f"{given}/" and given.startswith(self._roots):
            name = os.path.relpath(path, os.path.realpath(self.root))
        else:
            name = path
        return None if is_clutter(name) else name

    def is_above(self, name: str) -> bool:
        """Return whether the folder holds the project, or a place that is passed over."""
        folder = os.path.normpath(self.path(name)).rstrip("/") + "/"
        return any(
            x.startswith(folder) for x in (*self._roots, *self._ignored, *self._system, "/tmp/")
        )
