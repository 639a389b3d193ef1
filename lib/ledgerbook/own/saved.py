"""What the step that reads the user's labelled texts hands on to the studies."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ledgerbook.arrays import Integers
from ledgerbook.project.suite import OWN_DATA
from ledgerbook.runner.gating import place_names

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["examples", "given_groups", "load_own", "may_show_texts"]


def load_own(step: "Step", name: str) -> Any:
    """Return "source", "train", "test", "places" or "out_of_scope"; None without own data."""
    return step.load(OWN_DATA, name) if OWN_DATA in step._needs else None


def given_groups(step: "Step", row_ids: Sequence[str]) -> Integers | None:
    """Return the group of each row, or None unless the user's file has a column of groups.

    Groups that share a text count as one, as they do in a split.
    """
    if not (load_own(step, "source") or {}).get("has_groups"):
        return None
    groups: dict[str, str] = {}
    for rows in (load_own(step, part) for part in ("train", "test")):
        groups |= dict(zip(rows["row_ids"], rows["groups"], strict=True))
    return np.array([int(groups[row]) for row in row_ids])


def may_show_texts(step: "Step") -> bool:
    """Return False for the user's own texts, unless the step that reads them has `show_texts`."""
    source = load_own(step, "source")
    return source is None or bool(source.get("show_texts"))


def examples(step: "Step", row_ids: Sequence[str], texts: Sequence[str]) -> list[str]:
    """Return the texts if a report may show them, and else the numbers of their rows."""
    if may_show_texts(step):
        return list(texts)
    places = place_names(load_own(step, "places"))
    return [f"[{places[row]}]" for row in row_ids]
