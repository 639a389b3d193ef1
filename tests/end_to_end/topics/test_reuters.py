"""Tests on the real Reuters data."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from helpers import copy_project, executed, ledgerbook, stored_fits, values
from ledgerbook.errors import InputError
from reuters_sgml import places_of_rows, read_stories

from topics.damage import damaged_ids
from topics.overlap import copies, error_floor
from topics.reuters import load_reuters
from topics.splits import nested_subset, stratified_split
from topics.vectoriser import Vectoriser


@pytest.fixture(scope="module")
def corpora(reuters_files):
    return load_reuters(reuters_files, 10_000, 113)


def test_loading_matches_keras(corpora, reuters_files, monkeypatch):
    from keras.src.datasets import reuters

    monkeypatch.setattr(reuters, "get_file", lambda fname, **_: str(reuters_files[fname]))
    expected = reuters.load_data(num_words=10_000, seed=113)
    for corpus, (documents, labels) in zip(corpora, expected, strict=True):
        assert [document.tolist() for document in corpus.documents] == list(documents)
        assert corpus.labels.tolist() == labels.tolist()
        assert tuple(corpus.label_names) == reuters.get_label_names()
    rank_of = reuters.get_word_index()
    assert [rank_of[word] + 3 for word in corpora[0].words[4:]] == list(range(4, 10_000))


def test_the_known_facts_of_the_data(corpora):
    train, test = corpora
    development, validation = stratified_split(train, 0.2, 42)
    assert [len(c) for c in (train, test, development, validation)] == [8982, 2246, 7185, 1797]
    lengths = [len(document) for document in train.documents]
    assert (np.median(lengths), max(lengths), train.support.min()) == (95, 2376, 10)
    assert [mask.sum() for mask in copies(test, of=train)] == [237, 126]
    subsets = [len(nested_subset(development, share, 7)) for share in (0.25, 0.5, 0.75, 1)]
    assert subsets == [1797, 3597, 5388, 7185]
    vectoriser = Vectoriser(train.words, 10_000)
    assert [round(error_floor(c, vectoriser), 4) for c in corpora] == [0.0315, 0.0085]


def test_the_damaged_rows_are_the_stories_without_a_body(corpora):
    archive = Path(os.environ.get("LEDGERBOOK_DATA", ""), "reuters21578/reuters21578.tar.xz")
    if not archive.is_file():
        pytest.skip("needs reuters21578/reuters21578.tar.xz under LEDGERBOOK_DATA")
    stories = read_stories(archive)
    places = places_of_rows(stories)
    rows = {int(x): (each, at) for each in corpora for at, x in enumerate(each.row_ids)}
    labels = [corpus.label_names[corpus.labels[at]] for _, (corpus, at) in sorted(rows.items())]
    assert labels == [stories[place].topics[0] for place in places]

    bodiless = [row for row, place in enumerate(places) if stories[place].body is None]
    assert damaged_ids("Reuters", 10_000, 113, 0, 0) == list(map(str, bodiless))
    assert len(bodiless) == 975

    def holds(row, body):
        corpus, at = rows[row]
        words = set(re.findall(r"\b[a-z]+\b(?!>)", corpus.text(at)))
        return len(words & set(re.findall("[a-z]+", body.lower()))) >= 0.9 * len(words)

    next_bodies = [next(x.body for x in stories[at:] if x.body is not None) for at in places]
    assert np.mean([holds(row, next_bodies[row]) for row in bodiless]) > 0.98
    assert np.mean([holds(row, next_bodies[row]) for row in rows.keys() - set(bodiless)]) > 0.98
    assert np.mean([holds(row, next_bodies[row - 50]) for row in bodiless]) < 0.05
    example = stories[places[9635]]
    assert "GOLD" in example.title
    assert "cocoa" in next_bodies[9635].lower()


def test_another_file_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "reuters.npz", x=np.array([[1], [1, 2]], object), y=[0, 1])
    with pytest.raises(InputError, match="not Keras's Reuters file"):
        load_reuters({"reuters.npz": tmp_path / "reuters.npz"}, 100, 0)


KNOWN = {
    "data.n_train": 8982,
    "data.n_test": 2246,
    "data.n_classes": 46,
    "data.median_length": 95,
    "data.longest": 2376,
    "data.smallest_class": 10,
    "data.n_damaged": 975,
    "data.n_damaged_test": 207,
    "data.test_in_train": 237,
    "data.test_in_train_relabelled": 126,
    "protocol.n_development": 7185,
    "protocol.n_validation": 1797,
    "baseline.majority.accuracy": 0.3517,
    "baseline.majority.macro_f1": 0.0113,
    "capacity.parameters.16": 160_798,
    "capacity.parameters.64_64": 647_214,
    "capacity.parameters.128_128": 1_302_574,
    "capacity.parameters.64_64_64": 651_374,
    "capacity.parameters.64_4": 640_554,
    "curve.share_25.n": 1797,
    "curve.share_50.n": 3597,
    "curve.share_75.n": 5388,
    "errors.supported_classes": 15,
    "errors.supported_cases": 2005,
    "test.error_floor": 0.0085,
    "train.error_floor": 0.0315,
}


@pytest.mark.slow
def test_two_cold_runs_reproduce_the_known_values_and_each_other(reuters_files, tmp_path):
    first, second = copy_project(tmp_path / "first"), copy_project(tmp_path / "second")
    ledgerbook(first, "report", "topics", "--jobs", "2")
    ledgerbook(first, "check", "--release")
    ledger = values(first)
    assert {key: round(ledger[f"topics.{key}"]["value"], 4) for key in KNOWN} == KNOWN
    assert 0.785 <= ledger["topics.test.accuracy"]["value"] <= 0.82
    assert 0.48 <= ledger["topics.test.macro_f1"]["value"] <= 0.63
    strong = {
        x: ledger[f"topics.strong.test.{x}"]["value"] for x in ("accuracy", "macro_f1", "ece")
    }
    # Wide enough for another processor, and clear of all that the reference reaches.
    assert strong["accuracy"] > 0.82
    assert strong["macro_f1"] > 0.67
    assert strong["ece"] < 0.05
    assert executed(ledgerbook(first, "run", "topics")) == []

    ledgerbook(second, "run", "topics", "--jobs", "1")
    assert values(second) == ledger
    assert stored_fits(second).keys() == stored_fits(first).keys()
