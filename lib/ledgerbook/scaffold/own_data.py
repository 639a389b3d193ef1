"""Tries the user's files for `init`, and says how they were read and what becomes of the rows."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from ledgerbook import terminal
from ledgerbook.errors import first_few
from ledgerbook.inputs.tabular.files import encoding_of, open_table
from ledgerbook.inputs.tabular.plain import NO_DELIMITER
from ledgerbook.own.dividing import FATES, ONLY_IN_TEST, classes_set_aside, divide
from ledgerbook.own.reading import find_columns, read_labelled, read_unlabelled
from ledgerbook.scaffold.template import default_of_rows

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", NO_DELIMITER: "nothing"}
# Half of these calibrate the guaranteed threshold, which can promise little with fewer.
_VALIDATION_ROWS = 1500
_LEAST_SHARE, _GREATEST_SHARE = 0.15, 0.3
_MOST_WARNINGS = 5


@dataclass(frozen=True, kw_only=True)
class OwnData:
    file: Path
    text: str | None = None
    label: str | None = None
    test: Path | None = None
    split: str | None = None
    group: str | None = None
    identifier: str | None = None
    out_of_scope: Path | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header: bool = True
    show_texts: bool = False


def _say_accents(texts: list[str]) -> None:
    words = (word for text in texts if not text.isascii() for word in text.split())
    accented = Counter(islice((word[:30] for word in words if not word.isascii()), 10_000))
    if accented:
        sample = "  ".join(word for word, _ in accented.most_common(8))
        terminal.say(f"  If these words are garbled, give --encoding:  {sample}")


def _to_remember(data: OwnData, encoding: str | None) -> str | None:
    # Unicode is found again each time, so the file may later be saved in another way.
    return data.encoding or (None if (encoding or "").startswith("utf") else encoding)


def _read(
    data: OwnData, path: Path, columns: dict[str, str], split: str | None
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the rows, and the encoding and the delimiter that were taken."""
    encoding = encoding_of(path, data.encoding)
    used = [name for name in (*columns.values(), data.group, split, data.identifier) if name]
    wanted = [[name] for name in used] if data.header else None
    with open_table(path, wanted, encoding, data.delimiter) as table:
        taken: dict[str, Any] = {"encoding": encoding, "delimiter": table.delimiter}
    facts = [f"encoding {encoding}"] if encoding else []
    if table.delimiter:
        facts.append(f"delimited by {_DELIMITERS.get(table.delimiter, repr(table.delimiter))}")
    if not data.header:
        facts.append("no header")
    elif number := table.header.number:
        above = ", and what stands above it is left out" if number > 1 else ""
        facts.append(f"header in {table.unit} {number}{above}")
    terminal.say(f"{path.name}: {', '.join(facts) or 'the columns have names'}.")
    if others := [f"'{name}'" for name in table.names if name and name not in table.named(used)]:
        terminal.say(f"  Columns that are not used: {first_few(others, 8)}")

    options: dict[str, Any] = taken | {"identifier": data.identifier, "header": data.header}
    rows = read_labelled(path, columns["text"], columns["label"], data.group, split, **options)
    if encoding:
        _say_accents([*rows["text"], *rows["label"]])
    return rows, taken | {"encoding": _to_remember(data, encoding)}


def _warn_of_several_labels(rows: pd.DataFrame) -> set[str]:
    """Return the labels that look like lists of other labels."""
    parts = {
        name: [x for piece in re.split(r"[,;|]", name) if (x := piece.strip(" []'\""))]
        for name in rows["label"].unique()
    }
    alone = {each[0] for each in parts.values() if len(each) == 1}
    combined = {name for name, each in parts.items() if len(each) > 1 and alone.issuperset(each)}
    if len(found := rows[rows["label"].isin(combined)]):
        n_aside = int((found["fate"] == "rare").sum())
        terminal.warn(
            f"Labels such as '{found['label'].mode()[0]}' look like several labels, and "
            f"{len(found):,} rows have such. These studies take one label a row, so each "
            f"combination is a class of its own, and {n_aside:,} of those rows are set aside as "
            "too rare. To avoid that, keep one label in each row."
        )
    return combined


def _say_fates(rows: pd.DataFrame, columns: dict[str, str], min_units: int) -> None:
    n_classes = rows["label"][rows["fate"] == "train"].nunique()
    text, label = columns["text"], columns["label"]
    terminal.say(f"Texts are in '{text}' and labels in '{label}': {n_classes} classes.")
    for fate, count in Counter(rows["fate"]).most_common():
        terminal.say(f"{count:9,}  {FATES[fate]}")
    combined = _warn_of_several_labels(rows)
    aside = classes_set_aside(rows, min_units)
    aside = aside[~aside["Class"].isin(combined)]
    for name, n_rows, reason in aside[:_MOST_WARNINGS].itertuples(index=False):
        fix = " If it marks texts that no class covers, give those with --out-of-scope FILE."
        terminal.warn(
            f"The class '{name}' is set aside, with {n_rows:,} of the rows: {reason}."
            f"{fix if reason == ONLY_IN_TEST else ''}"
        )
    if len(others := aside[_MOST_WARNINGS:]):
        terminal.warn(
            f"{len(others)} more classes are set aside, with {others['Rows'].sum():,} rows: "
            f"{first_few(map(repr, others['Class']))}. The report lists them."
        )
    spellings: dict[str, str] = {}
    for name in rows["label"].unique():
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            terminal.warn(
                f"'{other}' and '{name}' are two classes. If they are one, spell it alike."
            )


def try_data(data: OwnData) -> tuple[dict[str, Any], dict[str, Path]]:
    """Return the parameters that describe the files, and the files by their place in
    the project.
    """
    named = {"text": data.text, "label": data.label}
    encoding = encoding_of(data.file, data.encoding)
    columns = find_columns(data.file, named, encoding, data.delimiter, data.header)
    labelled, parameters = _read(data, data.file, columns, data.split)
    roles = columns | {"split": data.split, "group": data.group, "id": data.identifier}
    parameters |= {f"{role}_column": name for role, name in roles.items()}
    parameters |= {"header": data.header, "show_texts": data.show_texts}
    test = None
    if data.test:
        test, taken = _read(data, data.test, columns, None)
        parameters |= {f"test_{name}": value for name, value in taken.items()}
    if data.out_of_scope:
        encoding = encoding_of(data.out_of_scope, data.encoding)
        strangers = read_unlabelled(data.out_of_scope, columns["text"], encoding)
        parameters["out_of_scope_encoding"] = _to_remember(data, encoding)
        if encoding:
            terminal.say(f"{data.out_of_scope.name}: encoding {encoding}.")
            _say_accents(strangers)

    share, min_units, seed = map(default_of_rows, ("test_share", "min_class_units", "test_seed"))
    rows = divide(labelled, test, share, min_units, seed)
    _say_fates(rows, columns, min_units)
    needed = round(_VALIDATION_ROWS / int((rows["fate"] == "train").sum()), 2)
    parameters["validation_share"] = min(max(needed, _LEAST_SHARE), _GREATEST_SHARE)

    copies: dict[str, Path] = {}
    given = {"file": data.file, "test_file": data.test, "out_of_scope_file": data.out_of_scope}
    for key, path in given.items():
        if path:
            place = f"data/{path.name}"
            if place in copies:
                place = f"data/{key}/{path.name}"
            parameters[key] = place
            copies[place] = path
    return parameters, copies
