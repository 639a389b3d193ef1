"""The tables that the `ledger` and `environment` shortcodes stand for."""

import json
import re
from itertools import groupby

from ledgerbook.ledger import Entry, format_value
from ledgerbook.markdown import escape, pipe_table
from ledgerbook.progress import duration
from ledgerbook.runner.results import Result, Results


def anchor(key: str) -> str:
    return f"value-{key}"


def _row(key: str, entry: Entry) -> list[str]:
    facts = [entry.split, f"n = {format_value(entry.n)}" if entry.n is not None else None]
    if entry.interval:
        facts.append(f"{entry.interval.method} interval {entry.interval.text}")
    details = f" ({'; '.join(filter(None, facts))})" if any(facts) else ""
    if entry.companion:
        details += f". {entry.companion.description}: {entry.companion.text}"
    return [
        f"[{escape(key)}]{{#{anchor(key)} .ledger-key}}",
        escape(entry.text),
        escape(entry.description + details),
        ", ".join(entry.status) or "–",
    ]


def _origin(result: Result) -> str:
    step = result.plan.step
    prose = "\n".join(cell.source for cell in step.notebook.cells if cell.kind == "markdown")
    section = re.search(r"^#+ .*\{#(sec-[\w-]+)", prose, re.MULTILINE)
    return f"**{escape(step.name)}**" + (f" (@{section[1]})" if section else "")


def ledger_tables(results: Results) -> str:
    parts = []
    for step, entries in groupby(results.ledger.items(), key=lambda item: item[1].step):
        rows = [["Key", "Value", "Meaning", "Status"], *(_row(*item) for item in entries)]
        heading = f"::: {{.table-heading}}\n{_origin(results.steps[step])}\n:::"
        parts += [heading, pipe_table(rows)]
    return "\n\n".join([':::: {.ledger tbl-colwidths="[33,16,40,11]"}', *parts, "::::"])


def environment_tables(results: Results) -> str:
    versions: dict[str, dict[str, None]] = {}
    steps = [["Step", "Parameters", "Fits", "Time"]]
    for name, result in results.steps.items():
        manifest = result.manifest
        for component, version in manifest.trace.environment.items():
            versions.setdefault(component, {}).update(dict.fromkeys(version.split(", ")))
        settings = (f"{k} = {json.dumps(v)}" for k, v in manifest.recipe.parameters.items())
        n_fits = sum(len(manifest.trace.stored.get(kind, ())) for kind in ("fits", "folds"))
        row = [name, "; ".join(settings) or "–", str(n_fits), duration(manifest.seconds)]
        steps.append([escape(cell) for cell in row])
    software = [[escape(name), escape(", ".join(found))] for name, found in versions.items()]
    return "\n\n".join(
        [
            "::: {#tbl-environment-steps}",
            pipe_table(steps, [False, False, True, True]),
            "The parameters of each step, the distinct fits or folds that it uses, and how "
            "long it last took. A fit that was already stored costs no time.",
            ":::",
            "::: {#tbl-environment-software}",
            pipe_table([["Component", "Version"], *software]),
            "The platform and libraries with which the steps ran.",
            ":::",
        ]
    )
