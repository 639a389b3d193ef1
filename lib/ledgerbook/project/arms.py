"""Arms: the steps that share a notebook, and how their values enter its prose."""

import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ledgerbook.errors import InputError
from ledgerbook.markdown import escape

MOST_ARMS = 2000
# A key, a label, a reference or a condition, where a value must be a word.
_NAMING = r"\{\{<.*?>\}\}|\{[#.][^{}\n]*\}|@[\w%-]+|^# ?\| *(?:label|lst-label|when):.*"
_VERBATIM = r"^```(?s:.*?)^```|\$[^$\n]*\$|\]\([^()\n]*\)"
_PLACES = re.compile(
    rf"(?m)(?P<naming>{_NAMING})|(?P<verbatim>{_VERBATIM})|(?P<code>`[^`\n]*`)|%\w+%"
)
_PLACEHOLDER = re.compile(r"%(\w+)%")
# Such a text is neither markup nor a number.
_PLAIN = re.compile(r"[^\W\d_][^\W_]*([_/-][^\W_]+| [^\W\d_]+)*")
# YAML would take the bracket that begins an option's value for a list or a mapping.
_OPENS_AN_OPTION = re.compile(r"^(# ?\|)( *[\w-]+:) +(?=%\w+%)")


def word(value: Any) -> str:
    """Return the value as a part of a step's name or of a key: 0.01 as 0_01, and [64,
    32] as 64x32.
    """
    if isinstance(value, list):
        return "x".join(map(word, value)) or "empty"
    text = re.sub(r"^-(?=\d)", "minus_", str(value).lower())
    return "_".join(re.findall("[a-z0-9]+", text)) or "empty"


def grid_arms(name: str, grid: Mapping[str, Sequence[Any]]) -> dict[str, dict[str, Any]]:
    """Return each combination of the grid's values, by the name of its step."""
    if (size := math.prod(map(len, grid.values()))) > MOST_ARMS:
        raise InputError(
            f"params/suite.yml: the grid of {name} has {size:,} arms, and at most {MOST_ARMS:,} "
            "can be run. Give fewer values, or make the search one step with `step.cached`."
        )
    arms: dict[str, dict[str, Any]] = {}
    for values in itertools.product(*grid.values()):
        arm = dict(zip(grid, values, strict=True))
        step = "_".join([name, *map(word, values)])
        if step in arms:
            raise InputError(
                f"params/suite.yml: in the grid of {name}, {arms[step]} and {arm} would both be "
                f"{step}. Give values that differ in their letters or digits."
            )
        arms[step] = arm
    return arms


def _written(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _in_a_name(value: Any, is_quoted: bool) -> str:
    is_kept = isinstance(value, str) and (is_quoted or re.fullmatch(r"[\w./-]+", value))
    return value if is_kept else word(value)


def _in_prose(value: Any, parameter: str) -> str:
    if isinstance(value, str):
        return value if _PLAIN.fullmatch(value) else f"{{{{< parameter {parameter} >}}}}"
    plain = re.sub(r'[\[\]"]', "", _written(value))  # A setting is no typed result.
    return f"[{plain if re.fullmatch(r'[-+0-9.e, ]+', plain) else escape(plain)}]{{.literal}}"


def filled_in(text: str, step: str, arm: Mapping[str, Any]) -> str:
    """Return the text with each %NAME% as that parameter's value, or as the step's name."""
    names = {"step": step, "arm": re.sub(r"[._]", "-", step), "short": step.partition(".")[2]}

    def fill(text: str, kind: str | None) -> str:
        def shown(found: re.Match[str]) -> str:
            if found[1] not in arm:
                return names.get(found[1], found[0])
            value = arm[found[1]]
            if kind == "naming":
                return _in_a_name(value, text[: found.start()].count("'") % 2 == 1)
            if kind is None:
                return _in_prose(value, f"{step}.{found[1]}")
            return value if isinstance(value, str) else _written(value)

        return _PLACEHOLDER.sub(shown, text)

    def fill_place(place: re.Match[str]) -> str:
        filled = fill(place[0], place.lastgroup)
        if not place["code"] or filled == place[0]:
            return filled
        if re.search(r"[`\n]|\{\{<", filled[1:-1]):  # No span of code can hold that.
            return fill(place[0][1:-1], None)
        return f"[{filled}]{{.literal}}" if re.search(r"\d[.%]", filled) else filled

    filled = _PLACES.sub(fill_place, text)
    if (option := _OPENS_AN_OPTION.match(text)) and filled[option.end()] in "[{":
        return f"{option[1]}{option[2]} >-\n{option[1]}   {filled[option.end() :]}"
    return filled
