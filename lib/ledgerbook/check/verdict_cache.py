"""Keeps the verdict on each step's scores, so that an edit to prose recomputes none of them."""

import os
from pathlib import Path

from pydantic import RootModel, ValidationError

from ledgerbook.check.verdict import Verdict
from ledgerbook.files import file_digest, json_digest, write_record
from ledgerbook.runner.results import Results


class _Kept(RootModel[dict[str, Verdict]]):
    """By the digest of a step's files and of the code that examined them."""


def _read(path: Path) -> dict[str, Verdict]:
    try:
        return _Kept.model_validate_json(path.read_bytes()).root
    except (FileNotFoundError, ValidationError):
        return {}


def verdicts(results: Results, afresh: bool) -> list[Verdict]:
    """Return a verdict for each step.

    Reading `results` has already compared each file with its digest.
    """
    path = results.run.output_folder / "_checked.json"
    kept = {} if afresh else _read(path)
    code = [file_digest(file) for file in sorted(Path(__file__).parent.glob("*.py"))]
    found = {}
    for step, result in results.steps.items():
        key = json_digest([step, result.manifest.files, code])
        if key not in kept:
            # Importing scikit-learn takes longer than all the rest of a check.
            from ledgerbook.check.scores import examine

            kept[key] = examine(results, step)
        found[key] = kept[key]
    sound = {key: verdict for key, verdict in found.items() if not verdict.faults}
    if os.access(path.parent, os.W_OK) and sound != _read(path):
        write_record(path, _Kept(sound))
    return list(found.values())
