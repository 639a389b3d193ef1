"""What the shortcodes that quote a value or a parameter stand for."""

import re
from typing import Any, NamedTuple

from ledgerbook.errors import suggest
from ledgerbook.gate.folders import without_paths
from ledgerbook.project.ledger import format_value
from ledgerbook.report.prose.conditions import look_up
from ledgerbook.runner.results import Results

_OTHERS = ("ledger", "environment", "supplements", "embed", "pagebreak")
_USAGE = "write {{< value KEY >}}, {{< value KEY .1% >}} or {{< value KEY interval >}}."
OURS = re.compile(r"\{\{<\s*(value|parameter|status)\b")


class Quote(NamedTuple):
    """`key` is None for a parameter."""

    key: str | None
    text: str


def _setting(name: str, value: Any, style: str | None) -> str:
    if isinstance(value, list | tuple):
        texts = [_setting(name, each, style) for each in value]
        if any(isinstance(each, list | tuple) for each in value):
            texts = [f"({text})" for text in texts]
        return ", ".join(texts) or "none"
    if value is None:
        return "none"
    usual = "d" if "seed" in name and isinstance(value, int) else ","
    return format_value(value, style or usual)


def _parameter(name: str, style: str | None, results: Results, here: str) -> str:
    """Return the parameter as its step last ran, so that the text describes the results
    beside it.
    """
    step, _, parameter = name.rpartition(".")
    step = step or here
    steps = results.run.project.steps
    if step not in steps:
        raise ValueError(f"{name} is not STUDY.STEP.PARAMETER. {suggest(step, steps)}")
    values = results.gate.secrets.hide_parameters(results.run.parameters(steps[step]))
    if step in results.steps:
        values |= results.steps[step].manifest.recipe.parameters
    if parameter not in values:
        raise ValueError(f"{step} has no parameter '{parameter}'. {suggest(parameter, values)}")
    try:
        return without_paths(_setting(parameter, values[parameter], style), values)
    except ValueError:
        raise ValueError(f"'{style}' is no style for {name}. Give one such as .1% or g.") from None


def _styled(key: str, style: str, results: Results) -> str:
    if isinstance(value := look_up(key, results).value, bool | str):
        raise ValueError(f"{key} is no number, so it takes no style. Quote it without one.")
    try:
        return format_value(value, style)
    except ValueError:
        raise ValueError(f"'{style}' is no style for {key}: {_USAGE}") from None


def quote(shortcode: str, results: Results, here: str) -> Quote | None:
    """Return the quotation, or None for a shortcode that stands for something else.

    `here` is the step that has it.
    """
    match shortcode.split():
        case ["value", key]:
            return Quote(key, look_up(key, results).text)
        case ["value", key, "interval"]:
            if interval := look_up(key, results).interval:
                return Quote(key, interval.text)
            raise ValueError(f"{key} has no interval. Record one, or quote the value alone.")
        case ["value", key, given]:
            return Quote(key, _styled(key, given.strip("\"'"), results))
        case ["value", *_] | []:
            raise ValueError(_USAGE)
        case ["parameter", name, *style] if len(style) < 2:
            return Quote(None, _parameter(name, "".join(style).strip("\"'") or None, results, here))
        case ["parameter", *_]:
            raise ValueError("write {{< parameter STUDY.STEP.NAME >}}, perhaps with a style.")
        case [name, *_] if name not in _OTHERS:
            known = ("value", "parameter", "status", *_OTHERS)
            raise ValueError(f"there is no shortcode '{name}'. {suggest(name, known)}")
    return None
