"""The table that leads from a job's key to work that was stored under another."""

from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from ledgerbook.files import Versioned, read_record, write_record
from ledgerbook.store.entries import MERGED, Dependencies, Store, read_entry


class Acceptance(BaseModel):
    """A person's word that results hold in spite of some `changes`."""

    changes: list[str]
    why: str


class Alias(Versioned):
    """The work under `key` serves as long as these `dependencies` hold, in place of its own."""

    key: str
    dependencies: Dependencies
    acceptance: Acceptance | None = None


class Stored(NamedTuple):
    key: str
    dependencies: Dependencies
    is_merged: bool
    acceptance: Acceptance | None = None


def _file(store: Store, kind: str, key: str) -> Path:
    return store.root / "_aliases" / f"{kind}-{key}.json"


def has_alias(store: Store, kind: str, key: str) -> bool:
    return _file(store, kind, key).exists()


def write_alias(store: Store, kind: str, key: str, alias: Alias) -> None:
    write_record(_file(store, kind, key), alias)


def look_up(store: Store, kind: str, key: str) -> Stored | None:
    """Return the work that the key leads to."""
    alias = read_record(_file(store, kind, key), Alias)
    store.restore(kind, alias.key if alias else key)
    if alias and (folder := store.find(kind, alias.key)):
        return Stored(alias.key, alias.dependencies, (folder / MERGED).exists(), alias.acceptance)
    if alias:  # Work that is made again has dependencies of its own.
        _file(store, kind, key).unlink(missing_ok=True)
    folder = store.folder(kind, key)
    entry = read_entry(folder)
    return Stored(key, entry, (folder / MERGED).exists()) if entry else None
