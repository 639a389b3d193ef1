"""The project's folder of shared Python code."""

import sys
from pathlib import Path

SOURCES = "src"


def make_importable(root: Path) -> None:
    """It comes last in the search, so that it hides no installed package."""
    if (folder := root / SOURCES).is_dir() and str(folder) not in sys.path:
        sys.path.append(str(folder))
