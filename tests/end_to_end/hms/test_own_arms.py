"""The manual's three changes to the EEG study, in one report."""

import re

import pytest
from bs4 import BeautifulSoup

from helpers import REPOSITORY, edit_text, executed, ledgerbook, values

NEW = ["hms.gru", "hms.light_dropout", "hms.no_mixup"]


@pytest.mark.slow
def test_a_gru_less_dropout_and_no_mixup_stand_beside_the_three_arms(smoke, cli, monkeypatch):
    monkeypatch.setenv("LEDGERBOOK_RUN", "smoke")
    section = (REPOSITORY / "docs/hms.md").read_text().partition("\n## Changing an arm\n")[2]
    module, arms = re.findall(r"(?ms)^```(?:python|yaml)\n(.*?)^```", section)[:2]
    (smoke / "notebooks/hms/branch_gru.py").write_text(module)
    last = "      comparison:\n        notebook: hms/"
    edit_text(smoke / "params/suite.yml", last, re.sub(r"(?m)^(?=.)", " " * 6, arms) + last)
    assert executed(ledgerbook(smoke, "run", "hms")) == [*NEW, "hms.comparison"]
    cli(smoke, "render", "--to", "html")

    page = BeautifulSoup((smoke / "report/_output/smoke/report.html").read_text(), "html.parser")
    rows = [
        [x.text for x in row.select("td")] for row in page.select("#tbl-hms-differences tbody tr")
    ]
    assert rows[3:] == [
        ["Gru", "EEG", "eeg branch branch_gru, not branch_convolutions"],
        ["Light dropout", "EEG", "head_dropout 0.3, not 0.5"],
        ["No mixup", "EEG", "mixup_probability 0, not 0.5"],
    ]
    assert "nn.GRU" in page.select_one("#sec-hms-gru").text
    assert "nn.GRU" not in page.select_one("#sec-hms-eeg").text
    ledger = values(smoke)
    for arm in NEW:
        pair = ledger[f"{arm}_vs_eeg.kl"]
        difference = ledger[f"{arm}.kl"]["value"] - ledger["hms.eeg.kl"]["value"]
        assert 0 != difference == pytest.approx(pair["value"])
        assert pair["interval"]["method"] == "95% paired bootstrap over patients"
        assert pair["text"] in page.select_one("#tbl-hms-paired").text


def test_an_edit_to_a_branch_makes_only_its_arms_stale(smoke, cli):
    edit_text(smoke / "notebooks/hms/branch_convolutions.py", "nn.ReLU()", "nn.GELU()")
    said = cli(smoke, "run", "hms", "--run", "smoke", "--dry-run")
    assert re.findall(r"(?m)^(\S+) +would run.*branch_convolutions", said) == [
        "hms.eeg",
        "hms.multimodal",
    ]
    assert re.search(r"(?m)^hms.spectrogram +fresh", said)
    [folder] = smoke.glob("runs/_store/recordings/*")
    refusal = ledgerbook(
        smoke, "predict", "hms", folder, "--run", "smoke", "--model", "eeg", status=2
    )
    assert "branch_convolutions.py is gone or has changed" in refusal
