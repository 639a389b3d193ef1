"""How the library's own code enters a fingerprint: by version as released, by content if edited.

released.json has the digests by which a module is known to be as released. `make seal` runs this
module, which writes that file anew.
"""

import functools
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from ledgerbook.files import changed_keys, json_digest
from ledgerbook.project.fingerprints import digest_without_messages, imported_names, with_parents
from ledgerbook.project.observing import LIBRARY, module_source
from ledgerbook.project.versions import later_versions

_RELEASED = Path(__file__).with_name("released.json")
# These only word and print messages, and the last gives the versions themselves.
DECIDE_NOTHING = {
    "ledgerbook.errors",
    "ledgerbook.store.progress",
    "ledgerbook.terminal",
    "ledgerbook.project.versions",
}


@functools.cache
def module_file(module: str) -> Path | None:
    top, *parts = module.split(".")
    if top != LIBRARY.name:
        return None
    stem = LIBRARY.joinpath(*parts)
    files = (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))
    return next((path for path in files if path.is_file()), None)


def all_modules() -> list[str]:
    stems = (path.relative_to(LIBRARY.parent).with_suffix("") for path in LIBRARY.rglob("*.py"))
    names = (".".join(stem.parts).removesuffix(".__init__") for stem in stems)
    return sorted(name for name in names if not re.search(r"\._(template|blank)\.", name))


def with_imports(modules: Iterable[str]) -> set[str]:
    """Those of the modules that are the library's, and all of it that they import at any point."""
    waiting = {parent for module in modules for parent in with_parents(module)}
    found: set[str] = set()
    while waiting:
        module = waiting.pop()
        if module not in found and (path := module_file(module)):
            found.add(module)
            package = module if path.name == "__init__.py" else module.rpartition(".")[0]
            waiting |= imported_names(module_source(path), package)
    return found


def _digests(source: str) -> dict[str, str]:
    return {"text": json_digest(source)[:16], "code": digest_without_messages(source)[:16]}


@functools.cache
def _released() -> dict[str, dict[str, str]]:
    return dict(json.loads(_RELEASED.read_bytes()))


def _edit(module: str) -> str | None:
    """The digest of the module's code, if that is not as released."""
    path = module_file(module)
    if path is None or module in DECIDE_NOTHING:
        return None
    source = module_source(path)
    released = _released().get(module, {})
    if json_digest(source)[:16] == released.get("text"):  # This spares parsing it.
        return None
    code = _digests(source)["code"]
    return None if code == released.get("code") else code


class LibraryCode(BaseModel):
    """The state of some of the library's modules. As first released, it has only their names."""

    modules: list[str] = Field(default_factory=list)
    versions: dict[str, int] = Field(default_factory=dict)
    edits: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def of(cls, modules: Iterable[str]) -> Self:
        names = sorted(set(modules))
        edits = {name: digest for name in names if (digest := _edit(name))}
        return cls(modules=names, versions=later_versions(names), edits=edits)

    def edited_since(self) -> list[str]:
        return changed_keys(self.edits, self.of(self.modules).edits)

    def upgraded_since(self) -> list[str]:
        return changed_keys(self.versions, later_versions(self.modules))


def seal() -> None:
    """Declare the library's code, as it stands, to be released."""
    paths = {module: path for module in all_modules() if (path := module_file(module))}
    rows = [f'"{name}": {json.dumps(_digests(module_source(x)))}' for name, x in paths.items()]
    _RELEASED.write_text("{\n" + ",\n".join(rows) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    seal()
