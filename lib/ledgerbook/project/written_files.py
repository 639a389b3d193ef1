"""Which files a notebook's code seems to write and to read, before it has run."""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ledgerbook.project.fingerprints import parse

_WRITES = re.compile(r"(?i)save|dump|^to_|write|export|store|mkdir|makedirs|urlretrieve|Checkpoint")
_READS = re.compile(r"(?i)^(read|load|imread|genfromtxt|open$)")
_BY_THE_SHELL = re.compile(r"""(?m)(?:^%%writefile|>|\s-[oO])\s+["']?([\w./-]+\.\w+)""")
_FILE = re.compile(r"[^\n*{}<>|]*\w\.[A-Za-z]\w{0,9}")


class Files(NamedTuple):
    """The paths, or the last parts of them, as the code spells them."""

    written: set[str]
    read: set[str]


def _texts(node: ast.AST, known: dict[str, set[str]]) -> Iterator[str]:
    for each in ast.walk(node):
        if isinstance(each, ast.Constant) and isinstance(each.value, str):
            yield each.value
        elif isinstance(each, ast.Name):
            yield from known.get(each.id, ())


def _is_path(node: ast.expr) -> bool:
    """Return whether the expression may give a path, and not what was read from one."""
    calls = (ast.unparse(x.func) for x in ast.walk(node) if isinstance(x, ast.Call))
    return all(re.search(r"Path|path|join|format|str$|resolve", call) for call in calls)


def files_of(sources: Iterable[str]) -> Files:
    files = Files(set(), set())
    known: dict[str, set[str]] = {}
    for source in sources:
        files.written.update(_BY_THE_SHELL.findall(source))
        for node in ast.walk(parse(source) or ast.Pass()):
            match node:
                case ast.Assign(targets=[ast.Name(name)], value=value):
                    known[name] = set(_texts(value, known)) if _is_path(value) else set()
                case ast.Call(func=ast.Name(called) | ast.Attribute(attr=called)):
                    parts = [*node.args, *(x.value for x in node.keywords)]
                    parts += [node.func.value] if isinstance(node.func, ast.Attribute) else []
                    texts = {x for part in filter(_is_path, parts) for x in _texts(part, known)}
                    opens_to_write = called == "open" and texts & {"w", "wb", "wt", "w+", "a"}
                    if opens_to_write or _WRITES.search(called):
                        files.written.update(filter(_FILE.fullmatch, texts))
                    elif _READS.search(called):
                        files.read.update(filter(_FILE.fullmatch, texts))
    return files
