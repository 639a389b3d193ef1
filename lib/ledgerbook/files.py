"""Digests of files, and reading and writing the small files that hold records."""

import errno
import hashlib
import json
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from ledgerbook.errors import InputError, LedgerbookError

__all__ = [
    "DATA_FORMAT",
    "FORMAT",
    "GENERATED_MARK",
    "file_digest",
    "folder_digests",
    "json_digest",
    "read_json",
    "read_text",
    "with_retries",
    "write_atomically",
    "write_json",
]

# That of the records which ledgerbook keeps of runs, steps and stored work.
FORMAT = 2
# That of the files in which steps and jobs hand on their results. Later work is keyed by the bytes
# of those, so this is raised only when their layout changes.
DATA_FORMAT = 1
# A generator leaves this file in what it writes, so that its data cannot pass for real.
GENERATED_MARK = "GENERATED.txt"
Model = TypeVar("Model", bound=BaseModel)
T = TypeVar("T")
# These errors say something about the file. Any other may be the disk's or the network's.
_LASTING = {errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EACCES, errno.EPERM, errno.ELOOP}
_WAITS = (0.2, 1, 4, 10)
# The names that systems, editors and databases leave in a folder unasked.
_CLUTTER = re.compile(
    r"/(?:\.DS_Store|Thumbs\.db|desktop\.ini|__pycache__|\.ipynb_checkpoints|\.git"
    r"|\.(?:mypy|pytest|ruff)_cache|(?:\._|\.~|~\$|\.nfs)[^/]*|\.[^/]+\.sw[a-p])(?:/|$)"
)
_CLUTTER_ENDINGS = ("~", ".db-shm", ".db-journal", ".sqlite-shm", ".sqlite-journal")


class Versioned(BaseModel):
    """A record that ledgerbook stores."""

    format: int = FORMAT


def with_retries(read: Callable[[], T], path: Path | str) -> T:
    """Return `read()`, which is tried again for some 15 s after an error that may pass.

    An error that is about the file at `path` itself, such as its absence, is raised at once. One
    that may pass, and has not, becomes a LedgerbookError.

    >>> content = with_retries(path.read_bytes, path)
    """
    waits = iter(_WAITS)
    while True:
        try:
            return read()
        except OSError as error:
            if error.errno in _LASTING:
                raise
            if (wait := next(waits, None)) is None:
                raise LedgerbookError(
                    f"{path} could not be read in {len(_WAITS) + 1} tries "
                    f"({error.strerror or error}). Check the disk or the mount, and run again."
                ) from None
            time.sleep(wait)


def is_clutter(name: str) -> bool:
    """Return whether the relative path is, or lies in, something that nobody means to be data."""
    return name.endswith(_CLUTTER_ENDINGS) or _CLUTTER.search(f"/{name}") is not None


def file_digest(path: Path | str) -> str:
    """Return the SHA-256 of the file's bytes, in hexadecimal."""
    # A file object and the buffer of hashlib.file_digest cost more than a small file's bytes.
    digest = hashlib.sha256()
    descriptor = os.open(path, os.O_RDONLY)
    try:
        while block := os.read(descriptor, 2**16):
            digest.update(block)
    finally:
        os.close(descriptor)
    return digest.hexdigest()


def folder_digests(folder: Path) -> dict[str, str]:
    """Return the SHA-256 of every file under the folder, by its relative path."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}


def damaged_files(folder: Path, digests: Mapping[str, str]) -> list[str]:
    return [
        name
        for name, expected in digests.items()
        if not (folder / name).is_file() or file_digest(folder / name) != expected
    ]


def json_digest(value: object) -> str:
    """Return the SHA-256 of JSON data. The order of a dict's keys does not count."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def changed_keys(before: Mapping[str, object], now: Mapping[str, object]) -> list[str]:
    """Return the keys that only one side has, or whose values differ."""
    absent = object()
    return [key for key in {**now, **before} if before.get(key, absent) != now.get(key, absent)]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary file to write, which takes the place of `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, text: str) -> None:
    """Write the text as UTF-8. The file appears whole or not at all."""
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, fields: Mapping[str, Any], indent: int | None = None) -> None:
    """Write the fields as a JSON object, with the number of its format. Arrays become lists."""
    content = {"format": DATA_FORMAT, **fields}
    write_atomically(path, json.dumps(content, indent=indent, default=lambda x: x.tolist()))


def refuse_newer(path: Path, version: object) -> None:
    if isinstance(version, int) and version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this ledgerbook reads formats up to {FORMAT}. "
            "Upgrade ledgerbook to open it."
        )


def read_json(path: Path) -> dict[str, Any]:
    """Return the object that `write_json` wrote. One of a newer format is refused."""
    content = json.loads(path.read_bytes())
    if not isinstance(content, dict):
        raise ValueError(f"{path} does not hold a JSON object.")
    refuse_newer(path, content.get("format"))
    return content


def write_record(path: Path, record: BaseModel) -> None:
    write_atomically(path, record.model_dump_json(indent=1))


def is_as_written(path: Path, record: BaseModel) -> bool:
    """Return whether the file that was read as this record has nothing else, and its
    usual layout.
    """
    return path.read_text(encoding="utf-8") == record.model_dump_json(indent=1, exclude_unset=True)


def read_record(path: Path, model: type[Model], fix: str | None = None) -> Model | None:
    """Return the stored record, or None where it is absent.

    A damaged record is an error that ends with `fix`. Without a `fix` it counts as absent, which
    suits only records that can be made again.
    """
    try:
        return model.model_validate(read_json(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except InputError:
        raise
    except ValueError:
        if fix is None:
            return None
        raise InputError(f"{path} is damaged. {fix}") from None


def read_text(path: Path) -> str:
    """Return the text of a file that a person saved: UTF-8 or UTF-16, with any line endings."""
    try:
        raw = path.read_bytes()
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
