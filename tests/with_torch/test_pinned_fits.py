"""Tiny fits whose numbers are pinned, so that no change to them goes unnoticed.

Stored work knows the library only by the versions of its parts. If the numbers of one change, raise
its version in project/library.py and pin the new numbers under it. If those of a study change, pin
them, and list none of its edited modules as `moved` in project/format_1.json.
"""

import sys
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import competition
from helpers import REPOSITORY, scratch_step, strong_design, tiny_arm, windows_in
from ledgerbook.cache import own_modules
from ledgerbook.evaluation.calibration import fit_temperature
from ledgerbook.evaluation.intervals import bootstrap, percentile_interval
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.inputs.pretrained import Pretrained
from ledgerbook.own.dividing import divide
from ledgerbook.own.reading import read_labelled
from ledgerbook.project.library import PARTS
from ledgerbook.runner.task import Task
from ledgerbook.tracking.jobs import Keeper
from ledgerbook.tracking.keys import Keys

from hms.cohort import assign_folds, load_cohort
from hms.folds import cross_validate
from hms.generator import generate
from hms.settings import Preprocessing
from hms.stores import Recordings, open_recordings, standardised_window, stored_windows
from intents import fits as intent_fits
from intents.sample import generate_texts
from intents.settings import FineTuning, Linear
from topics import fits as topic_fits
from topics import job as topic_job
from topics.sample import generate_corpus
from topics.splits import stratified_split
from topics.training import Settings
from topics.vectoriser import TfIdf, Vectoriser

UNTRAINED = Pretrained("none", None)
# An arm gives the digests of these as its own part of the key.
ARM_MODULES = [
    x.stem
    for x in REPOSITORY.glob("notebooks/hms/*.py")
    if x.stem.startswith(("branch", "head", "recipe"))
]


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
    windows = windows_in(step, competition.write_folder(folder))
    return windows.assign(fold=assign_folds(windows["patient_id"], 3))


def eeg_features(step, folder):
    window, filtered = cohort(step, folder)[1:2], Preprocessing(eeg_seconds=10, band_pass=(1, 40))
    spans = [standardised_window(folder, kind, window, filtered) for kind in ("spectrogram", "eeg")]
    return [float(value) for span in spans for value in span[:2, 200, 0]]


def first_fold(step, folder, arm, preprocessing):
    outcome = cross_validate(
        step, folder, cohort(step, folder), preprocessing, arm, None, [0], "cpu"
    )
    return [*outcome.history["training_loss"], *outcome.history["validation_kl"]]


def eeg_training(step, folder):
    arm = tiny_arm(epochs=2, learning_rate=3e-3, batch_size=4)
    return first_fold(step, folder, arm, Preprocessing(eeg_seconds=10, band_pass=None))


def eeg_strong_training(step, folder):
    arm = strong_design(eeg_backbone="test_resnet", epochs=2, warm_up=1, second_epochs=1)
    microvolts = Preprocessing(eeg_seconds=4, band_pass=(0.5, 45), clip_microvolts=1024)
    return first_fold(step, folder, arm, microvolts)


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
    "EEG strong training": eeg_strong_training,
    "EEG generator": eeg_generator,
}
STARTS_WITH_L_BFGS = {"intent encoder", "intent fine-tuning"}
PINNED = {
    ("evaluation", 1): [0.69775, 0.85568, 0.24964, 0.32588, 0.99035],
    ("own data", 1): [11, 23, 24, 26, 35],
    "topic data": [378.22958, 899],
    "intent data": [4077, 1141],
    "EEG cohort": [10, 20, 30, 51, 61, 0, 1, 2, 0, 1],
    "topic networks": [0.97507, 1.00129],
    "topic SVM": [0.84351],
    "intent linear models": [0.73375, 0.70021],
    "intent encoder": [0.69036],
    "intent fine-tuning": [0.74242, 0.25593, 1.10022, 1.07459],
    "EEG features": [0.39642, -0.29787, -0.18712, 0.66381],
    "EEG training": [0.48178, 0.41713, 0.45184, 0.43894],
    "EEG strong training": [0.37796, 0.39441, 0.66847, 0.45912, 0.46208, 0.47028],
    "EEG generator": [16.89263, 31.465],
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

    def load_watched(task, parcel, undo):
        call = load(task, parcel, undo)
        return replace(call, function=partial(watched, call.function))

    monkeypatch.setattr(Task, "_load", load_watched)
    monkeypatch.setattr(Keeper, "update", lambda _: None)  # It only notes what has been read.
    return files


def escaping(step, executed):
    """The studies' modules that ran in a job, and that its key does not cover."""
    found = set()
    for function, files in executed.items():
        job = Keys(function, step._cache.store, step._cache.scope, {}, set()).key({}, "0")
        ran = {path for path in map(Path, files) if path.is_relative_to(REPOSITORY / "notebooks")}
        assert ran
        covered = {*job.code.modules, *(x.path for x in own_modules(ARM_MODULES).values())}
        found |= {path.name for path in ran - covered}
    return found


@pytest.mark.parametrize("name", [*PARTS, *(x for x in FITS if x not in PARTS)])
def test_the_numbers_are_as_pinned(name, step, tmp_path):
    found = FITS[name](step, tmp_path / "files")
    pinned = PINNED.get((name, PARTS[name].version) if name in PARTS else name, [])
    # L-BFGS stops at a slightly different point on each kind of processor.
    tolerance = 2e-2 if name in STARTS_WITH_L_BFGS else 1e-3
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


def test_a_module_that_a_job_reaches_unseen_would_be_found(step):
    ran = {str(REPOSITORY / f"notebooks/topics/{name}.py") for name in ("network", "sample")}
    assert escaping(step, {topic_job.fit_network: ran}) == {"sample.py"}
