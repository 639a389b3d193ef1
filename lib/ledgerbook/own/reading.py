"""Reads a file of labelled texts, and finds its columns."""

import re
import unicodedata
from bisect import bisect
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from ledgerbook.errors import InputError
from ledgerbook.inputs.tabular.files import open_table, open_texts
from ledgerbook.inputs.tabular.packed import require_small_unpacked
from ledgerbook.inputs.tabular.table import folded

__all__ = ["read_labelled", "read_unlabelled"]

MOST_BYTES = 200 * 10**6
MOST_ROWS = 200_000
MOST_CLASSES = 500
_USUAL = {
    "text": "text message query utterance sentence request question review comment content body "
    "description document tweet",
    "label": "label labels category class intent topic target tag sentiment",
}
_IS_TEST = dict.fromkeys(["train", "training", "validation", "valid", "val", "dev"], False)
_IS_TEST |= dict.fromkeys(["test", "testing"], True)


def _require_small(path: Path) -> None:
    if path.is_file() and path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over the limit of {MOST_BYTES // 10**6} MB. Take a sample.")


def find_columns(
    path: Path,
    given: Mapping[str, str | None],
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool = True,
) -> dict[str, str]:
    """Return the names of the "text" and "label" columns: those given, or the only usual ones."""
    _require_small(path)
    wanted = {role: [name] if (name := given[role]) else x.split() for role, x in _USUAL.items()}
    with open_table(path, list(wanted.values()) if header else None, encoding, delimiter) as table:
        found = {role: table.named(x[:1]) or table.named(x) for role, x in wanted.items()}
    if unclear := [role for role, names in found.items() if len(set(map(folded, names))) != 1]:
        hint = " If it has no header, add --no-header, and number the columns from 1."
        raise InputError(
            f"Cannot tell which column of {path} holds the {' and the '.join(unclear)}; "
            f"{table.listing}. Say so with {' and '.join(f'--{x} COLUMN' for x in unclear)}."
            f"{hint if table.header.number else ''}"
        )
    return {role: names[0] for role, names in found.items()}


def _printable(text: str) -> str:
    """Put a plain space for each control character or unusual space, but for line breaks."""
    return re.sub(r"[\0-\t\v-\x1f\x7f-\x9f]|[^\S\n]", " ", text).strip()


def _tidy(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", _printable(label)).split())


def read_labelled(
    path: Path,
    text: str,
    label: str,
    group: str | None = None,
    split: str | None = None,
    *,
    identifier: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header: bool = True,
) -> pd.DataFrame:
    """Return every row, with its `file`, `row`, `text`, `label`, `group`, `id` and `is_test`.

    Rows are numbered as a spreadsheet shows them. The encoding and the delimiter are guessed
    unless they are given. Without a `header`, the columns are "1", "2" and so on.
    """
    _require_small(path)
    roles = {"text": text, "label": label, "group": group, "split": split}
    columns = {role: name for role, name in roles.items() if name}
    if len(set(map(folded, columns.values()))) < len(columns):
        raise InputError(f"The {', '.join(columns)} must each have a column of their own.")
    columns |= {"id": identifier} if identifier else {}
    rows = []
    labels = {""}
    size = 0
    wanted = [[name] for name in columns.values()] if header else None
    with open_table(path, wanted, encoding, delimiter) as table:
        for number, cells in table.cells(list(columns.values())):
            own = dict(zip(columns, cells, strict=True))
            side = own.get("split", "train").strip()
            name = _tidy(own["label"])
            if side.casefold() not in _IS_TEST:
                raise InputError(
                    f"{table.place(number)}: '{side}' in the column '{split}' is no split. Write "
                    "train or test."
                )
            read = _printable(own["text"]), name, _tidy(own.get("group", ""))
            row = number - bisect(table.continued_lines, number)
            rows.append((path.name, row, *read, own.get("id", ""), _IS_TEST[side.casefold()]))
            # A workbook stores a text once, however many rows have it.
            require_small_unpacked(path, size := size + len(own["text"]))
            labels.add(name)
            if len(rows) > MOST_ROWS:
                raise InputError(f"{path} is over the limit of {MOST_ROWS:,} rows. Take a sample.")
            if len(labels) > MOST_CLASSES + 1:
                raise InputError(
                    f"{table.place(number)}: the column '{label}' is over the limit of "
                    f"{MOST_CLASSES} classes. If it does hold the labels, merge some."
                )
    if not rows:
        raise InputError(f"{path} has no rows under its header. Give a file of labelled texts.")
    if split and not any(row[-1] for row in rows):
        raise InputError(f"{path}: no row has 'test' in the column '{split}'. Mark some.")
    return pd.DataFrame(rows, columns=["file", "row", "text", "label", "group", "id", "is_test"])


def read_unlabelled(path: Path, text: str, encoding: str | None = None) -> list[str]:
    """Return the texts of a table's column `text` or "text", or of a file with one a line."""
    _require_small(path)
    with open_texts(str(path), usual=[text, "text"], encoding=encoding) as texts:
        found = list(map(_printable, texts))
    if not any(found) or len(found) > MOST_ROWS:
        raise InputError(f"{path} has {sum(map(bool, found)):,} texts. Give 1 to {MOST_ROWS:,}.")
    return found
