"""An arm that starts from the branches which other arms have trained."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ledgerbook.errors import InputError

from hms.cohort import folds_digest
from hms.design import Design, settings_read
from hms.layout import Kind
from hms.settings import Preprocessing

if TYPE_CHECKING:
    from ledgerbook.step import Step

About = Mapping[str, Any]


def _require_same_branch(
    arm: Design, kind: Kind, preprocessing: Preprocessing, other: About
) -> None:
    module = arm.branches[kind]
    ours = {"its module": module} | {name: arm.settings[name] for name in settings_read(module)}
    theirs = {"its module": other["design"]["branches"][kind], **other["settings"]}
    if kind == "eeg":
        ours |= json.loads(json.dumps(asdict(preprocessing)))
        theirs |= other["preprocessing"]
    for name, value in ours.items():
        if theirs.get(name) != value:
            raise InputError(
                f"The {kind} branch has {name} {value} here, and {theirs.get(name)} in the arm "
                "that it starts from. Give both the same."
            )


def trained_branches(
    arm: Design, windows: pd.DataFrame, preprocessing: Preprocessing, others: Sequence[About]
) -> dict[Kind, About]:
    """Return, by kind, the one of the other arms that supplies the branch."""
    found: dict[Kind, About] = {}
    for other in others:
        # In other folds, a branch would have been trained on the patients that are scored here.
        if other["folds_sha256"] != folds_digest(windows):
            raise InputError("An arm can start only from arms with the same windows and folds.")
        kinds = [kind for kind in arm.kinds if kind in other["design"]["branches"]]
        if not kinds or found.keys() & kinds:
            raise InputError(
                "Each arm in starts_from must supply a branch of this arm that no other of them "
                "does. Leave one out."
            )
        for kind in kinds:
            _require_same_branch(arm, kind, preprocessing, other)
            found[kind] = other
    return found


def trained_folders(
    step: "Step", trained: Mapping[Kind, About], fold: int
) -> dict[Kind, Path] | None:
    """Return the other arms' stored folds of that number, or None if one is lacking."""
    folders = {}
    for kind, about in trained.items():
        key = about["folds"].get(str(fold))
        if not (key and (folder := step.stored_folder("folds", key))):
            return None
        folders[kind] = folder
    return folders
