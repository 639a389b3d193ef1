"""The value of a cell's last line, where that line is there for its effect."""

import ast
import re

from ledgerbook.project.fingerprints import parse
from ledgerbook.project.notebooks import Cell
from ledgerbook.report.cells.options import Options
from ledgerbook.report.parts import Output
from ledgerbook.runner.results import Result, Results

_DRAWN = re.compile(
    r"<(matplotlib|mpl_toolkits|seaborn)\.|<(Polar)?Axes\w*[:>]|<\w+Container object|\AText\("
    r"|<a list of \d+ \w+|<sklearn\.[\w.]+Display at"
)


def _ends_in_a_call(code: str) -> bool:
    tree = parse(code)
    return bool(tree and tree.body) and any(
        isinstance(node, ast.Call)
        for node in ast.walk(tree.body[-1])  # type: ignore[union-attr]
    )


def is_echo(output: Output, cell: Cell, options: Options, result: Result, results: Results) -> bool:
    """Return whether it is what `step.score` returned, or the object that a plotting
    call returned.
    """
    text = "".join(output["data"].get("text/plain", "")).strip()
    if re.fullmatch(r"<Figure size \S+ with 0 Axes>", text):
        return True
    if output["output_type"] != "execute_result":
        return False
    if drawn := _DRAWN.search(text):
        # Before the object there may be numbers, such as the counts of a histogram.
        if re.search(r"\d", text[: drawn.start()]) and not str(options.get("label")).startswith(
            "fig-"
        ):
            return False
        return any(kind.startswith("image/") for x in cell.outputs for kind in x.get("data", ()))
    entries = (results.ledger[key] for key, echo in result.echoes.items() if echo[0] == cell.id)
    scores = {repr(entry.value) for entry in entries if entry.metric}
    numbers = set(re.split(r"[\s,\[\]()]+", text)) - {"", "None"}
    return bool(numbers) and numbers <= scores and _ends_in_a_call(cell.code)
