"""Topic models as Keras saves, loads and runs them."""

import sys
from dataclasses import replace

import keras
import numpy as np
import pytest
from scipy.special import softmax

from helpers import call, scratch_step
from ledgerbook.errors import InputError
from reference.fitting import fit_trial

from topics.classifier import average
from topics.fits import Trial, fit_all
from topics.model import audit_layers, predict_test, save_model
from topics.sample import generate_corpus
from topics.splits import stratified_split
from topics.training import Settings
from topics.vectoriser import TfIdf

TRAIN, TEST = generate_corpus(400, 3, 200, seed=0)
SPLIT = stratified_split(TRAIN, 0.2, 0)
SETTINGS = Settings(
    hidden=(16,), vocabulary_size=150, seed=0, batch_size=16, max_epochs=6, dropout=0.1
)


@pytest.fixture
def step(tmp_path):
    return scratch_step(tmp_path, "topics.final")


@pytest.mark.slow
def test_a_saved_model_predicts_alike_without_this_package(step, tmp_path):
    [fit] = fit_all(step, [Trial(SETTINGS, *SPLIT)], "saved")
    save_model(fit, tmp_path / "model")
    np.save(tmp_path / "document.npy", SPLIT[1].documents[0])
    script = """
import json, sys
sys.modules["ledgerbook"] = None
import keras, numpy as np
about, indices = json.load(open("model/vectoriser.json")), np.load("document.npy")
vector = np.zeros((1, about["size"]), "float32")
vector[0, indices[indices < about["size"]]] = 1
np.save("answer.npy", keras.saving.load_model("model/model.keras")(vector)[0])
"""
    call([sys.executable, "-c", script], tmp_path)
    expected = fit.validation.probabilities[0]
    np.testing.assert_allclose(np.load(tmp_path / "answer.npy"), expected, atol=1e-6)


def test_each_distinct_model_scored_on_the_test_split_counts_once(step, tmp_path):
    counts = []
    for seed in (0, 0, 1):
        [fit] = fit_all(step, [Trial(replace(SETTINGS, seed=seed), *SPLIT)], "counted")
        save_model(fit, tmp_path / "model")
        counts.append(predict_test(step, tmp_path / "model", TEST)[1])
    assert counts == [1, 1, 2]


def test_the_benchmarks_plain_fit_gives_what_a_stored_fit_holds(step):
    trial = Trial(replace(SETTINGS, max_epochs=2, patience=None), *SPLIT)
    [fit] = fit_all(step, [trial], "compared")
    history, _, probabilities = fit_trial(trial)
    assert len(history["loss"]) == len(fit.history) == 2
    assert probabilities.shape == fit.validation.probabilities.shape


def test_the_audit_refuses_other_layers():
    layers = [keras.layers.Dense(2), keras.layers.Dropout(0.1)]
    assert audit_layers(keras.Sequential(layers)) == ["Dense", "Dropout"]
    with pytest.raises(InputError, match="Remove BatchNormalization"):
        audit_layers(keras.Sequential([*layers, keras.layers.BatchNormalization()]))


@pytest.mark.parametrize("hidden", [(), (8,), (8, 4)])
def test_an_average_is_one_network_with_the_mean_logits(step, tmp_path, hidden):
    settings = [replace(SETTINGS, hidden=hidden, seed=seed) for seed in (0, 1)]
    fits = fit_all(step, [Trial(x, *SPLIT, TfIdf(lead=3)) for x in settings], "members")
    logits = np.mean([np.log(fit.validation.probabilities) for fit in fits], axis=0)
    save_model(average(fits, temperature=0.5), tmp_path / "model")
    reloaded = predict_test(step, tmp_path / "model", SPLIT[1])[0]
    np.testing.assert_allclose(reloaded.probabilities, softmax(2 * logits, axis=1), atol=1e-5)
