"""Prints the evidence files as Markdown, and refuses a figure that lacks its companion."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ledgerbook.errors import LedgerbookError
from ledgerbook.tables import format_interval, format_value, pipe_table

_Json = Mapping[str, Any]


def _require_companions(node: object, path: str = "") -> None:
    if not isinstance(node, dict):
        return
    fault = None
    if any(re.fullmatch(r"p\d+_ms", key) for key in node) and not node.get("caveat"):
        fault = "a latency percentile without its caveat"
    elif "abstention_rate" in node and node.get("test_abstention_rate") is None:
        fault = "an abstention rate without that of the test split"
    elif "fixture" in node and not node.get("caveat"):
        fault = "the curated requests without their caveat"
    if fault:
        raise LedgerbookError(f"The evidence cannot be printed: {path or 'it'} has {fault}.")
    for key, child in node.items():
        _require_companions(child, f"{path}.{key}".lstrip("."))


def _cell(value: object) -> str:
    # Less is escaped than for Quarto, since these files are often read as they are.
    text = "–" if value is None else format_value(value)
    return re.sub(r"[\\|<>*`\[\]$&~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", text)


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return pipe_table([head, *([_cell(value) for value in row] for row in rows)])


def _header(title: str, record: _Json) -> list[str]:
    def listed(mapping: _Json) -> str:
        return _cell(", ".join(f"{key} {value}" for key, value in mapping.items()))

    return [
        f"# {title}",
        f"- Run id: {record['run_id']}\n"
        f"- Versions: schema {record['schema_version']}, metrics {record['metric_version']}, "
        f"{listed(record['dependencies'])}\n"
        f"- Data: {listed(record['data'])}\n"
        f"- Status of the models: {', '.join(record.get('status', ())) or 'complete'}",
    ]


def _curated(record: _Json) -> list[str]:
    fixture = record["fixture"]
    rows = [
        (n, x["abstention_rate"], x["test_abstention_rate"]) for n, x in record["models"].items()
    ]
    return [
        f"The {len(fixture['rows'])} requests are {_cell(fixture['origin'])}. {record['caveat']}.",
        _table(["Model", "Declined of these", "Declined of the test split"], rows),
    ]


def fixture_markdown(record: _Json) -> str:
    _require_companions(record)
    models = record["models"]
    rows = [
        [row["id"], row["category"], row["text"]]
        + [x["intent"] if x["accepted"] else "declined" for x in answers]
        for row, *answers in zip(
            record["fixture"]["rows"], *(model["answers"] for model in models.values()), strict=True
        )
    ]
    listing = _table(["Id", "Category", "Text", *models], rows)
    return (
        "\n\n".join([*_header("Unsupported requests", record), *_curated(record), listing]) + "\n"
    )


def _calibration(models: _Json) -> list[str]:
    stages = ("raw", "calibrated")
    parts = {name: [x["calibration"][stage] for stage in stages] for name, x in models.items()}
    binnings = [part["binning"] for pair in parts.values() for part in pair]
    if any(binning != binnings[0] for binning in binnings):
        raise LedgerbookError("The evidence cannot be printed: its ECEs have different bins.")
    rows = [
        [name, *(f"{format_value(part['ece'])}, {part['direction']}" for part in pair)]
        for name, pair in parts.items()
    ]
    return [f"## ECE over {binnings[0]['bins']} bins", _table(["Model", "Raw", "Calibrated"], rows)]


def _latency(models: _Json) -> list[str]:
    times = {name: model["latency"] for name, model in models.items()}
    rows = [[n, *(f"{x[f'p{p}_ms']:.1f}" for p in (50, 95, 99))] for n, x in times.items()]
    caveats = dict.fromkeys(
        f"{x['caveat']} ({', '.join(f'{k} {v}' for k, v in x['environment'].items())})."
        for x in times.values()
    )
    head = ["Model", "p50", "p95", "p99"]
    return ["## Milliseconds for one request", _table(head, rows), *map(_cell, caveats)]


def comparison_markdown(record: _Json) -> str:
    _require_companions(record)
    models = record["models"]
    curated = record["unsupported_fixture"]
    verdicts = [
        f"- {x['model']} {x['verdict']} {x['against']}: macro F1 differs by "
        f"{format_value(x['difference'])} ({x['method']}, {format_interval(x['low'], x['high'])})."
        for x in record["verdicts"]
    ]
    rows = [
        [
            name,
            *(x["metrics"][key] for key in ("accuracy", "macro_f1")),
            *(x[key] for key in ("coverage", "meets_min_coverage", "selective_risk")),
            x["out_of_scope"] and x["out_of_scope"]["auroc"],
        ]
        for name, x in models.items()
    ]
    head = [
        "Model",
        "Accuracy",
        "Macro F1",
        "Coverage",
        "Meets floor",
        "Risk",
        "Out-of-scope AUROC",
    ]
    parts = [
        *_header("Intent models on the test split", record),
        f"Validation chose {record['chosen']}. Figures come from {record['figures_from']}, and "
        f"each threshold from {record['threshold_from']}. Bundles ever scored on this split: "
        f"{record['bundles_ever_scored']}.",
        "\n".join(verdicts),
        _table(head, rows),
        *_calibration(models),
        *_latency(models),
        *(["## Unsupported requests", *_curated(curated)] if curated else []),
        "## Limitations",
        "\n".join(f"- {_cell(text)}" for text in record["limitations"]),
    ]
    return "\n\n".join(parts) + "\n"
