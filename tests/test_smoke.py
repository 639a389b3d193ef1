"""The smoke profile, through papermill and Quarto, checked against both rendered files."""

import json
import os
import re
import shutil
import sys
from functools import cache
from pathlib import Path

import nbformat
import pytest
from bs4 import BeautifulSoup
from pypdf import PdfReader
from sklearn.metrics import accuracy_score, f1_score, log_loss

from helpers import REPOSITORY, call, edit_cell, executed, ledgerbook, stored_fits, values
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.formats import folder_digests
from ledgerbook.project import Project
from ledgerbook.report.quarto import get_quarto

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
    assert len(executed(output)) == len(Project(root).steps)
    assert re.search(r"topics.seeds · seeds: \d of 6 fits .*about \d+ s left", output)
    assert output.splitlines()[-2:] == [
        f"HTML: {root / OUTPUT / 'report.html'}",
        f"PDF:  {root / OUTPUT / 'report.pdf'}",
    ]


def test_both_files_agree_with_the_ledger(smoke_report, ledger):
    page, pdf = page_of(smoke_report[0]), pdf_text(smoke_report[0])
    assert ledger["topics.data.n_classes"]["value"] == 3
    for key, entry in ledger.items():
        cells = page.find(id=f"value-{key}").find_parent("tr").find_all("td")
        assert [cells[1].text, cells[3].text] == [entry["text"], ", ".join(entry["status"]) or "–"]
        assert key + entry["text"].replace(" ", "") in pdf
    links = page.select("a.ledger-value")
    assert len(links) > 100
    for link in links:
        entry = ledger[link["href"].removeprefix("#value-")]
        assert link.text in (entry["text"], (entry["interval"] or {}).get("text"))
    assert f"atestaccuracyof{ledger['topics.test.accuracy']['text']}(95%interval" in pdf


def test_scores_equal_their_recomputation_from_stored_predictions(smoke_report, ledger):
    recompute = {
        "accuracy": lambda p: accuracy_score(p.labels, p.predicted),
        "macro_f1": lambda p: f1_score(
            p.labels, p.predicted, labels=range(p.n_classes), average="macro", zero_division=0
        ),
        "cross_entropy": lambda p: log_loss(p.labels, p.probabilities),
    }
    scores = [
        entry for entry in ledger.values() if (entry["metric"] or {}).get("name") in recompute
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
    prose = "".join(paragraph.text for paragraph in page.select("main p"))
    assert not re.search("Reuters|BANKING77|CLINC", prose)
    assert pdf_text(root).index("Generateddata") < pdf_text(root).index("Introduction")
    assert ledger["topics.test.accuracy"]["status"] == ["generated", "reduced"]


def test_the_report_has_its_parts_and_no_trace_of_the_machine(smoke_report):
    page = page_of(smoke_report[0])
    parts = "introduction topics intents hms limitations conclusion references"
    parts += " provenance environment ledger"
    assert [s["id"] for s in page.select("section.level1")] == [f"sec-{p}" for p in parts.split()]
    assert all(image.get("alt") for image in page.select("main img"))
    assert page.select("details.code-fold")
    for text in (page.select_one("main").text, pdf_text(smoke_report[0])):
        assert not re.search(r"\{\{<|\?@|:::|Warning|pytest-|site-packages|fits \(", text)


def test_the_test_split_is_read_only_after_the_choice_is_frozen(smoke_report):
    manifests = (smoke_report[0] / "runs/smoke").glob("*/manifest.json")
    inputs = {p.parent.name: json.loads(p.read_text())["trace"]["inputs"] for p in manifests}
    readers = {
        name for name, read in inputs.items() if "test.parquet" in read.get("topics.data", {})
    }
    assert readers == {"topics.final", "topics.errors"}
    assert all("choice.json" in inputs[name]["topics.seeds"] for name in readers)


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


def test_a_library_edit_reaches_only_the_steps_that_import_it(smoke, tmp_path):
    library = shutil.copytree(REPOSITORY / "lib", tmp_path / "lib")
    with (library / "ledgerbook/topics/selection.py").open("a") as file:
        file.write("\nEDITED = True\n")
    plan = ledgerbook(smoke, "run", "--run", "smoke", "--dry-run", PYTHONPATH=str(library))
    stale = re.findall(r"^(\S+) +would run +library code changed in \S+selection$", plan, re.M)
    assert stale == ["topics.tuning", "topics.seeds", "topics.splits"]


def test_plain_quarto_shows_a_prose_edit_and_executes_nothing(smoke, cli):
    notebook, before = smoke / "notebooks/topics/11-final.ipynb", folder_digests(smoke / "runs")
    edit_cell(notebook, "heading", "We train", "Newly {{< value topics.data.n_test >}}. We train")
    edit_cell(notebook, "choice", "The frozen choice.", "A new caption.")
    assert "older than the prose" in cli(smoke, "check", "--run", "smoke", status=1)
    assert executed(cli(smoke, "run", "--run", "smoke")) == []

    quarto = [get_quarto().path, "render"]
    call(quarto, smoke, LEDGERBOOK_RUN="smoke", QUARTO_PYTHON=sys.executable)
    for text in (page_of(smoke).text.replace(" ", ""), pdf_text(smoke)):
        assert "Newly120.Wetrain" in text
        assert "Anewcaption." in text
    assert folder_digests(smoke / "runs") == before
    assert "Check passed" in cli(smoke, "check", "--run", "smoke")

    edit_cell(notebook, "heading", "n_test", "n_tests")
    output = call(quarto, smoke, 1, LEDGERBOOK_RUN="smoke", QUARTO_PYTHON=sys.executable)
    assert "no key 'topics.data.n_tests'" in output


def test_plain_papermill_adds_fits_and_leaves_the_steps_alone(smoke):
    before, fits = folder_digests(smoke / "runs/smoke"), stored_fits(smoke)
    command = [*PAPERMILL, "notebooks/topics/05-baselines.ipynb", "out.ipynb"]
    call([*command, "-p", "baseline_units", "5"], smoke, LEDGERBOOK_RUN="smoke")
    assert "topics.baseline.network.units = 5" in nbformat.writes(
        nbformat.read(smoke / "out.ipynb", 4)
    )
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


def test_the_html_loads_nothing_from_the_network(smoke_report):
    from playwright.sync_api import sync_playwright

    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    chromium = os.environ.get("CHROMIUM") or next(found, None)
    if not chromium:
        pytest.skip("needs Chromium on PATH, or its path in CHROMIUM")
    address, requests, errors = Path(smoke_report[0] / OUTPUT / "report.html").as_uri(), [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_context(offline=True).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.goto(address, wait_until="networkidle")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        page.click('.abstract a[href$="#value-topics.test.accuracy"]')
        assert page.inner_text(":target") == "topics.test.accuracy"
        browser.close()
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [address]
    assert errors == []
