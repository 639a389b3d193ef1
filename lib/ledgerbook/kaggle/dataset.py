"""A private Kaggle data set, for the files that are too large for a launcher."""

import json
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ledgerbook.files import file_digest, json_digest
from ledgerbook.gate.scanning import Content
from ledgerbook.kaggle.payload import add_to
from ledgerbook.keeping import replacing_ours, write_ours


class Dataset(NamedTuple):
    """`name` is OWNER/NAME. Its one `file` is a tar file."""

    name: str
    file: str
    folder: Path


def write_dataset(files: Mapping[str, Content], owner: str, parent: Path, root: Path) -> Dataset:
    """Write the data set.

    It is named by its content, so one upload serves every run that needs the same files.
    """
    digests = {
        name: file_digest(x) if isinstance(x, Path) else json_digest(x.hex())
        for name, x in files.items()
    }
    slug = f"ledgerbook-files-{json_digest(digests)[:12]}"
    # Kaggle would unpack a file with an archive's suffix, and its CLI passes over folders.
    dataset = Dataset(f"{owner}/{slug}", f"{slug}.bin", parent / slug)
    target = dataset.folder / dataset.file
    with replacing_ours(root, target) as path, tarfile.open(path, "w") as archive:
        add_to(archive, files)
    about = {
        "id": dataset.name,
        "title": slug.replace("-", " "),
        "licenses": [{"name": "other"}],
    }
    write_ours(root, dataset.folder / "dataset-metadata.json", json.dumps(about, indent=2) + "\n")
    return dataset
