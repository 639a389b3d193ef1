"""The curves of the jobs that are running, here or on Kaggle, as `preview` shows them."""

import base64
import functools
import html
import io
import json
import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

from ledgerbook.project.runs import Run
from ledgerbook.store.curves import Row, by_job, counters_of, described, read_lines, running_lines

_MOST_MEASURES = 6
_MOST_POINTS = 500
_ACROSS = 3


def running_curves(run: Run) -> dict[str, list[Row]]:
    """Return the rows so far of each running job, by its title."""
    remote = (line for path in sorted(run.remote_rows.glob("*.jsonl")) for line in read_lines(path))
    on_kaggle = {f"{job}, on Kaggle": rows for job, rows in by_job(remote).items()}
    return by_job(running_lines(run.project.store)) | on_kaggle


def _measures(row: Row) -> list[str]:
    counters = counters_of(row)
    return [name for name, x in row.items() if name not in counters and isinstance(x, int | float)]


def _axis(curves: Sequence[Sequence[Row]]) -> str | None:
    """Return a counter that rises from row to row in every curve, if there is one."""
    for name in counters_of(curves[0][0]):
        columns = [[row.get(name, "") for row in rows] for rows in curves]
        are_numbers = all(isinstance(x, int | float) for column in columns for x in column)
        if are_numbers and all(a < b for column in columns for a, b in pairwise(column)):
            return name
    return None


def _picture(curves: Mapping[str, Sequence[Row]], colours: Mapping[str, str]) -> str:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    named = (name for rows in curves.values() for row in rows for name in _measures(row))
    if not (measures := list(dict.fromkeys(named))[:_MOST_MEASURES]):
        return ""
    n_columns = min(len(measures), _ACROSS)
    n_rows = math.ceil(len(measures) / n_columns)
    figure = Figure((3.4 * n_columns, 2.2 * n_rows), layout="constrained")
    for place, measure in enumerate(measures, start=1):
        axes = figure.add_subplot(n_rows, n_columns, place)
        having = {job: [x for x in rows if measure in _measures(x)] for job, rows in curves.items()}
        having = {job: rows for job, rows in having.items() if rows}
        counter = _axis(list(having.values()))
        for job, rows in having.items():
            points = [(row[counter] if counter else n, row[measure]) for n, row in enumerate(rows)]
            xs, ys = zip(*points[:: -math.ceil(len(points) / _MOST_POINTS)], strict=True)
            axes.plot(xs, ys, color=colours[job], marker="." if len(xs) < 40 else "")
        axes.set_xlabel(counter or "row", parse_math=False)
        axes.set_ylabel(measure, parse_math=False)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(picture := io.BytesIO(), format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
    text = html.escape(f"Curves of {', '.join(measures)}")
    return f'<img src="{source}" alt="{text}" style="display:block;max-width:100%">'


@functools.lru_cache(maxsize=1)
def _panel_of(rows_as_json: str) -> str:
    from matplotlib.colors import TABLEAU_COLORS

    curves = json.loads(rows_as_json)
    palette = list(map(str, TABLEAU_COLORS.values()))
    colours = {job: palette[place % len(palette)] for place, job in enumerate(curves)}
    lines = [
        f'<div><span style="color:{colours[job]}">■</span> '
        f"{html.escape(f'{job}: {described(rows[-1])}')}</div>"
        for job, rows in curves.items()
    ]
    return f"<strong>Running now</strong>{''.join(lines)}{_picture(curves, colours)}"


def panel(run: Run) -> str:
    """Return HTML with the latest row of each job and a plot of each measure, if any job logs."""
    curves = running_curves(run)
    return _panel_of(json.dumps(curves)) if curves else ""
