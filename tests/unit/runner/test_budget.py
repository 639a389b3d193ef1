import pytest

from ledgerbook.errors import InputError
from ledgerbook.runner.budget import parse_budget


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("11h", 39600), ("1h 30m", 5400), ("1.5H", 5400), ("90min", 5400), ("45s", 45)],
)
def test_a_budget_is_read_with_its_units(text, seconds):
    assert parse_budget(text) == seconds


@pytest.mark.parametrize("text", ["11", "", "0s", "-1h", "1d", "1h30"])
def test_a_budget_without_units_or_time_is_refused(text):
    with pytest.raises(InputError, match="is no time budget"):
        parse_budget(text)
