"""How the library's own code enters keys and records."""

import pytest

from ledgerbook.project import library, observing
from ledgerbook.project.library import PARTS, LibraryCode, module_file, with_imports

METRICS = "ledgerbook.evaluation.metrics"
READER = "ledgerbook.own.reading"


def edit(monkeypatch, module, old, new):
    path = module_file(module)
    assert old in path.read_text()
    monkeypatch.setitem(observing._imported, path, path.read_text().replace(old, new, 1))


def test_every_part_names_modules_that_exist():
    named = [name for part in PARTS.values() for name in part.modules]
    assert [name for name in named if not module_file(f"ledgerbook.{name}")] == []


@pytest.mark.parametrize(
    ("old", "new", "edited"),
    [
        ("import math", "import math  # A remark.", []),
        ("There is no metric", "We know no metric", []),
        ("rel_tol=1e-12", "rel_tol=1e-3", [METRICS]),
    ],
)
def test_only_an_edit_to_the_code_counts_and_only_in_a_checkout(monkeypatch, old, new, edited):
    before = LibraryCode.of([METRICS, "ledgerbook.step"])
    edit(monkeypatch, METRICS, old, new)
    edit(monkeypatch, "ledgerbook.step", "import ast", "import ast, math")
    assert before.edited_since() == edited
    monkeypatch.setattr(library, "IS_CHECKOUT", False)
    assert before.edited_since() == []


def test_a_new_version_reaches_its_own_part_alone(monkeypatch):
    scores, rows = (LibraryCode.of(with_imports([name])) for name in (METRICS, READER))
    monkeypatch.setitem(PARTS, "own data", PARTS["own data"]._replace(version=99))
    assert (scores.upgraded_since(), rows.upgraded_since()) == ([], ["own data"])
