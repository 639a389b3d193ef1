"""Digests of Python code that ignore comments, docstrings, layout and the Python version."""

import ast
import functools
import re
import sys
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from ledgerbook.files import json_digest

_MAGIC = re.compile(r"^(\s*)([%!].*)$", re.MULTILINE)
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_LISTING = re.compile(r"""\b(iterdir|listdir|scandir|walk)\(|glob\([^()]*["'/]\*(\.\*)?["']""")
_READS_DOCSTRINGS = re.compile(
    r"__doc__|\bget(doc|source\w*)\b|\bhelp\(|\b(pydoc|doctest)\b|json_schema|\.schema\w*\("
    r"|chat_template|\btools="
)
# Any other package might make a prompt, a schema or a grammar out of a docstring.
_IGNORE_DOCSTRINGS = {
    *("ledgerbook", "IPython", "joblib", "tqdm", "yaml", "threadpoolctl"),
    *("numpy", "scipy", "pandas", "polars", "pyarrow", "h5py", "safetensors", "numba"),
    *("sklearn", "statsmodels", "xgboost", "lightgbm", "catboost", "optuna"),
    *("torch", "torchvision", "torchaudio", "timm", "tensorflow", "keras", "jax", "flax"),
    # These read them only for a schema, which the pattern above finds.
    *("pydantic", "transformers", "tokenizers"),
    *("matplotlib", "seaborn", "plotly", "altair", "PIL", "cv2", "skimage", "albumentations"),
}


def parse(source: str) -> ast.Module | None:
    """Return the syntax tree, with IPython's magics as calls; None where the code is not Python."""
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


@functools.cache
def code_digest(source: str) -> str:
    tree = parse(source)
    return json_digest(source if tree is None else _canonical(tree))


@functools.cache
def docstrings(source: str) -> tuple[str, ...]:
    nodes = ast.walk(parse(source) or ast.Pass())
    found = (ast.get_docstring(x, clean=False) for x in nodes if isinstance(x, _DOCUMENTED))
    return tuple(filter(None, found))


def may_read_docstrings(sources: Iterable[str], packages: Iterable[str]) -> bool:
    """Return whether this code, or one of the installed packages that it uses, may read a
    docstring.
    """
    unknown = set(packages) - _IGNORE_DOCSTRINGS - sys.stdlib_module_names
    return bool(unknown) or any(map(_READS_DOCSTRINGS.search, sources))


def tree_digest(node: ast.AST) -> str:
    return json_digest(_canonical(node))


@functools.cache
def digest_without_messages(source: str) -> str:
    """Return what `code_digest` does, but without regard to the wording of an error
    that is raised.
    """
    tree = parse(source)
    if tree is None:
        return json_digest(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
            node.exc.args = []
    return tree_digest(tree)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the statements that may run, however deeply nested."""
    yield node
    children: Any = ast.iter_child_nodes(node)
    if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        children = node.orelse
    for child in children:
        if not isinstance(child, ast.expr):
            yield from _statements(child)


@functools.cache
def imported_names(source: str, package: str = "") -> frozenset[str]:
    """Return what the code imports, inside its functions too, with each package on the way.

    `from a import b` gives "a" and "a.b", whether or not that is a module. Relative imports start
    from `package`.
    """
    names: set[str] = set()
    for node in _statements(parse(source) or ast.Pass()):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = [package.rsplit(".", node.level - 1)[0]] if node.level else []
            base = ".".join(filter(None, [*parents, node.module]))
            names.update(f"{base}.{alias.name}" for alias in node.names if base)
    return frozenset(parent for name in names for parent in with_parents(name))


def with_parents(module: str) -> list[str]:
    parts = module.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]


@functools.cache
def quoted_words(source: str) -> frozenset[str]:
    """Return the texts in the code that could name a file: its strings, and the words of its
    magics.
    """
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return frozenset(re.findall(r"""[^\s'"=(),]+""", source))
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    constants = (node for node in ast.walk(tree) if isinstance(node, ast.Constant))
    texts = [x.value for x in constants if isinstance(x.value, str) and x not in docstrings]
    return frozenset([*texts, *(word for text in texts for word in text.split())])


@functools.cache
def name_patterns(source: str) -> frozenset[str]:
    """Return the quoted words, but with each f-string as one pattern, such as "fold*.csv"."""
    patterns, pieces = set(), set()
    for node in ast.walk(parse(source) or ast.Pass()):
        if isinstance(node, ast.JoinedStr):
            texts = [str(x.value) if isinstance(x, ast.Constant) else "*" for x in node.values]
            patterns.update(["".join(texts), *"".join(texts).split()])
            pieces.update(texts)
    return (quoted_words(source) - pieces) | patterns


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    """Return whether one of the patterns picks the file's name. A bare wildcard picks none."""
    return any(
        name == x or ("*" in x and re.search(r"[^\W_]", x) and fnmatchcase(name, x))
        for x in patterns
    )


def lists_folders(source: str) -> bool:
    """Return whether the code may take every file of some folder, whatever its name."""
    return bool(_LISTING.search(source))
