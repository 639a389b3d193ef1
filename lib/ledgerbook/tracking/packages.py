"""Which installed distribution a module comes from, and at which version."""

import contextlib
import functools
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ledgerbook.files import json_digest, write_atomically
from ledgerbook.inputs.datasets import cache_folder
from ledgerbook.project.observing import unobserved

_IN_PACKAGES = re.compile(r"(.*/(?:site|dist)-packages)/([^/.]+)")
_RECORD_FOLDER = re.compile(r"(.+?)-(\d[^-]*)(?:-py[\d.]+)?\.(?:dist|egg)-info")


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _is_versioned(distribution: metadata.Distribution) -> bool:
    # One that was installed from a folder keeps its version however its code changes.
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    # Those of conda and of Linux distributions name the folder in which they were built.
    return not ("dir_info" in origin and Path(unquote(urlsplit(origin["url"]).path)).is_dir())


def _top_names(distribution: metadata.Distribution) -> set[str]:
    listed = distribution.read_text("RECORD") or distribution.read_text("top_level.txt") or ""
    return set(re.findall(r"(?m)^\w+", listed))


def _read_owners(folder: str) -> dict[str, list[str]]:
    owners: dict[str, list[str]] = {}
    for record in sorted(Path(folder).glob("*-info")):
        distribution = metadata.PathDistribution(record)
        if _is_versioned(distribution):
            for name in _top_names(distribution):
                owners.setdefault(name, []).append(canonical(record.stem.partition("-")[0]))
    return owners


@functools.cache
def _owners(folder: str) -> dict[str, list[str]]:
    """Return the versioned distributions behind each top-level name in a folder of packages."""
    with unobserved():
        stamp = json_digest([folder, Path(folder).stat().st_mtime_ns])
        file = cache_folder() / "packages" / f"{stamp[:32]}.json"
        with contextlib.suppress(OSError, ValueError):
            return dict(json.loads(file.read_bytes()))
        owners = _read_owners(folder)
        with contextlib.suppress(OSError):
            write_atomically(file, json.dumps(owners))
    return owners


@functools.cache
def installed_versions() -> dict[str, str]:
    """Return today's version of Python and of each distribution. Nothing is imported for it."""
    versions = {}
    for folder in reversed(sys.path):
        with unobserved(), contextlib.suppress(OSError):
            for name in os.listdir(folder):
                if found := _RECORD_FOLDER.fullmatch(name):
                    versions[canonical(found[1])] = found[2]
    return versions | {"Python": sys.version.partition(" ")[0]}


def _loaded() -> Iterator[tuple[str, str, list[str]]]:
    """Yield the name, the file and the owners of each loaded module in a folder of packages."""
    for name, module in sys.modules.copy().items():
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and (found := _IN_PACKAGES.match(file)):
            yield name.partition(".")[0], file, _owners(found[1]).get(found[2], [])


@functools.cache
def tools() -> frozenset[str]:
    """Return the top-level modules that were loaded at the first call, which are our own."""
    return frozenset(sys.modules) - {"numpy", "pandas"}


def distributions_of(modules: Iterable[str]) -> dict[str, str]:
    """Return the versions of Python, and of the distributions that provide the modules."""
    tops = {module.partition(".")[0] for module in modules} - {"ledgerbook"}
    folders = [x for x in sys.path if x.endswith("-packages") and Path(x).is_dir()]
    # A namespace such as `google` has several owners, of which any may be in use.
    names = {owner for folder in folders for top in tops for owner in _owners(folder).get(top, ())}
    versions = installed_versions()
    return {name: versions[name] for name in sorted({*names, "Python"}) if name in versions}


def loaded_distributions() -> dict[str, str]:
    """Return those of what the user's code has imported, directly or not."""
    loaded = (name for name, module in sys.modules.copy().items() if module and "." not in name)
    with unobserved():
        return distributions_of(set(loaded) - tools())


def unversioned_files(packages: Iterable[str] | None = None) -> list[str]:
    """Return the files of the loaded modules that lie among the packages and have no version."""
    wanted = None if packages is None else set(packages)
    return sorted(
        file
        for top, file, owners in _loaded()
        if not (owners or top.startswith("_") or top in ("ledgerbook", "sitecustomize"))
        and (wanted is None or top in wanted)
        and not file.startswith("/usr/lib/")
        and Path(file).is_file()
    )


def other_versions(recorded: Iterable[Mapping[str, str]]) -> list[str]:
    """Describe each package that is installed today at another version than results recorded."""
    then: dict[str, set[str]] = {}
    for versions in recorded:
        for name, listed in versions.items():
            then.setdefault(name, set()).update(listed.split(", "))
    today = installed_versions()
    return [
        f"{name} {' and '.join(sorted(old))} (now {today[name]})"
        for name, versions in sorted(then.items())
        if name in today
        and (old := {x for x in versions if x.split("+")[0] != today[name].split("+")[0]})
    ]
