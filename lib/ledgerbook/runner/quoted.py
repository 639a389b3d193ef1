"""Published figures, which params/quoted.yml puts in the ledger with their sources."""

from collections.abc import Set
from pathlib import Path
from typing import Annotated

from pydantic import Field, FiniteFloat, RootModel, StrictInt

from ledgerbook.errors import InputError
from ledgerbook.project.ledger import KEY, Entry, format_value, without_literal_marks
from ledgerbook.project.settings import Strict, read_settings

QUOTED = "params/quoted.yml"


class _Figure(Strict):
    """With `data`, it is listed only in a run that used that data set, and no stand-in for it."""

    value: StrictInt | FiniteFloat
    description: str
    source: Annotated[str, Field(min_length=1)]
    style: str | None = None
    data: str | None = None


class _Figures(RootModel[dict[Annotated[str, Field(pattern=f"^{KEY.pattern}$")], _Figure]]):
    pass


def _figures(root: Path) -> dict[str, _Figure]:
    return read_settings(root / QUOTED, _Figures).root if (root / QUOTED).is_file() else {}


def quoted_descriptions(root: Path) -> dict[str, str]:
    """Return the descriptions by key, as they are written."""
    return {key: figure.description for key, figure in _figures(root).items()}


def read_quoted(root: Path, real_data: Set[str]) -> dict[str, Entry]:
    entries = {}
    for key, figure in _figures(root).items():
        try:
            # By default, with the digits that were published.
            text = format_value(figure.value, figure.style or ",")
        except ValueError:
            raise InputError(f"{QUOTED}: {key}: give a style such as .3f or .1%.") from None
        if figure.data is None or figure.data in real_data:
            entries[key] = Entry(
                value=figure.value,
                text=text,
                description=without_literal_marks(figure.description),
                step=QUOTED,
                source=figure.source.removeprefix("@"),
                status=["quoted"],
            )
    return entries
