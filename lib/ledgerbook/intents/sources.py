"""The published data sets. Their files are pinned by checksum, so their layout is known."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path

from ledgerbook.intents.corpus import Texts

__all__ = ["BANKING77_REVISION", "load_banking77", "load_out_of_scope"]

# The commit of PolyAI's repository from which params/suite.yml takes the files.
BANKING77_REVISION = "57ec275d8078af65b7731c2a98be812d844a6d6b"


def _columns(path: Path) -> tuple[list[str], list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], [row["category"] for row in rows]


def load_banking77(files: Mapping[str, Path]) -> tuple[Texts, Texts]:
    """The published training and test rows."""
    train = Texts.of("train", *_columns(files["train.csv"]))
    return train, Texts.of("test", *_columns(files["test.csv"]), train.label_names)


def load_out_of_scope(files: Mapping[str, Path]) -> list[str]:
    """CLINC150's out-of-scope test queries. Its other parts include banking intents."""
    return [text for text, _ in json.loads(files["data_full.json"].read_bytes())["oos_test"]]
