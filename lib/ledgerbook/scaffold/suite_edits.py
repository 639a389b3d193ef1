"""Adds to params/suite.yml, and keeps its comments and its order."""

import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ruamel.yaml import YAML


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def _dumped(content: Any) -> str:
    _yaml().dump(content, written := io.StringIO())
    return written.getvalue()


def with_entry(
    text: str, name: str, entry: dict[str, object], pip: Sequence[str], title: str | None = None
) -> str:
    """Return the suite with that step. `title` is for its study, if that is new."""
    # ruamel would take the next part's comment for the last entry's, and put ours below it.
    end = re.search(r"(?ms)^studies:.*?\n(?=(?:#[^\n]*\n|\n)*\w)", text)
    head, tail = (text[: end.end()], text[end.end() :]) if end else (text, "")
    suite = _yaml().load(head)
    suite["studies"] = suite["studies"] or {}
    study, _, step = name.partition(".")
    title = title or study.replace("_", " ").capitalize()
    content = suite["studies"].setdefault(study, {"title": title, "steps": {}})
    content["steps"][step] = entry
    if pip:
        listed = content.setdefault("kaggle", {}).setdefault("pip", [])
        listed += [line for line in dict.fromkeys(pip) if line not in listed]
    return _dumped(suite) + tail


def with_maps(text: str, maps: Mapping[str, str]) -> str:
    if not maps:
        return text
    suite = _yaml().load(text)
    if "map" not in suite:
        comment = "# Paths of other machines, and the folders here to which they lead."
        return f"{text.rstrip()}\n\n{comment}\n{_dumped({'map': dict(maps)})}"
    suite["map"] = suite["map"] or {}
    suite["map"].update(maps)
    return _dumped(suite)
