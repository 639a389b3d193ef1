"""The numbers that a notebook's variables held after each cell, and the names that prose quotes."""

import re
from collections.abc import Callable, Container

from pydantic import BaseModel, Field

from ledgerbook.files import Versioned

VARIABLES = "_variables.json"
_VALUE = re.compile(r"(\{\{<\s*value\s+)([\w.]+)")
_CONDITION = re.compile(r"""(?m)(\bif="|^# ?\|\s*when:\s*["']?)([^"\n]+)""")
_NAME = re.compile(
    r"""'[^']*'|ran\([^)]*\)|(?<![\w.])(?!(?:and|or|not|True|False|true|false)\b)"""
    r"(?P<name>[^\W\d][\w.]*+)(?!\s*\()"
)


class Held(BaseModel):
    """`value` is None once the variable holds no finite number. A `score` is given by its key."""

    value: bool | int | float | None
    score: str | None = None


class Variables(Versioned):
    """By name and then by the id of each cell that changed it, what a variable held."""

    changes: dict[str, dict[str, Held]] = Field(default_factory=dict)

    def after(self, name: str, cells: Container[str] | None) -> tuple[str, Held] | None:
        """Return the last of the cells that changed the variable, if that left a number in it.

        None stands for all the cells.
        """
        changes = [x for x in self.changes[name].items() if cells is None or x[0] in cells]
        return changes[-1] if changes and changes[-1][1].value is not None else None

    def only(self, names: Container[str]) -> "Variables":
        """Return those whose names, in lower case, are given."""
        return Variables(changes={k: x for k, x in self.changes.items() if k.lower() in names})


def with_names_changed(text: str, change: Callable[[str], str]) -> str:
    """Return the prose with the change made to each key or name that it quotes or tests."""

    def in_condition(found: re.Match[str]) -> str:
        return found[1] + _NAME.sub(lambda x: change(x[0]) if x["name"] else x[0], found[2])

    return _CONDITION.sub(in_condition, _VALUE.sub(lambda x: x[1] + change(x[2]), text))


def names_in(text: str) -> list[str]:
    """Return the keys and names that the prose quotes or tests, outside its comments."""
    names: list[str] = []

    def note(name: str) -> str:
        names.append(name)
        return name

    if "{{<" in text or 'if="' in text or "when:" in text:
        with_names_changed(re.sub(r"(?s)<!--.*?-->", "", text), note)
    return list(dict.fromkeys(names))
