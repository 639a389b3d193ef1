"""What the first release stored opens whole. That release is taken from git's history and run."""

import json
import re
import shutil
import sys
from types import SimpleNamespace

import pytest
from pypdf import PdfReader

from helpers import (
    call,
    copy_project,
    executed,
    ledgerbook,
    search_path,
    values,
    with_only_the_snapshot,
)

GENERATE = """from pathlib import Path
from ledgerbook.hms.generator import generate
generate(Path("recordings"), n_patients=3, seed=113)"""
FOLDER = "--set", "hms.data.folder=recordings"
SOME = {"steps": ["topics.baselines", "intents.baseline", "hms.eeg"], "predictors": ["hms"]}
ALL = {"steps": [], "predictors": ["hms", "topics", "intents"]}


def predict(root, study, **variables):
    if study == "hms":
        ledgerbook(root, "predict", study, "recordings", "--model", "eeg", **variables)
        return (root / "submission.csv").read_text()
    (root / "texts.txt").write_text("where is my card\noil prices rose\n")
    said = ledgerbook(root, "predict", study, "texts.txt", **variables)
    return re.sub(r"(?m)^I0000 .*\n", "", said)  # TensorFlow's log has the time in it.


@pytest.fixture(
    scope="module", params=[SOME, pytest.param(ALL, marks=pytest.mark.slow)], ids=["some", "all"]
)
def old(request, first_release, tmp_path_factory):
    """A project from that release's `init`, with a run and an archive, and all that it answered."""
    then = {"PYTHONPATH": search_path(first_release / "lib"), "LEDGERBOOK_RUN": "smoke"}
    root = tmp_path_factory.mktemp("old") / "project"
    ledgerbook(root.parent, "init", root, **then)
    assert "No such option" in ledgerbook(root, "run", "--force", status=2, **then)
    call([sys.executable, "-c", GENERATE], root, **then)
    steps = request.param["steps"]
    ran = executed(ledgerbook(root, "run", *steps, *FOLDER, "--jobs", "1", **then))
    ledgerbook(root, "pack", "--output", "../old.ledgerbook", **then)
    answers = {study: predict(root, study, **then) for study in request.param["predictors"]}
    return SimpleNamespace(
        root=root, steps=steps, ran=ran, values=values(root, **then), answers=answers
    )


@pytest.fixture
def upgraded(old, tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGERBOOK_RUN", "smoke")
    return shutil.copytree(old.root, tmp_path / "upgraded")


def numbers(ledger):
    """An interval's sums may be taken in another order."""
    return {
        key: (x["value"], x["interval"] and round(x["interval"]["low"], 12))
        for key, x in ledger.items()
    }


def stored(root):
    return {path.relative_to(root) for path in root.glob("runs/_store/[a-z]*/*")}


def trained(root):
    """The keys of the fits and folds that the run's steps use."""
    traces = (json.loads(x.read_text())["trace"] for x in root.glob("runs/smoke/*/manifest.json"))
    return {key for x in traces for kind in ("fits", "folds") for key in x["stored"].get(kind, ())}


def test_its_run_gives_the_same_values_and_answers_and_trains_nothing(old, upgraded, cli):
    assert values(upgraded) == old.values
    assert "No run uses 0 folders" in cli(upgraded, "prune")
    assert sorted(executed(cli(upgraded, "run", *old.steps))) == sorted(old.ran)
    assert f"0 executed, {len(old.ran)} fresh" in cli(upgraded, "run", *old.steps)
    assert stored(upgraded) == stored(old.root)
    assert numbers(values(upgraded)) == numbers(old.values)
    assert {study: predict(upgraded, study) for study in old.answers} == old.answers


@pytest.mark.slow
def test_its_notebooks_run_on_their_stored_work_and_report(old, upgraded, cli):
    ran = executed(cli(upgraded, "run", *old.steps, "--force"))
    assert sorted(ran) == sorted(old.ran)
    assert stored(upgraded) == stored(old.root)
    assert numbers(values(upgraded)) == numbers(old.values)
    cli(upgraded, "render", "--to", "html")
    assert "Check passed" in cli(upgraded, "check")


@pytest.mark.slow
def test_its_run_gives_a_snapshot_and_a_manuscript(old, upgraded, cli, tmp_path):
    cli(upgraded, "snapshot")
    clone = with_only_the_snapshot(upgraded, tmp_path / "clone")
    shutil.rmtree(clone / "recordings")
    assert values(clone) == old.values
    cli(clone, "render", "--to", "docx")
    assert "agree with the DOCX" in cli(clone, "check")


@pytest.mark.parametrize("is_edited", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_it_reports_with_its_own_copies_of_the_filter_and_themes(old, upgraded, cli, is_edited):
    additions = {
        "filter.lua": "function Strong(x) return pandoc.Str('Filtered') end",
        "reader.html": "<p>Postscripted</p>",
        "theme.scss": ".notice { color: #123456; }",
        "theme.typ": '#set page(header: "Themed")',
    }
    for name, text in additions.items() if is_edited else ():
        with (upgraded / "report" / name).open("a") as copy:
            copy.write(f"\n{text}\n")
    cli(upgraded, "render")
    assert "agree with the HTML and the PDF" in cli(upgraded, "check")
    folder = upgraded / "report/_output/smoke"
    html = (folder / "report.html").read_text()
    assert html.count('id: "value-card"') == 1
    assert [word in html for word in ("Filtered", "Postscripted", "123456")] == [is_edited] * 3
    assert ("Themed" in PdfReader(folder / "report.pdf").pages[1].extract_text()) == is_edited


@pytest.mark.slow
def test_it_says_why_it_can_promise_no_risk(old, upgraded, cli):
    (upgraded / "texts.txt").write_text("where is my card\n")
    said = cli(upgraded, "predict", "intents", "texts.txt", "--max-risk", "0.03", status=2)
    assert ("run intents.transformer" if old.steps else "set no calibration rows apart") in said


def test_its_archive_merges_into_its_own_project_with_nothing_to_train(old, upgraded, cli):
    shutil.rmtree(upgraded / "runs")
    cli(upgraded, "merge", str(old.root.parent / "old.ledgerbook"))
    assert values(upgraded) == old.values
    cli(upgraded, "run", *old.steps, *FOLDER)
    assert trained(upgraded) == trained(old.root)
    assert numbers(values(upgraded)) == numbers(old.values)


def test_todays_notebooks_reuse_every_fit_of_its_archive_and_keep_every_key(
    old, upgraded, tmp_path, cli
):
    today = copy_project(tmp_path / "today")
    shutil.move(upgraded / "recordings", today)
    cli(today, "merge", str(old.root.parent / "old.ledgerbook"))
    merged = {path: path.stat().st_mtime_ns for path in today.glob("runs/_store/f*/*/entry.json")}
    cli(today, "run", *old.steps, *FOLDER)
    assert {path: path.stat().st_mtime_ns for path in merged} == merged
    assert trained(old.root) <= trained(today)
    ledger = values(today)
    # The example comes from fewer candidates, models are timed in turns, and words that state a
    # direction are now corrected for the number of comparisons.
    changed = re.compile(r"hms.data.example|latency.p\d|verdict$|direction|leads_inside")
    kept = {key: x["value"] for key, x in old.values.items() if not changed.search(key)}
    kept.pop("hms.prior.kl_per_recording", None)  # It is now fitted as it is scored.
    assert old.values.keys() <= ledger.keys()
    assert {key: ledger[key]["value"] for key in kept} == kept
