"""A stranger's project, from `init --adopt` to a release."""

import json
import shutil
from types import SimpleNamespace

import pytest

from helpers import edit_text, executed, ledgerbook, values, write_files
from ledgerbook.files import folder_digests
from reading import Report
from strangers import notebook, write_project

MAP = "--map", "/content/drive/My Drive/wine=data"
MODEL = "notebooks/10 model.ipynb"


def type_in(root, text):
    edit_text(root / MODEL, "ACCURACY", text)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """The project after its first report, and what the commands said."""
    root = write_project(tmp_path_factory.mktemp("adopted") / "my wines")
    before = folder_digests(root)
    proposal = ledgerbook(root, "init", ".", "--adopt")
    ledgerbook(root, "init", ".", "--adopt", *MAP)
    adopted = folder_digests(root)
    said = ledgerbook(root, "report", status=1)
    return SimpleNamespace(root=root, before=before, adopted=adopted, proposal=proposal, said=said)


@pytest.fixture
def root(first, tmp_path):
    """A copy without the notebook that fails."""
    root = shutil.copytree(first.root, tmp_path / "copy")
    entry = "      broken:\n        adopted: notebooks/2_broken.ipynb\n"
    edit_text(root / "params/suite.yml", entry, "")
    return root


def test_adopting_changes_no_file_and_a_run_keeps_what_it_overwrites(first):
    changed = [name for name, digest in first.before.items() if first.adopted[name] != digest]
    assert changed == [".gitignore"]
    assert f"--adopt --map '{MAP[1]}'" in first.proposal
    kept = first.root / "runs/_kept/originals"
    assert folder_digests(kept) == {
        x: first.before[x] for x in ("data/shuffled.parquet", "notes.txt")
    }
    now = folder_digests(first.root)
    assert {x for x in first.before if now[x] != first.adopted[x]} == {*folder_digests(kept)}


def test_a_failure_is_in_its_chapter_and_the_others_are_reported(first):
    assert "3 executed, 0 fresh, 1 failed" in first.said
    report = Report(first.root, run="laptop")
    for text in (
        "Wines of 2020: 97.5% solved",
        "It stopped in cell 3 (code-2): FileNotFoundError",
        "so far",
        "Written by @someone.",
        "Those who earn $120K, or $40K - $60K, buy it.",
        "Made in an editor.",
        "odd cell",
        "Share: 0.625",
        "rows of y_test: 5 times, for 2 sets of predictions",
        "which leaves out 299",
    ):
        assert report.shows(text) == (True, True), text
    page = (first.root / "report/_output/laptop/report.html").read_text()
    assert ("/content/drive/My Drive" in page, "site-packages" in page) == (True, False)
    assert "`!pip install -q absent-package` was skipped" in first.said
    assert "cell 7 (code-4): Typst rejects some of it" in first.said


def test_the_authors_scores_are_in_the_ledger_and_no_others(first):
    ledger = {key.removeprefix("notebooks.model."): x for key, x in values(first.root).items()}
    for key, value in json.loads((first.root / "expected.json").read_text()).items():
        assert ledger[key]["value"] == pytest.approx(value), key
    assert [key for key, x in ledger.items() if not x["interval"]] == ["accuracy_3"]
    assert ledger["accuracy_2"]["description"] == "Accuracy of bayes"
    assert (ledger["accuracy_1"]["split"], ledger["accuracy_1"]["n"]) == ("y_test", 118)
    assert ledger["macro_f1_2"]["value"] == ledger["macro_f1_1"]["value"]
    # One accuracy, eight others, the loop's last, and the report's 1 + 3 * (2 + 3).
    assert len(ledger) == 26


def test_variables_are_quoted_by_name_with_nothing_executed(root, cli, stitched):
    score = values(root)["notebooks.model.accuracy_1"]
    claim = '[It beats chance]{.claim if=\\"low(accuracy) > 0.5\\"}'
    type_in(root, f"{{{{< value accuracy .1% >}}}}. {claim}")
    write_files(
        root,
        {
            "report/abstract.md": "At last {{< value notebooks.model.accuracy >}}, and "
            "{{< value notebooks.model.keras_accuracy >}}."
        },
    )
    edit_text(root / "params/suite.yml", "report:\n", "report:\n  abstract: abstract.md\n")
    assert executed(cli(root, "run")) == []
    text = stitched(root).replace("\\", "")
    assert all(x in text for x in (f"is [{score['value']:.1%}]", "At last [0.250]", "and [0.812]"))
    ledger = values(root)
    assert ledger["notebooks.model.accuracy.value_1"]["interval"] == score["interval"]
    assert ledger["notebooks.model.keras_accuracy"]["metric"] is None

    cli(root, "snapshot")
    held = "".join(x.read_text() for x in root.glob("results/laptop/*/*.json"))
    assert ("keras_accuracy" in held, "31337" in held) == (True, False)
    shutil.rmtree(root / "runs")
    assert values(root) == ledger


@pytest.mark.parametrize(
    ("place", "name", "message"),
    [
        ("Made in", "n", "stands for both the variable N and the variable n"),
        ("ACCURACY", "keras_accuracy", "keras_accuracy holds no number at that place"),
        ("ACCURACY", "acuracy", "The nearest valid name is 'notebooks.model.accuracy'"),
        ("ACCURACY", "accuracy 5q", "'5q' is no style"),
    ],
)
def test_a_name_that_stands_for_no_one_number_is_an_error(root, cli, place, name, message):
    edit_text(root / MODEL, place, f"{{{{< value {name} >}}}}")
    assert message in cli(root, "render", status=1)


def test_a_typed_number_fails_once_its_result_changes_and_can_be_fixed(root, cli, tmp_path):
    old = values(root)["notebooks.model.accuracy_1"]["value"]
    type_in(root, f"{old:.2%}")
    fixed = shutil.copytree(root, tmp_path / "fixed")
    edit_text(root / "src/splitting.py", "SEED = 1", "SEED = 22")
    assert executed(ledgerbook(root, "run")) == ["notebooks.prepare", "notebooks.model"]
    assert (root / "runs/_kept/originals/notes.txt").read_text() == "mine\n"
    new = values(root)["notebooks.model.accuracy_1"]["value"]
    fault = f"“Its accuracy is {old:.2%}.” says {old:.2%}"
    said = cli(root, "check", status=1)
    assert all(text in said for text in (fault, f"which was {old:.4f}, is now {new:.4f}"))
    cli(root, "snapshot")
    shutil.rmtree(root / "runs")
    assert fault in cli(root, "check", status=1)

    assert "25% are tied to no result" in cli(fixed, "check", "--release", status=1)
    texts = [(fixed / name).read_text() for name in (MODEL, "scripts/share.py")]
    said = ledgerbook(fixed, "check", "--fix", "--mark-literal", "--release")
    assert "1 typed numbers match the results that they repeat, and 0 match nothing" in said
    assert [(fixed / name).read_text() for name in (MODEL, "scripts/share.py")] == [
        texts[0]
        .replace(f"{old:.2%}", "{{< value accuracy .2% >}}")
        .replace("25% more", "[25%]{.literal} more"),
        texts[1].replace("that is 0.3125", "that is {{< value share .4f >}}"),
    ]


def test_without_a_supervisor_what_is_overwritten_is_kept_too(tmp_path, cli):
    code = "open('a' + '.txt', 'w').close()\n"
    code += "import os\nos.path.exists(b := 'b.txt') and os.remove(b)\n!echo > c.txt"
    write_files(tmp_path, {"n.ipynb": notebook(code), "a.txt": "a", "b.txt": "b", "c.txt": "c"})
    cli(tmp_path, "init", ".", "--adopt")
    ledgerbook(tmp_path, "run", LEDGERBOOK_OBSERVE="0")
    kept = {x.name: x.read_text() for x in (tmp_path / "runs/_kept/originals").iterdir()}
    assert kept == {"a.txt": "a", "b.txt": "b", "c.txt": "c"}


def test_a_quoted_key_that_a_new_call_has_renumbered_is_a_fault(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("ledgerbook.report.render.render_run", lambda _: None)
    loop = "from sklearn.metrics import accuracy_score\nfor n in [1, 2]:\n"
    loop += "    print(accuracy_score([1] * 7, [1] * n + [0] * (7 - n)))"
    summary = ("md", "The second gets 28.6%.")
    files = {"a.ipynb": notebook(loop, *"123", summary), "b.ipynb": notebook(("md", "Or 0.143."))}
    write_files(root := tmp_path / "p", files)
    cli(root, "init", ".", "--adopt")
    cli(root, "run")
    assert "0.143 is not marked, as it may be p.a.accuracy_1" in cli(
        root, "check", "--mark-literal", status=1
    )
    assert "Replaced 2 typed numbers" in cli(root, "check", "--fix", status=1)
    edit_text(root / "a.ipynb", "[1, 2]", "[1, 5, 2]")
    cli(root, "run")
    said = cli(root, "check", status=1)
    assert (
        "p.a.accuracy_2 was 0.286 when it was quoted, and that score is now p.a.accuracy_3" in said
    )
    assert "accuracy_1 was" not in said
    edit_text(root / "a.ipynb", "accuracy_2", "accuracy_3")
    assert "was quoted" not in cli(root, "check", status=1)
