"""The names that a cell's code uses, and those that it may change."""

import ast
import functools
from collections.abc import Iterator
from typing import NamedTuple

from ledgerbook.project.fingerprints import parse

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SCOPES = (*_DEFINITIONS, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class CellNames(NamedTuple):
    """`altered` are those whose objects it may change in place, as `model.fit(rows)` does.

    `tools` are those that it binds to a module or to the step, and which hold no result.
    """

    used: set[str]
    assigned: set[str]
    altered: set[str]
    tools: set[str]


def _at_top_level(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from _at_top_level(child)


def _owner(node: ast.expr) -> Iterator[str]:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    if isinstance(node, ast.Name):
        yield node.id


@functools.lru_cache(maxsize=1024)
def names_of(source: str) -> CellNames:
    tree = parse(source) or ast.Pass()
    loaded = (x for x in ast.walk(tree) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Load))
    names = CellNames({node.id for node in loaded}, set(), set(), set())
    for node in _at_top_level(tree):
        match node:
            case ast.Name(ctx=ast.Store()):
                names.assigned.add(node.id)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                names.assigned.add(node.name)
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                names.altered.update(_owner(node))
            case ast.Expr(value=ast.Call(func=ast.Attribute() as method)):
                names.altered.update(_owner(method))
            case ast.AugAssign(target=ast.Name(id=name)):
                names.used.add(name)
            case ast.alias():
                names.tools.add(node.asname or node.name.partition(".")[0])
            case ast.Assign(
                targets=[ast.Name(id=name)],
                value=ast.Call(func=ast.Name(id="start") | ast.Attribute(attr="start")),
            ):
                names.tools.add(name)
    return names
