"""The project's folder of shared Python code."""

import importlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType

from ledgerbook.errors import InputError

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


@contextmanager
def predictor_of(root: Path, module: str, notebooks: Iterable[str]) -> Iterator[ModuleType]:
    """Import a study's predictor, which may lie in src/ or beside one of the study's notebooks."""
    with ExitStack() as stack:
        for notebook in notebooks:
            stack.enter_context(importing_as(root, notebook))
        try:
            predictor = importlib.import_module(module)
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise
            raise InputError(
                f"There is no module '{module}', which the suite gives as a predictor. Put it in "
                f"{SOURCES}/, or beside one of the study's notebooks."
            ) from None
        yield predictor
