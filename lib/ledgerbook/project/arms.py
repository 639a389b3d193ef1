"""Arms: the steps that share a notebook, and how their values enter its prose."""

import itertools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ledgerbook.errors import InputError
from ledgerbook.markdown import escape

# A key, a label, a reference or a condition, where a value must be a word.
_NAMING = r"\{\{<.*?>\}\}|\{[#.][^{}]*\}|@[\w%-]+|^# ?\| *(?:label|lst-label|when):.*"
_PLACES = re.compile(rf"(?P<naming>{_NAMING})|(?P<verbatim>`[^`]*`|\$[^$]*\$)|%\w+%")


def word(value: Any) -> str:
    """The value as a part of a step's name or of a key: 0.01 as 0_01, and [64, 32] as 64x32."""
    if isinstance(value, list):
        return "x".join(map(word, value)) or "empty"
    text = re.sub(r"^-(?=\d)", "minus_", str(value).lower())
    return "_".join(re.findall("[a-z0-9]+", text)) or "empty"


def grid_arms(name: str, grid: Mapping[str, Sequence[Any]]) -> dict[str, dict[str, Any]]:
    """Each combination of the grid's values, by the name of its step."""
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


def filled_in(line: str, step: str, arm: Mapping[str, Any]) -> str:
    """With each %NAME% as that parameter's value, and the step's names filled in."""
    texts = {"step": step, "arm": re.sub(r"[._]", "-", step), "short": step.partition(".")[2]}
    texts |= {name: value for name, value in arm.items() if isinstance(value, str)}
    others = {name: value for name, value in arm.items() if not isinstance(value, str)}

    def fill(place: re.Match[str]) -> str:
        text = place[0]
        for name, value in others.items():
            if place["naming"]:
                shown = word(value)
            elif place["verbatim"]:
                shown = _written(value)
            else:  # A setting is no typed result.
                plain = re.sub(r'[\[\]"]', "", _written(value))
                shown = f"[{plain if re.fullmatch(r'[-+0-9.e, ]+', plain) else escape(plain)}]"
                shown += "{.literal}"
            text = text.replace(f"%{name}%", shown)
        return text

    line = _PLACES.sub(fill, line)
    for name, value in texts.items():
        line = line.replace(f"%{name}%", value)
    return line
