"""Tiny fits, whose numbers are pinned to the version of the part of the library that makes them.

Stored work is found by those versions. If a test here fails, the numbers have changed: raise the
part's version in lib/ledgerbook/project/versions.py, and pin the new numbers under it.
"""

import sys
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import competition
from helpers import protocol_arm, scratch_step
from ledgerbook import markdown
from ledgerbook.evaluation.calibration import fit_temperature
from ledgerbook.evaluation.intervals import bootstrap, percentile_interval
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.hms.cohort import assign_folds, load_cohort, read_cohort
from ledgerbook.hms.folds import cross_validate
from ledgerbook.hms.generator import generate
from ledgerbook.hms.settings import Preprocessing
from ledgerbook.hms.stores import Recordings, open_recordings, standardised_window, stored_windows
from ledgerbook.inputs.pretrained import Pretrained
from ledgerbook.intents import fits as intent_fits
from ledgerbook.intents.sample import generate_texts
from ledgerbook.intents.settings import FineTuning, Linear
from ledgerbook.own.dividing import divide
from ledgerbook.own.reading import read_labelled
from ledgerbook.project import observing
from ledgerbook.project.library import all_modules, module_file
from ledgerbook.project.versions import PARTS
from ledgerbook.runner.task import Task
from ledgerbook.topics import fits as topic_fits
from ledgerbook.topics import job as topic_job
from ledgerbook.topics.sample import generate_corpus
from ledgerbook.topics.splits import stratified_split
from ledgerbook.topics.training import Settings
from ledgerbook.topics.vectoriser import TfIdf, Vectoriser
from ledgerbook.tracking.jobs import Keeper
from ledgerbook.tracking.keys import Keys

UNTRAINED = Pretrained("none", None)


def loss(predictions):
    return compute("cross_entropy", predictions)


def topic_networks(step, folder):
    train, test = generate_corpus(100, 3, 60, 0)
    shared = {"hidden": [8], "vocabulary_size": 60, "batch_size": 16, "max_epochs": 4, "seed": 0}
    other = {"optimiser": "adam", "dropout": 0.3, "class_weights": "balanced", "patience": 1}
    trials = [
        topic_fits.Trial(Settings(**shared, learning_rate=0.02), train, test),
        topic_fits.Trial(Settings(**shared, **other, learning_rate=0.02), train, test, TfIdf()),
    ]
    return [loss(fit.validation) for fit in topic_fits.fit_all(step, trials, "pinned")]


def topic_svm(step, folder):
    train, test = generate_corpus(100, 3, 60, 0)
    [model] = topic_fits.fit_linear(step, [(1.0, train, TfIdf())], "pinned")
    return [loss(model.predict(test, "test"))]


def intent_linear(step, folder):
    candidates = [
        Linear(classifier="logistic", c=3, words=(1, 2)),
        Linear(classifier="svm", c=1, words=(1, 1), characters=(2, 3), balanced=True),
    ]
    fits = intent_fits.fit_linear(step, candidates, *generate_texts(120, 3, 0))
    return [loss(fit.predictions()) for fit in fits]


def intent_encoder(step, folder):
    [fit] = intent_fits.fit_frozen(step, UNTRAINED, 12, [30], *generate_texts(120, 3, 0))
    return [loss(fit.predictions())]


def intent_finetuning(step, folder):
    rows = generate_texts(120, 3, 0)
    [frozen] = intent_fits.fit_frozen(step, UNTRAINED, 12, [30], *rows)
    settings = FineTuning(epochs=2, learning_rate=3e-3, batch_size=16, seed=1)
    tunings = [intent_fits.Tuning(frozen, settings), intent_fits.Tuning(UNTRAINED, settings, 12)]
    fits = intent_fits.fine_tune(step, tunings, *rows)
    return [epoch["training_loss"] for fit in fits for epoch in fit.about["history"]]


def cohort(step, folder):
    _, windows = read_cohort(step, competition.write_folder(folder), 8, None)
    return windows.assign(fold=assign_folds(windows["patient_id"], 3))


def eeg_features(step, folder):
    window, filtered = cohort(step, folder)[1:2], Preprocessing(eeg_seconds=10, band_pass=(1, 40))
    spans = [standardised_window(folder, kind, window, filtered) for kind in ("spectrogram", "eeg")]
    return [float(value) for span in spans for value in span[:2, 200, 0]]


def eeg_training(step, folder):
    small = {"region_rows": 16, "image_columns": 32, "eeg_widths": (8, 8), "batch_size": 4}
    arm = protocol_arm(backbone="test_resnet", epochs=2, learning_rate=3e-3, **small)
    plain = Preprocessing(eeg_seconds=10, band_pass=None)
    outcome = cross_validate(step, folder, cohort(step, folder), plain, arm, None, [0], "cpu")
    return [*outcome.history["training_loss"], *outcome.history["validation_kl"]]


def eeg_generator(step, folder):
    generate(folder, 1, seed=0)
    row = pd.read_csv(folder / "train.csv").iloc[0]
    eeg = pd.read_parquet(folder / f"train_eegs/{row['eeg_id']}.parquet")
    power = pd.read_parquet(folder / f"train_spectrograms/{row['spectrogram_id']}.parquet")
    return [float(eeg["T3"].std()), float(np.nanmedian(power["LL_2.93"]))]


def evaluation(step, folder):
    random = np.random.default_rng(0)
    probabilities = random.dirichlet(np.ones(3), 60)
    labels = np.where(np.arange(60) % 3, probabilities.argmax(axis=1), 0)
    rows = Predictions("test", list(map(str, range(60))), labels, probabilities, list("abc"))
    interval = percentile_interval(bootstrap(rows, 50, 0, stratified=True).macro_f1())
    scores = compute("ece", rows, bins=5, closed="left"), compute("aurc", rows)
    return [interval.low, interval.high, *scores, fit_temperature(np.log(probabilities), labels)]


def own_data(step, folder):
    folder.mkdir()
    lines = [f"request {number % 55} of its kind,{number % 5}" for number in range(60)]
    (folder / "rows.csv").write_text("\n".join(["text,label", *lines]))
    rows = divide(read_labelled(folder / "rows.csv", "text", "label", None, None), None, 0.2, 5, 0)
    return np.flatnonzero(rows["fate"] == "test")[:5].tolist()


def topic_data(step, folder):
    train, _ = generate_corpus(100, 3, 60, 0)
    vectors = Vectoriser.fitted(train, 60, TfIdf()).transform(train.documents)
    return [float(vectors.sum()), sum(map(len, stratified_split(train, 0.2, 0)[1].documents))]


def intent_data(step, folder):
    train, _ = generate_texts(120, 3, 0)
    return [len(" ".join(part.texts)) for part in train.split(0.2, 0)]


def eeg_cohort(step, folder):
    competition.write_folder(folder)
    windows = load_cohort(step, Recordings("0", True, lambda: folder), 8, max_windows=5).windows
    return [*windows["label_id"], *assign_folds(windows["patient_id"], 3)]


FITS = {
    "evaluation": evaluation,
    "own data": own_data,
    "topic data": topic_data,
    "intent data": intent_data,
    "EEG cohort": eeg_cohort,
    "topic networks": topic_networks,
    "topic SVM": topic_svm,
    "intent linear models": intent_linear,
    "intent encoder": intent_encoder,
    "intent fine-tuning": intent_finetuning,
    "EEG features": eeg_features,
    "EEG training": eeg_training,
    "EEG generator": eeg_generator,
}
STARTS_WITH_L_BFGS = {"intent encoder", "intent fine-tuning"}
PINNED = {
    ("evaluation", 1): [0.69775, 0.85568, 0.24964, 0.32588, 0.99035],
    ("own data", 1): [11, 23, 24, 26, 35],
    ("topic data", 1): [378.22958, 899],
    ("intent data", 1): [4077, 1141],
    ("EEG cohort", 1): [10, 20, 30, 51, 61, 0, 1, 2, 0, 1],
    ("topic networks", 1): [0.97507, 1.00129],
    ("topic SVM", 1): [0.84351],
    ("intent linear models", 1): [0.73375, 0.70021],
    ("intent encoder", 1): [0.69036],
    ("intent fine-tuning", 1): [0.74242, 0.25593, 1.10022, 1.07459],
    ("EEG features", 1): [0.39642, -0.29787, -0.18712, 0.66381],
    ("EEG training", 1): [0.48178, 0.41713, 0.45184, 0.43894],
    ("EEG generator", 2): [16.89263, 31.465],
}


# A job reports to these, and takes no number from them.
MESSENGERS = {"ledgerbook.store.work", "ledgerbook.store.progress"}
# These are called whenever a job opens a file or reads a variable, and only take note of that.
HOOKS = {
    f"ledgerbook.{name}"
    for name in (
        "project.observing",
        "supervisor.events",
        "tracking.recording",
        "tracking.variables",
    )
}


@pytest.fixture
def step(tmp_path, in_process):
    return scratch_step(tmp_path / "project", "hms.multimodal")


@pytest.fixture
def executed(monkeypatch):
    """For each function that `step.cached` runs, the files of all the code that it calls."""
    files = {}
    load = Task._load

    def watched(function, *arguments, **options):
        seen = files.setdefault(function, set())
        for install in (threading.setprofile, sys.setprofile):
            install(lambda frame, *_: seen.add(frame.f_code.co_filename))
        try:
            function(*arguments, **options)
        finally:
            sys.setprofile(None)
            threading.setprofile(None)

    def load_watched(task, undo):
        call = load(task, undo)
        return replace(call, function=partial(watched, call.function))

    monkeypatch.setattr(Task, "_load", load_watched)
    monkeypatch.setattr(Keeper, "update", lambda _: None)  # It only notes what has been read.
    return files


def escaping(step, executed):
    """The modules that ran in a job, and whose edit would leave its key as it is."""

    def key(function):
        return Keys(function, step._cache.store, step._cache.scope, {}, set()).key({}, "0").key

    found = set()
    for function, files in executed.items():
        before = key(function)
        ran = {module for module in all_modules() if str(module_file(module)) in files}
        assert function.__module__ in ran
        for module in ran - MESSENGERS - HOOKS:
            path = module_file(module)
            with pytest.MonkeyPatch.context() as patch:
                patch.setitem(observing._imported, path, f"{path.read_text()}\nEDITED = True\n")
                if key(function) == before:
                    found.add(module)
    return found


@pytest.mark.parametrize("part", PARTS)
def test_the_numbers_are_those_of_the_parts_version(part, step, tmp_path):
    found = FITS[part](step, tmp_path / "files")
    pinned = PINNED.get((part, PARTS[part].version), [])
    # L-BFGS stops at a slightly different point on each kind of processor.
    tolerance = 2e-2 if part in STARTS_WITH_L_BFGS else 1e-3
    assert found == pytest.approx(pinned, rel=tolerance), found


def test_no_module_that_a_job_executes_escapes_its_key(step, executed, tmp_path):
    for number, fit in enumerate(FITS.values()):
        fit(step, tmp_path / str(number))
    recordings = open_recordings(step, {"n_patients": 1, "seed": 0})
    windows = load_cohort(step, recordings, 1).windows
    stored_windows(
        step, recordings, "eeg", windows[:1], Preprocessing(eeg_seconds=10, band_pass=None)
    )
    assert {"fit_network", "fit_ngrams", "tune", "train"} < {x.__name__ for x in executed}
    assert escaping(step, executed) == set()


def test_a_module_that_a_job_reaches_unseen_would_be_found(step, executed, tmp_path, monkeypatch):
    train = topic_job.train
    monkeypatch.setattr(topic_job, "train", lambda *x: markdown.escape("a") and train(*x))
    topic_networks(step, tmp_path)
    assert escaping(step, executed) == {"ledgerbook.markdown"}
