"""What a kernel does while its step waits for others: the imports with which it will begin."""

import ast
import contextlib
import gc
import importlib.util
from collections.abc import Callable, Iterator

from ledgerbook import importing
from ledgerbook.project.fingerprints import parse
from ledgerbook.project.library import module_file
from ledgerbook.project.notebooks import Notebook
from ledgerbook.project.observing import is_installed


def _is_settled(module: str) -> bool:
    """Return whether no earlier step could write it, or anything that it reads on import."""
    top = module.partition(".")[0]
    found = importlib.util.find_spec(top)
    origin = (found.origin or "") if found else ""
    return bool(module_file(top)) or origin in ("built-in", "frozen") or is_installed(origin)


def _leading_imports(notebook: Notebook) -> Iterator[ast.stmt]:
    # Any other statement might change what a later import does.
    for cell in notebook.cells:
        if not cell.runs or "parameters" in cell.tags:
            continue
        for statement in tree.body if (tree := parse(cell.code)) else [ast.Pass()]:
            match statement:
                case ast.Import(names=names) if all(_is_settled(x.name) for x in names):
                    yield statement
                case ast.ImportFrom(module=str(module), level=0) if _is_settled(module):
                    yield statement
                case _:
                    return


def warm_up(notebook: Notebook, is_due: Callable[[], bool]) -> None:
    # After an error, the cell itself will raise it.
    with importing.quickly(), contextlib.suppress(Exception):
        for statement in _leading_imports(notebook):
            if is_due():
                break
            exec(ast.unparse(statement), {})
        gc.freeze()
