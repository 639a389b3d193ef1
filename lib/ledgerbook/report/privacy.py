"""Keeps the folders of the machine that ran a step out of the report."""

import re
from pathlib import Path


def without_home(text: str) -> str:
    if len(Path.home().parts) < 2:
        return text
    return re.sub(rf"(?<![\w./]){re.escape(str(Path.home()))}(?![\w.-])", "~", text)


def local_path_in(text: str, root: Path) -> str | None:
    """The project's or the user's folder, if the text names it."""
    folders = [str(folder) for folder in (root, Path.home()) if len(folder.parts) > 1]
    plain = text.replace("\\", "")
    return next(
        (x for x in folders if re.search(rf"(?<![\w.]){re.escape(x)}(/|(?![\w -]))", plain)), None
    )
