"""The sparse trainer against Keras: the same weights and batches give the same results."""

from dataclasses import replace

import keras
import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import f1_score
from sklearn.utils.class_weight import compute_class_weight

from reference import fitting

from topics import network
from topics.training import Examples, Settings, random_streams, train

WIDTH, CLASSES = 60, 4
BASE = Settings(hidden=(12, 8), vocabulary_size=WIDTH, seed=3, batch_size=32, max_epochs=4)


def examples(rows, seed):
    """Real-valued, sparse, imbalanced and noisy, with an empty row and an unused column."""
    random = np.random.default_rng(seed)
    labels = random.choice(CLASSES, rows, p=[0.5, 0.3, 0.15, 0.05])
    values = random.normal(size=(rows, WIDTH)) * (random.random((rows, WIDTH)) < 0.15)
    values[np.arange(rows), labels] += 1.5 * (random.random(rows) < 0.7)
    values[0] = values[:, -1] = 0
    return Examples(sparse.csr_array(values.astype(np.float32)), labels)


TRAINING, VALIDATION = examples(150, 0), examples(90, 1)


def in_keras(settings, monkeypatch):
    for_weights, for_batches, for_masks = random_streams(settings.seed)
    model = fitting.compiled_model(settings, CLASSES)
    model.set_weights(network.initial_weights([WIDTH, *settings.hidden, CLASSES], for_weights))
    x, y = TRAINING.inputs.toarray(), TRAINING.labels
    held_out = VALIDATION.inputs.toarray(), VALIDATION.labels
    by_class = settings.class_weights or [1] * CLASSES
    if by_class == "balanced":
        by_class = compute_class_weight("balanced", classes=np.arange(CLASSES), y=y)
    starts = range(0, len(y), settings.batch_size)

    def batches():
        while True:
            order = for_batches.permutation(len(y))
            for start in starts:
                rows = order[start : start + settings.batch_size]
                yield x[rows], y[rows], np.array(by_class, np.float32)[y[rows]]

    def dropout(layer, inputs, training=False):
        if not training:
            return inputs
        kept = for_masks.random(tuple(inputs.shape), np.float32) >= layer.rate
        return inputs * kept.astype(np.float32) / (1 - layer.rate)

    def add_macro_f1(epoch, logs):
        predicted = np.argmax(model(held_out[0]), axis=1)
        logs["val_macro_f1"] = f1_score(held_out[1], predicted, average="macro")

    if settings.dropout:
        monkeypatch.setattr(keras.layers.Dropout, "call", dropout)
        model.run_eagerly = True
    history, best_epoch = fitting.fit(
        model,
        settings,
        [keras.callbacks.LambdaCallback(on_epoch_end=add_macro_f1)],
        x=batches(),
        steps_per_epoch=len(starts),
        validation_data=held_out,
        shuffle=False,
    )
    return model, history, best_epoch


STOPPING = {"max_epochs": 40, "patience": 3, "learning_rate": 0.01}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"hidden": ()},
        {"hidden": (600,), "max_epochs": 2},
        {"dropout": 0.35, "max_epochs": 2},
        {"optimiser": "adam", "class_weights": "balanced"},
        {"class_weights": (0.5, 1, 2, 4)},
        {**STOPPING, "min_delta": 0.05},
        pytest.param(
            {**STOPPING, "stop_on": "macro_f1", "optimiser": "adam"}, marks=pytest.mark.slow
        ),
        pytest.param({**STOPPING, "stop_on": "accuracy"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_training_matches_keras(changes, monkeypatch):
    settings = replace(BASE, **changes)
    trained = train(settings, TRAINING, VALIDATION, CLASSES)
    model, history, best_epoch = in_keras(settings, monkeypatch)

    assert trained.best_epoch == best_epoch
    for ours, theirs in zip(trained.weights, model.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5)
    for measure in ("loss", "accuracy", "macro_f1"):
        ours = [epoch[f"validation_{measure}"] for epoch in trained.history]
        np.testing.assert_allclose(ours, history[f"val_{measure}"], atol=1e-5)
    predicted = np.argmax(model(TRAINING.inputs.toarray()), axis=1)
    assert trained.training_accuracy == np.mean(predicted == TRAINING.labels)
    if settings.patience:
        assert len(trained.history) == best_epoch + settings.patience < settings.max_epochs


def test_the_restored_epoch_is_reported_even_when_a_later_loss_is_lower():
    settings = replace(BASE, **STOPPING, min_delta=0.05)
    trained = train(settings, TRAINING, VALIDATION, CLASSES)
    losses = [epoch["validation_loss"] for epoch in trained.history]
    assert trained.best_epoch < np.argmin(losses) + 1


def test_initial_weights_are_spread_as_keras_spreads_them():
    kernel, bias = network.initial_weights([400, 200], np.random.default_rng(0))
    expected = np.array(keras.initializers.GlorotUniform(seed=0)((400, 200)))
    quantiles = [0, 0.25, 0.5, 0.75, 1]
    np.testing.assert_allclose(*(np.quantile(k, quantiles) for k in (kernel, expected)), atol=2e-3)
    assert not bias.any()


def test_training_leaves_its_inputs_alone_and_repeats_exactly():
    before = TRAINING.inputs.copy()
    first, second = (train(replace(BASE, dropout=0.2), TRAINING, None, CLASSES) for _ in range(2))
    assert all(map(np.array_equal, first.weights, second.weights))
    assert (before != TRAINING.inputs).nnz == 0


@pytest.mark.parametrize(
    ("changes", "training", "message"),
    [
        ({"patience": 2}, TRAINING, "needs validation rows"),
        ({"vocabulary_size": 10}, TRAINING, "10 columns"),
        ({"class_weights": (1, 2)}, TRAINING, "one for each class"),
        ({}, Examples(TRAINING.inputs * np.nan, TRAINING.labels), "NaN"),
        ({}, Examples(TRAINING.inputs, TRAINING.labels - 1), "from 0 to 3"),
        ({"learning_rate": 1e30}, TRAINING, "diverged in epoch 1"),
        ({"optimiser": "sgd"}, TRAINING, "'rmsprop' or 'adam'"),
    ],
)
def test_bad_training_input_is_refused(changes, training, message):
    with pytest.raises(ValueError, match=message), np.errstate(all="ignore"):
        train(replace(BASE, **changes), training, None, CLASSES)
