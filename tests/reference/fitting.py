"""Dense arrays and `model.fit`."""

import keras
import numpy as np


def multi_hot(documents, size):
    vectors = np.zeros((len(documents), size), np.float32)
    for vector, document in zip(vectors, documents, strict=True):
        vector[document[document < size]] = 1
    return vectors


def compiled_model(settings, n_classes):
    keras.utils.set_random_seed(settings.seed)
    model = keras.Sequential([keras.Input((settings.vocabulary_size,))])
    for units in settings.hidden:
        model.add(keras.layers.Dense(units, activation="relu"))
        if settings.dropout:
            model.add(keras.layers.Dropout(settings.dropout))
    model.add(keras.layers.Dense(n_classes, activation="softmax"))
    optimiser = keras.optimizers.get(settings.optimiser)
    optimiser.learning_rate = settings.learning_rate
    model.compile(optimiser, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def fit(model, settings, callbacks=(), **data):
    """Returns Keras's history, and the epoch whose weights the model is left with."""
    stopping = keras.callbacks.EarlyStopping(
        f"val_{settings.stop_on}",
        min_delta=settings.min_delta,
        patience=settings.patience or 0,
        mode="min" if settings.stop_on == "loss" else "max",
        restore_best_weights=True,
    )
    callbacks = [*callbacks, stopping] if settings.patience else list(callbacks)
    history = model.fit(epochs=settings.max_epochs, callbacks=callbacks, verbose=0, **data).history
    return history, stopping.best_epoch + 1 if settings.patience else settings.max_epochs


def fit_trial(trial):
    """All that a stored fit holds: history, training accuracy and validation probabilities."""
    settings, training, validation = trial.settings, trial.training, trial.validation
    model = compiled_model(settings, training.n_classes)
    inputs = multi_hot(training.documents, settings.vocabulary_size)
    held_out = validation and multi_hot(validation.documents, settings.vocabulary_size)
    history, _ = fit(
        model,
        settings,
        x=inputs,
        y=training.labels,
        batch_size=settings.batch_size,
        validation_data=validation and (held_out, validation.labels),
    )
    quietly = {"batch_size": settings.batch_size, "verbose": 0}
    accuracy = model.evaluate(inputs, training.labels, **quietly)[1]
    return history, accuracy, validation and model.predict(held_out, **quietly)
