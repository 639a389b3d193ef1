"""The parts of the library that compute results, and how they enter keys and records.

Stored work is known by the parts' versions and never by their code, so a wheel, a checkout and the
copy in a launcher give the same keys. Raise a part's version when its numbers change. The pinned
results in the tests fail until you do.
"""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import BaseModel, Field

from ledgerbook.files import changed_keys, json_digest
from ledgerbook.project.fingerprints import digest_without_messages, imported_names, with_parents
from ledgerbook.project.observing import LIBRARY, module_source

# The wheel alone carries the files of a new project in this folder.
IS_CHECKOUT = not (LIBRARY / "_template").is_dir()


class Part(NamedTuple):
    """`modules` are names under `ledgerbook`. A package stands for all that is in it."""

    version: int
    modules: tuple[str, ...]


PARTS = {
    "evaluation": Part(1, ("evaluation",)),
    "own data": Part(1, ("own.dividing", "own.reading", "inputs.tabular", "inputs.words")),
}


def part_of(module: str) -> str | None:
    """Return the name of the part to which the module belongs, or None if it computes nothing."""
    names = {parent.removeprefix("ledgerbook.") for parent in with_parents(module)[1:]}
    return next((name for name, part in PARTS.items() if names & set(part.modules)), None)


def later_versions(modules: Iterable[str]) -> dict[str, int]:
    """Return the versions of the modules' parts. Those at version 1 are left out."""
    names = sorted(set(filter(None, map(part_of, modules))))
    return {name: PARTS[name].version for name in names if PARTS[name].version > 1}


@functools.cache
def module_file(module: str) -> Path | None:
    """Return the file of one of the library's modules, or None for any other name."""
    top, *parts = module.split(".")
    if top != LIBRARY.name:
        return None
    stem = LIBRARY.joinpath(*parts)
    files = (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))
    return next((path for path in files if path.is_file()), None)


def with_imports(modules: Iterable[str]) -> set[str]:
    """Return those of the modules that are the library's, and all of it that they ever import."""
    waiting = {parent for module in modules for parent in with_parents(module)}
    found: set[str] = set()
    while waiting:
        module = waiting.pop()
        if module not in found and (path := module_file(module)):
            found.add(module)
            package = module if path.name == "__init__.py" else module.rpartition(".")[0]
            waiting |= imported_names(module_source(path), package)
    return found


class Source(NamedTuple):
    """The digests of a module's whole text, and of its code without messages."""

    text: str
    code: str


def _text_digest(path: Path) -> str:
    return json_digest(module_source(path))[:16]


def _code_digest(path: Path) -> str:
    return digest_without_messages(module_source(path))[:16]


class LibraryCode(BaseModel):
    """The modules that compute results, among those that a step or its jobs used.

    Attributes:
        versions: Those of their parts, as `later_versions` gives them.
        sources: The digests of each module, by which a checkout sees an edit.
    """

    modules: list[str] = Field(default_factory=list)
    versions: dict[str, int] = Field(default_factory=dict)
    sources: dict[str, Source] = Field(default_factory=dict)

    @classmethod
    def of(cls, modules: Iterable[str]) -> Self:
        """Return today's state of those among the modules that belong to a part."""
        paths = {name: module_file(name) for name in sorted(set(modules)) if part_of(name)}
        sources = {k: Source(_text_digest(x), _code_digest(x)) for k, x in paths.items() if x}
        return cls(modules=list(paths), versions=later_versions(paths), sources=sources)

    def edited_since(self) -> list[str]:
        """Return the modules whose code has been edited in this checkout."""
        edited = []
        for name, then in self.sources.items() if IS_CHECKOUT else ():
            path = module_file(name)
            # Comparing the text first spares parsing it.
            if not path or (_text_digest(path) != then.text and _code_digest(path) != then.code):
                edited.append(name)
        return edited

    def upgraded_since(self) -> list[str]:
        """Return the parts that have another version today."""
        return changed_keys(self.versions, later_versions(self.modules))
