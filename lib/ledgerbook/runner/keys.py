"""The key under which a job of `step.cached` is stored."""

import time
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ledgerbook.errors import InputError
from ledgerbook.files import file_digest, json_digest
from ledgerbook.inputs.digests import Digests
from ledgerbook.project.functions import Reach
from ledgerbook.project.library import LibraryCode
from ledgerbook.project.observing import Scope, absolute, unobserved
from ledgerbook.runner.task import Code, fingerprints_now
from ledgerbook.store.entries import Store, read_entry


@dataclass
class KeyedJob:
    """A job with its place in the store.

    Attributes:
        key: Where its work is, or will be.
        passed_over: Keys on the way to it, of work that was made from other project files.
        fields: A digest of each thing that decides the job, by a name that a person knows.
        paths: The files and folders that it is given.
    """

    arguments: Mapping[str, Any]
    key: str
    code: Code
    paths: set[Path]
    fields: dict[str, str]
    passed_over: list[str] = field(default_factory=list)


def keys_to_try(store: Store, root: Path, kind: str, first: str) -> list[str]:
    """The last is the job's key, given the project's files as they are now.

    Which files a job reads is known only once it has run, so its entry lists them. If one of them
    has changed, the job gets another key, and the old work stays as it is.
    """
    keys = [first]
    while entry := read_entry(store.folder(kind, keys[-1])):
        with unobserved():
            now = fingerprints_now(root, entry.reads)
        if now == entry.reads:
            break
        keys.append(f"{first}-{json_digest([keys[-1], now])[:16]}")
    return keys


class Keys:
    """For the jobs of one call. `known` has the digests of the step's declared inputs."""

    def __init__(
        self,
        function: Callable[..., object],
        store: Store,
        scope: Scope,
        known: Mapping[Path, str],
        local_names: Set[str],
    ) -> None:
        self._store = store
        self._scope = scope
        self._known = dict(known)
        self._local_names = local_names | {"get_ipython"}
        self._memo: dict[int, tuple[object, Any]] = {}
        self._reach = self._new_reach()
        self._function = json_digest(self._reach.describe(function, "the function"))
        self._code = self._code_of(self._reach)

    def _new_reach(self) -> Reach:
        return Reach(self._describe_path, self._local_names, self._memo)

    def _describe_path(self, value: Path | str) -> str | None:
        """By content, and not by place. A text counts as a path if it is a full one to an input."""
        scope = self._scope
        if isinstance(value, str) and not (value.startswith("/") and len(value) < 4096):
            return None
        path = absolute(value)
        if isinstance(value, str) and not (
            path.is_relative_to(scope.root) or scope.declared_as(path)
        ):
            return None
        if path not in self._known:
            with unobserved():
                self._known[path] = self._digest(path)
        return self._known[path]

    def _digest(self, path: Path) -> str:
        root = self._scope.root
        if path.is_relative_to(self._store.root):
            return path.relative_to(self._store.root).as_posix()
        # The folders that hold the project, or its notebooks, change with every edit and result.
        if Path.cwd().is_relative_to(path) or root.is_relative_to(path):
            return "a folder above the notebook"
        if not path.exists():
            return f"absent {path.name}"
        if not path.is_relative_to(root / "runs") and not self._scope.declared_as(path):
            self._scope.declared[path] = time.time_ns()
        if path.is_file():
            return f"{path.name} {file_digest(path)}"
        names = (file.relative_to(path) for file in path.rglob("*") if file.is_file())
        return json_digest(
            Digests(path).of(x.as_posix() for x in names if "__pycache__" not in x.parts)
        )

    @staticmethod
    def _code_of(reach: Reach) -> Code:
        digests = reach.module_digests()
        modules = {path: digests[name] for name, path in reach.modules.items()}
        return Code(modules, LibraryCode.of(reach.library), reach.words, reach.is_dynamic)

    def key(self, kind: str, arguments: Mapping[str, Any], own_key: str | None) -> KeyedJob:
        """`own_key` stands for the arguments, if the caller has one."""
        if not isinstance(arguments, Mapping):
            raise InputError(
                f"A job is a dict of the function's arguments, not {type(arguments).__name__}. "
                "Give a list of them, as in [dict(fold=0), dict(fold=1)]."
            )
        if own_key is None:
            job = self._by_arguments(arguments)
        else:
            job = self._by_own_key(arguments, own_key)
        *job.passed_over, job.key = keys_to_try(self._store, self._scope.root, kind, job.key)
        return job

    def _by_arguments(self, arguments: Mapping[str, Any]) -> KeyedJob:
        reach = self._new_reach()
        reach.include(self._reach)
        fields = {
            name: json_digest(reach.describe(arguments[name], f"the argument `{name}`"))
            for name in sorted(arguments)
        }
        fields["the function"] = json_digest([self._function, reach.code_fingerprint()])
        for value in arguments.values():
            if isinstance(value, str):
                reach.words.add(value)
        paths = set(map(absolute, reach.paths))
        return KeyedJob(arguments, json_digest(fields), self._code_of(reach), paths, fields)

    def _by_own_key(self, arguments: Mapping[str, Any], own_key: str) -> KeyedJob:
        """The library's functions as first released add nothing to it, and any other code does."""
        code = self._reach.code_fingerprint()
        if not self._reach.is_library_only:
            code = json_digest([self._function, code])
        key = f"{own_key}-{code[:16]}" if code else own_key
        paths = {absolute(value) for value in arguments.values() if isinstance(value, Path)}
        return KeyedJob(arguments, key, self._code, paths, {"the function": code or "as released"})
