"""Both text studies on a small, awkward file of the user's. Its texts are generated."""

import csv
import io
import subprocess

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from pypdf import PdfReader

from helpers import COMMAND, PUBLISHED, has_chinese_font, ledgerbook, values
from ledgerbook.inputs.words import tokens
from reading import Report

from intents.corpus import Texts
from intents.sample import generate_texts
from topics.corpus import Corpus

N_ROWS = 103


@pytest.fixture
def root(tmp_path, cli):
    names = ["<b>$5 a|b", "中文 @name"]
    rows = generate_texts(125, 2, seed=0)[0]
    extras = [" ", "NA"], ["=HYPERLINK(1)", "rare"], [rows.texts[0].upper(), names[1]]
    cells = [*zip(rows.texts, np.array(names)[rows.labels], strict=True), *extras]
    frame = pd.DataFrame(cells, columns=["Ticket Body", "Category"])
    frame.to_excel(tmp_path / "tickets.xlsx", index=False, startrow=2)
    cli(tmp_path, "init", "mine", "--data", "tickets.xlsx", "--text", "ticket_body")
    return tmp_path / "mine"


def test_both_studies_get_the_same_rows(root, cli):
    cli(root, "run", "topics.data", "intents.data", "-p", "smoke")
    ledger = {key: entry["value"] for key, entry in values(root, "--run", "smoke").items()}
    counts = {"rows": N_ROWS, "blank_text": 1, "rare": 1, "conflicting": 2, "classes": 2}
    assert {name: ledger[f"corpus.n_{name}"] for name in counts} == counts
    assert ledger["topics.data.n_test"] == ledger["intents.data.n_test"] == ledger["corpus.n_test"]
    assert "'=HYPERLINK(1)" in (root / "runs/smoke/corpus.rows/set-aside.csv").read_text()

    train = Corpus.load(root / "runs/smoke/topics.data/train.parquet")
    parts = [
        Texts.load(root / f"runs/smoke/intents.data/{name}.parquet")
        for name in ("test", "train", "held-out", "validation", "calibration")
    ]
    assert set(train.words[3:]) == {w for x in parts[1:] for t in x.texts for w in tokens(t)}
    del parts[2]  # The last two are drawn from it.
    assert sum(len(set(x.groups)) for x in parts) == len({g for x in parts for g in x.groups})


def test_the_report_passes_its_check_and_is_about_that_file(root):
    if not has_chinese_font():
        pytest.skip("needs a Chinese font")
    assert "Check passed" in ledgerbook(root, "report", "-p", "smoke", "--jobs", "1")
    ledger = values(root, "--run", "smoke")
    assert ledger["topics.strong.test.accuracy"]["value"] > 0.7
    assert ledger["topics.recipe.batch_size"]["value"] < 10

    output = root / "report/_output/smoke"
    html = BeautifulSoup((output / "report.html").read_text(), "html.parser").select_one("main")
    pdf = "".join(page.extract_text() for page in PdfReader(output / "report.pdf").pages)
    assert len(PdfReader(output / "report.pdf").pages) <= 10
    for text in (html.text, pdf):
        assert not PUBLISHED.findall(text)
        assert "tickets.xlsx" in text

    command = [*COMMAND, "predict", "intents", "data/tickets.xlsx", "--run", "smoke"]
    done = subprocess.run(command, cwd=root, text=True, capture_output=True, check=True)
    assert len(list(csv.DictReader(io.StringIO(done.stdout)))) == N_ROWS


@pytest.mark.slow
def test_with_a_column_of_groups_every_interval_over_rows_resamples_them(tmp_path, cli):
    rows = generate_texts(400, 3, seed=0)[0]
    frame = pd.DataFrame({"text": rows.texts, "label": np.array([*"abc"])[rows.labels]})
    frame.assign(customer=frame.index // 4).to_csv(tmp_path / "tickets.csv", index=False)
    cli(tmp_path, "init", "mine", "--data", "tickets.csv", "--group", "customer")
    root = tmp_path / "mine"
    assert "Check passed" in ledgerbook(root, "report", "-p", "smoke")
    ledger = values(root, "--run", "smoke")
    methods = {key: x["interval"]["method"] for key, x in ledger.items() if x["interval"]}
    assert {"topics.strong.test.accuracy", "intents.chosen.test.accuracy"} < methods.keys()
    assert {x for x in methods.values() if "by group" not in x} == set()
    assert Report(root, run="smoke").shows("stratified bootstrap") == (False, False)
