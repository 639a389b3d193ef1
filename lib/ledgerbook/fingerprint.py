"""Digests of Python code that ignore comments, docstrings, layout and the Python version."""

import ast
import functools
import importlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from ledgerbook.formats import json_digest, read_text

_LIBRARY = Path(__file__).parent
_MAGIC = re.compile(r"^(\s*)([%!].*)$", re.MULTILINE)
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def parse(source: str) -> ast.Module | None:
    """The syntax tree, with IPython's magics as calls; None where the code is not Python."""
    for text in (source, _MAGIC.sub(lambda line: f"{line[1]}magic({line[2]!r})", source)):
        try:
            return ast.parse(text)
        except (SyntaxError, ValueError):
            continue
    return None


def _canonical(node: Any) -> str:
    if type(node) is list:
        return f"[{','.join(map(_canonical, node))}]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    if type(node) is ast.Constant:
        return f"Constant({node.value!a})"
    fields = {name: getattr(node, name, None) for name in node._fields if name != "ctx"}
    if type(node) is ast.JoinedStr:
        fields["values"] = [part for part in node.values if getattr(part, "value", None) != ""]
    elif isinstance(node, _DOCUMENTED) and ast.get_docstring(node, clean=False) is not None:
        fields["body"] = node.body[1:]
    # Newer Pythons add fields that are empty in older code, and pad f-strings with "" as above.
    parts = [f"{name}={_canonical(x)}" for name, x in fields.items() if x not in (None, [])]
    return f"{type(node).__name__}({','.join(parts)})"


def _imports(tree: ast.Module) -> Iterator[str]:
    waiting: list[ast.AST] = [tree]
    while waiting:
        node = waiting.pop()
        waiting += (
            child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)
        )
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            dots = "." * node.level
            if node.module:
                yield dots + node.module
            prefix = f"{dots}{node.module}." if node.module else dots
            yield from (prefix + alias.name for alias in node.names)


@functools.cache
def _analyse(source: str) -> tuple[str, frozenset[str]]:
    tree = parse(source)
    if tree is None:
        return json_digest(source), frozenset()
    return json_digest(_canonical(tree)), frozenset(_imports(tree))


def code_digest(source: str) -> str:
    return _analyse(source)[0]


@functools.cache
def _locate(module: str, beside: Path | None) -> Path | None:
    top = module.partition(".")[0]
    base = _LIBRARY.parent if top == _LIBRARY.name else beside
    if base is None:
        return None
    stem = base.joinpath(*module.split("."))
    files = (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))
    return next((path for path in files if path.is_file()), None)


def imported_code(sources: Iterable[str], beside: Path | None = None) -> dict[str, str]:
    """The digest of each module that `sources` reach, in ledgerbook or in the folder `beside`."""
    waiting = {module for source in sources for module in _analyse(source)[1]}
    seen, digests = set[str](), {}
    while waiting:
        module = waiting.pop()
        seen.add(module)
        if not module or module.startswith(".") or not (path := _locate(module, beside)):
            continue
        digests[module], imports = _analyse(read_text(path))
        parent = module.rpartition(".")[0]
        package = (module if path.name == "__init__.py" else parent).split(".")
        found = {parent}
        for name in imports:
            dots = len(name) - len(name.lstrip("."))
            found.add(
                ".".join([*package[: len(package) - dots + 1], name[dots:]]) if dots else name
            )
        waiting |= found - seen
    return dict(sorted(digests.items()))


def module_digest(module: str) -> str:
    """Of a ledgerbook module and all of ledgerbook that it imports. Nothing is imported."""
    return json_digest(imported_code([f"import {module}"]))


def import_unchanged(module: str, digest: str) -> ModuleType:
    """The module, if its code is still that under which its work is about to be stored."""
    imported = importlib.import_module(module)
    if module_digest(module) != digest:
        raise RuntimeError("The training code changed after this kernel started. Restart it.")
    return imported
