"""Finds the cells whose latest run by hand no longer shows what the notebook's code would give."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from ledgerbook.lab.cell_names import names_of
from ledgerbook.lab.cell_runs import CellRun
from ledgerbook.project.fingerprints import code_digest
from ledgerbook.project.notebooks import Cell
from ledgerbook.project.observing import source_on_disk


def _edited_module(run: CellRun) -> str | None:
    for name, digest in run.modules.items():
        with contextlib.suppress(OSError):
            if code_digest(source_on_disk(Path(name))) == digest:
                continue
        return f"{Path(name).name} was edited after the kernel imported it"
    return None


def _unrun(cell: Cell, run: CellRun | None, is_reported: bool) -> str | None:
    if run and run.has_failed:
        return f"cell {cell.number} failed"
    is_known = code_digest(run.source) == code_digest(cell.source) if run else is_reported
    return None if is_known else f"cell {cell.number} has not run since it was edited"


def outdated_cells(
    cells: Sequence[Cell], runs: Mapping[str, CellRun], reported: set[str]
) -> dict[str, str]:
    """Return why a cell's run is out of date, by the id of each such cell.

    Args:
        cells: The notebook's code cells.
        runs: By id, the latest run of each cell. Some of those cells may be gone.
        reported: The ids of the cells that are as the report has them.
    """
    tools = {name for cell in cells for name in names_of(cell.source).tools}
    # By name: when a cell last set it, which cell, and why that is out of date if it is.
    setters: dict[str, tuple[int, str, str | None]] = {}
    gone = [runs[x] for x in runs.keys() - {cell.id for cell in cells}]
    outdated = {}
    unrun = None
    latest_edit = 0, ""
    for cell in cells:
        run = runs.get(cell.id)
        unrun = unrun or _unrun(cell, run, cell.id in reported)
        if run is None:
            continue
        names = names_of(run.source)
        reasons = [unrun, _edited_module(run)]
        if run.ended_at < latest_edit[0]:
            reasons.append(f"cell {cell.number} has not run since {latest_edit[1]} changed")
        for name in sorted(names.used - tools):
            set_at, setter, why = setters.get(name, (0, "", None))
            if set_at > run.ended_at:
                why = f"cell {cell.number} has not run since {setter} set {name}"
            elif any(set_at < x.ended_at < run.ended_at and name in x.variables for x in gone):
                why = f"{name} was set by a cell that is gone"
            reasons.append(why)
        if reason := next(filter(None, reasons), None):
            outdated[cell.id] = reason
        place = f"cell {cell.number}"
        changed = names.assigned | names.altered | run.variables.keys()
        setters |= dict.fromkeys(changed, (run.ended_at, place, reason))
        latest_edit = max(latest_edit, (run.edited_at, place))
    return outdated
