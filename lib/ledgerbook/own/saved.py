"""What the step that reads the user's labelled texts hands on to the studies."""

from typing import TYPE_CHECKING, Any

from ledgerbook.project.suite import OWN_DATA

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["load_own"]


def load_own(step: "Step", name: str) -> Any:
    """Return "source", "train", "test" or "out_of_scope"; None in a project without own data."""
    return step.load(OWN_DATA, name) if OWN_DATA in step.needs else None
