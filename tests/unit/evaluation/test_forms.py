"""Predictions in the forms that people have them, against scikit-learn on the plain arrays."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import metrics as sk
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from ledgerbook.errors import InputError
from ledgerbook.evaluation.bootstrapping import bootstrap_interval
from ledgerbook.evaluation.catalogue import OF_ESTIMATES, OF_SEVERAL_LABELS
from ledgerbook.evaluation.estimates import Estimates, load_scored
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions

# Each is in sorted order, as scikit-learn has a model's classes.
NAMES = [
    [0, 1, 2, 3],
    [1, 2, 3, 4],
    [-1, 1, 5, 30],
    [0.0, 1.0, 2.0, 3.0],
    ["ant", "bee", "cat", "dog"],
    ["1", "10", "2", "3"],
    [False, True],
]
AVERAGED = {
    f"{average}_{name}": partial(getattr(sk, f"{name}_score"), average=average, zero_division=0)
    for average in ("macro", "weighted", "micro")
    for name in ("precision", "recall", "f1")
}
OF_ANY_ANSWERS = AVERAGED | {
    "accuracy": sk.accuracy_score,
    "error_rate": sk.zero_one_loss,
    "hamming_loss": sk.hamming_loss,
}
OF_ONE_ANSWER = OF_ANY_ANSWERS | {
    "balanced_accuracy": sk.balanced_accuracy_score,
    "kappa": sk.cohen_kappa_score,
    "matthews": sk.matthews_corrcoef,
}
ROWS = [f"row {at}" for at in range(24)]
SEEDS = st.integers(0, 2**32)
COLUMNS = st.sampled_from(["list", "array", "column", "objects", "series", "categories"])
MATRICES = st.sampled_from(["list", "array", "frame"])


def held(values, form, random, columns=None):
    """The values in that form. Rows and columns that bear names are shuffled."""
    match form:
        case "list":
            return values.tolist()
        case "array":
            return values
        case "column":
            return values[:, None]
        case "objects":
            return values.astype(object)
        case "frame":
            frame = pd.DataFrame(values, ROWS, columns)
            return frame.iloc[random.permutation(len(ROWS)), random.permutation(len(columns))]
    series = pd.Series(values, ROWS, "category" if form == "categories" else None)
    return series.iloc[random.permutation(len(ROWS))]


def both(true, true_form, predicted, form, random, columns=None):
    """What has no names follows the rows of the other, as it would in a user's hands."""
    sides = [held(true, true_form, random, columns), held(predicted, form, random, columns)]
    has_names = [isinstance(side, pd.Series | pd.DataFrame) for side in sides]
    if has_names[0] != has_names[1]:
        at = has_names.index(True)
        sides[at] = sides[at].loc[ROWS]
        if at == 0 and true_form == "frame":
            sides[at] = sides[at][columns]
    return sides


def classified(seed, names, n_classes):
    random = np.random.default_rng(seed)
    names = np.array(names[:n_classes])
    true = random.permutation(np.resize(names, len(ROWS)))
    return random, names, true, random.dirichlet(np.ones(len(names)), len(ROWS))


def assert_scores_of_answers(predictions, true, answers, names):
    for name, function in OF_ONE_ANSWER.items():
        assert compute(name, predictions) == pytest.approx(function(true, answers)), name
    by_class = sk.precision_recall_fscore_support(true, answers, labels=names, zero_division=0)
    for name, expected in zip(("precision", "recall", "f1"), by_class, strict=False):
        assert [compute(name, predictions, label=x) for x in names] == pytest.approx(expected)


def assert_scores_of_probabilities(predictions, true, probabilities, names):
    assert_scores_of_answers(predictions, true, names[probabilities.argmax(axis=1)], names)
    has_class = true[:, None] == names
    expected = {
        "cross_entropy": sk.log_loss(true, probabilities),
        "brier": sk.brier_score_loss(has_class.argmax(axis=1), probabilities),
        "macro_auc": sk.roc_auc_score(has_class, probabilities),
        "macro_average_precision": sk.average_precision_score(has_class, probabilities),
    }
    assert {name: compute(name, predictions) for name in expected} == pytest.approx(expected)
    first = sk.average_precision_score(has_class[:, 0], probabilities[:, 0])
    assert compute("average_precision", predictions, label=names[0]) == pytest.approx(first)
    if len(names) == 2:
        auc = sk.roc_auc_score(true, probabilities[:, 1])
        assert compute("auroc", predictions) == pytest.approx(auc)
    else:
        top = sk.top_k_accuracy_score(true, probabilities, k=2)
        assert compute("top_k_accuracy", predictions, k=2) == pytest.approx(top)


@settings(max_examples=100)
@given(SEEDS, st.sampled_from(NAMES), st.integers(2, 4), COLUMNS, COLUMNS)
def test_hard_answers(seed, names, n_classes, true_form, form):
    random, names, true, _ = classified(seed, names, n_classes)
    answers = random.choice(names, len(true))
    predictions = Predictions.of(*both(true, true_form, answers, form, random))
    assert_scores_of_answers(predictions, true, answers, names)
    with pytest.raises(InputError, match="cross_entropy needs probabilities"):
        compute("cross_entropy", predictions)


@settings(max_examples=100)
@given(SEEDS, st.sampled_from(NAMES), st.integers(2, 4), COLUMNS, MATRICES, st.booleans())
def test_a_matrix_of_probabilities(seed, names, n_classes, true_form, form, has_classes):
    random, names, true, probabilities = classified(seed, names, n_classes)
    order = random.permutation(len(names)) if has_classes else np.arange(len(names))
    order = np.sort(order) if len(names) == 2 else order  # Which class is the positive one.
    classes = names[order]
    if form == "frame" and list(names) == list(range(len(names))):
        order = np.sort(order)  # Columns that only count are refused beside other classes.
        classes = names
    sides = both(true, true_form, probabilities[:, order], form, random, classes)
    predictions = Predictions.of(*sides, classes=classes if has_classes else None)
    assert_scores_of_probabilities(predictions, true, probabilities, names)


@given(SEEDS, st.sampled_from(NAMES), COLUMNS, COLUMNS)
def test_one_column_of_probabilities(seed, names, true_form, form):
    random, names, true, probabilities = classified(seed, names, 2)
    predictions = Predictions.of(*both(true, true_form, probabilities[:, 1], form, random))
    assert_scores_of_probabilities(predictions, true, probabilities, names)


@given(SEEDS, st.sampled_from(NAMES), COLUMNS, MATRICES)
def test_the_constructor_pairs_by_name_too(seed, names, true_form, form):
    random, names, true, probabilities = classified(seed, names, 4)
    sides = both(true, true_form, probabilities, form, random, names)
    predictions = Predictions("test", range(len(true)), *sides, names)
    assert_scores_of_probabilities(predictions, true, probabilities, names)


@given(SEEDS, MATRICES, MATRICES, st.booleans())
def test_several_labels_a_row(seed, true_form, form, is_hard):
    random = np.random.default_rng(seed)
    true = random.permuted(np.resize([[0, 1, 0], [1, 1, 1], [0, 0, 0]], (24, 3)), axis=0)
    scores = random.random(true.shape)
    answers = (scores > 0.5).astype(int)
    said = answers if is_hard else scores
    sides = both(true, true_form, said, form, random, ["a", "b", "c"])
    predictions = Predictions.of(*sides, classes="abc" if form == "frame" else None)
    expected = {name: function(true, answers) for name, function in OF_ANY_ANSWERS.items()}
    if not is_hard:
        expected["macro_auc"] = sk.roc_auc_score(true, scores)
        expected["macro_average_precision"] = sk.average_precision_score(true, scores)
    assert expected.keys() <= OF_SEVERAL_LABELS
    assert {name: compute(name, predictions) for name in expected} == pytest.approx(expected)


@given(SEEDS, st.integers(1, 3), st.data())
def test_estimates_of_one_output_or_several(seed, n_outputs, data):
    random = np.random.default_rng(seed)
    true, predicted = random.normal(size=(2, len(ROWS), n_outputs)).squeeze()
    true_form, form = (data.draw(COLUMNS if n_outputs == 1 else MATRICES) for _ in range(2))
    sides = both(true, true_form, predicted, form, random, list("xyz"[:n_outputs]))
    if form == "frame" and true_form != "frame":
        sides[1] = sides[1].sort_index(axis=1)
    estimates = Estimates.of(*sides)
    expected = {
        "mse": sk.mean_squared_error(true, predicted),
        "rmse": sk.root_mean_squared_error(true, predicted),
        "mae": sk.mean_absolute_error(true, predicted),
        "r2": sk.r2_score(true, predicted),
    }
    assert {name: compute(name, estimates) for name in OF_ESTIMATES} == pytest.approx(expected)


def test_a_models_classes_when_the_test_rows_lack_one():
    x, y = np.arange(30.0)[:, None], np.repeat([3, 7, 9], 10)
    model = LogisticRegression().fit(x, y)
    probabilities = model.predict_proba(x[10:])
    predictions = Predictions.of(y[10:], probabilities, classes=model.classes_)
    expected = sk.log_loss(y[10:], probabilities, labels=model.classes_)
    assert compute("cross_entropy", predictions) == pytest.approx(expected)
    with pytest.raises(InputError, match=r"classes=model\.classes_"):
        Predictions.of(y[10:], probabilities)


def test_labels_as_sets_sparse_rows_one_hot_rows_and_a_forests_list():
    true, answers = np.array([[1, 0, 1], [0, 1, 0], [1, 1, 0]]), np.eye(3, dtype=int)
    expected = sk.f1_score(true, answers, average="macro")
    as_sets = Predictions.of([{"a", "c"}, {"b"}, {"a", "b"}], [{"a"}, {"b"}, {"c"}])
    as_sparse = Predictions.of(sparse.csr_array(true), sparse.csr_array(answers))
    assert compute("macro_f1", as_sets) == compute("macro_f1", as_sparse) == pytest.approx(expected)
    assert compute("accuracy", Predictions.of(answers, [0, 1, 1])) == pytest.approx(2 / 3)
    forest = RandomForestClassifier(5, random_state=0).fit(answers, true)
    of_forest = Predictions.of(true, forest.predict_proba(answers))
    expected = sk.hamming_loss(true, forest.predict(answers))
    assert compute("hamming_loss", of_forest) == pytest.approx(expected)


def test_half_precision_is_accepted_and_logits_are_not():
    _, _, true, probabilities = classified(0, NAMES[0], 4)
    loss = compute("cross_entropy", Predictions.of(true, probabilities.astype(np.float16)))
    assert loss == pytest.approx(sk.log_loss(true, probabilities), abs=1e-3)
    with pytest.raises(InputError, match="take their softmax"):
        Predictions.of(true, np.log(probabilities))


@pytest.mark.parametrize(
    ("true", "predicted", "message"),
    [
        (pd.Series([0, 1], ["a", "b"]), pd.Series([0, 1], ["a", "c"]), "only one has"),
        (pd.Series([0, 1], [1, 0]), pd.Series([0, 1]), "only counts its rows"),
        (pd.Series([0, 1, 1], list("aab")), pd.Series([0, 1, 1], list("aba")), "repeated"),
        (["a", "b"], pd.DataFrame(np.eye(2), columns=["a", "c"]), "columns are named"),
        (["a", "b"], [0, 1], "Give both alike"),
        (["a", None], ["a", "a"], "labels are missing"),
        ([0, 1, 2], [0.2, 0.5, 0.9], "suits two classes"),
        ([0, 1, 1], [0, 1], "do not fit"),
        ([0, 1], pd.DataFrame(np.eye(2), columns=["positive", "negative"]), "columns are named"),
        (["a", "b"], [{"a": 1, "b": 0}, {"a": 0, "b": 1}], "Each row is a dict"),
        ([np.zeros(2), np.zeros(1)], [np.zeros(2), np.zeros(1)], "If they are batches"),
        ([], [], "at least one row"),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_reason(true, predicted, message):
    with pytest.raises(InputError, match=message):
        Predictions.of(true, predicted)


@pytest.mark.parametrize("pattern", ["p{}", "class_{}", "{}_prob", "P({})", "p_{}.0"])
@pytest.mark.parametrize("names", [[0, 1, 2], [1, 2, 3], [10, 11, 12]])
@pytest.mark.parametrize("has_classes", [False, True])
def test_columns_are_known_by_their_classes_within_their_names(pattern, names, has_classes):
    frame = pd.DataFrame(np.eye(3)[:2], columns=map(pattern.format, names)).iloc[:, [2, 0, 1]]
    predictions = Predictions.of(names[:2], frame, classes=names if has_classes else None)
    assert compute("accuracy", predictions) == 1


@pytest.mark.parametrize(
    ("true", "name", "right"),
    [
        (["fraud", "ok"], "p_fraud", 1),
        (["fraud", "not_fraud"], "p_not_fraud", 0),
        (["fraud", "ok"], "score", 0),
        ([0, 1], "prob_0", 1),
        ([0, 1], "fold_0", 0),
    ],
)
def test_one_column_is_of_the_class_that_it_names(true, name, right):
    assert compute("accuracy", Predictions.of(true, pd.Series([0.9, 0.1], name=name))) == right


def test_outputs_with_a_suffix_and_the_groups_of_all_rows_are_paired_and_batches_refused():
    true = pd.DataFrame({"u": [1, 2], "v": [3, 4]}, [3, 1])
    groups = pd.Series([7, 8, 9, 6])
    estimates = Estimates.of(true, true.add_suffix("_pred").iloc[::-1, ::-1], groups=groups)
    assert (compute("mae", estimates), estimates.groups.tolist()) == (0, [6, 8])
    with pytest.raises(InputError, match="If they are batches"):
        Estimates.of([np.zeros(8)] * 2, [np.ones(8)] * 2)


def test_labels_that_are_names_of_classes_are_not_taken_for_places():
    predictions = Predictions("test", range(2), [1, 2], np.eye(3)[:2], [1, 2, 3])
    assert compute("accuracy", predictions) == 1
    assert compute("recall", predictions, label=1) == 1
    with pytest.raises(InputError, match="could be the classes of those names, or places"):
        Predictions("test", range(2), [1, 2], np.eye(3)[:2], ["1", "2", "3"])
    with pytest.raises(InputError, match="There is no class 'yse'"):
        compute("recall", Predictions.of(["no", "yes"], ["no", "yes"]), label="yse")


def test_two_models_whose_rows_are_in_another_order_are_not_paired_by_place():
    true = pd.Series([0, 1, 1, 0], list("abcd"))
    first, second = (Predictions.of(x, x) for x in (true, true[::-1]))
    with pytest.raises(InputError, match="same rows, in the same order"):
        bootstrap_interval("accuracy", first, minus=second)


@pytest.mark.parametrize(
    "scored",
    [
        Predictions.of([2, 1, 3], [2, 1, 1]),
        Predictions.of([True, False], [0.9, 0.4], groups=["x", "y"]),
        Predictions.of([[1, 1], [0, 1]], [[0.9, 0.8], [0.7, 0.1]]),
        Predictions.of([[1, 1], [0, 1]], [[1, 1], [0, 0]]),
        Estimates.of([[1, 2], [3, 4]], [[1, 3], [3, 5]]),
    ],
)
def test_each_form_survives_a_file_and_a_choice_of_rows(scored, tmp_path):
    scored.save(tmp_path / "rows.parquet")
    assert load_scored(tmp_path / "rows.parquet").digest == scored.digest
    assert scored.where(np.ones(len(scored), bool), "test").digest == scored.digest
