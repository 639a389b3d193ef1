"""Tiny fits, whose numbers are pinned to the version of the part of the library that makes them.

Stored work is found by those versions. If a test here fails, the numbers have changed: raise the
part's version in lib/ledgerbook/project/versions.py, and pin the new numbers under it.
"""

import numpy as np
import pandas as pd
import pytest

import competition
from helpers import protocol_arm, scratch_step
from ledgerbook.evaluation.metrics import compute
from ledgerbook.hms.cohort import assign_folds, read_cohort
from ledgerbook.hms.folds import cross_validate
from ledgerbook.hms.generator import generate
from ledgerbook.hms.settings import Preprocessing
from ledgerbook.hms.stores import standardised_window
from ledgerbook.inputs.pretrained import Pretrained
from ledgerbook.intents import fits as intent_fits
from ledgerbook.intents.sample import generate_texts
from ledgerbook.intents.settings import FineTuning, Linear
from ledgerbook.topics import fits as topic_fits
from ledgerbook.topics.sample import generate_corpus
from ledgerbook.topics.training import Settings
from ledgerbook.topics.vectoriser import TfIdf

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
    _, windows = read_cohort(step, competition.write_folder(folder, 6, COLUMNS), 8, None)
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


COLUMNS = [x.replace("3.13", "3.12").replace("15.63", "15.62") for x in competition.POWER_COLUMNS]
FITS = {
    "topic networks": topic_networks,
    "topic SVM": topic_svm,
    "intent linear models": intent_linear,
    "intent encoder": intent_encoder,
    "intent fine-tuning": intent_finetuning,
    "EEG features": eeg_features,
    "EEG training": eeg_training,
    "EEG generator": eeg_generator,
}
PINNED = {
    ("topic networks", 1): [0.97507, 1.00129],
    ("topic SVM", 1): [0.84351],
    ("intent linear models", 1): [0.73375, 0.70021],
    ("intent encoder", 1): [0.69036],
    ("intent fine-tuning", 1): [0.74242, 0.25593, 1.10022, 1.07459],
    ("EEG features", 1): [0.39642, -0.29787, -0.18712, 0.66381],
    ("EEG training", 1): [0.48178, 0.41713, 0.45184, 0.43894],
    ("EEG generator", 1): [16.41104, 16.615],
}


@pytest.mark.parametrize("part", FITS)
def test_the_numbers_are_those_of_the_parts_version(part, tmp_path, monkeypatch):
    monkeypatch.setattr("ledgerbook.store.workers.cpu_count", lambda: 1)
    found = FITS[part](scratch_step(tmp_path / "project", "hms.multimodal"), tmp_path / "files")
    assert found == pytest.approx(PINNED[part, 1], rel=1e-3)
