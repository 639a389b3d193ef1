"""Copies a file of the author's before a notebook first changes it.

It uses the standard library alone.
"""

import json
import os
import re
from stat import S_ISREG

_OF_TOOLS = re.compile(r"/(__pycache__|\.ipynb_checkpoints|\.git)/")


class Originals:
    """Is made from a JSON file with these fields.

    root: The project.
    folder: Takes each copy, at its path from the root, or else at `_outside` and its whole path.
    log: Takes the path of each file that was copied.
    began: When the command did, in nanoseconds. A file that has changed since is not the author's.
    written: By path, when a step that wrote the file had ended. If it is older, it is that step's.
    passed_over: The folders in which nothing is the author's.
    """

    def __init__(self, settings: str) -> None:
        with open(settings, "rb") as file:
            self._settings = json.load(file)
        self._root = os.path.realpath(self._settings["root"]) + "/"
        self._passed_over = tuple(self._settings["passed_over"])
        self._seen: set[str] = set()

    def _name(self, path: str) -> str | None:
        if path.startswith(self._passed_over) or _OF_TOOLS.search(path):
            return None
        if path.startswith(self._root):
            return path.removeprefix(self._root)
        return None if "/." in path else f"_outside{path}"  # Tools keep caches in hidden folders.

    def _copy(self, path: str, name: str) -> None:
        import shutil

        target = os.path.join(self._settings["folder"], name)
        if not os.path.lexists(target):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            shutil.copy2(path, partial := f"{target}.{os.getpid()}.partial")
            os.replace(partial, target)
            with open(self._settings["log"], "ab") as log:
                log.write(os.fsencode(name.removeprefix("_outside")) + b"\n")

    def keep(self, given: str) -> None:
        """Copy the file unless that is needless. After an OSError, it must not be changed."""
        if given in self._seen or given.startswith(self._passed_over):
            return
        try:
            found = os.stat(path := os.path.realpath(given))
        except (OSError, ValueError):
            return
        is_authors = found.st_mtime_ns > self._settings["written"].get(path, -1)
        is_old = found.st_ctime_ns < self._settings["began"]
        if S_ISREG(found.st_mode) and is_authors and is_old and (name := self._name(path)):
            self._copy(path, name)
        self._seen.add(given)
