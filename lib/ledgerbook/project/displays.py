"""What decides a cell's outputs, though it is no part of the cell's syntax tree."""

import ast
import re
from collections.abc import Mapping

from ledgerbook.files import json_digest
from ledgerbook.project.fingerprints import parse

_CELL_MAGIC = re.compile(r"\s*%%(\w+)")
# The body of these is Python. That of any other is text, in which a # need not begin a comment.
_PYTHON_MAGICS = {"time", "timeit", "capture", "prun", "debug"}
_SILENCED = re.compile(r";[ \t]*(#.*)?(\s*\n\s*#.*)*\s*\Z")
_SHOWS_SOURCE = re.compile(r"\bhelp\(|__doc__|\bget(doc|source)\(|^\s*(\?|[\w.]+\?+\s*$)", re.M)


def is_only_text(code: str) -> bool:
    """Return whether the cell is one string.

    Python takes it for a docstring, and Jupyter shows it.
    """
    if not code.lstrip().startswith(("#", "'", '"', "r'", 'r"')):
        return False
    tree = parse(code)
    return tree is not None and len(tree.body) == 1 and ast.get_docstring(tree) is not None


def display_digests(cells: Mapping[str, str]) -> dict[str, str]:
    """Return a digest for each cell that needs one, given the code of a notebook's cells by id."""
    digests = {}
    for cell_id, code in cells.items():
        magic = _CELL_MAGIC.match(code)
        if (magic and magic[1] not in _PYTHON_MAGICS) or is_only_text(code):
            digests[cell_id] = json_digest(code.strip())
        elif _SHOWS_SOURCE.search(code):
            digests[cell_id] = json_digest(list(cells.values()))
        elif _SILENCED.search(code):
            digests[cell_id] = "silenced"
    return digests
