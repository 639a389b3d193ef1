"""What `upgrade` does to a project's own files."""

import pytest

from helpers import recording_project, write_files
from ledgerbook.files import folder_digests
from ledgerbook.project.suite import Project


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("from ledgerbook.topics.corpus import Corpus", "from topics.corpus import Corpus"),
        ("import ledgerbook.topics.corpus as c", "import topics.corpus as c"),
        (
            "from ledgerbook import files, topics as t",
            "from ledgerbook import files\nimport topics as t",
        ),
        ("from ledgerbook.constraints import Count", "from ledgerbook.parameters import Count"),
        (
            "def f():\n    from ledgerbook.intents.sources import load_strangers",
            "def f():\n    from intents.sources import load_out_of_scope_texts",
        ),
    ],
)
def test_each_form_of_import_is_rewritten(tmp_path, cli, before, after):
    root = recording_project(tmp_path, {"a": before})
    write_files(root, {"src/mine.py": before})
    assert "Use `ledgerbook upgrade`" in cli(root, "run", status=2)
    cli(root, "upgrade")
    assert (root / "src/mine.py").read_text() == after
    assert after in Project(root).steps["toy.a"].sources()
    copied = {path.parent.name for path in root.glob("notebooks/*/corpus.py")}
    assert copied == {study for study in ("topics", "intents") if study in after}
    assert "would run" in cli(root, "run", "--dry-run")


@pytest.mark.parametrize(
    ("mine", "message"),
    [
        ("notebooks/topics/model.py", "notebooks/topics/model.py has the name of a module"),
        ("src/topics.py", "Another module is named 'topics'"),
        ("src/topics/mine.py", "Another module is named 'topics'"),
    ],
)
def test_a_module_of_the_users_is_never_overwritten_or_hidden(tmp_path, cli, mine, message):
    root = recording_project(tmp_path, {"a": "import ledgerbook.topics.corpus"})
    write_files(root, {mine: "MINE = 1"})
    before = folder_digests(root)
    assert message in cli(root, "upgrade", status=2)
    assert folder_digests(root) == before


def test_an_edited_copy_of_the_filter_is_kept_and_named(tmp_path, cli):
    root = recording_project(tmp_path, {"a": "n = 1"})
    write_files(root, {"report/filter.lua": "-- ledger-value, and mine"})
    theme = (root / "report/theme.typ").read_text()
    assert "You had edited report/filter.lua" in cli(root, "upgrade")
    [kept] = root.glob("runs/_kept/*/report/*")
    assert kept.read_text() == "-- ledger-value, and mine"
    assert "ledger-value" not in (root / "report/filter.lua").read_text()
    assert (root / "report/theme.typ").read_text() == theme
