"""Makes the project's own modules importable: those in src/, and those in notebooks/<study>/."""

import importlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import machinery
from pathlib import Path
from types import ModuleType

from ledgerbook.errors import InputError
from ledgerbook.project.observing import is_installed, unobserved

SOURCES = "src"
NOTEBOOKS = "notebooks"


def is_installed_module(name: str) -> bool:
    """Return whether Python or an installed package, editable or not, has that top-level name."""
    installed = [folder for folder in sys.path if is_installed(f"{folder}/")]
    finders = sys.meta_path[sys.meta_path.index(machinery.PathFinder) + 1 :]
    return (
        name in sys.stdlib_module_names
        or machinery.PathFinder.find_spec(name, installed) is not None
        or any(finder.find_spec(name, None) for finder in finders)
    )


class _StudyFinder(machinery.FileFinder):
    """Finds a folder of notebooks/ only if it holds modules, and nothing installed has its name.

    To come last in the search is not enough. Python asks for editable packages later still, and
    prefers any folder with an __init__.py to an installed namespace package.
    """

    def __init__(self, folder: str) -> None:
        super().__init__(
            folder,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
        )

    def find_spec(
        self, fullname: str, target: ModuleType | None = None
    ) -> machinery.ModuleSpec | None:
        with unobserved():
            if (folder := Path(self.path, fullname)).is_dir():
                has_modules = any(folder.glob("*.py")) or any(folder.glob("*/*.py"))
                if not has_modules or is_installed_module(fullname):
                    return None
        return super().find_spec(fullname, target)


def module_folders(root: Path) -> list[Path]:
    """Return the folders whose modules every notebook can import."""
    return [root / SOURCES, root / NOTEBOOKS]


def make_importable(root: Path) -> None:
    """Put the project's folders of modules last in the search, where they hide no package."""
    studies = str(root / NOTEBOOKS)
    if not isinstance(sys.path_importer_cache.get(studies), _StudyFinder):
        sys.path_importer_cache[studies] = _StudyFinder(studies)
    for folder in module_folders(root):
        if folder.is_dir() and str(folder) not in sys.path:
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
    """Import a study's predictor, as any of the study's notebooks would import it."""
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
