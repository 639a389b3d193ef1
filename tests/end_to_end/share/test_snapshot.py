"""An author commits a snapshot, and a co-author works from a clone that has no data."""

import json
import shutil

import nbformat
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpers import (
    commit_all,
    edit_cell,
    edit_text,
    git,
    ledgerbook,
    toy_project,
    values,
    with_only_the_snapshot,
    without,
)
from ledgerbook.check.verdict_cache import verdicts
from ledgerbook.files import file_digest, folder_digests
from ledgerbook.project.runs import open_results
from ledgerbook.project.suite import Project
from ledgerbook.report.stitch import stitch
from ledgerbook.runner.results import read_results
from ledgerbook.scaffold.gitignore import ignore

READ = """import sys
import numpy as np, pandas as pd, scaling
from ledgerbook.evaluation.figures import canvas
from ledgerbook.evaluation.predictions import Predictions
rows = pd.read_csv(step.file(file))
weight = float(next(__import__("pathlib").Path("../data/notes").iterdir()).read_text())
p = np.column_stack([rows.p, 1 - rows.p])
scored = Predictions("test", list(rows.text), rows.label, p, ["x", rows.text[0]])
step.score("toy.accuracy", scored, "accuracy", "the toy")
step.record("toy.weight", weight * scaling.FACTOR, "Weight")
step.output("weights.bin").write_text(rows.text[0])
step.save("rows", list(rows.text))"""
FIRST = {
    "parameters": 'file: str = "data/rows.csv"\nscratch: Local[str] = ""',
    "md": "## A {#sec-a}\n\nIt scores {{< value toy.accuracy >}}. That will do.",
    "read": READ,
    "figure": "#| label: fig-line\n#| fig-cap: A line.\ncanvas().plot([1, 2], 'o-');",
    "hidden": "#| output: false\nrows",
    "excluded": "#| include: false\nprint(rows.text[1])",
    "unmet": "#| when: toy.accuracy < 0\nprint(rows.text[1])",
    "muttered": "print('Shown'); print(rows.text[2], file=sys.stderr)",
    "long": "print('\\n'.join(['start'] * 150 + [rows.text[3]] + ['end'] * 150))",
    "extra": "display({'text/html': '<b>Bold</b>', 'application/x-rows': rows.text[0]}, raw=True)",
}
STEPS = {
    "a": ({"files": ["file"], "exports": ["weights.bin"]}, FIRST),
    "b": (
        {"needs": ["a"]},
        {"count": 'step.record("toy.n", len(step.load("toy.a", "rows")), "N")'},
    ),
}
SNAPSHOT = "results/laptop"


@pytest.fixture(scope="module")
def committed(tmp_path_factory):
    root = toy_project(tmp_path_factory.mktemp("author"), STEPS)
    (root / "data/notes").mkdir(parents=True)
    rows = (f"SECRET{n},{n % 2},{0.9 if n < 3 else 0.2}\n" for n in range(4))
    (root / "data/rows.csv").write_text("text,label,p\n" + "".join(rows))
    (root / "data/notes/SECRET.txt").write_text("2")
    (root / "notebooks/scaling.py").write_text("FACTOR = 1\n")
    (root / ".gitignore").write_text("*.parquet\n")
    ignore(root)
    git(root, "init")
    commit_all(root)
    ledgerbook(root, "run", "--set", "scratch=/SECRET/place")
    ledgerbook(root, "snapshot")
    commit_all(root)
    return root


@pytest.fixture
def author(committed, tmp_path):
    return shutil.copytree(committed, tmp_path / "author")


@pytest.fixture
def clone(committed, tmp_path):
    git(tmp_path, "clone", "--quiet", committed, "clone")
    return tmp_path / "clone"


def stale(root):
    return {entry["step"] for entry in values(root).values() if "stale" in entry["status"]}


def test_a_clone_without_data_or_frameworks_renders_an_edit_and_checks(committed, clone, tmp_path):
    core = without(tmp_path, "torch", "tensorflow", "keras", "transformers", "timm", "plotly")
    assert values(clone) == values(committed)
    edit_cell(clone / "notebooks/a.ipynb", "md", "That will do.", "A co-author agrees.")
    assert "no snapshot has it: weights.bin" in ledgerbook(clone, "render", "--to", "html", **core)
    assert "A co-author agrees." in (clone / "report/_output/laptop/report.html").read_text()
    said = ledgerbook(clone, "check", **core)
    assert "1 scores equal their recomputation" in said
    assert f"taken at commit {git(clone, 'rev-parse', 'HEAD~')[:10]}" in said
    assert git(clone, "status", "--short") == " M notebooks/a.ipynb\n"
    assert not (clone / "runs").exists()
    assert json.loads((clone / SNAPSHOT / "snapshot.json").read_text())["uncommitted"] is False


def test_it_holds_no_weights_and_no_text_that_the_report_does_not_show(clone):
    files = [path for path in (clone / SNAPSHOT).rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {"", ".json", ".ipynb", ".parquet", ".txt"}
    for path in files:
        if path.suffix == ".parquet":
            table = pq.read_table(path)
            assert "SECRET" not in f"{table.to_pydict()}{table.schema.metadata}"
        else:
            assert "SECRET" not in path.read_text(), path
        if path.suffix == ".ipynb":
            nbformat.validate(nbformat.read(path, 4))


@pytest.mark.parametrize(
    ("cell", "old", "new"),
    [
        ("hidden", "#| output: false\n", ""),
        ("unmet", "< 0", "> 0"),
        ("muttered", "print", "#| warning: true\nprint"),
    ],
)
def test_asking_for_a_withheld_output_is_a_fault(clone, cli, cell, old, new):
    edit_cell(clone / "notebooks/a.ipynb", cell, old, new)
    assert f"({cell}): the snapshot lacks an output" in cli(clone, "check", status=1)


def change_a_value(step):
    edit_text(step / "values.json", '"value": 0.75', '"value": 0.7501')
    return step / "values.json"


def change_a_prediction(step):
    table = pq.read_table(path := next(step.glob("predictions/*")))
    answers = pa.array(table["label"].to_pylist())
    pq.write_table(table.set_column(table.column_names.index("answer"), "answer", answers), path)
    return path


@pytest.mark.parametrize("change", [change_a_value, change_a_prediction])
def test_a_changed_result_fails_even_with_its_checksums_made_to_fit(clone, cli, change):
    step = clone / SNAPSHOT / "toy.a"
    before = folder_digests(step)
    path = change(step)
    assert "Restore the snapshot from git" in cli(clone, "check", status=1)
    edit_text(step / "manifest.json", before[path.relative_to(step).as_posix()], file_digest(path))
    assert "does not belong to this snapshot" in cli(clone, "check", status=1)
    digests = before["manifest.json"], file_digest(step / "manifest.json")
    edit_text(step.parent / "snapshot.json", *digests)
    assert "and its stored predictions give" in cli(clone, "check", status=1)


def test_a_lost_step_or_a_conflict_is_an_error(clone, cli):
    shutil.rmtree(clone / SNAPSHOT / "toy.b")
    assert "toy.b/manifest.json is missing" in cli(clone, "values", status=1)
    edit_text(clone / SNAPSHOT / "snapshot.json", "{", "<<<<<<< HEAD\n{")
    assert "snapshot.json is damaged. Restore" in cli(clone, "values", status=2)


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        ("notebooks/a.ipynb", "[1, 2]", "[2, 1]", "code changed in cell figure"),
        ("notebooks/a.ipynb", "rows.csv", "other.csv", "file changed from"),
        ("notebooks/scaling.py", "1", "2", "notebooks/scaling.py changed"),
    ],
)
def test_edited_code_shows_as_stale(clone, cli, file, old, new, reason):
    edit_text(clone / file, old, new)
    assert stale(clone) == {"toy.a", "toy.b"}
    assert f"toy.a is stale: {reason}" in cli(clone, "check", status=1)


def test_what_was_stale_for_the_author_stays_so(author, cli, tmp_path):
    edit_text(author / "data/rows.csv", "0.2", "0.3")
    assert "as it has stale toy.a" in cli(author, "snapshot")
    assert stale(with_only_the_snapshot(author, tmp_path / "copy")) == {"toy.a", "toy.b"}


def test_only_a_changed_result_changes_bytes_and_diff_tells_of_it(author, cli):
    edit_cell(author / "notebooks/a.ipynb", "md", "That will do.", "That is fine.")
    cli(author, "run", "toy.a", "--force")
    assert "No step has changed" in cli(author, "snapshot")
    assert git(author, "status", "--short") == " M notebooks/a.ipynb\n"

    edit_cell(author / "notebooks/b.ipynb", "count", "len(", "1 + len(")
    cli(author, "run")
    assert "Changed: toy.b." in cli(author, "snapshot")
    assert "toy.a" not in git(author, "status", "--short")
    index = json.loads((author / SNAPSHOT / "snapshot.json").read_text())
    assert (index["commit"], index["uncommitted"]) == (git(author, "rev-parse", "HEAD")[:40], True)

    said = cli(author, "diff", "HEAD", "laptop")
    assert "- That will do.\n    + That is fine." in said
    assert "toy.n: 4 → 5" in said
    assert "toy.b: cell count" in said
    assert "It scores" not in said
    assert "Parameters" not in said


def test_diff_works_in_a_clone_and_below_the_repositorys_root(clone, cli, tmp_path):
    assert "has no snapshot in results/laptop" in cli(clone, "diff", "HEAD~", "laptop", status=2)
    assert "no such revision" in cli(clone, "diff", "nowhere", "laptop", status=2)
    root = with_only_the_snapshot(clone, tmp_path / "outer/paper")
    git(root.parent, "init")
    commit_all(root.parent)
    notebook = nbformat.read(root / "notebooks/a.ipynb", 4)
    notebook.cells.insert(0, nbformat.v4.new_markdown_cell("A new opening."))
    nbformat.write(notebook, root / "notebooks/a.ipynb")
    said = cli(root, "diff", "HEAD", "laptop")
    assert "Sentences that change (1)" in said
    assert "+ A new opening." in said


def test_no_results_and_no_files_of_the_users_are_overwritten(author, clone, cli):
    before = folder_digests(author / "results")
    shutil.rmtree(author / "runs/laptop/toy.b")
    assert "has toy.b, which has not run here" in cli(author, "snapshot", status=2)
    assert folder_digests(author / "results") == before
    assert "lacks toy.b, which its snapshot has" in cli(author, "values")
    (author / SNAPSHOT / "snapshot.json").rename(author / SNAPSHOT / "mine.json")
    assert "is no snapshot" in cli(author, "snapshot", status=2)
    assert "Only a snapshot of 'laptop' is here" in cli(clone, "snapshot", status=2)
    assert "no step can be executed" in cli(clone, "preview", "--execute", status=2)


def test_an_archive_merges_without_the_authors_files(author, clone, cli):
    cli(author, "pack")
    cli(clone, "merge", str(author / "laptop.ledgerbook"))
    assert values(clone) == values(author)
    assert "0 executed, 2 fresh" in cli(clone, "run")

    edit_cell(clone / "notebooks/a.ipynb", "figure", "[1, 2]", "[2, 1]")
    assert "toy.a keeps its old results" in cli(clone, "run")
    git(clone, "checkout", "notebooks")
    shutil.copytree(author / "data", clone / "data")
    assert stale(clone) == set()
    (clone / "data/notes/SECRET.txt").write_text("3")
    assert stale(clone) == {"toy.a", "toy.b"}


def test_the_studies_give_the_same_report_and_verdicts_from_a_snapshot(smoke, cli, tmp_path):
    cli(smoke, "snapshot", "-p", "smoke")
    roots = smoke, with_only_the_snapshot(smoke, tmp_path / "copy")
    whole, cut = (read_results(open_results(Project(root), "smoke")) for root in roots)
    assert (bool(whole.run.snapshot), bool(cut.run.snapshot)) == (False, True)
    assert whole.ledger == cut.ledger
    assert verdicts(whole, afresh=False) == verdicts(cut, afresh=True)
    assert stitch(whole).exports == stitch(cut).exports
    assert stitch(whole).document.sentences == stitch(cut).document.sentences
    assert stitch(cut).document.faults == []
