"""No command destroys what a person has written, or the only copy of a result."""

import json
import os
import shutil

import nbformat
import pytest

from helpers import (
    COMMAND,
    call,
    edit_cell,
    executed,
    git,
    ledgerbook,
    recording_project,
    stored_fits,
    toy_project,
    write_files,
)
from ledgerbook.lab.saving import as_saved

WORK = """import pandas as pd
from ledgerbook.evaluation.figures import canvas
from ledgerbook.tables import table
def fit(work, k):
    (work.folder / "fit.txt").write_text(str(k))
step.cached(fit, [dict(k=k)], parallel=False)
step.record("toy.k", k, "K")
step.output("notes.csv").write_text(f"k,{k}")"""
CELLS = {
    "parameters": "k: int = 1",
    "md": "## A\n\nIt is {{< value toy.k >}} [@chollet2021].",
    "work": WORK,
    "table": "#| label: tbl-k\n#| tbl-cap: K.\ntable(pd.DataFrame({'K': [k]}))",
    "figure": "#| label: fig-k\n#| fig-cap: K.\ncanvas().plot([0, k]);",
}
# ledgerbook's notes to itself on what it wrote, has checked or has locked.
NOTES = ("_rendered.json", "_checked.json", "_written.json", ".lock")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = toy_project(tmp_path_factory.mktemp("toy"), {"a": ({"exports": ["notes.csv"]}, CELLS)})
    (root / "report/references.bib").write_text("@book{chollet2021, title={T}, year={2021}}\n")
    ledgerbook(root, "run")
    return root


@pytest.fixture
def root(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "project")


def stamps(folder):
    files = (x for x in folder.rglob("*") if x.is_file() and not x.name.endswith(NOTES))
    return {path: path.stat().st_mtime_ns for path in files}


def holders(folder, words):
    return [x for x in folder.rglob("*") if x.is_file() and words.encode() in x.read_bytes()]


@pytest.mark.parametrize(
    "command",
    [
        "render",
        "render --to latex",
        "render --to docx",
        "snapshot",
        "pack",
        "pack --output ../elsewhere.ledgerbook",
        "kaggle --kernel me/first",
        "kaggle --kernel me/first --output ../kernel",
    ],
)
def test_an_edit_to_any_file_that_a_command_wrote_outlives_that_command(root, cli, command):
    before = stamps(root.parent)
    cli(root, *command.split())
    written = [path for path, stamp in stamps(root.parent).items() if before.get(path) != stamp]
    assert written
    assert "was moved" not in cli(root, *command.split())

    for number, path in enumerate(written):
        path.write_bytes(path.read_bytes() + f"\nMY EDIT {number}.".encode())
    beside = {path.with_name(f"fig-mine{path.suffix}") for path in written}
    for number, path in enumerate(sorted(beside), start=len(written)):
        path.write_text(f"MY EDIT {number}.")
    assert "was moved" in cli(root, *command.split())
    for number in range(len(written) + len(beside)):
        assert holders(root.parent, f"MY EDIT {number}."), [*written, *sorted(beside)][number]


def test_an_edit_to_a_result_or_a_fit_outlives_the_run_that_makes_them_again(root):
    files = [*root.glob("runs/laptop/toy.a/[nv]*"), *root.glob("runs/_store/fits/*/fit.txt")]
    for number, path in enumerate([*files, root / "runs/laptop/toy.a/mine.txt"]):
        path.write_text(f"MY EDIT {number}.")
    assert "was moved" in ledgerbook(root, "run")
    assert all(holders(root / "runs/_kept", f"MY EDIT {n}.") for n in range(len(files) + 1))
    assert "was moved" not in ledgerbook(root, "run", "--force")


def test_only_our_own_outdated_exports_are_deleted_and_a_steps_file_can_be_worked_on(root, cli):
    output = root / "report/_output/laptop"
    cli(root, "render", "--to", "html")
    write_files(output, {"tables/tbl-mine.csv": "mine", "notes.csv": "checked"})
    edit_cell(root / "notebooks/a.ipynb", "table", "tbl-k", "tbl-renamed")
    assert "was moved" not in cli(root, "render", "--to", "html")
    assert {path.name for path in output.glob("tables/*")} == {"tbl-mine.csv", "tbl-renamed.csv"}
    assert (output / "notes.csv").read_text() == "checked"

    ledgerbook(root, "run", "--set", "k=2")
    assert "notes.csv was not as" in cli(root, "render", "--to", "html")
    assert (output / "notes.csv").read_text() == "k,2"
    assert holders(root / "runs/_kept", "checked")


def test_pack_refuses_a_file_that_is_no_archive(root, cli):
    said = cli(root, "pack", "--output", "params/suite.yml", status=2)
    assert "exists, and is no archive" in said


def with_outputs(path, **printed):
    notebook = nbformat.read(path, 4)
    for cell in (cell for cell in notebook.cells if cell.id in printed):
        cell.outputs = [nbformat.v4.new_output("stream", text=printed[cell.id])]
    return notebook


def test_saving_in_jupyterlab_keeps_each_output_that_no_later_copy_has(root):
    path = root / "notebooks/a.ipynb"
    for printed in ({"work": "NINE HOURS"}, {"work": "NINE HOURS", "table": "AND MORE"}):
        assert "NINE HOURS" not in json.dumps(as_saved(with_outputs(path, **printed), path))
    assert len(holders(root, "NINE HOURS")) == 1
    for number in range(15):  # Opened anew, with only one cell run.
        as_saved(with_outputs(path, table=f"Attempt {number}."), path)
    [copy] = holders(root, "NINE HOURS")
    nbformat.validate(nbformat.read(copy, 4))
    assert (len(holders(root, "Attempt")), len(holders(root, "Attempt 14"))) == (11, 1)


def test_strip_and_add_keep_the_outputs_that_they_take_out(root, cli):
    path = root / "notebooks/a.ipynb"
    nbformat.write(with_outputs(path, work="STRIPPED"), path)
    assert "runs/_kept/notebooks" in cli(root, "strip")
    (root / "notebooks/new").mkdir()
    cell = nbformat.v4.new_code_cell("1", outputs=[nbformat.v4.new_output("stream", text="ADDED")])
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), root / "notebooks/new/b.ipynb")
    assert "is kept as" in cli(root, "add", "notebooks/new/b.ipynb", "--as", "new.b")
    for words in ("STRIPPED", "ADDED"):
        assert [path.relative_to(root).parts[1] for path in holders(root, words)] == ["_kept"]


def test_a_stale_result_does_not_replace_a_newer_snapshot(root, cli, tmp_path):
    edit_cell(root / "notebooks/a.ipynb", "parameters", "1", "2")
    theirs = shutil.copytree(root, tmp_path / "theirs")
    ledgerbook(theirs, "run")
    cli(theirs, "snapshot")
    shutil.copytree(theirs / "results", root / "results")
    before = stamps(root / "results")
    assert "toy.a is stale here" in cli(root, "snapshot", status=2)
    assert stamps(root / "results") == before
    ledgerbook(root, "run")
    assert "No step has changed" in cli(root, "snapshot")


def test_prune_spares_the_fits_of_the_defaults_and_bins_the_rest(tmp_path, cli):
    fit = "def fit(work, k):\n    (work.folder / 'n').write_text(str(k))\n"
    steps = {
        "a": ({}, {"parameters": "k: int = 1", "work": "step.save('k', k)"}),
        "b": (
            {"needs": ["a"]},
            {"work": f"{fit}step.cached(fit, [dict(k=step.load('toy.a', 'k'))], parallel=False)"},
        ),
    }
    root = toy_project(tmp_path, steps)
    made = []
    for settings in ([], ["--set", "k=2"], ["--set", "k=3"]):
        ledgerbook(root, "run", *settings)
        made += [x for x in stored_fits(root).items() if x not in made]
    counted = root / "runs/_store/recommendations/a1"
    counted.mkdir(parents=True)

    assert "A second --delete frees" in cli(root, "prune")
    assert "The next `ledgerbook prune --delete` frees" in cli(root, "prune", "--delete")
    assert stored_fits(root) == dict(made[::2])
    assert "1 reused" in ledgerbook(root, "run", "--set", "k=2")
    assert "1 reused" in ledgerbook(root, "run", "--reset")
    assert stored_fits(root) == dict(made)

    cli(root, "prune", "--delete")
    assert "Emptied the bin, which freed" in cli(root, "prune", "--delete")
    assert (stored_fits(root), list(root.glob("runs/_store/_bin/*/*"))) == (dict(made[:1]), [])
    assert counted.is_dir()


def test_init_and_add_keep_data_and_credentials_out_of_git(tmp_path, cli):
    root = tmp_path / "project"
    rows = "".join(f"text number {n},{n % 2}\n" for n in range(60))
    private = {"mine.csv": f"text,label\n{rows}", ".env": "A=1", "keys/openai_key.txt": "1"}
    write_files(root, private | {"runs/old/a": 1, "notes.md": "Mine"})
    (root / ".gitignore").write_bytes(b"*.log\r\n/data/")
    (root / ".gitattributes").write_text("* text=auto\n")
    assert "Added to .gitignore: /runs/" in cli(root, "init", ".", "--data", "mine.csv")
    assert (root / ".gitignore").read_bytes().startswith(b"*.log\r\n/data/\r\n/runs/\r\n")
    assert git(root, "check-attr", "text", "notes.md").endswith("text: unset\n")

    brought = {"data/a.csv": 1, "b [1].csv": 1, "kaggle.json": 1, "helper.py": "", "shown.png": ""}
    write_files(tmp_path / "download", brought)
    code = "import helper\nopen('data/a.csv'), open('b [1].csv'), open('kaggle.json')"
    cells = [nbformat.v4.new_markdown_cell("![](shown.png)"), nbformat.v4.new_code_cell(code)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "download/n.ipynb")
    cli(root, "add", "../download/n.ipynb", "--as", "new.n")
    assert all((root / "notebooks/new" / name).exists() for name in brought)
    git(root, "add", ".")
    taken = set(git(root, "ls-files").splitlines())
    assert {x for x in taken if "/new/" in x} == {
        f"notebooks/new/{name}" for name in ("n.ipynb", "helper.py", "shown.png")
    }
    assert "notes.md" in taken
    assert not [x for x in taken if x in private or x.startswith(("runs/", "data/"))]


def read_only(root, *arguments):
    """Modes do not bind root, who gets a read-only mount in a namespace of its own."""
    if os.geteuid():
        call(["chmod", "-R", "a-w", "."], root)
        try:
            return ledgerbook(root, *arguments)
        finally:
            call(["chmod", "-R", "u+w", "."], root)
    script = 'mount --bind . "$PWD" && mount -o remount,bind,ro "$PWD" && cd "$PWD" && "$@"'
    if os.system("unshare -m true"):
        pytest.skip("needs a user other than root, or leave to mount")
    return call(["unshare", "-m", "sh", "-c", script, "sh", *COMMAND, *arguments], root)


def test_commands_that_only_read_work_in_a_read_only_project(tmp_path, cli):
    root = recording_project(tmp_path, {"a": "n = k + int(os.environ.get('EXTRA', 0))"})
    for name, k in (("laptop", 1), ("other", 2)):
        assert executed(ledgerbook(root, "run", "--run", name, "--set", f"k={k}")) == ["toy.a"]
    cli(root, "render", "--to", "html")
    assert read_only(root, "values") == "toy.a  1\n"
    assert "Check passed" in read_only(root, "check")
    assert "toy.a: 1 → 2" in read_only(root, "diff", "laptop", "other")
    assert "1 of 1 steps would run" in read_only(root, "run", "--dry-run", "--set", "k=3")
