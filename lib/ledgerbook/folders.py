"""Data sets that cannot be downloaded: a folder that the user supplies, known by its content."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ledgerbook import terminal
from ledgerbook.datasets import cache_folder, user_folder
from ledgerbook.errors import InputError
from ledgerbook.formats import (
    Strict,
    Versioned,
    file_digest,
    json_digest,
    read_record,
    write_record,
)

_SLOW_BYTES = 10**9


class Folder(Strict):
    """`files` are glob patterns. The first is the file by which the folder is recognised."""

    source: str
    files: list[str]
    parameter: str
    mounts: list[str]


class _Seen(Versioned):
    """By file: its size, the times at which it was changed, and its digest then."""

    files: dict[str, tuple[int, int, int, str]]


def find(name: str, spec: Folder, given: Path | None) -> Path | None:
    """`given` is the value of the folder's parameter, and rules out the usual places."""
    own = [given] if given else [base / name] if (base := user_folder()) else []
    for folder in own:
        if not (folder / spec.files[0]).is_file() and folder.is_dir() and any(folder.iterdir()):
            raise InputError(f"{folder} lacks {spec.files[0]}. {how_to_get(name, spec)}")
    places = own if given else [*own, *map(Path, spec.mounts)]
    return next((folder for folder in places if (folder / spec.files[0]).is_file()), None)


def _digest(path: Path) -> str:
    try:
        return file_digest(path)
    except OSError:  # The step that reads the file says what is wrong with it.
        return "unreadable"


def fingerprint(folder: Path, spec: Folder) -> str:
    """Of the files' names and bytes. As in git, a file is read again only if it was touched."""
    record = cache_folder() / "digests" / f"{json_digest(str(folder.resolve()))[:32]}.json"
    seen = (read_record(record, _Seen) or _Seen(files={})).files
    paths = (path for pattern in spec.files for path in folder.glob(pattern) if path.exists())
    stats = {path.relative_to(folder).as_posix(): path.stat() for path in paths}
    stamps = {name: (x.st_size, x.st_mtime_ns, x.st_ctime_ns) for name, x in stats.items()}
    if touched := [name for name in stamps if seen.get(name, ())[:3] != stamps[name]]:
        if (size := sum(stamps[name][0] for name in touched)) > _SLOW_BYTES:
            terminal.warn(f"Reading {size / 1e9:.0f} GB in {folder} once, to know it by content.")
        with ThreadPoolExecutor(8) as pool:
            digests = pool.map(_digest, (folder / name for name in touched))
            seen |= {name: (*stamps[name], x) for name, x in zip(touched, digests, strict=True)}
        with contextlib.suppress(OSError):  # Without a cache, the files are only read again.
            write_record(record, _Seen(files={name: seen[name] for name in stamps}))
    return json_digest({name: seen[name][3] for name in stamps})


def how_to_get(name: str, spec: Folder) -> str:
    return (
        f"To supply it, unpack the files from {spec.source} in DIR/{name}/ and set "
        f"LEDGERBOOK_DATA=DIR, or name their folder with --set {spec.parameter}=FOLDER."
    )
