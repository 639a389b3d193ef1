"""Edits to a checkout of the library, and exactly which steps and fits they redo."""

import re
import shutil
from collections import Counter

import pytest

from helpers import REPOSITORY, copy_project, edit_text, executed, ledgerbook, search_path, values


@pytest.fixture
def library(tmp_path, monkeypatch):
    folder = shutil.copytree(REPOSITORY / "lib", tmp_path / "lib")
    monkeypatch.setenv("PYTHONPATH", search_path(folder))
    monkeypatch.setenv("LEDGERBOOK_RUN", "smoke")
    return folder / "ledgerbook"


def stale(root):
    return re.findall(r"(?m)^(\w+\.\w+) +would run", ledgerbook(root, "run", "--dry-run"))


def new_work(root, step):
    """By kind, how many entries the store gains when the step runs."""
    before = set(root.glob("runs/_store/[a-z]*/*"))
    assert executed(ledgerbook(root, "run", step, "--jobs", "1")) == [step]
    return Counter(path.parent.name for path in set(root.glob("runs/_store/[a-z]*/*")) - before)


def test_an_edit_to_the_loop_trains_the_arms_again_on_the_same_features(smoke, library):
    before = values(smoke)["hms.eeg.kl"]["value"]
    edit_text(library / "hms/training.py", "torch.optim.AdamW", "torch.optim.Adam")
    assert stale(smoke) == ["hms.spectrogram", "hms.eeg", "hms.multimodal"]
    assert new_work(smoke, "hms.eeg") == {"folds": 2}
    assert values(smoke)["hms.eeg.kl"]["value"] != before


def test_another_optimiser_redoes_the_fine_tunings_alone(smoke, library):
    edit_text(library / "intents/finetuning.py", "torch.optim.AdamW", "torch.optim.Adam")
    assert stale(smoke) == ["intents.transformer"]
    assert new_work(smoke, "intents.transformer") == {"fits": 3}


def test_a_tenth_of_the_rows_in_the_job_redoes_the_networks(smoke, library):
    key = "topics.baseline.network.macro_f1"
    before = values(smoke)[key]["value"]
    tenth = "train(settings, Examples(*(x[::10] for x in examples[0])),"
    edit_text(library / "topics/job.py", "train(settings, examples[0],", tenth)
    training = "baselines keras overfitting tuning seeds splits curve final ablation strong"
    assert stale(smoke) == [f"topics.{name}" for name in training.split()]
    assert new_work(smoke, "topics.baselines") == {"fits": 1}
    assert values(smoke)[key]["value"] < before


def test_an_edit_outside_the_trainers_reaches_only_the_steps_that_import_it(smoke, library):
    with (library / "topics/selection.py").open("a") as file:
        file.write("\nEDITED = True\n")
    assert stale(smoke) == ["topics.tuning", "topics.seeds", "topics.splits"]


def test_reworded_messages_cost_nothing_and_an_older_archive_merges(smoke, library, tmp_path):
    ledgerbook(smoke, "pack", "hms")
    edit_text(library / "errors.py", "There is none to choose.", "There is no valid name.")
    edit_text(library / "hms/training.py", "Lower the learning rate.", "Use a lower rate.")
    assert stale(smoke) == []
    laptop = copy_project(tmp_path / "laptop")
    assert "folds 6" in ledgerbook(laptop, "merge", smoke / "smoke.ledgerbook")
    assert "0 executed, 5 fresh" in ledgerbook(laptop, "run", "hms")
