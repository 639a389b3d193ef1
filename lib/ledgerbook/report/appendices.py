"""The tables that the `ledger` and `environment` shortcodes stand for."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import groupby

from ledgerbook.gate.folders import without_folders, without_paths
from ledgerbook.markdown import escape, pipe_table
from ledgerbook.project.ledger import Entry, format_value
from ledgerbook.report.assets import Assets
from ledgerbook.report.parts import Part, raw
from ledgerbook.report.plain_tables import Link, PlainTable
from ledgerbook.runner.results import Result, Results
from ledgerbook.store.progress import duration
from ledgerbook.tracking.packages import other_versions

_HEAD = ("Key", "Value", "Meaning", "Status")
_WIDTHS = (33, 16, 40, 11)
_COMPACT_WIDTHS = (29, 14, 47, 10)
_COMPACT = """#[
#show table: set text(size: 7pt)
#show table: set par(leading: 2.5pt)
#set table(inset: (x: 2pt, y: 1.6pt), stroke: none, fill: (_, y) => if calc.odd(y) { luma(245) })
#show table.cell.where(x: 0): cell => { show ".": ".\\u{200b}"; cell }"""


def anchor(key: str) -> str:
    return f"value-{key}"


def _texts(entry: Entry) -> list[str]:
    """Return the texts of a row's cells after its key."""
    facts = [entry.split, f"n = {format_value(entry.n)}" if entry.n is not None else None]
    if entry.interval:
        facts.append(f"{entry.interval.method} interval {entry.interval.text}")
    if not entry.source:
        facts.append(entry.basis)
    details = f" ({'; '.join(filter(None, facts))})" if any(facts) else ""
    if entry.companion:
        details += f". {entry.companion.description}: {entry.companion.text}"
    meaning = " ".join((entry.description + details).split())
    return [entry.text, meaning, ", ".join(entry.status) or "–"]


def _markdown_table(entries: Mapping[str, Entry]) -> str:
    rows = []
    for key, entry in entries.items():
        value, meaning, status = map(escape, _texts(entry))
        name = f"[{escape(key)}]{{#{anchor(key)} .ledger-key}}"
        cited = f"{meaning} [@{entry.source}]" if entry.source else meaning
        rows.append([name, f'[{value}]{{.ledger-row key="{key}"}}', cited, status])
    return pipe_table([_HEAD, *rows])


def ledger_parts(
    ledger: Mapping[str, Entry],
    sections: Mapping[str, str],
    cells: Mapping[str, Link],
    assets: Assets,
    where: str,
) -> Iterator[Part]:
    links = {key: Link(section) for key, section in sections.items()} | dict(cells)
    yield Part(where, f':::: {{.ledger tbl-colwidths="{list(_WIDTHS)}"}}')
    for step, grouped in groupby(ledger.items(), key=lambda item: item[1].step):
        entries = dict(grouped)
        origin = "".join(f" (@{sections[key]})" for key in list(entries)[:1] if key in sections)
        yield Part(where, f"::: {{.table-heading}}\n**{escape(step)}**{origin}\n:::")
        if any(entry.source for entry in entries.values()):
            yield Part(where, _markdown_table(entries))  # Quarto sets the citations.
        else:
            rows = [_HEAD, *([key, *_texts(entry)] for key, entry in entries.items())]
            ids = {key: anchor(key) for key in entries}
            table = PlainTable(rows, ["left"] * len(_HEAD), _WIDTHS, ids, links)
            yield Part(where, assets.insert(table.html()), only="html")
            yield Part(where, table.typst(), only="pdf", manuscript=_markdown_table(entries))
    yield Part(where, "::::")


def quoted_ledger(ledger: Mapping[str, Entry], quoted: Collection[str], where: str) -> Part:
    """Return the ledger for print: only the values that the text quotes, in small type."""
    entries = {key: entry for key, entry in ledger.items() if key in quoted}
    rows = [_HEAD, *([key, *_texts(entry)] for key, entry in entries.items())]
    ids = {key: anchor(key) for key in quoted}
    table = PlainTable(rows, ["left"] * len(_HEAD), _COMPACT_WIDTHS, ids)
    words = (
        f"This table holds the {len(entries):,} values that the text quotes. The HTML version "
        f"and `ledger.csv` have all {len(ledger):,}."
    )
    text = "\n\n".join([words, raw(_COMPACT, "typst"), table.typst(), raw("]", "typst")])
    manuscript = f"{words}\n\n::: {{.ledger}}\n{_markdown_table(entries)}\n:::"
    return Part(where, text, only="pdf", manuscript=manuscript)


def _other_packages(results: Results) -> str:
    versions: dict[str, dict[str, None]] = {}
    for result in results.steps.values():
        for name, version in result.manifest.trace.packages.items():
            versions.setdefault(name, {}).update(dict.fromkeys(version.split(", ")))
    # The kernel's debugger and compiled helpers are no packages that one could install.
    names = sorted((x for x in versions if not re.search("^pydev|__mypyc$", x)), key=str.casefold)
    listed = ", ".join(f"{name} {' and '.join(versions[name])}" for name in names)
    return f"The steps also imported {escape(listed)}." if listed else ""


def _fits_of(result: Result) -> set[str]:
    return {key for kind in ("fits", "folds") for key in result.manifest.trace.stored.get(kind, ())}


def _count_fits(results: Results) -> str:
    fits: dict[str, set[str]] = {}
    for result in results.steps.values():
        fits.setdefault(result.plan.step.study, set()).update(_fits_of(result))
    counts = [f"{len(keys):,} for {escape(study)}" for study, keys in fits.items() if keys]
    return f"The distinct fits or folds number {', '.join(counts)}." if counts else ""


def _settings(name: str, results: Results) -> str:
    """Return a step's settings.

    Of a later arm, those are only the ones in which it differs from the first.
    """
    result = results.steps[name]
    parameters = result.manifest.recipe.parameters
    file = result.plan.step.file
    first = next(other for other, x in results.steps.items() if x.plan.step.file == file)
    known = {} if first == name else results.steps[first].manifest.recipe.parameters
    own = {key: x for key, x in parameters.items() if key not in known or known[key] != x}
    listed = [f"{key} = {json.dumps(x, ensure_ascii=False)}" for key, x in own.items()]
    if len(own) < len(parameters):
        listed.append(f"otherwise as {first}" if own else f"as {first}")
    return without_paths("; ".join(listed), parameters) or "–"


def _caveats(results: Results) -> Iterator[str]:
    """Yield a paragraph for each thing about the results that no check of freshness covers."""
    traces = {name: result.manifest.trace for name, result in results.steps.items()}
    if others := other_versions(trace.distributions for trace in traces.values()):
        listed = escape(", ".join(others))
        yield f"Other versions were installed when this report was built. The steps used {listed}."
    if connected := [name for name, trace in traces.items() if trace.network]:
        yield (
            "These steps used the network, and what they got from it is not tracked: "
            f"{escape(', '.join(connected))}."
        )
    for name, trace in traces.items():
        parameters = results.steps[name].manifest.recipe.parameters
        for each in trace.accepted:
            changes = without_folders(without_paths("; ".join(each.changes), parameters))
            yield (
                f"The results of {escape(name)} were accepted without being computed again, though "
                f"{escape(changes)}. The reason given: {escape(each.why)}"
            )


def environment_tables(results: Results) -> str:
    versions: dict[str, dict[str, None]] = {}
    steps = [["Step", "Parameters", "Fits", "Time"]]
    for name, result in results.steps.items():
        manifest = result.manifest
        for component, version in manifest.trace.environment.items():
            versions.setdefault(component, {}).update(dict.fromkeys(version.split(", ")))
        n_fits = len(_fits_of(result))
        row = [name, _settings(name, results), str(n_fits), duration(manifest.seconds)]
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
            f"{_count_fits(results)} {_other_packages(results)}",
            *_caveats(results),
        ]
    )
