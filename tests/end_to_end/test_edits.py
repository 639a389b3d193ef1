"""Edits to a study or to the library, and exactly which steps and fits they redo."""

import re
import shutil
import sys
from collections import Counter
from zipfile import ZipFile

import pytest

from helpers import REPOSITORY, call, edit_text, executed, ledgerbook, search_path, values


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """The folder in which a wheel is installed. Its dependencies are those of the tests."""
    folder, pip = tmp_path_factory.mktemp("wheel"), [sys.executable, "-m", "pip", "--quiet"]
    call([*pip, "wheel", "--no-deps", REPOSITORY], folder)
    [file] = folder.glob("*.whl")
    assert not [name for name in ZipFile(file).namelist() if "_output" in name]
    call([*pip, "install", "--no-deps", "--target", "site-packages", file], folder)
    return folder / "site-packages"


@pytest.fixture
def mine(wheel, smoke_report, tmp_path, monkeypatch):
    """A project from the wheel's `init`, with the run that the checkout made."""
    monkeypatch.setenv("PYTHONPATH", search_path(wheel))
    monkeypatch.setenv("LEDGERBOOK_RUN", "smoke")
    found = call([sys.executable, "-c", "import ledgerbook; print(ledgerbook.__file__)"], tmp_path)
    assert found.startswith(str(wheel))
    ledgerbook(tmp_path, "init", "mine")
    shutil.copytree(smoke_report[0] / "runs", tmp_path / "mine/runs")
    return tmp_path / "mine"


def stale(root):
    return re.findall(r"(?m)^(\w+\.\w+) +would run", ledgerbook(root, "run", "--dry-run"))


def new_work(root, step):
    """By kind, how many entries the store gains when the step runs."""
    before = set(root.glob("runs/_store/[a-z]*/*"))
    assert executed(ledgerbook(root, "run", step, "--jobs", "1")) == [step]
    return Counter(path.parent.name for path in set(root.glob("runs/_store/[a-z]*/*")) - before)


def test_an_edit_to_the_loop_trains_the_arms_again_on_the_same_features(mine):
    before = values(mine)["hms.eeg.kl"]["value"]
    edit_text(mine / "notebooks/hms/training.py", "torch.optim.AdamW", "torch.optim.Adam")
    assert stale(mine) == ["hms.spectrogram", "hms.eeg", "hms.multimodal"]
    assert new_work(mine, "hms.eeg") == {"folds": 2}
    assert values(mine)["hms.eeg.kl"]["value"] != before


def test_another_optimiser_redoes_the_fine_tunings_alone(mine):
    edit_text(mine / "notebooks/intents/finetuning.py", "torch.optim.AdamW", "torch.optim.Adam")
    assert stale(mine) == ["intents.transformer"]
    assert new_work(mine, "intents.transformer") == {"fits": 2}


def test_a_tenth_of_the_rows_in_the_job_redoes_the_networks(mine):
    key = "topics.baseline.network.macro_f1"
    before = values(mine)[key]["value"]
    tenth = "train(settings, Examples(*(x[::10] for x in examples[0])),"
    edit_text(mine / "notebooks/topics/job.py", "train(settings, examples[0],", tenth)
    training = "baselines keras overfitting tuning seeds splits curve final ablation strong"
    assert stale(mine) == [f"topics.{name}" for name in training.split()]
    assert new_work(mine, "topics.baselines") == {"fits": 1}
    assert values(mine)[key]["value"] < before


def test_an_edit_outside_the_trainers_reaches_only_the_steps_that_import_it(mine):
    edit_text(mine / "notebooks/topics/training.py", '"""Trains one', '"""Fits one')
    with (mine / "notebooks/topics/selection.py").open("a") as file:
        file.write("\nEDITED = True\n")
    assert stale(mine) == ["topics.tuning", "topics.seeds", "topics.splits"]


def test_a_reworded_message_in_the_wheel_redoes_nothing(mine, wheel, tmp_path, monkeypatch):
    library = shutil.copytree(wheel, tmp_path / "site-packages") / "ledgerbook"
    monkeypatch.setenv("PYTHONPATH", search_path(library.parent))
    edit_text(library / "errors.py", "There is none to choose.", "There is no valid name.")
    edit_text(library / "evaluation/metrics.py", "There is no metric", "We know no metric")
    assert stale(mine) == []


def test_an_edit_to_a_checkouts_metrics_runs_its_steps_on_their_fits(smoke, tmp_path, monkeypatch):
    library = shutil.copytree(REPOSITORY / "lib", tmp_path / "lib") / "ledgerbook"
    monkeypatch.setenv("PYTHONPATH", search_path(library.parent))
    monkeypatch.setenv("LEDGERBOOK_RUN", "smoke")
    edit_text(library / "evaluation/metrics.py", "There is no metric", "We know no metric")
    edit_text(library / "runner/plan.py", "it has not run", "it is new")
    assert stale(smoke) == []
    edit_text(library / "evaluation/metrics.py", "rel_tol=1e-12", "rel_tol=1e-11")
    assert "topics.baselines" in stale(smoke)
    said = ledgerbook(smoke, "run", "topics.baselines", "--jobs", "1")
    assert "library code changed in ledgerbook.evaluation.metrics" in said
    assert "1 of 1 fits (1 reused)" in said
