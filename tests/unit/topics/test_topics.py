"""The topic library, on a generated corpus of three classes."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.svm import LinearSVC

from helpers import copy_project, stored_fits
from ledgerbook.errors import InputError
from ledgerbook.project.runs import open_run
from ledgerbook.project.suite import Project
from ledgerbook.step import Step
from reference.fitting import multi_hot

from topics.corpus import Corpus
from topics.fits import Trial, fit_all, fit_linear, summarise
from topics.overlap import copies, error_floor, group_copies
from topics.sample import generate_corpus
from topics.selection import select
from topics.splits import nested_subset, stratified_split
from topics.training import Settings
from topics.vectoriser import TfIdf, Vectoriser

TRAIN, TEST = generate_corpus(400, 3, 200, seed=0)
SPLIT = stratified_split(TRAIN, 0.2, 0)
SETTINGS = Settings(
    hidden=(16,),
    vocabulary_size=150,
    seed=0,
    batch_size=16,
    max_epochs=6,
    patience=2,
    dropout=0.1,
    learning_rate=0.01,
)


def corpus_of(documents, labels):
    ids = [str(row) for row in range(len(labels))]
    return Corpus(ids, [np.array(d, int) for d in documents], labels, "xyz", "abcdef")


@pytest.fixture
def step(tmp_path):
    project = Project(copy_project(tmp_path))
    return Step(open_run(project), project.steps["topics.final"])


@pytest.mark.parametrize("size", [50, 200])
def test_vectors_match_dense_ones(size):
    documents = [*TRAIN.documents, np.array([], int)]
    vectors = Vectoriser(TRAIN.words, size).transform(documents)
    np.testing.assert_array_equal(vectors.toarray(), multi_hot(documents, size))


def test_an_index_outside_the_words_is_refused():
    with pytest.raises(InputError, match="outside the 3 known words"):
        Vectoriser("abc", 2).transform([np.array([3])])


def test_a_corpus_survives_a_file(tmp_path):
    corpus = replace(TRAIN, groups=[f"g{row % 9}" for row in range(len(TRAIN))])
    corpus.save(tmp_path / "c.parquet")
    loaded = Corpus.load(tmp_path / "c.parquet")
    for field in ("row_ids", "labels", "label_names", "words", "groups"):
        assert list(getattr(loaded, field)) == list(getattr(corpus, field))
    assert all(map(np.array_equal, loaded.documents, corpus.documents))
    (tmp_path / "c.parquet").write_bytes((tmp_path / "c.parquet").read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged"):
        Corpus.load(tmp_path / "c.parquet")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": TRAIN.labels[1:]}, "but 319 labels"),
        ({"labels": TRAIN.labels + 1}, "indices into the 3"),
        ({"row_ids": ["same"] * len(TRAIN)}, "repeats a row id"),
        ({"label_names": ["a", "a", "b"]}, "all different"),
    ],
)
def test_a_malformed_corpus_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        replace(TRAIN, **changes)


def test_a_split_is_stratified_disjoint_and_complete():
    development, validation = SPLIT
    assert sorted([*development.row_ids, *validation.row_ids]) == sorted(TRAIN.row_ids)
    np.testing.assert_allclose(validation.support, 0.2 * TRAIN.support, atol=1)


@pytest.mark.parametrize("share", [0.2, 0.75])
def test_a_group_stays_on_one_side(share):
    corpus = replace(TRAIN, groups=[f"g{row // 4}" for row in range(len(TRAIN))])
    development, validation = stratified_split(corpus, share, 0)
    assert set(development.groups).isdisjoint(validation.groups)
    assert len(development) + len(validation) == len(corpus)
    assert len(validation) / len(corpus) == pytest.approx(share, abs=0.05)


def test_a_class_too_rare_to_split_is_named():
    with pytest.raises(InputError, match="'z', has 1"):
        stratified_split(corpus_of([[1]] * 11, [0, 1] * 5 + [2]), 0.3, 0)


def test_subsets_are_nested_and_keep_every_class():
    subsets = [nested_subset(TRAIN, share, 7) for share in (0.001, 0.25, 0.5, 1)]
    assert list(subsets[0].support) == [1, 1, 1]
    assert list(subsets[2].support) == [round(n / 2) for n in TRAIN.support]
    assert all(set(a.row_ids) < set(b.row_ids) for a, b in pairwise(subsets))
    assert subsets[-1].row_ids == TRAIN.row_ids
    assert nested_subset(TRAIN, 0.5, 8).row_ids != subsets[2].row_ids


def test_copies_go_by_sequence_and_the_floor_by_vector():
    train = corpus_of([[1, 2], [1, 2], [3]], [0, 1, 0])
    test = corpus_of([[1, 2], [1, 2], [2, 1, 1], [3], [3, 5]], [1, 2, 2, 0, 1])
    copied, relabelled = copies(test, of=train)
    assert list(copied) == [True, True, False, True, False]
    assert list(relabelled) == [False, True, False, False, False]
    assert error_floor(test, Vectoriser(test.words, 6)) == pytest.approx(1 / 5)
    assert error_floor(test, Vectoriser(test.words, 4)) == pytest.approx(2 / 5)


@pytest.mark.parametrize(
    ("rows", "winner"),
    [
        ([(0.50, 0.1, 1), (0.60, 0.9, 9)], 1),
        ([(0.600, 0.9, 1), (0.596, 0.8, 9), (0.594, 0.1, 1)], 1),
        ([(0.600, 0.8, 9), (0.598, 0.8, 5)], 1),
        ([(0.60049, 0.9, 1), (0.59548, 0.1, 1)], 0),
    ],
)
def test_the_selection_rule(rows, winner):
    assert select(pd.DataFrame(rows, columns=["Macro F1", "Loss", "Parameters"]), 0.005) == winner


def test_a_fit_is_keyed_by_its_settings_and_its_own_rows(step, tmp_path):
    [first, repeat] = fit_all(step, [Trial(SETTINGS, *SPLIT)] * 2, "twice")
    before = stored_fits(tmp_path)
    assert len(before) == 1
    assert first.validation.digest == repeat.validation.digest
    assert summarise([first]).at[0, "Accuracy"] > SPLIT[1].support.max() / len(SPLIT[1]) + 0.05

    renamed = replace(SPLIT[0], row_ids=[f"new-{row}" for row in SPLIT[0].row_ids])
    fit_all(step, [Trial(replace(SETTINGS, hidden=[16], min_delta=0), renamed, SPLIT[1])], "same")
    assert stored_fits(tmp_path) == before
    for trial in (
        Trial(replace(SETTINGS, seed=1), *SPLIT),
        Trial(SETTINGS, SPLIT[0], replace(SPLIT[1], labels=SPLIT[1].labels[::-1])),
    ):
        fit_all(step, [trial], "other")
    assert len(stored_fits(tmp_path)) == 3


def test_a_damaged_fit_is_trained_again(step, tmp_path):
    [first] = fit_all(step, [Trial(SETTINGS, *SPLIT)], "first")
    [weights] = tmp_path.glob("runs/_store/fits/*/weights.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    [again] = fit_all(step, [Trial(SETTINGS, *SPLIT)], "again")
    assert all(map(np.array_equal, first.weights, again.weights))


def test_a_best_epoch_at_the_cap_is_flagged(step):
    fits = fit_all(step, [Trial(replace(SETTINGS, max_epochs=2), *SPLIT)], "capped")
    assert summarise(fits).at[0, "Best epoch"] == "2*"


def test_tf_idf_matches_scikit_learn():
    counts = [np.bincount(document, minlength=200) for document in TRAIN.documents]
    expected = TfidfTransformer(sublinear_tf=True).fit_transform(counts).toarray()
    vectors = Vectoriser.fitted(TRAIN, 200, TfIdf()).transform(TRAIN.documents)
    np.testing.assert_allclose(vectors.toarray(), expected, atol=1e-6)


def test_concentration_and_opening_words_weigh_as_stated():
    corpus = corpus_of([[0, 1, 2], [0, 1], [0, 2], [0]], [0, 0, 1, 2])
    plain, weighted = (Vectoriser.fitted(corpus, 4, TfIdf(concentration=x)) for x in (False, True))
    mixed = (1 - entropy([0.5, 1], base=3)) ** 0.5
    np.testing.assert_allclose(weighted.weights, plain.weights * [0, 1, mixed, 0], atol=1e-6)
    vectors = replace(plain, weights=np.ones(4), lead=2).transform([np.array([3, 0, 0]), []])
    expected = 1 + np.log([2 + 2 * np.exp(-1 / 30) + 2 * np.exp(-2 / 30), 3])
    np.testing.assert_allclose(vectors.data, expected / np.linalg.norm(expected), rtol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_linear_baseline_answers_as_scikit_learn_does(step, n_classes):
    train, test = generate_corpus(300, n_classes, 100, seed=1)
    [model] = fit_linear(step, [(0.5, train, TfIdf())], "linear")
    seen, unseen = (model.vectoriser.transform(x.documents) for x in (train, test))
    expected = LinearSVC(C=0.5, class_weight="balanced").fit(seen, train.labels).predict(unseen)
    assert list(model.predict(test, "validation").predicted) == list(expected)


@pytest.mark.parametrize("seed", range(3))
def test_grouped_copies_stay_on_one_side_and_every_class_is_on_both(seed):
    development, validation = stratified_split(group_copies(TRAIN), 0.2, seed)
    assert not copies(validation, of=development)[0].any()
    np.testing.assert_allclose(validation.support, 0.2 * TRAIN.support, atol=1.5)
