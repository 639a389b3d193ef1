"""The curated requests that no model should answer."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from ledgerbook.errors import InputError
from ledgerbook.files import file_digest, read_text

from intents.corpus import Texts, plain

__all__ = ["read_fixture"]

_FEWEST_ROWS = 12
_Category = Literal[
    "other_domain",
    "prompt_injection",
    "nonsense",
    "empty",
    "non_english",
    "adjacent_banking",
    "adjacent",
]
_Words = Annotated[str, StringConstraints(pattern=r"\S")]


class _Row(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    id: _Words
    text: str
    category: _Category
    rationale: _Words


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a field is given twice")
    return dict(pairs)


def _parse(line: str, where: str) -> _Row:
    try:
        row = _Row.model_validate(json.loads(line, object_pairs_hook=_no_repeats))
    except ValidationError as error:
        problem = error.errors()[0]
        fault = ": ".join([*map(str, problem["loc"]), problem["msg"]])
    except ValueError as error:
        fault = f"not valid JSON ({getattr(error, 'msg', error)})"
    else:
        if (row.category == "empty") == (not row.text.strip()):
            return row
        fault = "a text must be blank in the category 'empty', and in no other"
    raise InputError(
        f"{where}: {fault}. Each line is one object with id, text, category and rationale."
    )


def read_fixture(path: Path, origin: str, splits: Mapping[str, Texts]) -> dict[str, Any]:
    """Return the checked `rows`, with the file's `sha256` and its `origin`, which says who wrote
    it.
    """
    taken = {
        plain(text): f"{row_id} of the {name} split"
        for name, split in splits.items()
        for row_id, text in zip(split.row_ids, split.texts, strict=True)
    }
    rows: dict[str, _Row] = {}
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if not line.strip():
            continue
        where = f"{path}, line {number}"
        row = _parse(line, where)
        if row.id in rows:
            raise InputError(f"{where}: the id '{row.id}' is used twice. Change one.")
        if plain(row.text) in taken:
            raise InputError(f"{where}: its text is that of {taken[plain(row.text)]}. Replace it.")
        rows[row.id] = row
    given = (get_args(_Category), [row.category for row in rows.values()])
    known, found = ({name.removesuffix("_banking") for name in names} for names in given)
    absent = sorted(known - found)
    if absent or len(rows) < _FEWEST_ROWS:
        shortfall = f"no row of {', '.join(absent)}" if absent else f"only {len(rows)} rows"
        raise InputError(
            f"{path} has {shortfall}. Give {_FEWEST_ROWS} or more, over every category."
        )
    listed = [row.model_dump() for row in rows.values()]
    return {"origin": origin, "sha256": file_digest(path), "rows": listed}
