"""Where the requests come from: the project's own files, published ones, or a generator."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ledgerbook.own.saved import load_own

from intents.corpus import Texts
from intents.sample import generate_out_of_scope, generate_texts

if TYPE_CHECKING:
    from ledgerbook.step import Step

__all__ = ["count_near_domain", "load_out_of_scope_texts", "load_requests", "places_in_files"]

# The commit of PolyAI's repository from which params/suite.yml takes the files.
BANKING77_REVISION = "57ec275d8078af65b7731c2a98be812d844a6d6b"
_BANKING_WORD = re.compile(
    r"\b(account|atm|bank|card|cash|credit|debit|loan|money|pay|transfer)(s|ing|ments?)?\b", re.I
)


def _columns(path: Path) -> tuple[list[str], list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], [row["category"] for row in rows]


def load_banking77(files: Mapping[str, Path]) -> tuple[Texts, Texts]:
    """Return the published rows. The files are pinned by checksum, so their layout is known."""
    train = Texts.of("train", *_columns(files["train.csv"]))
    return train, Texts.of("test", *_columns(files["test.csv"]), train.label_names)


def read_clinc(files: Mapping[str, Path]) -> list[str]:
    """Return CLINC150's out-of-scope test queries. Its other parts include banking intents."""
    return [text for text, _ in json.loads(files["data_full.json"].read_bytes())["oos_test"]]


def load_requests(
    step: "Step", seed: int, generated_rows: int, generated_classes: int
) -> tuple[str, str, Texts, Texts]:
    """Return the name and the revision of the source, and its labelled and test rows."""
    if source := load_own(step, "source"):
        parts = (load_own(step, part) for part in ("train", "test"))
        train, test = (Texts(**rows | {"labels": np.array(rows["labels"])}) for rows in parts)
        return source["name"], "the project's own", train, test
    if files := step.data("banking77"):
        return "BANKING77", BANKING77_REVISION, *load_banking77(files)
    return "generated", f"seed {seed}", *generate_texts(generated_rows, generated_classes, seed)


def load_out_of_scope_texts(step: "Step", n_generated: int) -> tuple[str, list[str]]:
    """Return the name of the source of out-of-scope requests, and their texts.

    There may be none.
    """
    if own := load_own(step, "out_of_scope"):
        return own["name"], own["texts"]
    if files := step.data("clinc"):
        return "CLINC150", read_clinc(files)
    return "generated", generate_out_of_scope(n_generated, 0)


def places_in_files(step: "Step", row_ids: Sequence[str]) -> pd.DataFrame:
    """Return each one's `row` as a spreadsheet numbers it, with any `file` and any id of the
    user's.
    """
    if own := load_own(step, "places"):
        return pd.DataFrame(own).set_index("row_id").loc[list(row_ids)].reset_index(drop=True)
    parts = pd.DataFrame([name.split("-") for name in row_ids], columns=["file", "row"])
    files = parts["file"].replace({"train": "train.csv", "test": "test.csv"})
    return pd.DataFrame({"row": parts["row"].astype(int) + 1, "file": files})


def count_near_domain(source: str, texts: Sequence[str]) -> int | None:
    """Return how many of CLINC150's requests hold a word of banking. None for any other source."""
    return sum(bool(_BANKING_WORD.search(x)) for x in texts) if source == "CLINC150" else None
