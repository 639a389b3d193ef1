"""Carries Quarto's cache from the private project of one render to that of the next.

Quarto takes a second to analyse a theme, and files the answer under the theme's digest. Each
render gets a copy, so that two at once never share the cache's database. Without one it is only
slower, so a cache that cannot be read or written is no error.
"""

import shutil
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from ledgerbook.files import replacing
from ledgerbook.inputs.datasets import cache_folder
from ledgerbook.report.quarto import Quarto

_IN_PROJECT = ".quarto/project-cache"


def _archive(quarto: Quarto) -> Path:
    return cache_folder() / "quarto" / f"project-cache-{quarto.version}.zip"


def restore_cache(quarto: Quarto, project: Path) -> None:
    try:
        with ZipFile(_archive(quarto)) as archive:
            archive.extractall(project / _IN_PROJECT)
    except (OSError, BadZipFile):
        shutil.rmtree(project / _IN_PROJECT, ignore_errors=True)


def keep_cache(quarto: Quarto, project: Path) -> None:
    with suppress(OSError), replacing(_archive(quarto)) as path, ZipFile(path, "w") as archive:
        for file in (project / _IN_PROJECT).iterdir():
            archive.write(file, file.name)
