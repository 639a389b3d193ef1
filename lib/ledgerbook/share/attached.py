"""The archives that are attached to a notebook on Kaggle."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from ledgerbook.errors import InputError
from ledgerbook.files import read_json
from ledgerbook.project import migrate
from ledgerbook.project.helpers import importing_as
from ledgerbook.share.archive import SUFFIX, Archive

# An input lies at <slug>, or at notebooks/<user>/<slug>. A deeper search would list a competition.
_FOLDERS = ("*", "notebooks/*/*", "datasets/*/*", "datasets/organizations/*/*")


def archives_in(inputs: Path) -> list[Path]:
    return sorted(path for folder in _FOLDERS for path in inputs.glob(f"{folder}/*{SUFFIX}"))


def archive_of(inputs: Path, kernel: str) -> Path:
    """Return the archive of the notebook USER/NAME. No folder is listed to find it."""
    slug = kernel.partition("/")[2]
    for folder in (inputs / "notebooks" / kernel, inputs / slug):
        if (path := folder / f"{slug}{SUFFIX}").is_file():
            return path
    raise InputError(
        f"{slug}{SUFFIX} is not among the inputs in {inputs}. Wait until {kernel} has finished, "
        "and push again."
    )


class Attached:
    """Earlier runs' results, as the first argument of a predictor's `submit(outputs, ...)`.

    They are not merged, so a step may have a result in each. Every file is verified.

    Attributes:
        steps: The names of the steps that have finished in any of them.
    """

    def __init__(
        self, archives: Sequence[Archive], root: Path, notebooks: Mapping[str, str], n_results: int
    ) -> None:
        """Results are taken from the first `n_results` archives, and stored work from all."""
        self._archives = {root / "runs/_attached" / x.path.stem: x for x in archives}
        self._root = root
        self._notebooks = notebooks
        self._results = results = archives[:n_results]
        self.steps = list(dict.fromkeys(name for x in results for name in x.folders("steps", 1)))
        for folder, archive in self._archives.items():
            archive.unpack(folder, ["steps", "store"] if archive in results else ["store"])

    def files(self, step: str, name: str) -> list[Path]:
        """Return the path of a file that the step wrote, from each archive that has it."""
        paths = (folder / "steps" / step / name for folder in self._archives)
        return [path for path in paths if path.exists()]

    def saved(self, step: str, name: str) -> list[Any]:
        """Return what the step gave to `step.save`, from each archive that has it."""
        contents = (read_json(path)["content"] for path in self.files(step, f"{name}.json"))
        return [migrate.saved(self._root, name, content) for content in contents]

    def status(self, step: str) -> list[str]:
        """Return the marks that the step has in any of the archives."""
        packed = filter(None, (x.index.steps.get(step) for x in self._results))
        return sorted({mark for each in packed for mark in each.recipe.status})

    def stored(self, kind: str, key: str) -> Path:
        """Return the folder of work from `step.cached`. Raises an InputError if none has it."""
        for folder in self._archives:
            if (found := folder / "store" / kind / key).is_dir():
                return found
        raise InputError(f"The attached outputs lack one of their {kind}. Attach its run too.")

    def importing(self, step: str) -> AbstractContextManager[None]:
        """Return a context in which the project's modules are found as the step finds them."""
        if step not in self._notebooks:
            raise InputError(f"This project has no step {step}. Submit from the one that made it.")
        return importing_as(self._root, self._notebooks[step])
