"""The README's results, against rows of the ledger.csv of a real `make report`."""

import csv
import re

from helpers import REPOSITORY

KEYS = [
    "topics.test.macro_f1",
    "topics.strong.test.macro_f1",
    "topics.strong.linear.test.macro_f1",
    "intents.chosen.test.macro_f1",
    "intents.chosen.test.risk",
    "intents.chosen.test.coverage",
]


def test_every_headline_figure_is_a_value_from_real_data():
    with (REPOSITORY / "docs/headline-ledger.csv").open(encoding="utf-8") as file:
        ledger = {row["key"]: row for row in csv.DictReader(file)}
    results = (REPOSITORY / "README.md").read_text().partition("## Results")[2].partition("##")[0]
    assert re.findall(r"(?<!\w)\d[\d.]*%?", results) == [ledger[key]["text"] for key in KEYS]
    assert {row["status"] for row in ledger.values()} <= {"", "reduced"}
    assert {row["split"] for row in ledger.values()} == {"test"}
