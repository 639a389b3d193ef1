"""Describes a job as format 1 did, so that the work which was stored for it then is found."""

import copy
from collections.abc import Mapping, Set
from pathlib import Path
from types import ModuleType
from typing import Any

from ledgerbook.project import migrate
from ledgerbook.tracking.keys import KeyedJob, Keys
from ledgerbook.tracking.reach import Reach


class _FormerReach(Reach):
    """Takes the studies for the library's, and other code for what it was before `upgrade`."""

    root: Path
    rewrites: migrate.Rewrites

    def _is_moved(self, name: str) -> bool:
        return migrate.is_moved(name) and (self.root / migrate.moved_file(name)).is_file()

    def empty(self) -> Reach:
        empty = copy.copy(self)
        vars(empty).update(vars(super().empty()))
        return empty

    def add_module(self, name: str) -> bool:
        return self._is_moved(name) or super().add_module(name)

    def module_digests(self) -> dict[str, str]:
        return {name: self._of_code(x) for name, x in super().module_digests().items()}

    def _of_code(self, digest: str) -> str:
        return self.rewrites.before(digest)

    def _describe(self, value: Any) -> Any:
        description = super()._describe(value)
        is_moved = isinstance(value, ModuleType) and self._is_moved(value.__name__)
        return f"ledgerbook.{description}" if is_moved else description


class FormerKeys(Keys):
    """In format 1 a path in the project counted by its content, as any other does."""

    _counts_names = False

    def _new_reach(self, ignored: Set[str]) -> Reach:
        reach = _FormerReach(self._describe_path, ignored, {})
        reach.root = self._scope.root
        reach.rewrites = migrate.rewrites_of(self._scope.root)
        return reach

    def of(self, job: KeyedJob, own_key: str | None, about: Mapping[str, Any] | None) -> str | None:
        """Return the job's key in format 1, or None if work under that key cannot serve it."""
        root, arguments = self._scope.root, job.call.arguments
        if job.former_key is None or not migrate.are_as_moved(root, job.code.modules):
            return None
        module = getattr(self._function, "__module__", None) or ""
        if own_key and migrate.is_moved(module):
            return migrate.key_of_study(self._store, root, module, own_key, arguments, about or {})
        return self._plain_key(self._reach.empty(), arguments, own_key)[0]
