"""Time budgets, archives and merging, on a toy study whose one arm has three quick folds."""

import json
import shutil
import stat
import sys
import time
import zipfile

import nbformat
import pytest

from helpers import (
    REPOSITORY,
    call,
    edit_cell,
    edit_text,
    executed,
    ledgerbook,
    stored_fits,
    toy_project,
    values,
)
from ledgerbook.errors import InputError
from ledgerbook.files import folder_digests
from ledgerbook.runner.budget import parse_budget
from ledgerbook.transfer import archive as archives
from ledgerbook.transfer.launch import pip_arguments

ARM = """
import os, time
from ledgerbook.files import json_digest
from ledgerbook.project.journal import Series

fields = {"size": size, "folds": os.environ.get("ASSIGNMENT", "by patient")}
series = Series(kind="folds", fields=fields, keys={n: json_digest([fields, n]) for n in range(3)})
wanted, _ = step._work.take_on(series, folds or range(3))

def build(fold):
    def into(folder):
        time.sleep(600 * (os.environ.get("HOLD") == str(fold)))
        (folder / "score").write_text(f"{size * fold}{os.environ.get('NOISE', '')}")
    return into

builds = {series.keys[fold]: build(fold) for fold in wanted}
made = step._work.stored("folds", builds, "toy", "here", "ledgerbook.topics.selection")
if len(wanted) < 3:
    step.mark_partial()
step.record("toy.total", sum(float((x / "score").read_text()) for x in made.values()), "Total")
"""
STEPS = {
    "data": ({"data": ["rows"]}, {"work": "step.record('toy.n', 7, 'Rows')"}),
    "arm": (
        {"needs": ["data"], "data": ["rows"], "from_store": True},
        {"parameters": "size: Count = 2\nfolds: Part = None", "work": ARM},
    ),
}
ROWS = """folders:
  rows:
    source: https://www.kaggle.com/competitions/toy-rows
    files: [train.csv]
    parameter: toy.data.folder
    mounts: [/kaggle/input/toy-rows, /kaggle/input/competitions/toy-rows]
"""


def project(root, rows=None):
    toy_project(root, STEPS)
    edit_cell(root / "notebooks/data.ipynb", "parameters", "", "folder: Local[str | None] = None")
    edit_text(root / "params/suite.yml", "report:", f"{ROWS}report:")
    if rows:
        (root / "rows").mkdir()
        (root / "rows/train.csv").write_text(rows)
    return root


def packed(root, *arguments, status=0, **variables):
    command = "run", "-p", "full", "--set", "folder=rows", *arguments
    ledgerbook(root, *command, status=status, **variables)
    ledgerbook(root, "pack", "--run", "full")
    return str(root / "full.ledgerbook")


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return packed(project(tmp_path_factory.mktemp("first"), "a"), "--set", "folds=[0, 1]")


@pytest.fixture(scope="module")
def second(tmp_path_factory):
    return packed(project(tmp_path_factory.mktemp("second"), "a"), "--set", "folds=[2]")


@pytest.fixture
def laptop(tmp_path):
    return project(tmp_path / "laptop")


def rewritten(source, target, change):
    """A copy of the archive, after `change` has had its members by name."""
    with zipfile.ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return str(target)


def in_index(old, new):
    def change(members):
        assert old.encode() in members["index.json"]
        members["index.json"] = members["index.json"].replace(old.encode(), new.encode())

    return change


def test_an_arm_split_over_two_runs_is_reported_without_its_data(laptop, first, second, cli):
    output = cli(laptop, "merge", first)
    assert "toy.arm lacks folds 2" in output
    assert "Next: `ledgerbook report toy --run full`" in output
    assert executed(cli(laptop, "run", "--run", "full")) == []
    assert values(laptop, "--run", "full")["toy.total"]["status"] == ["partial"]

    assert "lacks" not in cli(laptop, "merge", second)
    assert executed(cli(laptop, "run", "--run", "full")) == ["toy.arm"]
    total = values(laptop, "--run", "full")["toy.total"]
    assert (total["value"], total["status"]) == (6, [])

    before = folder_digests(laptop)
    assert "nothing is new" in cli(laptop, "merge", second, first, first)
    assert folder_digests(laptop) == before
    assert "No run uses 0 folders" in cli(laptop, "prune")

    # Other settings need the data, so the results that are there stay.
    assert "keeps its old results" in cli(laptop, "run", "--run", "full", "--set", "size=5")
    assert values(laptop, "--run", "full")["toy.total"]["status"] == ["stale"]


def test_a_plot_edited_meanwhile_is_no_obstacle(laptop, first, cli):
    edit_cell(laptop / "notebooks/arm.ipynb", "work", '"Total"', '"Sum"')
    cli(laptop, "merge", first)
    assert executed(cli(laptop, "run", "--run", "full")) == ["toy.arm"]
    assert values(laptop, "--run", "full")["toy.total"]["description"] == "Sum"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"size":2,"folds":[2]', '"size":3,"folds":[2]', "toy.arm: size is 3 in"),
        ('"rows":"', '"rows":"0', "toy.data: the rows data is 0"),
        ("by patient", "by window", "folds is by window in toy.arm of"),
        ('topics.selection":"', 'topics.selection":"0', "differs in ledgerbook.topics.selection"),
        ('"toy.arm":{', '"toy.leg":{', "holds toy.leg, which params/suite.yml lacks"),
        ('{"format":1,"run"', '{"format":2,"run"', "has format 2"),
        ('"folds":["', '"folds":["../', "index.json is missing or damaged"),
    ],
)
def test_an_archive_that_differs_is_refused_by_field(laptop, first, second, cli, old, new, message):
    other = rewritten(second, laptop.parent / "other", in_index(old, new))
    assert message in cli(laptop, "merge", first, other, status=2)
    assert not (laptop / "runs").exists()
    cli(laptop, "merge", first)
    before = folder_digests(laptop)
    assert message in cli(laptop, "merge", other, status=2)
    assert folder_digests(laptop) == before


def test_conflicting_duplicates_are_refused(laptop, first, tmp_path, cli):
    noisy = packed(project(tmp_path / "noisy", "a"), "--set", "folds=[1, 2]", NOISE=".5")
    assert "folds 1 of toy.arm" in cli(laptop, "merge", first, noisy, status=2)
    assert not (laptop / "runs").exists()
    cli(laptop, "merge", first, noisy, "--keep-first")
    cli(laptop, "run", "--run", "full")
    assert values(laptop, "--run", "full")["toy.total"]["value"] == 0 + 2 + 4.5


def link(members):
    members[entry := zipfile.ZipInfo("store/folds/0/link")] = b"../../target"
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16


def flip(members):
    members[next(name for name in members if name.endswith("score"))] = b"9"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda members: members.update({"../escaped": b"x"}), "lies outside its folder"),
        (lambda members: members.update({"/escaped": b"x"}), "lies outside its folder"),
        (lambda members: members.update({"lib/a/b.py": b"x"}), "has no place in an archive"),
        (lambda members: members.update({"store/a/b/c": b"x"}), "not those that its index lists"),
        (lambda members: members.pop("index.json"), "index.json is missing"),
        (link, "is a link"),
        (flip, "score does not match its checksum"),
    ],
)
def test_an_unsafe_or_damaged_archive_is_refused(laptop, first, cli, change, message):
    bad, before = rewritten(first, laptop.parent / "bad", change), folder_digests(laptop.parent)
    assert message in cli(laptop, "merge", bad, status=2)
    assert folder_digests(laptop.parent) == before


def test_a_truncated_absent_or_oversized_archive_is_refused(laptop, first, cli, monkeypatch):
    shutil.copy(first, laptop / "cut")
    with (laptop / "cut").open("r+b") as file:
        file.truncate(3000)
    assert "cut short" in cli(laptop, "merge", "cut", status=2)
    assert "Cannot read nowhere" in cli(laptop, "merge", "nowhere", status=2)
    assert "nothing to pack" in cli(laptop, "pack", status=2)
    monkeypatch.setattr(archives, "MOST_BYTES", 1000)
    assert "past the limit" in cli(laptop, "merge", first, status=2)


def test_prune_deletes_only_what_no_run_uses_and_only_on_request(laptop, first, cli):
    cli(laptop, "merge", first)
    used = set(laptop.glob("runs/_store/folds/*"))
    shutil.copytree(next(iter(used)), laptop / "runs/_store/fits/abc")
    assert "runs/_store/fits/abc" in cli(laptop, "prune")
    assert stored_fits(laptop)
    cli(laptop, "prune", "--delete")
    assert (stored_fits(laptop), set(laptop.glob("runs/_store/folds/*"))) == ({}, used)


def test_a_run_stops_before_its_budget_and_is_reported_from_what_it_did(laptop, tmp_path, cli):
    root, began = project(tmp_path / "slow", "a"), time.monotonic()
    archive = packed(root, "--time-budget", "15s", status=75, HOLD="2")
    assert time.monotonic() - began < 300  # The held fold would take 600 s.
    cli(laptop, "merge", archive)
    assert "going on without folds 2" in cli(laptop, "run", "--run", "full")
    assert values(laptop, "--run", "full")["toy.total"]["status"] == ["partial"]
    assert "3 of 3 folds" in cli(root, "run", "--run", "full")
    cli(root, "pack", "--run", "full")
    cli(laptop, "merge", archive)
    assert executed(cli(laptop, "run", "--run", "full")) == []
    assert values(laptop, "--run", "full")["toy.total"]["status"] == []


def test_budgets_are_read_with_their_units():
    assert list(map(parse_budget, ["11h", "1h 30m", "1.5H", "90min", "45s"])) == [
        39600,
        *[5400] * 3,
        45,
    ]
    for text in ("11", "", "0s", "-1h", "1d", "1h30"):
        with pytest.raises(InputError, match="is no time budget"):
            parse_budget(text)


def test_the_launcher_resumes_from_an_input_and_leaves_one_archive(laptop, first, tmp_path, cli):
    edit_cell(laptop / "notebooks/arm.ipynb", "work", '"Total"', '"Carried along"')
    cli(laptop, "kaggle", "--kernel", "me/second", "--resume", "me/first", "--folds", "1-2")
    folder, kaggle = laptop / "runs/_kaggle/second", tmp_path / "kaggle"
    about = json.loads((folder / "kernel-metadata.json").read_text())
    assert (about["id"], about["title"], about["is_private"]) == ("me/second", "second", True)
    assert (about["machine_shape"], about["enable_gpu"]) == ("NvidiaTeslaT4", True)
    assert (about["competition_sources"], about["kernel_sources"]) == (["toy-rows"], ["me/first"])
    notebook = nbformat.read(folder / about["code_file"], 4)
    nbformat.validate(notebook)
    assert notebook.metadata.kernelspec.name == "python3"

    for name in ("input/competitions/toy-rows", "input/notebooks/me/first", "working"):
        (kaggle / name).mkdir(parents=True)
    (kaggle / "input/competitions/toy-rows/train.csv").write_text("a")
    command = [sys.executable, "-m", "papermill", folder / about["code_file"], "out.ipynb"]
    for name, place in {"inputs": "input", "outputs": "working", "scratch": ""}.items():
        command += ["-p", name, kaggle / place]
    assert "first.ledgerbook is not among the inputs" in call(command, tmp_path, 1)
    shutil.copy(first, kaggle / "input/notebooks/me/first/first.ledgerbook")
    call(command, tmp_path)
    assert all(x in (tmp_path / "out.ipynb").read_text() for x in ("(1 reused)", "FINISHED."))
    saved = {path.name for path in (kaggle / "working").iterdir()}
    assert saved == {"second.ledgerbook", "toy.data.html", "toy.arm.html"}
    assert "Carried along" in (kaggle / "working/toy.arm.html").read_text()
    assert "folds 3" in cli(laptop, "merge", str(kaggle / "working/second.ledgerbook"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--kernel lonely", "Write USER/NAME"),
        ("--kernel me/first --resume me/first", "would replace the output"),
        ("--kernel me/first --folds 9-10", "Choose some from 0 to 9"),
        ("--kernel me/first --folds a", "as in 0-4"),
        ("topics --kernel me/first --folds 1", "None of these steps has folds"),
        ("--kernel me/first --time-budget 12h", "at most 11h30m"),
        ("--kernel me/first --set hms.weights=../w.pth", "not in the project"),
    ],
)
def test_a_kernel_that_would_fail_on_kaggle_is_not_written(tmp_path, cli, arguments, message):
    arguments = "kaggle", *arguments.split(), "--output", str(tmp_path / "kernel")
    assert message in cli(REPOSITORY, *arguments, status=2)
    assert not (tmp_path / "kernel").exists()


def test_the_launcher_installs_only_what_is_lacking_and_pins_the_frameworks(tmp_path):
    pins = tmp_path / "pins"
    assert pip_arguments(["numpy>=1", "pooch>=1"], ["torch>=999"], pins) == []
    arguments = pip_arguments(["numpy>=1", "pooch>=999", "absent-one"], ["absent-two>=1"], pins)
    assert arguments[4:] == ["absent-two>=1", "pooch>=999", "absent-one"]
    assert {"torch", "tensorflow", "numpy"} < {x.split("==")[0] for x in pins.read_text().split()}
