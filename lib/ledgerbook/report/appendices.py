"""The tables that the `ledger` and `environment` shortcodes stand for."""

import json
from collections.abc import Mapping
from itertools import groupby

from ledgerbook.markdown import escape, pipe_table
from ledgerbook.project.ledger import Entry, format_value
from ledgerbook.report.privacy import without_paths
from ledgerbook.runner.results import Results
from ledgerbook.store.progress import duration


def anchor(key: str) -> str:
    return f"value-{key}"


def _row(key: str, entry: Entry, section: str | None) -> list[str]:
    facts = [entry.split, f"n = {format_value(entry.n)}" if entry.n is not None else None]
    if entry.interval:
        facts.append(f"{entry.interval.method} interval {entry.interval.text}")
    details = f" ({'; '.join(filter(None, facts))})" if any(facts) else ""
    if entry.companion:
        details += f". {entry.companion.description}: {entry.companion.text}"
    link = f' section="{section}"' if section else ""
    return [
        f"[{escape(key)}]{{#{anchor(key)} .ledger-key{link}}}",
        escape(entry.text),
        escape(entry.description + details) + (f" [@{entry.source}]" if entry.source else ""),
        ", ".join(entry.status) or "–",
    ]


def ledger_tables(ledger: Mapping[str, Entry], sections: Mapping[str, str]) -> str:
    parts = []
    for step, grouped in groupby(ledger, key=lambda key: ledger[key].step):
        keys = list(grouped)
        rows = [_row(key, ledger[key], sections.get(key)) for key in keys]
        origin = f" (@{sections[keys[0]]})" if keys[0] in sections else ""
        heading = f"::: {{.table-heading}}\n**{escape(step)}**{origin}\n:::"
        parts += [heading, pipe_table([["Key", "Value", "Meaning", "Status"], *rows])]
    return "\n\n".join([':::: {.ledger tbl-colwidths="[33,16,40,11]"}', *parts, "::::"])


def _other_packages(results: Results) -> str:
    versions: dict[str, dict[str, None]] = {}
    for result in results.steps.values():
        for name, version in result.manifest.trace.packages.items():
            versions.setdefault(name, {}).update(dict.fromkeys(version.split(", ")))
    names = sorted(versions, key=str.casefold)
    listed = ", ".join(f"{name} {' and '.join(versions[name])}" for name in names)
    return f"The steps also imported {escape(listed)}." if listed else ""


def environment_tables(results: Results) -> str:
    versions: dict[str, dict[str, None]] = {}
    steps = [["Step", "Parameters", "Fits", "Time"]]
    for name, result in results.steps.items():
        manifest = result.manifest
        for component, version in manifest.trace.environment.items():
            versions.setdefault(component, {}).update(dict.fromkeys(version.split(", ")))
        parameters = manifest.recipe.parameters
        listed = (f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in parameters.items())
        settings = without_paths("; ".join(listed), parameters)
        n_fits = sum(len(manifest.trace.stored.get(kind, ())) for kind in ("fits", "folds"))
        row = [name, settings or "–", str(n_fits), duration(manifest.seconds)]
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
            _other_packages(results),
        ]
    )
