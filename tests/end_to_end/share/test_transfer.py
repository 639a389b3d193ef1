"""Time budgets, archives, merging and pruning, and damage to what they work on."""

import shutil
import stat
import time
import zipfile

import pytest
from filelock import FileLock

from folded import packed, project
from helpers import (
    edit_cell,
    executed,
    started,
    stored_fits,
    toy_project,
    values,
    wait_for,
)
from ledgerbook.files import folder_digests
from ledgerbook.share import archive as archives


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
        ('"size":2,"epochs"', '"size":3,"epochs"', "toy.arm: size is 3 in"),
        ('"rows":"', '"rows":"0', "toy.data: the rows data is 0"),
        ("by patient", "by window", "folds is by window in toy.arm of"),
        ('"toy.arm":{', '"toy.leg":{', "holds toy.leg, which params/suite.yml lacks"),
        ('{"format":2,"run"', '{"format":3,"run"', "has format 3"),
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


@pytest.fixture
def trainer(first, tmp_path):
    """The project in which folds 0 and 1 were trained."""
    return shutil.copytree(first.removesuffix("full.ledgerbook"), tmp_path / "trainer")


def a_fold(root):
    return next(
        path.parent for path in root.glob("runs/_store/folds/*/score") if path.read_text() == "2"
    )


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: (x / "score").write_text("9"),
        lambda x: (x / "entry.json").write_text("{"),
        shutil.rmtree,
    ],
    ids=["changed", "unreadable", "missing"],
)
def test_a_spoilt_fold_is_noticed_by_pack_and_made_again_by_run(trainer, cli, spoil):
    spoil(a_fold(trainer))
    loss = "its stored folds 1 is damaged or missing"
    assert loss in cli(trainer, "pack", "--run", "full")
    output = cli(trainer, "run", "--run", "full")
    assert (loss in output, "2 of 2 folds (1 reused)" in output) == (True, True)
    assert a_fold(trainer)


def test_a_spoilt_fold_that_cannot_be_made_here_is_mended_by_its_archive(laptop, first, cli):
    cli(laptop, "merge", first)
    (a_fold(laptop) / "score").write_text("9")
    output = cli(laptop, "run", "--run", "full")
    assert ("Merge its archive again" in output, executed(output)) == (True, [])
    assert "folds 1" in cli(laptop, "merge", first)
    assert "damaged" not in cli(laptop, "run", "--run", "full")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("toy.arm/manifest.json", "{"),
        ("toy.arm/manifest.json", None),
        ("_journals/toy.arm.json", ""),
    ],
)
def test_a_lost_record_is_an_error_and_costs_no_fold(trainer, cli, name, content):
    path, before = trainer / "runs/full" / name, folder_digests(trainer / "runs/_store")
    path.unlink()
    if content is not None:
        path.write_text(content)
    for command in ("run --run full", "pack --run full", "values --run full", "prune --delete"):
        assert f"{path} is " in cli(trainer, *command.split(), status=2)
    assert folder_digests(trainer / "runs/_store") == before
    assert "(2 reused)" in cli(trainer, "run", "toy.arm", "--run", "full", "--force")


def test_lost_settings_are_not_reset_unasked(trainer, cli):
    (trainer / "runs/full/run.json").unlink()
    assert "run.json is missing" in cli(trainer, "run", "-p", "full", status=2)
    again = "--reset", "--set", "folder=rows", "--folds", "0-1"
    assert "0 executed, 2 fresh" in cli(trainer, "run", "-p", "full", *again)


def test_prune_spares_what_a_running_or_a_killed_step_uses(tmp_path, cli, monkeypatch):
    root = project(tmp_path, "a")
    monkeypatch.setenv("HOLD", "2")
    with started(root, "run", "-p", "full", "--set", "folder=rows"):
        wait_for(lambda: len(list(root.glob("runs/_store/folds/*"))) == 2)
        [resume] = wait_for(lambda: list(root.glob("runs/_store/_drafts/*.resume")))
        (resume / "checkpoint").write_text("epoch 1")
        assert "No run uses 0 folders" in cli(root, "prune", "--delete")
    cli(root, "prune", "--delete")
    assert (resume / "checkpoint").exists()
    assert len(list(root.glob("runs/_store/folds/*"))) == 2


@pytest.mark.parametrize("command", ["run --run full", "pack --run full", "prune"])
def test_leftovers_of_a_killed_merge_or_pack_are_cleared_and_live_ones_are_not(
    trainer, cli, command
):
    dead = [trainer / ".merging-abcd1234", trainer / ".packing-abcd1234"]
    live = trainer / ".merging-live1234"
    for folder in (*dead, live):
        (folder / "files").mkdir(parents=True)
    with FileLock(live / "owner.lock"):
        cli(trainer, *command.split())
    assert [folder.exists() for folder in (*dead, live)] == [False, False, True]


def test_folds_that_were_made_without_the_cache_are_not_dropped_in_silence(tmp_path, cli):
    cells = {"parameters": "folds: Part = None", "work": "step.save('folds', folds)"}
    root = toy_project(tmp_path / "trainer", {"a": ({}, cells)})
    for fold in "01":
        cli(root, "run", "--folds", fold)
        cli(root, "pack", "--output", str(tmp_path / fold))
    laptop = toy_project(tmp_path / "laptop", {"a": ({}, cells)})
    cli(laptop, "merge", "../0")
    refusal = cli(laptop, "merge", "../1", status=2)
    assert "toy.a has folds [1] in ../1, beside [0]" in refusal
    assert "made with `step.cached`" in refusal


READING = """
def count(work):
    (work.folder / "n").write_text(open("rows.txt").read())
[folder] = step.cached(count, [{}], parallel=False)
step.record("toy.n", (folder / "n").read_text(), "Rows")
"""


def test_work_on_another_version_of_a_file_is_named_and_is_no_duplicate(tmp_path, cli):
    roots = [toy_project(tmp_path / x, {"a": ({}, {"work": READING})}) for x in ("old", "new")]
    for root in roots:
        (root / "notebooks/rows.txt").write_text(root.name)
        cli(root, "run")
    laptop, trainer = roots
    cli(trainer, "pack", "--output", "../archive")
    assert "made from another notebooks/rows.txt" in cli(laptop, "merge", "../archive", status=2)

    (laptop / "notebooks/rows.txt").write_text("new")
    assert "fits 1" in cli(laptop, "merge", "../archive")
    assert "nothing is new" in cli(laptop, "merge", "../archive")
    cli(laptop, "prune", "--delete")
    assert "1 of 1 fits (1 reused)" in cli(laptop, "run")
    assert values(laptop)["toy.n"]["value"] == "new"
