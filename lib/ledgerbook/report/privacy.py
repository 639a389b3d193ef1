"""Keeps the machine that ran a step out of the report: its paths, log lines and warnings."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

_TERMINAL = re.compile(r"\x1b\[[0-9;]*m|.*\r(?!\n)")
_LOG_LINE = re.compile(
    r"^(?:\[?\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d.*\b[A-Z]{4,8}\b|[IWEF]\d{4} \d\d:\d\d"
    r"|\[?(?:DEBUG|INFO|WARNING|ERROR|CRITICAL)[:\]]|(?:\S+:\d+: )?\w*Warning: ).*\n?",
    re.MULTILINE,
)
_PATH = re.compile(r"(?<![\w:/.…)\]])~?/(?:[\w.@+-]+/)+([\w.@+-]+)/?")


def printed(text: str) -> str:
    """What a cell printed, as the report shows it."""
    text = _LOG_LINE.sub("", _TERMINAL.sub("", text))
    return _PATH.sub(r"…/\1", text).strip("\n")


def without_paths(text: str, parameters: Mapping[str, Any]) -> str:
    """With each parameter that is an absolute path cut down to its last name."""
    for value in parameters.values():
        if isinstance(value, str) and re.match(r"~?/[^/]", value):
            text = text.replace(value, f"…/{PurePosixPath(value).name}")
    return text


def local_path_in(text: str, root: Path) -> str | None:
    """The project's or the user's folder, if the text names it."""
    folders = [str(folder) for folder in (root, Path.home()) if len(folder.parts) > 1]
    plain = text.replace("\\", "")
    return next(
        (x for x in folders if re.search(rf"(?<![\w.]){re.escape(x)}(/|(?![\w -]))", plain)), None
    )
