"""The smoke profile, through papermill and Quarto, checked against both rendered files."""

import csv
import io
import json
import re
import subprocess
import sys
from functools import cache

import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from pypdf import PdfReader
from sklearn.metrics import accuracy_score, f1_score, log_loss

from helpers import COMMAND, call, edit_cell, executed, follow_the_manual, stored_fits, values
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.files import folder_digests
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project
from ledgerbook.report.stitch import stitch
from ledgerbook.runner.results import read_results
from reading import Report

from topics.corpus import Corpus

OUTPUT = "report/_output/smoke"
PAPERMILL = [sys.executable, "-m", "papermill"]


@pytest.fixture(scope="module")
def ledger(smoke_report):
    return values(smoke_report[0], "--run", "smoke")


@cache
def page_of(root):
    return BeautifulSoup((root / OUTPUT / "report.html").read_text(), "html.parser")


@cache
def pdf_text(root):
    """Without white space, which depends on where the lines break."""
    text = "".join(page.extract_text() for page in PdfReader(root / OUTPUT / "report.pdf").pages)
    return re.sub(r"[\s\u200b\xad]", "", text)


def test_the_command_shows_progress_and_prints_both_paths(smoke_report):
    root, output = smoke_report
    assert len(executed(output)) == sum(not x.optional for x in Project(root).steps.values())
    assert "topics.seeds · seeds: 6 of 6 fits" in output
    assert len(output.splitlines()) < 200
    assert output.splitlines()[-3:-1] == [
        f"HTML: {root / OUTPUT / 'report.html'}",
        f"PDF:  {root / OUTPUT / 'report.pdf'}",
    ]
    assert "generated in topics, intents, hms; reduced in" in output.splitlines()[-1]


def test_both_files_agree_with_the_ledger(smoke_report, ledger):
    page, pdf = page_of(smoke_report[0]), pdf_text(smoke_report[0])
    assert ledger["topics.data.n_classes"]["value"] == 3
    rows = {key["id"]: key.find_parent("tr") for key in page.select(".ledger-key")}
    for key, entry in ledger.items():
        cells = rows[f"value-{key}"].find_all("td")
        assert [cells[1].text, cells[3].text] == [entry["text"], ", ".join(entry["status"]) or "–"]
    links = page.select("a.ledger-value")
    quoted = {link["href"].removeprefix("#value-") for link in links}
    listed = {key for key, x in ledger.items() if key + x["text"].replace(" ", "") in pdf}
    assert listed == quoted < ledger.keys()
    assert f"holdsthe{len(quoted)}valuesthatthetextquotes" in pdf
    assert len(links) > 100
    for link in links:
        entry = ledger[link["href"].removeprefix("#value-")]
        texts = [entry["text"], (entry["interval"] or {}).get("text")]
        if not isinstance(entry["value"], str):
            texts += [format(entry["value"], style) for style in (".0%", ".1%", ".0f", ".2f", "g")]
        assert link.text in texts
    assert f"itsmacroF1{ledger['topics.test.macro_f1']['text']}." in pdf


def test_scores_equal_their_recomputation_from_stored_predictions(smoke_report, ledger):
    recompute = {
        "accuracy": lambda p: accuracy_score(p.labels, p.predicted),
        "macro_f1": lambda p: f1_score(
            p.labels, p.predicted, labels=range(p.n_classes), average="macro", zero_division=0
        ),
        "cross_entropy": lambda p: log_loss(p.labels, p.probabilities),
    }
    scores = [
        entry
        for entry in ledger.values()
        if entry["predictions"] and not entry["minus"] and entry["metric"]["name"] in recompute
    ]
    assert len(scores) > 10
    for entry in scores:
        file = smoke_report[0] / "runs/smoke" / entry["step"] / entry["predictions"]["file"]
        predictions = Predictions.load(file)
        assert (entry["n"], entry["split"]) == (len(predictions), predictions.split)
        assert entry["value"] == pytest.approx(recompute[entry["metric"]["name"]](predictions))
    assert ledger["topics.test.ece"]["metric"]["arguments"] == {"bins": 10, "closed": "right"}


def test_generated_data_is_declared_everywhere(smoke_report, ledger):
    root, output = smoke_report
    page = page_of(root)
    assert "generated data" in output
    assert "Generated data" in page.select_one(".abstract").text
    assert "Generated data" in page.select_one("#sec-topics-final").text
    for section in ("#sec-topics-data", "#sec-intents-data"):
        assert "none of these numbers describes it" in page.select_one(section).text
    assert pdf_text(root).index("Generateddata") < pdf_text(root).index("Introduction")
    assert ledger["topics.test.accuracy"]["status"] == ["generated", "reduced"]


def test_the_report_has_its_parts_and_no_trace_of_the_machine(smoke_report):
    page = page_of(smoke_report[0])
    parts = "introduction topics intents hms limitations conclusion references"
    parts += " supplements provenance environment ledger"
    assert [s["id"] for s in page.select("section.level1")] == [f"sec-{p}" for p in parts.split()]
    assert all(image.get("alt") for image in page.select("main img"))
    assert page.select("details.code-fold")
    for text in (Report(smoke_report[0], run="smoke").html, pdf_text(smoke_report[0])):
        assert not re.search(r"\{\{<|\?@|:::|Warning|pytest-|site-packages|fits\(\d", text)


def test_the_models_in_view_answer_as_those_that_were_scored(smoke_report, ledger):
    for model in ("topics.keras", "intents.baseline", "intents.transformer"):
        assert ledger[f"{model}.agreement"]["value"] == 1
    for code in ("keras.layers.Dense(", "make_pipeline(", "torch.nn.Linear("):
        assert code in pdf_text(smoke_report[0])


def test_a_reduced_setting_is_named_once_and_the_supplements_follow_the_references(smoke_report):
    page, pdf = page_of(smoke_report[0]), pdf_text(smoke_report[0])
    notices = "".join(notice.text for notice in page.select(".notice"))
    for cut in ("max_epochs is 12 (in full: 30)", "region_rows is 16 (in full: 96)"):
        assert notices.count(cut) == 1
    assert page.select_one("details#tbl-topics-shares table")
    assert (
        pdf.index("Runningshare") > pdf.index("TableS1:Thelargestclasses") > pdf.index("References")
    )
    assert page.select_one("#sec-topics-data a[href='#tbl-topics-shares']").text == "Table\xa0S1"
    assert pdf.index("Whatmovesthescore") < pdf.index("Introduction")


def test_the_test_split_is_read_only_after_the_choice_is_frozen(smoke_report):
    manifests = (smoke_report[0] / "runs/smoke").glob("*/manifest.json")
    inputs = {p.parent.name: json.loads(p.read_text())["trace"]["inputs"] for p in manifests}
    readers = {
        name for name, read in inputs.items() if "test.parquet" in read.get("topics.data", {})
    }
    assert readers == set(
        frozen_by := {
            "topics.final": "seeds",
            "topics.errors": "seeds",
            "topics.strong": "ablation",
        }
    ) | {"topics.ambiguity"}
    assert all("choice.json" in inputs[x][f"topics.{y}"] for x, y in frozen_by.items())
    assert "test-predictions.parquet" in inputs["topics.ambiguity"]["topics.strong"]
    assert "topics.final" not in inputs["topics.ablation"]


def test_a_second_report_executes_and_renders_nothing(smoke, cli):
    output = cli(smoke, "report", "--run", "smoke")
    assert executed(output) == []
    assert "Rendering" not in output
    assert "values are generated" in cli(smoke, "check", "--run", "smoke", "--release", status=1)


def test_a_changed_plot_trains_nothing(smoke, cli):
    fits = stored_fits(smoke)
    edit_cell(smoke / "notebooks/topics/07-tuning.ipynb", "dropout-figure", '"o-"', '"s-"')
    output = cli(smoke, "check", "--run", "smoke", status=1)
    assert "topics.tuning is stale: code changed in cell dropout-figure" in output
    assert executed(cli(smoke, "run", "--run", "smoke")) == ["topics.tuning"]
    assert stored_fits(smoke) == fits


def test_plain_papermill_adds_fits_and_leaves_the_steps_alone(smoke):
    before, fits = folder_digests(smoke / "runs/smoke"), stored_fits(smoke)
    command = [*PAPERMILL, "notebooks/topics/05-baselines.ipynb", "out.ipynb"]
    output = call([*command, "-p", "baseline_units", "5"], smoke, LEDGERBOOK_RUN="smoke")
    assert "unknown parameter" not in output
    assert "baseline_units = 5" in nbformat.writes(nbformat.read(smoke / "out.ipynb", 4))
    assert folder_digests(smoke / "runs/smoke") == before
    assert len(stored_fits(smoke)) == len(fits) + 1
    assert (smoke / "runs/_scratch/smoke/topics.baselines/values.json").is_file()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("tie_margn", "0.1", "valid name is 'tie_margin'"), ("tie_margin", "false", "valid number")],
)
def test_plain_papermill_refuses_a_bad_parameter(smoke, name, value, message):
    command = [*PAPERMILL, "notebooks/topics/02-measures.ipynb", "out.ipynb", "-p", name, value]
    assert message in call(command, smoke, 1, LEDGERBOOK_RUN="smoke")


def test_predict_topics_gives_the_answers_that_were_scored(smoke, ledger):
    test = Corpus.load(smoke / "runs/smoke/topics.data/test.parquet")
    file = ledger["topics.strong.test.accuracy"]["predictions"]["file"]
    scored = Predictions.load(smoke / "runs/smoke/topics.strong" / file)
    texts = [*map(test.text, range(len(test))), "", "=unheard+of"]
    pd.DataFrame({"id": 1, "Text": texts}).to_excel(smoke / "new.xlsx")
    command = [*COMMAND, "predict", "topics", "new.xlsx", "--run", "smoke"]
    done = subprocess.run(command, cwd=smoke, text=True, capture_output=True, check=True)
    assert "trained on generated data" in done.stderr

    *rows, blank, unknown = csv.DictReader(io.StringIO(done.stdout))
    assert [row["topic"] for row in rows] == [test.label_names[x] for x in scored.predicted]
    assert [float(row["confidence"]) for row in rows] == pytest.approx(scored.confidence, abs=1e-4)
    assert {row["accepted"] for row in rows} == {"true"}
    assert list(blank.values()) == ["", "", "", "false"]
    assert (unknown["text"], unknown["accepted"]) == ("'=unheard+of", "false")


def test_the_manual_adds_a_chapter_and_a_study(smoke, cli):
    for title in ("A chapter", "A study"):
        follow_the_manual(smoke, title)
    assert executed(cli(smoke, "run", "--run", "smoke")) == ["topics.lengths", "digits.baseline"]
    stitched = stitch(read_results(open_run(Project(smoke), name="smoke")))
    assert {"topics.lengths.accuracy", "digits.test.accuracy"} < dict(stitched.quotes).keys()
