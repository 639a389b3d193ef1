"""Finds data sets: in LEDGERBOOK_DATA, then in the user's cache, then by download."""

import os
from pathlib import Path

import platformdirs

from ledgerbook.errors import InputError
from ledgerbook.files import file_digest, json_digest
from ledgerbook.project.suite import DataFile, Dataset

_TIMEOUT_SECONDS = 5


def cache_folder() -> Path:
    return Path(os.environ.get("LEDGERBOOK_CACHE") or platformdirs.user_cache_dir("ledgerbook"))


def _cached(name: str) -> Path:
    return cache_folder() / "data" / name


def user_folder() -> Path | None:
    setting = os.environ.get("LEDGERBOOK_DATA")
    return Path(setting).expanduser().absolute() if setting else None


def offline() -> bool:
    return os.environ.get("LEDGERBOOK_OFFLINE", "").lower() not in ("", "0", "false", "no")


def fingerprint(dataset: Dataset) -> str:
    return json_digest({name: file.sha256 for name, file in dataset.items()})


def places(name: str) -> list[Path]:
    """Return the folders in which the data set is sought."""
    given = user_folder()
    return [*([given / name] if given else []), _cached(name)]


def _find_file(name: str, file_name: str, file: DataFile) -> Path | None:
    for folder in places(name):
        path = folder / file_name
        if path.is_file():
            if (found := file_digest(path)) != file.sha256:
                raise InputError(
                    f"{path} is damaged or is another file: its SHA-256 starts {found[:12]}, "
                    f"not {file.sha256[:12]}. Replace it with {file.url}"
                )
            return path
    return None


def find(name: str, dataset: Dataset) -> dict[str, Path] | None:
    """Return the verified files, or None if any is absent. A wrong checksum is an error."""
    paths = {key: path for key, file in dataset.items() if (path := _find_file(name, key, file))}
    return paths if len(paths) == len(dataset) else None


def download(name: str, dataset: Dataset) -> str | None:
    """Fetch the absent files into the cache. Returns why that could not be done, if so."""
    if offline():
        return "LEDGERBOOK_OFFLINE is set"
    import pooch

    pooch.get_logger().setLevel("ERROR")
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
    for file_name, file in dataset.items():
        if _find_file(name, file_name, file):
            continue
        try:
            pooch.retrieve(file.url, file.sha256, file_name, _cached(name), downloader=downloader)
        except OSError as error:
            return f"the download of {file_name} failed with {type(error).__name__}"
        except ValueError:
            raise InputError(
                f"{file.url} did not give the file whose SHA-256 is pinned in params/suite.yml, "
                f"so it was discarded. Try another network. {how_to_get(name, dataset)}"
            ) from None
    return None


def how_to_get(name: str, dataset: Dataset) -> str:
    addresses = " and ".join(file.url for file in dataset.values())
    return f"To supply it, save {addresses} in DIR/{name}/ and set LEDGERBOOK_DATA=DIR."
