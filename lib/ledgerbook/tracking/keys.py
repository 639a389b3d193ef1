"""The key of a job of `step.cached`, as far as that is known before it runs."""

import time
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ledgerbook.errors import InputError, LedgerbookError, first_few
from ledgerbook.files import file_digest, is_clutter, json_digest
from ledgerbook.inputs.digests import Digests
from ledgerbook.project.fingerprints import code_digest
from ledgerbook.project.observing import absolute, module_source
from ledgerbook.store.entries import Store
from ledgerbook.tracking import packages
from ledgerbook.tracking.parcel import Call, holder_of
from ledgerbook.tracking.reach import Reach
from ledgerbook.tracking.scope import Scope
from ledgerbook.tracking.supplement import Supplement, Supplements

FUNCTION = "the function"


@dataclass(frozen=True)
class Code:
    """The code that a job's key covers.

    Attributes:
        modules: The digests of the user's modules.
        library: The library's modules that it may use.
        sources: The text of those modules, and of the notebook's functions and classes.
        words: The texts in that code and among the arguments, which may name files.
        packages: The top-level names of the installed packages that it uses.
        unversioned: The files of those among them that have no version.
        needs_notebook: Whether it has magics, which work only in the notebook's process.
    """

    modules: dict[Path, str]
    library: set[str]
    sources: list[str]
    words: set[str]
    packages: set[str]
    unversioned: list[str]
    needs_notebook: bool

    def require_unchanged(self) -> None:
        """Refuse to store work under the key of other code than made it."""
        edited = [
            x.name for x, digest in self.modules.items() if code_digest(module_source(x)) != digest
        ]
        if edited:
            raise LedgerbookError(
                f"The code of {first_few(edited)} is not the same here as in the notebook's "
                "kernel. Run again, after restarting any Dask workers or the kernel in JupyterLab."
            )


@dataclass(frozen=True)
class KeyedJob:
    """A job with its key.

    Attributes:
        former_key: Its key in format 1. It is None if that missed something which decides the job.
        fields: A digest of each thing that decides the job, by a name that a person knows.
        paths: The files and folders that it is given.
    """

    call: Call
    key: str
    former_key: str | None
    code: Code
    paths: set[Path]
    fields: dict[str, str]


class Keys:
    """Makes the keys of one call's jobs. `known` has the digests of the step's declared inputs.

    A path in the project counts by its name, since what a job reads there is observed, and the
    rest of a folder such as data/ must not count.
    """

    _counts_names = True

    def __init__(
        self,
        function: Callable[..., object],
        store: Store,
        scope: Scope,
        known: Mapping[Path, str],
        local_names: Set[str],
    ) -> None:
        self._function = function
        self._store = store
        self._scope = scope
        self._known = dict(known)
        self._supplements = Supplements()
        self._unversioned: dict[frozenset[str], list[str]] = {}
        # What lies under the paths that jobs are given, on which their step depends as well.
        self.given: list[Path] = []
        self._reach = self._new_reach(local_names | {"get_ipython"})
        self._description = json_digest(self._reach.describe(function, "the function"))
        self._holder = holder_of(self._reach.namespace)

    def _new_reach(self, ignored: Set[str]) -> Reach:
        return Reach(self._describe_path, ignored, {})

    def _describe_path(self, value: Path | str) -> str | None:
        # A text counts as a path if it is a full one to an input.
        scope = self._scope
        if isinstance(value, str) and not (value.startswith("/") and len(value) < 4096):
            return None
        path = absolute(value)
        if isinstance(value, str) and not (
            path.is_relative_to(scope.root) or scope.declared_as(path)
        ):
            return None
        if path not in self._known:
            self._known[path] = self._digest(path)
        return self._known[path]

    def _digest(self, path: Path) -> str:
        root = self._scope.root
        if path.is_relative_to(self._store.root):
            return path.relative_to(self._store.root).as_posix()
        # The folders that hold the project, or its notebooks, change with every edit and result.
        if Path.cwd().is_relative_to(path) or root.is_relative_to(path):
            return "a folder above the notebook"
        if not self._scope.declared_as(path):
            is_inside = path.is_relative_to(root) and not path.is_relative_to(root / "runs")
            if is_inside and self._counts_names:
                return f"in the project: {path.relative_to(root).as_posix()}"
            self.given.append(path)
        if not path.exists():
            return f"absent {path.name}"
        if not path.is_relative_to(root / "runs") and not self._scope.declared_as(path):
            self._scope.declared[path] = time.time_ns()
        if path.is_file():
            return f"{path.name} {file_digest(path)}"
        inner = {x.relative_to(path).as_posix(): x for x in path.rglob("*")}
        inner = {name: x for name, x in inner.items() if not is_clutter(name)}
        if path in self.given[-1:]:
            self.given += inner.values()
        return json_digest(Digests(path).of(inner))

    def _code_of(self, reach: Reach, texts: set[str]) -> Code:
        digests = reach.module_digests()
        if (used := frozenset(reach.packages)) not in self._unversioned:
            self._unversioned[used] = packages.unversioned_files(used) if used else []
        return Code(
            modules={path: digests[name] for name, path in reach.modules.items()},
            library=reach.library,
            sources=sorted(reach.sources),
            words=reach.words | texts,
            packages=reach.packages,
            unversioned=self._unversioned[used],
            needs_notebook="get_ipython" in reach.global_names,
        )

    def _call(self, arguments: Mapping[str, Any], supplement: Supplement) -> Call:
        reach = supplement.reach
        types = (x for x in reach.objects.values() if isinstance(x, type))
        classes = [cls for cls in types if cls.__module__ == "__main__"]
        holder = self._holder or holder_of(reach.namespace)
        return Call(self._function, dict(arguments), supplement.surroundings, classes, holder)

    def _plain_key(
        self, reach: Reach, arguments: Mapping[str, Any], own_key: str | None
    ) -> tuple[str, dict[str, str]]:
        """Return the key without its supplement, and the fields that it is made of."""
        reach.include(self._reach)
        names = sorted(arguments) if own_key is None else ()
        fields = {name: reach.digest(arguments[name], f"the argument `{name}`") for name in names}
        fields[FUNCTION] = code = json_digest([self._description, reach.code_fingerprint()])
        return (f"{own_key}-{code[:16]}" if own_key else json_digest(fields)), fields

    def key(self, arguments: Mapping[str, Any], own_key: str | None) -> KeyedJob:
        """Return the job with its key. `own_key` stands for the arguments, if there is one."""
        if not isinstance(arguments, Mapping):
            raise InputError(
                f"A job is a dict of the function's arguments, not {type(arguments).__name__}. "
                "Give a list of them, as in [dict(fold=0), dict(fold=1)]."
            )
        reach = self._reach.empty()
        key, fields = self._plain_key(reach, arguments, own_key)
        texts = _texts_in(arguments)
        supplement = self._supplements.of(reach, texts)
        paths = set(map(absolute, supplement.reach.paths))
        if own_key:
            paths |= {absolute(value) for value in arguments.values() if isinstance(value, Path)}
        else:
            # A folder's digest leaves out its name, which the job can read.
            folders = (x for x in reach.paths if absolute(x) in self.given and x.is_dir())
            supplement.lesser += [f"the folder {absolute(x).name}" for x in folders]
        added = supplement.digest()
        return KeyedJob(
            call=self._call(arguments, supplement),
            key=f"{key}-{added[:16]}" if added else key,
            former_key=None if supplement.decisive else key,
            code=self._code_of(supplement.reach, texts),
            paths=paths,
            fields=fields,
        )


def _texts_in(value: object, depth: int = 3) -> set[str]:
    """Return the short texts among a job's settings. A long list holds data."""
    if isinstance(value, str):
        return {value} if len(value) < 250 else set()
    inner = getattr(value, "__dict__", value) if not callable(value) else ()
    if depth and isinstance(inner, Mapping | list | tuple) and len(inner) < 100:
        parts = inner.values() if isinstance(inner, Mapping) else inner
        return {text for part in parts for text in _texts_in(part, depth - 1)}
    return set()
