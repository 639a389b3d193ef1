"""Keeps the folders of the machine that ran a step out of the report."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any


def without_home(text: str) -> str:
    if len(Path.home().parts) < 2:
        return text
    return re.sub(rf"(?<![\w./]){re.escape(str(Path.home()))}(?![\w.-])", "~", text)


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
