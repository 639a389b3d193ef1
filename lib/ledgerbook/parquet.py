"""Parquet tables that carry a format version and a JSON description."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ledgerbook.errors import InputError
from ledgerbook.files import DATA_FORMAT, refuse_newer

__all__ = ["read_table", "write_table"]


def described_table(columns: Mapping[str, Any], about: Mapping[str, Any]) -> pa.Table:
    described = json.dumps({"format": DATA_FORMAT, **about})
    return pa.table(dict(columns), metadata={"ledgerbook": described})


def write_table(path: Path, columns: Mapping[str, Any], about: Mapping[str, Any]) -> None:
    """Write the columns, by name, with the JSON data `about` in the file's metadata."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(described_table(columns, about), path)


def read_table(path: Path) -> tuple[pa.Table, dict[str, Any]]:
    """Return the table and the `about` that `write_table` wrote."""
    try:
        table = pq.ParquetFile(path).read()
        about = json.loads((table.schema.metadata or {})[b"ledgerbook"])
    except (pa.ArrowInvalid, KeyError):
        raise InputError(
            f"{path} is damaged, or ledgerbook did not write it. Run the step that makes it again."
        ) from None
    refuse_newer(path, about["format"])
    return table, about
