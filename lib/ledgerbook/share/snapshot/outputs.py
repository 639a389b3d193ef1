"""A step's executed notebook, with what the report shows of it and no trace of when it ran."""

import json
from collections.abc import Mapping, Sequence

from ledgerbook.gate.outputs import changed_outputs
from ledgerbook.gate.products import Gate
from ledgerbook.project.notebooks import SCORES, Cell
from ledgerbook.report.cells.shown import steady_svg, withheld
from ledgerbook.report.parts import Output
from ledgerbook.runner.results import Result
from ledgerbook.store.progress import RECORDED

_SVG = "image/svg+xml"


def _steady(output: Output) -> Output:
    output = {name: None if name == "execution_count" else x for name, x in output.items()}
    if _SVG in output.get("data", ()):
        output["data"] = output["data"] | {_SVG: steady_svg("".join(output["data"][_SVG]))}
    if output.get("metadata", {}).get(SCORES) == []:
        output["metadata"] = {name: x for name, x in output["metadata"].items() if name != SCORES}
    return output


def _cell(cell: Cell, shown: Sequence[Output] | None, gate: Gate) -> dict[str, object]:
    echoes = [output for output in cell.outputs if RECORDED in output.get("metadata", {})]
    if shown is None:
        shown = [withheld("output")] if len(cell.outputs) > len(echoes) else []
    return {
        "cell_type": "code",
        "execution_count": None,
        "id": "injected-parameters" if "injected-parameters" in cell.tags else cell.id,
        "metadata": {"tags": cell.tags},
        "outputs": [_steady(x) for x in (*echoes, *changed_outputs(shown, gate.clean))],
        "source": gate.cut(cell.source).splitlines(keepends=True),
    }


def notebook_text(result: Result, shown: Mapping[str, Sequence[Output]], gate: Gate) -> str:
    """Return the notebook's text.

    `shown` has the outputs that the report took from each cell, by its id.
    """
    code = (x for x in result.notebook.cells if x.is_executed or "injected-parameters" in x.tags)
    cells = [_cell(cell, shown.get(cell.id), gate) for cell in code]
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"
