"""Linear classifiers, on n-grams or on embeddings. They are stored as arrays, never as pickles.

scikit-learn is imported late, since it is slow to import and a stored fit does not need it.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors.numpy import load_file
from scipy import sparse

from ledgerbook.arrays import Floats, Integers
from ledgerbook.errors import InputError

from intents.fitfile import HEAD, MODEL, save_arrays, write_fit
from intents.settings import Linear

if TYPE_CHECKING:
    from ledgerbook.cache import Work

_MAX_ITERATIONS = 2000
_CLASSES_AT_ONCE = 50


def _weights(classifier: Any) -> tuple[Floats, Floats]:
    """Return a row of weights and a bias for each class."""
    weight = classifier.coef_
    bias = classifier.intercept_
    if len(bias) == 1:  # For two classes, scikit-learn keeps only the difference.
        return np.vstack([-weight, weight]) / 2, np.hstack([-bias, bias]) / 2
    return weight, bias


def load_ngrams(folder: Path) -> Callable[[Sequence[str]], Floats]:
    """Return a function from texts to logits."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    arrays = load_file(folder / "linear.safetensors")
    vectorisers = []
    for part in json.loads((folder / "ngrams.json").read_bytes()):
        options = {"ngram_range": tuple(part["range"]), "vocabulary": part["terms"]}
        vectoriser = TfidfVectorizer(
            analyzer=part["analyzer"], sublinear_tf=True, dtype=np.float32, **options
        )
        vectoriser.idf_ = arrays[f"idf_{part['analyzer']}"]
        vectorisers.append(vectoriser)

    def logits(texts: Sequence[str]) -> Floats:
        features = sparse.hstack([each.transform(texts) for each in vectorisers], "csr")
        return np.asarray(features @ arrays["weight"] + arrays["bias"])

    return logits


def _svm_in_blocks(settings: Linear, features: Any, labels: Integers) -> tuple[Floats, Floats]:
    # Each class stands against the rest, so a few can be fitted at a time, in little memory.
    from sklearn.svm import LinearSVC
    from sklearn.utils.class_weight import compute_sample_weight

    classes = np.unique(labels)
    rows = compute_sample_weight("balanced" if settings.balanced else None, labels)
    # In this order of memory, it is stored without a copy.
    weight = np.empty((len(classes), features.shape[1]), np.float32, order="F")
    bias = np.empty(len(classes))
    for first in range(0, len(classes), _CLASSES_AT_ONCE):
        block = slice(first, first + _CLASSES_AT_ONCE)
        merged = np.where(np.isin(labels, classes[block]), labels, classes[-1] + 1)
        classifier = LinearSVC(C=settings.c, dual=True, tol=1, random_state=0)
        found = _weights(classifier.fit(features, merged, rows))
        # A class against the rest alone is the whole difference.
        scale = 2 if len(classes[block]) == 1 else 1
        weight[block], bias[block] = (scale * x[: len(classes[block])] for x in found)
    return weight, bias


def _train(
    settings: Linear, texts: Sequence[str], labels: Integers
) -> tuple[list[Any], Floats, Floats]:
    """Return the vectorisers, the weights and the biases."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import LinearSVC

    vectorisers = [
        TfidfVectorizer(
            analyzer=analyzer, ngram_range=n, sublinear_tf=True, max_features=settings.max_features
        )
        for analyzer, n in (("word", settings.words), ("char_wb", settings.characters))
        if n
    ]
    try:
        features = sparse.hstack([each.fit_transform(texts) for each in vectorisers], "csr")
    except ValueError as error:
        raise InputError(f"The texts give no n-grams; check them and the ranges. {error}") from None
    if settings.quick and settings.classifier == "svm":
        return vectorisers, *_svm_in_blocks(settings, features, labels)
    classifier = (LinearSVC if settings.classifier == "svm" else LogisticRegression)(
        C=settings.c,
        class_weight="balanced" if settings.balanced else None,
        max_iter=_MAX_ITERATIONS,
        random_state=0,
    )
    if settings.quick:  # L-BFGS would keep some twenty copies of the weights.
        classifier.set_params(solver="saga", tol=0.05)
        features = features.astype(np.float32)
    return vectorisers, *_weights(classifier.fit(features, labels))


def ngram_logits(
    settings: Linear, texts: Sequence[str], labels: Integers, asked: Sequence[str]
) -> Floats:
    vectorisers, weight, bias = _train(settings, texts, labels)
    features = sparse.hstack([each.transform(asked) for each in vectorisers], "csr", weight.dtype)
    return np.asarray(features @ weight.T + bias)


def _save_ngrams(model: Path, vectorisers: list[Any], weight: Floats, bias: Floats) -> int:
    """Save the model, and return its number of parameters."""
    model.mkdir()
    parts = [
        {"analyzer": x.analyzer, "range": x.ngram_range, "terms": list(x.get_feature_names_out())}
        for x in vectorisers
    ]
    (model / "ngrams.json").write_text(json.dumps(parts), encoding="utf-8")
    idf = {f"idf_{each.analyzer}": each.idf_ for each in vectorisers}
    save_arrays(model / "linear.safetensors", weight=weight.T, bias=bias, **idf)
    return weight.size + bias.size


def fit_ngrams(
    work: "Work",
    settings: Linear,
    texts: Sequence[str],
    labels: Integers,
    validation: Sequence[str],
) -> None:
    n_parameters = _save_ngrams(work.folder / MODEL, *_train(settings, texts, labels))
    write_fit(work.folder, load_ngrams(work.folder / MODEL)(validation), n_parameters=n_parameters)


def head_weights(c: float, vectors: Floats, labels: Integers) -> tuple[Floats, Floats]:
    from sklearn.linear_model import LogisticRegression

    return _weights(LogisticRegression(C=c, max_iter=_MAX_ITERATIONS).fit(vectors, labels))


def fit_head(work: "Work", c: float, embeddings: Path, labels: Integers) -> None:
    """Fit a logistic regression on the stored embeddings of the training rows."""
    features = load_file(embeddings)
    weight, bias = head_weights(c, features["training"], labels)
    (work.folder / MODEL).mkdir()
    save_arrays(work.folder / MODEL / HEAD, weight=weight, bias=bias)
    write_fit(
        work.folder, features["validation"] @ weight.T + bias, n_parameters=weight.size + bias.size
    )
