"""Decides what becomes of each labelled row: training, test, or set aside for a reason."""

from pathlib import Path
from typing import Any

import pandas as pd

from ledgerbook.errors import InputError
from ledgerbook.evaluation.holdout import hold_out, linked
from ledgerbook.inputs.words import tokens
from ledgerbook.spreadsheets import write_csv

__all__ = ["FATES", "classes_set_aside", "divide", "places_of", "rows_of", "write_set_aside"]

FATES = {
    "train": "Training",
    "test": "Test",
    "blank_text": "Set aside: the text is blank",
    "blank_label": "Set aside: the label is blank",
    "copy_of_test": "Set aside: a copy of a test text",
    "rare": "Set aside: the class is too rare",
}
ONLY_IN_TEST = "it occurs only in the test rows"
_FEWEST_ROWS = 30


def _refuse_crossing(rows: pd.DataFrame) -> None:
    tested = set(rows["group"][rows["is_test"]]) - {""}
    crossing = rows[~rows["is_test"] & rows["group"].isin(tested)]
    if len(crossing):
        row = crossing.iloc[0]
        raise InputError(
            f"{row.file}, row {row.row}: the group '{row.group}' is in both the training and the "
            "test rows. Put each group on one side, or leave the test split to be drawn."
        )


def divide(
    labelled: pd.DataFrame,
    given_test: pd.DataFrame | None,
    test_share: float,
    min_units: int,
    seed: int,
) -> pd.DataFrame:
    """Return the rows, each with its `fate`, its `wording` and its `unit`.

    Texts of one wording differ only in case, spacing and punctuation. A unit is the rows that
    wordings and groups connect, and no split parts it. A class needs `min_units` of them.
    """
    if given_test is not None and labelled["is_test"].any():
        raise InputError("There is both a split column and a test file. Give one or the other.")
    tested = [] if given_test is None else [given_test.assign(is_test=True)]
    rows = pd.concat([labelled, *tested], ignore_index=True)
    is_given = rows["is_test"].any()
    _refuse_crossing(rows)
    rows["wording"] = [" ".join(tokens(text)) or text for text in rows["text"]]
    rows["fate"] = rows["is_test"].map({False: "train", True: "test"})
    rows.loc[rows["label"] == "", "fate"] = "blank_label"
    rows.loc[rows["text"] == "", "fate"] = "blank_text"
    is_copy = rows["wording"].isin(set(rows["wording"][rows["fate"] == "test"]))
    rows.loc[is_copy & (rows["fate"] == "train"), "fate"] = "copy_of_test"

    used = rows[rows["fate"].isin(["train", "test"])]
    groups = [group or index for index, group in used["group"].items()]
    rows["unit"] = pd.Series(linked(used["wording"].tolist(), groups), used.index, "Int64")
    units = rows[rows["fate"] == "train"].groupby("label")["unit"].nunique()
    names = units.index[units >= min_units].tolist()
    rows.loc[used.index[~used["label"].isin(names)], "fate"] = "rare"
    pool = rows[rows["fate"] == "train"]
    if len(names) < 2 or len(pool) < _FEWEST_ROWS:
        raise InputError(
            f"{rows['file'][0]} has {len(names)} classes with {min_units} or more independent "
            f"texts, and {len(pool)} rows in them. A study needs 2 such classes and "
            f"{_FEWEST_ROWS} rows. Copies count once, as do the rows of a group. Add rows, or "
            "check which columns are named."
        )
    if not is_given:
        labels = pd.Index(names).get_indexer(pool["label"])
        held = hold_out(labels, names, test_share, seed, pool["unit"].tolist())[1]
        rows.loc[pool.index[held], "fate"] = "test"
    if rows["label"][rows["fate"] == "test"].nunique() < 2:
        raise InputError(
            "Fewer than two classes have both test rows and enough training rows. Check that "
            "the labels are spelt alike on both sides."
        )
    return rows


def classes_set_aside(rows: pd.DataFrame, min_units: int) -> pd.DataFrame:
    """Return each `Class` that no model will know, largest first, with its `Rows` and
    the `Reason`.
    """
    lost = rows[~rows["label"].isin(["", *rows["label"][rows["fate"] == "train"].unique()])]
    found = []
    for name, own in lost.groupby("label"):
        n_units = own["unit"][~own["is_test"]].nunique()
        reason = f"it has {n_units} of the {min_units} independent training texts that it needs"
        found.append((name, len(own), ONLY_IN_TEST if own["is_test"].all() else reason))
    frame = pd.DataFrame(found, columns=["Class", "Rows", "Reason"])
    return frame.sort_values("Rows", ascending=False, kind="stable", ignore_index=True)


def rows_of(rows: pd.DataFrame, fate: str) -> dict[str, Any]:
    """Return the training or the test rows, as the JSON data from which both text studies start."""
    names = sorted(set(rows["label"][rows["fate"] == "train"]), key=lambda x: (x.casefold(), x))
    own = rows[rows["fate"] == fate]
    return {
        "row_ids": [f"row-{index + 1}" for index in own.index],
        "texts": own["text"].tolist(),
        "labels": pd.Index(names).get_indexer(own["label"]).tolist(),
        "label_names": names,
        "groups": own["unit"].astype(str).tolist(),
    }


def places_of(rows: pd.DataFrame, id_column: str | None) -> dict[str, Any]:
    """Return where the user finds each of the rows that `rows_of` names, as JSON data by column."""
    places = {"row_id": [f"row-{index + 1}" for index in rows.index], "row": rows["row"].tolist()}
    if rows["file"].nunique() > 1:
        places["file"] = rows["file"].tolist()
    if id_column:
        is_taken = id_column.casefold() in (*places, "text", "label", "suggested", "probability")
        places["id" if is_taken or id_column.isdigit() else id_column] = rows["id"].tolist()
    return places


def write_set_aside(rows: pd.DataFrame, path: Path) -> None:
    """Write the rows that are neither training nor test rows as CSV, each with its fate."""
    aside = rows.loc[
        ~rows["fate"].isin(["train", "test"]), ["file", "row", "fate", "label", "text"]
    ]
    write_csv(aside, path)
