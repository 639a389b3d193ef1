"""How the library's own code enters a key."""

import pytest

from ledgerbook.project import library, observing, versions
from ledgerbook.project.library import LibraryCode, all_modules, module_file, with_imports

TRAINER = "ledgerbook.topics.training"


def test_the_library_is_sealed():
    assert LibraryCode.of(all_modules()).edits == {}, "Run `make seal`; see docs/development.md."
    assert sorted(library._released()) == all_modules()


def test_every_versioned_part_names_modules_that_exist():
    named = [name for part in versions.PARTS.values() for name in part.modules]
    assert [name for name in named if not module_file(f"ledgerbook.{name}")] == []


def test_a_fit_depends_on_training_code_alone():
    modules = with_imports(["ledgerbook.topics.job"])
    assert {"ledgerbook.topics.network", "ledgerbook.topics.optimisers"} <= modules
    assert not [name for name in modules if name.endswith(("figures", "metrics", "tables", "step"))]


@pytest.mark.parametrize(("added", "edited"), [("# A remark.", []), ("SHARE = 0.1", [TRAINER])])
def test_only_an_edit_to_the_code_counts(monkeypatch, added, edited):
    before = LibraryCode.of([TRAINER])
    path = module_file(TRAINER)
    monkeypatch.setitem(observing._imported, path, f"{path.read_text()}\n{added}\n")
    assert before.edited_since() == edited


def test_a_new_version_reaches_its_own_part_alone(monkeypatch):
    network = LibraryCode.of(with_imports(["ledgerbook.topics.job"]))
    svm = LibraryCode.of(with_imports(["ledgerbook.topics.linear"]))
    part = versions.PARTS["topic SVM"]
    monkeypatch.setitem(versions.PARTS, "topic SVM", part._replace(version=part.version + 1))
    assert (network.upgraded_since(), svm.upgraded_since()) == ([], ["topic SVM"])
