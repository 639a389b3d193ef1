"""The project's folder of shared Python code."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SOURCES = "src"


def make_importable(root: Path) -> None:
    """It comes last in the search, so that it hides no installed package."""
    if (folder := root / SOURCES).is_dir() and str(folder) not in sys.path:
        sys.path.append(str(folder))


@contextmanager
def importing_as(root: Path, notebook: str) -> Iterator[None]:
    """Inside the block, the project's modules are found as that notebook finds them."""
    before = sys.path.copy()
    sys.path.insert(0, str((root / notebook).parent))
    make_importable(root)
    try:
        yield
    finally:
        sys.path[:] = before
