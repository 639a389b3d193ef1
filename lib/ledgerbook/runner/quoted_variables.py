"""Puts into the ledger those of the notebooks' variables that some prose quotes."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field

from ledgerbook.errors import InputError
from ledgerbook.project.ledger import KEY, Entry, Status, format_value
from ledgerbook.project.suite import StepSpec
from ledgerbook.project.variables import Variables, names_in, with_names_changed


@dataclass
class Names:
    """What the names in the prose stand for.

    Attributes:
        entries: The quoted variables, by key.
        keys: By step and cell id, the key of each name without a dot that the cell has.
        troubles: Why a key cannot be quoted.
    """

    entries: dict[str, Entry] = field(default_factory=dict)
    keys: dict[tuple[str, str], dict[str, str]] = field(default_factory=dict)
    troubles: dict[str, str] = field(default_factory=dict)

    def with_whole_keys(self, text: str, step: str, cell: str) -> str:
        """Return a cell's text with a key in place of each name."""
        keys = self.keys.get((step, cell), {})
        return with_names_changed(
            text, lambda x: x if "." in x else keys.get(x, f"{step}.{x.lower()}")
        )


@dataclass(frozen=True)
class StepValues:
    """What one step's result offers for quoting. `ledger` has no variables yet."""

    step: StepSpec
    variables: Variables
    status: list[Status]
    ledger: Mapping[str, Entry]

    def cells_above(self, cell_id: str) -> set[str]:
        """Return the ids of the cells up to that one. A code cell's caption sees its own effect."""
        ids = [cell.id for cell in self.step.notebook.cells]
        return set(ids[: ids.index(cell_id) + 1])

    def _entry(self, name: str, cell: str) -> Entry:
        held = self.variables.changes[name][cell]
        own = {"cell": cell, "variable": name, "status": self.status}
        if held.score and held.score in self.ledger:
            return self.ledger[held.score].model_copy(update=own)
        assert held.value is not None
        text, description = format_value(held.value), f"The variable {name}"
        entry = Entry(value=held.value, text=text, description=description, step=self.step.name)
        return entry.model_copy(update=own)

    def find(self, name: str, cells: Container[str] | None) -> tuple[str, Entry]:
        """Return what the name stands for after those cells, or after all, and its key.

        Raises:
            LookupError: If it stands for nothing.
            InputError: If it stands for two things.
        """
        key = f"{self.step.name}.{name.lower()}"
        recorded = self.ledger.get(key)
        if recorded and not recorded.cell:
            return key, recorded
        alike = [x for x in self.variables.changes if x.lower() == name.lower()]
        found = {x: change for x in alike if (change := self.variables.after(x, cells))}
        things = [f"the variable {x}" for x, (_, held) in found.items() if held.score != key]
        things += [f"the score that was kept as {key}"] if recorded else []
        if len(things) > 1:
            raise InputError(f"{key} stands for both {' and '.join(things)}. Rename a variable.")
        if recorded:
            return key, recorded
        if not found:
            raise LookupError(name)
        if not KEY.fullmatch(key):
            raise InputError(
                f"{name} cannot be part of a key. Use letters from a to z in its name."
            )
        [(variable, (cell, _))] = found.items()
        changes = list(self.variables.changes[variable])
        entry = self._entry(variable, cell)
        if (cell == changes[-1] and len(alike) == 1) or cells is None:
            return key, entry
        number = (
            changes.index(cell)
            + 1
            + sum(len(self.variables.changes[x]) for x in alike[: alike.index(variable)])
        )
        return f"{key}.value_{number}", entry


def quoted_variables(
    notebooks: Iterable[StepSpec], other_prose: Iterable[str], steps: Mapping[str, StepValues]
) -> Names:
    names = Names()

    def quote(values: StepValues, name: str, cell: str | None) -> str:
        key = f"{values.step.name}.{name.lower()}"
        try:
            key, entry = values.find(name, values.cells_above(cell) if cell else None)
            names.entries |= {key: entry} if entry.variable else {}
        except InputError as error:
            names.troubles[key := f"{key}.unclear" if cell else key] = str(error)
        except LookupError:
            if cell and name in values.variables.changes:
                trouble = (
                    f"{name} holds no number at that place. Quote it under a cell that sets it."
                )
                names.troubles[key := f"{key}.unset"] = trouble
        return key

    whole = [name for text in other_prose for name in names_in(text)]
    for step in notebooks:
        for cell in step.notebook.cells:
            whole += (quoted := names_in(cell.source))
            own = [name for name in quoted if "." not in name and step.name in steps]
            if own:
                names.keys[step.name, cell.id] = {
                    x: quote(steps[step.name], x, cell.id) for x in own
                }
    for step_name, _, name in (key.rpartition(".") for key in dict.fromkeys(whole)):
        if step_name in steps:
            quote(steps[step_name], name, None)
    return names
