"""Expensive work, kept under a key and shared by every step and run of a project."""

import platform
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from filelock import FileLock

from ledgerbook.formats import Versioned, damaged_files, folder_digests, read_record, write_record

RECORD = "entry.json"
_LIBRARIES = {
    "ledgerbook": "ledgerbook",
    "numpy": "numpy",
    "scipy": "scipy",
    "pandas": "pandas",
    "sklearn": "scikit-learn",
    "matplotlib": "matplotlib",
    "keras": "keras",
    "tensorflow": "tensorflow",
    "torch": "torch",
    "transformers": "transformers",
    "timm": "timm",
}


def environment() -> dict[str, str]:
    """The platform, and the versions of the numerical libraries that this process has loaded."""
    found = {
        "Python": platform.python_version(),
        "Platform": f"{platform.system()} {platform.machine()}",
    }
    for module, name in _LIBRARIES.items():
        if sys.modules.get(module):
            found[name] = str(
                getattr(sys.modules[module], "__version__", "") or metadata.version(name)
            )
    return found


class StoreEntry(Versioned):
    files: dict[str, str]
    environment: dict[str, str]


def read_entry(folder: Path) -> StoreEntry | None:
    return read_record(folder / RECORD, StoreEntry)


def made_with(folder: Path) -> dict[str, str]:
    """The environment in which stored work was done."""
    entry = read_entry(folder)
    return entry.environment if entry else {}


def checkpoint_of(draft: Path) -> Path:
    """Where a build may keep its state. That outlives a crash, and goes once the work is stored."""
    return draft.with_name(f"{draft.name}.resume") / "state.safetensors"


@dataclass(frozen=True)
class Store:
    """Folders named `kind/key`, each of which appears whole or not at all."""

    root: Path

    def find(self, kind: str, key: str) -> Path | None:
        """The folder of finished, undamaged work."""
        folder = self.root / kind / key
        entry = read_entry(folder)
        return folder if entry and not damaged_files(folder, entry.files) else None

    def keys(self, kind: str) -> list[str]:
        return sorted(path.parent.name for path in (self.root / kind).glob(f"*/{RECORD}"))

    def draft(self, kind: str, key: str) -> Path:
        return self.root / "_drafts" / f"{kind}-{key}"

    def make(self, kind: str, key: str, build: Callable[[Path], object]) -> Path:
        """Have `build` fill the folder, unless that is done or another process is doing it."""
        folder, draft = self.root / kind / key, self.draft(kind, key)
        draft.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{draft}.lock"):
            if self.find(kind, key):
                return folder
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            try:
                build(draft)
                if not (draft / RECORD).exists():  # Merged work brings its own.
                    entry = StoreEntry(files=folder_digests(draft), environment=environment())
                    write_record(draft / RECORD, entry)
            except Exception:
                shutil.rmtree(draft, ignore_errors=True)  # It may be what filled the disk.
                raise
            shutil.rmtree(folder, ignore_errors=True)
            folder.parent.mkdir(exist_ok=True)
            draft.rename(folder)
            shutil.rmtree(checkpoint_of(draft).parent, ignore_errors=True)
        return folder
