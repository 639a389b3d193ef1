"""Which stored work a step asked for. It is written first, so it outlives a step cut short."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from ledgerbook.fingerprint import imported_code
from ledgerbook.formats import Versioned

# Both become folder names, and may come from another person's archive.
_Kind = Annotated[str, Field(pattern=r"^[a-z]+$")]
_Key = Annotated[str, Field(pattern=r"^[0-9a-f-]+$")]


class Series(BaseModel):
    """Work in numbered parts, which several runs may share out. `keys` has every part.

    `fields` say what decides the parts. The series of one study agree on those that they share.
    """

    kind: _Kind
    fields: dict[str, Any]
    keys: dict[int, _Key]


class Journal(Versioned):
    """`code` has the digest of each module that the keys cover."""

    stored: dict[_Kind, list[_Key]] = Field(default_factory=dict)
    code: dict[str, str] = Field(default_factory=dict)
    series: Series | None = None

    def pieces(self) -> set[tuple[str, str]]:
        """The kind and key of all the work, whether or not it is done."""
        listed = {(kind, key) for kind, keys in self.stored.items() for key in keys}
        series = self.series
        return listed | ({(series.kind, key) for key in series.keys.values()} if series else set())

    def changed_code(self) -> list[str]:
        today = imported_code(f"import {module}" for module in self.code)
        return [module for module, digest in self.code.items() if today.get(module) != digest]

    def joined(self, later: "Journal") -> "Journal":
        stored = {
            kind: sorted({*self.stored.get(kind, ()), *later.stored.get(kind, ())})
            for kind in {**self.stored, **later.stored}
        }
        code, series = self.code | later.code, later.series or self.series
        return Journal(stored=stored, code=code, series=series)
