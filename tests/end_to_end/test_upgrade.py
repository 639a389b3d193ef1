"""Projects of the earlier releases, which are taken from git's history and run, and `upgrade`."""

import json
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from helpers import (
    call,
    check_out,
    copy_project,
    edit_text,
    executed,
    ledgerbook,
    search_path,
    values,
    with_only_the_snapshot,
)
from ledgerbook.files import folder_digests

GENERATE = """from pathlib import Path
from ledgerbook.hms.generator import generate
generate(Path("recordings"), n_patients=3, seed=113)"""
FOLDER = "--set", "hms.data.folder=recordings"
SOME, ALL = ["topics.baselines", "intents.baseline", "hms.eeg"], []
STRONG = """  hms.all_votes: true
  hms.recipe: recipe_strong
  hms.warm_up: 1
  hms.second_epochs: 1
  hms.multimodal.starts_from: [hms.spectrogram, hms.eeg]
needs:
  hms.multimodal: [hms.spectrogram, hms.eeg]
"""
FIRST, SECOND = "b36d64a", "cafe494"


def predict(root, study, **variables):
    if study == "hms":
        ledgerbook(root, "predict", study, "recordings", "--model", "eeg", **variables)
        return (root / "submission.csv").read_text()
    (root / "texts.txt").write_text("where is my card\noil prices rose\n")
    said = ledgerbook(root, "predict", study, "texts.txt", **variables)
    return re.sub(r"(?m)^I0000 .*\n", "", said)  # TensorFlow's log has the time in it.


def project_of(commit, folder):
    """A project from that release's `init`, and the variables under which the release runs."""
    (release := folder / "release").mkdir()
    try:
        check_out(commit, release)
    except subprocess.CalledProcessError:
        pytest.skip("needs git's whole history: run `git fetch --unshallow`")
    then = {"PYTHONPATH": search_path(release / "lib"), "LEDGERBOOK_RUN": "smoke"}
    ledgerbook(folder, "init", "project", **then)
    assert "No such command" in ledgerbook(folder, "upgrade", status=2, **then)
    call([sys.executable, "-c", GENERATE], folder / "project", **then)
    return folder / "project", then


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((commit, steps), id=f"{commit}-{name}", marks=marks)
        for commit in (FIRST, SECOND)
        for name, steps, marks in [("some", SOME, ()), ("all", ALL, pytest.mark.slow)]
    ],
)
def old(request, tmp_path_factory):
    """An earlier release's project with a run and an archive, and all that it answered."""
    commit, steps = request.param
    root, then = project_of(commit, tmp_path_factory.mktemp("old"))
    ran = executed(ledgerbook(root, "run", *steps, *FOLDER, "--jobs", "1", **then))
    ledgerbook(root, "pack", "--output", "../old.ledgerbook", **then)
    if commit == SECOND:
        ledgerbook(root, "snapshot", **then)
    studies = ["hms"] if steps else ["hms", "topics", "intents"]
    return SimpleNamespace(
        commit=commit,
        root=root,
        archive=str(root.parent / "old.ledgerbook"),
        steps=steps,
        ran=ran,
        values=values(root, **then),
        answers={study: predict(root, study, **then) for study in studies},
    )


@pytest.fixture
def root(old, tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGERBOOK_RUN", "smoke")
    return shutil.copytree(old.root, tmp_path / "project")


def assert_unchanged(root, old):
    """The ledger reads as it did, and is as fresh."""

    def shown(ledger):
        return {
            k: (x["text"], x["interval"] and x["interval"]["text"], x["status"])
            for k, x in ledger.items()
        }

    assert shown(values(root)) == shown(old.values)


def stored(root):
    return {path.relative_to(root) for path in root.glob("runs/_store/[a-z]*/*")}


def trained(root, steps="*"):
    """The keys of the fits and folds that the run's steps use."""
    manifests = root.glob(f"runs/smoke/{steps}/manifest.json")
    traces = (json.loads(x.read_text())["trace"] for x in manifests)
    return {key for x in traces for kind in ("fits", "folds") for key in x["stored"].get(kind, ())}


def test_before_an_upgrade_its_values_render_and_nothing_runs(old, root, cli):
    assert_unchanged(root, old)
    cli(root, "render")
    assert "agree with the HTML and the PDF" in cli(root, "check")
    for command in (["run"], ["run", "--dry-run"], ["predict", "hms", "recordings"]):
        assert "Use `ledgerbook upgrade`" in cli(root, *command, status=2)


def test_an_upgrade_keeps_the_results_the_answers_the_fits_and_the_old_files(old, root, cli):
    before = folder_digests(root)
    said = cli(root, "upgrade")
    after = folder_digests(root)
    changed = {name: x for name, x in before.items() if after[name] != x}
    [kept] = root.glob("runs/_kept/*-upgrade")
    assert folder_digests(kept) == changed
    assert sorted(re.findall(r"Rewrote (\S+)", said)) == sorted(changed)
    assert "up to date" in cli(root, "upgrade")

    assert_unchanged(root, old)
    assert "No run uses 0 folders" in cli(root, "prune")
    assert {study: predict(root, study) for study in old.answers} == old.answers
    said = cli(root, "run", *old.steps)
    if old.commit == SECOND:
        assert sorted(executed(said)) == sorted(old.ran)
    else:
        assert "hms.eeg imports Arm, which no longer exists" in cli(
            root, "run", "hms.eeg", "--force", "--dry-run"
        )
    if (old.commit, old.steps) == (FIRST, ALL):
        # The settings that this step reads have gained a field, and it needs the changelog's edit.
        assert "topics.errors keeps its old results, marked stale" in cli(root, "run")
        errors = root / "notebooks/topics/12-errors.ipynb"
        edit_text(errors, "plot_reliability,", "plot_bins,")
        edit_text(errors, "plot_reliability(", "plot_bins(canvas(), n_rows=len(predictions), bins=")
        assert executed(cli(root, "run")) == ["topics.errors"]
    assert executed(cli(root, "run", *old.steps)) == []
    assert stored(root) == stored(old.root)
    assert_unchanged(root, old)


def test_after_an_upgrade_an_edited_trainer_takes_over_no_fit(old, root, cli):
    cli(root, "upgrade")
    edit_text(root / "notebooks/topics/optimisers.py", "rho = 0.9", "rho = 0.5")
    statuses = {x["step"]: x["status"] for x in values(root).values()}
    assert ["stale" in statuses[x] for x in ("topics.baselines", "intents.baseline")] == [
        True,
        False,
    ]
    cli(root, "run", "topics.baselines")
    assert len(stored(root) - stored(old.root)) == 1


def test_its_archive_and_its_snapshot_are_fresh_in_the_upgraded_project(old, root, cli, tmp_path):
    cli(root, "upgrade")
    if old.commit == SECOND:
        clone = with_only_the_snapshot(root, tmp_path / "clone")
        shutil.rmtree(clone / "recordings")
        assert_unchanged(clone, old)
        edit_text(clone / "notebooks/hms/training.py", "optim.AdamW", "optim.Adam")
        assert "stale" in values(clone)["hms.eeg.kl"]["status"]
    shutil.rmtree(root / "runs")
    cli(root, "merge", old.archive)
    assert_unchanged(root, old)
    assert trained(root) == trained(old.root)


def test_todays_notebooks_reuse_the_topic_and_eeg_fits_of_its_archive(old, root, tmp_path, cli):
    """The intent models are now chosen on other validation rows, which a fit's key covers."""
    today = copy_project(tmp_path / "today")
    shutil.move(root / "recordings", today)
    cli(today, "merge", old.archive)
    cli(today, "run", *old.steps, *FOLDER)
    for steps in ("topics.*", "hms.*"):
        assert set() < trained(old.root, steps) <= trained(today, steps)
    ledger = values(today)
    # The example comes from fewer candidates, models are timed in turns, words that state a
    # direction are corrected for many comparisons, and the prior is fitted as it is scored.
    changed = r"data.example|latency.p\d|verdict$|direction|leads_|prior.kl_per|n_holm|n_clear"
    changed += "|^intents|^topics.(ablation|strong|ambiguity)"  # These protocols have changed.
    shared = [key for key in old.values.keys() & ledger.keys() if not re.search(changed, key)]
    assert len(shared) > 30
    kept = {key: old.values[key]["value"] for key in shared}
    assert {key: ledger[key]["value"] for key in kept} == pytest.approx(kept)


@pytest.mark.slow
def test_arms_that_start_from_others_keep_their_folds(tmp_path, cli, monkeypatch):
    root, then = project_of(SECOND, tmp_path)
    profile = (root / "params/smoke.yml").read_text() + STRONG
    (root / "params/smoke.yml").write_text(profile)
    ledgerbook(root, "run", "hms.multimodal", *FOLDER, **then)
    before = stored(root)
    monkeypatch.setenv("LEDGERBOOK_RUN", "smoke")
    cli(root, "upgrade")
    assert len(executed(cli(root, "run", "hms.multimodal"))) == 4
    assert stored(root) == before
