"""All that is sent to a job besides its function and arguments, and what that adds to its key."""

import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import FunctionType
from typing import Any

from ledgerbook.errors import InputError
from ledgerbook.files import json_digest
from ledgerbook.project.fingerprints import docstrings, may_read_docstrings
from ledgerbook.project.observing import is_users, loaded_modules, module_source
from ledgerbook.tracking import configurations, module_state, variables
from ledgerbook.tracking.details import BySource, Detail, details_of
from ledgerbook.tracking.module_state import Setting
from ledgerbook.tracking.reach import Reach

_BY_NAME = re.compile(r"\b(globals|eval|exec)\(|\.(eval|query)\(|__main__|user_ns")
_IPYTHONS_OWN = re.compile(r"_+|_i+|_i?\d+|_[iod]h|In|Out|exit|quit|open|get_ipython|__\w+__")


@dataclass
class Surroundings:
    """What a job is given in place of the notebook's process.

    Attributes:
        names: The notebook's globals that the job may look up by name.
        settings: What the notebook changed in modules and classes.
        options: By library, the options of its global configuration that were changed.
    """

    names: dict[str, Any] = field(default_factory=dict)
    settings: list[Setting] = field(default_factory=list)
    options: dict[str, configurations.Options] = field(default_factory=dict)


@dataclass
class Supplement:
    """`decisive` and `lesser` are the digests of the details, as `Detail` tells them apart."""

    reach: Reach
    surroundings: Surroundings = field(default_factory=Surroundings)
    decisive: list[str] = field(default_factory=list)
    lesser: list[str] = field(default_factory=list)

    def digest(self) -> str | None:
        if not (self.decisive or self.lesser):
            return None
        return json_digest([sorted({*self.decisive, *self.lesser}), self.reach.code_fingerprint()])


class Supplements:
    """For the jobs of one call, which share the work of looking at the notebook's state."""

    def __init__(self) -> None:
        self._notebook: Mapping[str, Any] = vars(sys.modules["__main__"])
        self._changed: dict[str, list[Setting]] = {}
        self._details: dict[int, tuple[object, list[Detail]]] = {}
        self._options: dict[frozenset[str], dict[str, configurations.Options]] = {}

    @cached_property
    def _cells(self) -> list[str]:
        return list(self._notebook.get("In", ()))

    @cached_property
    def _own_modules(self) -> dict[str, Path]:
        loaded = loaded_modules().items()
        return {name: x for name, x in loaded if name != "__main__" and is_users(str(x))}

    @cached_property
    def _assigned(self) -> dict[str, list[Setting]]:
        modules = [(module_source(x), vars(sys.modules[k])) for k, x in self._own_modules.items()]
        cells = [(cell, self._notebook) for cell in self._cells]
        return module_state.assigned_in_packages([*cells, *modules])

    @cached_property
    def _unknown_calls(self) -> dict[str, list[str]]:
        return configurations.unknown_calls(self._cells, self._notebook)

    def _of_objects(self, reach: Reach) -> Iterator[Detail]:
        for identity, value in list(reach.objects.items()):
            if identity not in self._details:
                self._details[identity] = value, list(details_of(value))
            yield from self._details[identity][1]

    def _of_modules(self, reach: Reach, found: Surroundings) -> Iterator[Detail]:
        names = [*reach.modules, *(self._own_modules if reach.is_dynamic else ())]
        found.settings = []
        for name in dict.fromkeys(names):
            if name not in self._changed:
                self._changed[name] = module_state.changed_in(name)
            found.settings += self._changed[name]
        n_own = len(found.settings)
        for package in sorted({*reach.packages, *(["ledgerbook"] if reach.library else [])}):
            found.settings += self._assigned.get(package, ())
        for at, setting in enumerate(found.settings):
            if id(setting) not in self._details:
                detail = Detail(f"`{setting.name}`", [setting.action, setting.value], at < n_own)
                self._details[id(setting)] = setting, [detail]
            yield from self._details[id(setting)][1]

    def _of_names(self, reach: Reach, texts: set[str], found: Surroundings) -> Iterator[Detail]:
        # Code may look a global up by a name in a text, as `frame.query("age < @limit")` does.
        namespace = reach.namespace or {}
        is_reflective = any(map(_BY_NAME.search, reach.sources))
        is_evaluating = any(re.search(r"(?<!\.)\b(globals|eval|exec)\(", x) for x in reach.sources)
        for text in texts | reach.words if is_reflective or namespace else ():
            pattern = r"\w+" if is_evaluating or "~" in text else r"(?<=@)\w+"
            for name in re.findall(pattern, text):
                if name in namespace and not _IPYTHONS_OWN.fullmatch(name):
                    found.names[name] = namespace[name]
        for name in sorted(found.names.keys() - reach.global_names):
            yield Detail(f"`{name}`", found.names[name], is_optional=True)

    def _gather(self, found: Supplement, texts: set[str]) -> None:
        # Describing one detail may reach more code, which has details of its own.
        reach, surroundings = found.reach, found.surroundings
        done: dict[tuple[str, int], Detail] = {}
        left_out = set()
        while True:
            details = [
                *self._of_objects(reach),
                *self._of_modules(reach, surroundings),
                *self._of_names(reach, texts, surroundings),
            ]
            if not (new := [x for x in details if (x.name, id(x.value)) not in done]):
                break
            for detail in new:
                done[detail.name, id(detail.value)] = detail
                if not self._add(found, detail):
                    left_out.add(detail.name.strip("`"))
        surroundings.names = {k: x for k, x in surroundings.names.items() if k not in left_out}

    @staticmethod
    def _add(found: Supplement, detail: Detail) -> bool:
        part = found.reach.empty()
        try:
            if isinstance(detail.value, BySource):
                digest = json_digest(part.describe_by_source(detail.value.function))
            else:
                digest = part.digest(detail.value, detail.name)
        except InputError:
            if detail.is_optional:
                return False
            raise
        found.reach.include(part)
        (found.decisive if detail.is_decisive else found.lesser).append(f"{detail.name} {digest}")
        return True

    def _add_process_state(self, found: Supplement) -> None:
        reach = found.reach
        if (packages := frozenset(reach.packages)) not in self._options:
            self._options[packages] = configurations.changed(packages)
        found.surroundings.options = self._options[packages]
        for library, options in found.surroundings.options.items():
            is_decisive = (
                library not in ("matplotlib", "tensorflow") and "deterministic" not in options
            )
            self._add(found, Detail(f"the configuration of {library}", repr(options), is_decisive))
        named = variables.named_in(reach.sources)
        for name, value in variables.set_by_user().items():
            if variables.counts(name):
                self._add(found, Detail(f"${name}", [value], name in named))

    def _refuse_what_is_not_sent(self, reach: Reach) -> None:
        if "__main__" in reach.packages:
            raise InputError(
                "A job cannot import `__main__`, since it runs apart from the notebook. Pass what "
                "it needs as arguments."
            )
        for package in sorted(reach.packages):
            for call in self._unknown_calls.get(package, ()):
                if not any(f"{call.rpartition('.')[2]}(" in source for source in reach.sources):
                    raise InputError(
                        f"The notebook's call of {call}() does not reach a job, which runs apart "
                        f"from it and uses {package}. Make that call in the job's function too."
                    )

    def of(self, reach: Reach, texts: set[str]) -> Supplement:
        """Return the supplement of a job.

        `reach` has described it, and `texts` are those among its arguments.
        """
        found = Supplement(reach.empty())
        found.reach.include(reach)
        self._gather(found, texts)
        self._add_process_state(found)
        reach = found.reach
        self._refuse_what_is_not_sent(reach)
        if may_read_docstrings(reach.sources, reach.packages):
            code = [x for x in reach.objects.values() if isinstance(x, type | FunctionType)]
            own = [x.__doc__ for x in code if x.__module__ == "__main__" and x.__doc__]
            written = [docstrings(module_source(path)) for path in reach.modules.values()]
            if own or any(written):
                is_decisive = may_read_docstrings(reach.sources, ())
                self._add(found, Detail("the docstrings", [own, written], is_decisive))
        return found
