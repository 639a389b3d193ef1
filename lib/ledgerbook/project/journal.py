"""Which stored work a step asked for. It is written first, so it outlives a step cut short."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field, model_validator

from ledgerbook.files import Versioned
from ledgerbook.project import migrate
from ledgerbook.project.records import Recipe

# Both become folder names, and may come from another person's archive.
KIND_PATTERN = r"^[a-z]+$"
KEY_PATTERN = r"^[0-9a-f-]+$"
_Kind = Annotated[str, Field(pattern=KIND_PATTERN)]
_Key = Annotated[str, Field(pattern=KEY_PATTERN)]
# The kind and the key of one entry of the store.
Piece = tuple[str, str]


class Series(BaseModel):
    """Work in numbered parts, which several runs may share out. `keys` has those of every part.

    `fields` say what decides the parts. The series of one study agree on those that they share.
    """

    kind: _Kind
    label: str = "training"
    fields: dict[str, Any]
    keys: dict[int, list[_Key]]


def _union(first: Mapping[str, list[str]], second: Mapping[str, list[str]]) -> dict[str, list[str]]:
    return {
        kind: sorted({*first.get(kind, ()), *second.get(kind, ())}) for kind in {**first, **second}
    }


def pieces_of(keys: Mapping[str, list[str]]) -> set[Piece]:
    return {(kind, key) for kind, each in keys.items() for key in each}


class Journal(Versioned):
    """The stored work of one step.

    Attributes:
        stored: By kind, the keys of the work that travels in archives.
        local: Those of the work that stays on its machine.
        recipe: What the step was last begun with.
    """

    stored: dict[_Kind, list[_Key]] = Field(default_factory=dict)
    local: dict[_Kind, list[_Key]] = Field(default_factory=dict)
    series: list[Series] = Field(default_factory=list)
    recipe: Recipe | None = None

    _migrate = model_validator(mode="before")(migrate.journal)

    def pieces(self) -> set[Piece]:
        """Return all the work that travels, whether or not it is done."""
        parts = ((x.kind, key) for x in self.series for keys in x.keys.values() for key in keys)
        return pieces_of(self.stored).union(parts)

    def name_of(self, kind: str, key: str) -> str:
        """Return what a person would call the piece, such as "folds 3"."""
        for series in self.series:
            for part, keys in series.keys.items():
                if series.kind == kind and key in keys:
                    return f"{kind} {part}"
        return f"{kind} {key[:12]}"

    def joined(self, later: "Journal") -> "Journal":
        series = {(x.kind, x.label): x for x in self.series}
        for new in later.series:
            old = series.get((new.kind, new.label))
            keys = old.keys | new.keys if old and old.fields == new.fields else new.keys
            series[new.kind, new.label] = new.model_copy(update={"keys": keys})
        return Journal(
            stored=_union(self.stored, later.stored),
            local=_union(self.local, later.local),
            series=list(series.values()),
            recipe=later.recipe or self.recipe,
        )
