"""The results in the README and the manual, against the ledger of a real `make report`."""

import re

import pytest

from documented import DOCS, README_KEYS, TABLES, markdown, read_ledger
from helpers import REPOSITORY


def test_every_headline_figure_is_a_value_from_real_data():
    rows = [read_ledger()[key] for key in README_KEYS]
    results = (REPOSITORY / "README.md").read_text().partition("## Results")[2].partition("##")[0]
    assert re.findall(r"(?<!\w)\d[\d.]*%?", results) == [row["text"] for row in rows]
    assert {row["status"] for row in rows} <= {"", "reduced"}
    assert {row["split"] for row in rows} == {"test", "test, sound rows"}


@pytest.mark.parametrize(("page", "head", "rows"), TABLES, ids=[page for page, *_ in TABLES])
def test_each_table_of_results_is_the_ledgers(page, head, rows):
    assert (DOCS / page).read_text().count(markdown(head, rows, read_ledger())) == 1
