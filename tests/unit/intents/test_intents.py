"""The intent study's data, linear models and bundles. Nothing here loads torch."""

import io
import json
import shutil
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from helpers import REPOSITORY, scratch_step
from ledgerbook.errors import InputError
from ledgerbook.evaluation.metrics import compute
from ledgerbook.predicting import write_answers

from intents import latency
from intents.bundle import Bundle, seal
from intents.corpus import Texts, identify, plain
from intents.fits import blend, fit_linear
from intents.fixture import read_fixture
from intents.predict import answerer
from intents.protocol import Protocol
from intents.recommended import seal_recommended, set_apart
from intents.sample import generate_texts
from intents.scoring import score_test
from intents.settings import Linear
from intents.sources import BANKING77_REVISION, load_banking77, read_clinc

FIXTURE = REPOSITORY / "notebooks/intents/unsupported.jsonl"
SVM = Linear(classifier="svm", c=0.5, words=(1, 2), characters=(2, 5))
LOGISTIC = Linear(classifier="logistic", c=1, words=(1, 2), max_features=50_000, balanced=True)


def splits(n_classes=4):
    labelled, test = generate_texts(400, n_classes, 0)
    return *labelled.split(0.25, 0), test


TRAIN, VALIDATION, TEST = splits()
IDENTITY = identify("toy", "1", TRAIN, VALIDATION, TEST)


@pytest.fixture(scope="module")
def step(tmp_path_factory):
    return scratch_step(tmp_path_factory.mktemp("intents"), "intents.baseline")


@pytest.fixture(scope="module")
def fits(step):
    return [fit_linear(step, [each], TRAIN, VALIDATION)[0] for each in (SVM, LOGISTIC)]


@pytest.fixture(scope="module")
def bundle(step, fits):
    return seal(step, "both", blend({"a": (fits[0], 0.7), "b": (fits[1], 0.3)}), 0.7, IDENTITY)


@pytest.fixture
def folder(bundle, tmp_path):
    return shutil.copytree(bundle._folder, tmp_path / "bundle")


def test_labels_sort_regardless_of_case_and_bad_rows_are_named():
    assert Texts.of("train", "xyz", ["b", "Ab", "aa"]).label_names == ["aa", "Ab", "b"]
    with pytest.raises(InputError, match="test rows have the label 'bb', which no training row"):
        Texts.of("test", ["x"], ["bb"], ["a", "b"])
    with pytest.raises(InputError, match="text of train-2 is blank"):
        Texts.of("train", ["x", " \n"], ["a", "b"])
    assert plain(" Where's  my\nCard?! ") == plain("where's my card") == "where's my card"
    assert plain("Cafe\u0301.") == "café"


@pytest.mark.parametrize("n_classes", [2, 4])
def test_stored_linear_models_answer_as_scikit_learn_does(step, n_classes):
    train, validation, _ = splits(n_classes)
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    svm = make_pipeline(make_union(words, letters), LinearSVC(C=0.5, random_state=0))
    logistic = make_pipeline(words, LogisticRegression(class_weight="balanced"))

    [fit] = fit_linear(step, [LOGISTIC], train, validation)
    expected = logistic.fit(train.texts, train.labels).predict_proba(validation.texts)
    np.testing.assert_allclose(fit.predictions().probabilities, expected, atol=1e-5)
    [fit] = fit_linear(step, [SVM], train, validation)
    margins = fit.logits if n_classes > 2 else np.diff(fit.logits)[:, 0]
    expected = svm.fit(train.texts, train.labels).decision_function(validation.texts)
    np.testing.assert_allclose(margins, expected, atol=1e-5)


@pytest.mark.parametrize("settings", [SVM, LOGISTIC], ids=["svm", "logistic"])
def test_a_quick_fit_answers_real_requests_much_as_the_exact_one(step, real_data, settings):
    labelled, _ = load_banking77(real_data("banking77"))
    rows = np.flatnonzero(labelled.labels < 51)[::6]  # One class more than a block holds.
    labelled = replace(labelled.take(rows), label_names=labelled.label_names[:51])
    train, validation = labelled.split(0.3, 0)
    exact, quick = (
        fit_linear(step, [replace(settings, quick=x)], train, validation)[0] for x in (False, True)
    )
    assert (exact.logits.argmax(1) == quick.logits.argmax(1)).mean() > 0.9
    assert np.corrcoef(exact.logits[:, 50], quick.logits[:, 50])[0, 1] > 0.95
    assert quick.logits[:, 50].std() == pytest.approx(exact.logits[:, 50].std(), rel=0.2)


def test_calibration_rows_are_independent_and_choose_nothing(step, fits):
    grouped = replace(VALIDATION, groups=[str(n // 3) for n in range(len(VALIDATION))])
    choosing, held = (grouped.take(rows) for rows in set_apart(grouped, 0.5, 0))
    assert len(held) == len(set(held.groups)) == round(len(set(grouped.groups)) / 2)
    assert set(choosing.groups) == set(grouped.groups) - set(held.groups)
    with pytest.raises(InputError, match="was chosen on calibration rows"):
        seal_recommended(step, fits[0], held, 0.7, IDENTITY)


def test_a_moved_bundle_gives_the_blend_of_calibrated_logits(step, fits, folder):
    temperatures = [seal(step, "part", fit, 0.7, IDENTITY).temperature for fit in fits]
    logits = 0.7 * fits[0].logits / temperatures[0] + 0.3 * fits[1].logits / temperatures[1]
    reloaded = Bundle(folder, IDENTITY)
    answers = reloaded.answer(VALIDATION.texts)
    np.testing.assert_allclose(answers.raw, softmax(logits, 1), atol=1e-5)
    expected = softmax(logits / reloaded.temperature, 1)
    np.testing.assert_allclose(answers.calibrated, expected, atol=1e-5)
    assert 0.7 <= answers.accepted.mean() < 1


def test_a_flipped_byte_in_any_file_of_a_bundle_is_refused(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert len(files) == 8
    for path in files:
        whole = path.read_bytes()
        for at in (0, len(whole) // 2, len(whole) - 1):
            path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
            named = "" if path.name == "SHA256SUMS" else path.relative_to(folder).as_posix()
            with pytest.raises(InputError, match=f"is damaged: {named}"):
                Bundle(folder, IDENTITY)
        path.unlink()
        with pytest.raises(InputError, match=f"{path.name} is missing"):
            Bundle(folder, IDENTITY)
        path.write_bytes(whole)
    (folder / "members/0/extra.json").touch()
    with pytest.raises(InputError, match=r"extra\.json was not sealed"):
        Bundle(folder, IDENTITY)


@pytest.mark.parametrize(
    ("field", "arguments"),
    [
        ("name", {"name": "other"}),
        ("revision", {"revision": "2"}),
        ("labels", {"train": replace(TRAIN, label_names=list("abcd"))}),
        ("train", {"train": TRAIN.take(np.arange(1, len(TRAIN)))}),
        ("validation", {"validation": replace(VALIDATION, labels=VALIDATION.labels[::-1])}),
        ("test", {"test": replace(TEST, labels=TEST.labels[::-1])}),
        ("test_ids", {"test": replace(TEST, row_ids=TEST.row_ids[::-1])}),
    ],
)
def test_a_bundle_of_other_data_is_refused_with_the_field(folder, field, arguments):
    same = {"name": "toy", "revision": "1", "train": TRAIN, "validation": VALIDATION, "test": TEST}
    with pytest.raises(InputError, match=rf"this run's: {field} is \w+ in it and \w+ here\."):
        Bundle(folder, identify(**same | arguments))


def test_rows_cannot_be_swapped_for_others(step, fits, bundle):
    [on_test] = fit_linear(step, [SVM], TRAIN, TEST)
    with pytest.raises(InputError, match="not fitted on the data's training and validation rows"):
        seal(step, "leak", on_test, 0.7, IDENTITY)
    with pytest.raises(InputError, match="b was fitted on other rows"):
        blend({"a": (fits[0], 0.5), "b": (on_test, 0.5)})
    with pytest.raises(InputError, match="test differs"):
        score_test(step, {"both": bundle}, VALIDATION)


def test_each_distinct_bundle_on_the_test_split_is_counted_once(step, fits, bundle):
    def count_after(name, fit, floor=0.7):
        sealed = seal(step, name, fit, floor, IDENTITY)
        return score_test(step, {name: sealed}, TEST).n_ever_scored

    assert [count_after("a", fits[0]), count_after("renamed", fits[0])] == [1, 1]
    assert [count_after("a", fits[1]), count_after("a", fits[1], floor=0.99)] == [2, 3]


def test_blank_texts_are_declined_even_by_a_threshold_of_zero(step, fits):
    eager, out = seal(step, "eager", fits[0], 1, IDENTITY), io.StringIO()
    assert eager.threshold == 0
    write_answers(answerer(eager), "intent", ["", TRAIN.texts[0], " \t"], out, most=2)
    head, first, second, third = out.getvalue().splitlines()
    assert (head, first, third) == ("text,intent,confidence,accepted", ",,,false", " \t,,,false")
    assert second.split(",")[1::2] == [TRAIN.label_names[TRAIN.labels[0]], "true"]


def test_answers_are_written_before_the_input_ends(bundle):
    read = count(1)

    class Enough(Exception):
        pass

    class Out(io.StringIO):
        def flush(self):
            raise Enough

    with pytest.raises(Enough):
        write_answers(
            answerer(bundle), "intent", (f"text {number}" for number in read), out := Out()
        )
    assert next(read) == len(out.getvalue().splitlines()) == 2049


def test_latency_discards_the_warm_up_and_takes_nearest_ranks(monkeypatch):
    assert [latency.nearest_rank(range(200, 0, -1), p) for p in (50, 95, 99)] == [100, 190, 198]
    assert latency.nearest_rank([5, 1, 3], 50) == 3
    drawn = {"latency_texts": 200, "latency_warm_up": 20, "latency_seed": 42}
    protocol = Protocol(ece_bins=1, matched_coverages=(), n_resamples=1, bootstrap_seed=0, **drawn)
    warm_up, timed = latency.sample(range(3080), protocol)
    assert (len(warm_up), len({*warm_up, *timed}), max(timed) > 2000) == (20, 220, True)

    class Slow:
        """Loading takes 1,000 s, and a request as many seconds as it says."""

        now = 0

        @property
        def _models(self):
            self.now += 1000

        def answer(self, texts):
            [seconds] = texts
            self.now += seconds

    slow = Slow()
    monkeypatch.setattr(latency.time, "perf_counter", lambda: slow.now)
    assert latency._milliseconds(slow, [9, 9], [1, 2]) == [1000, 2000]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"other_domain-2"', '"other_domain-1"', "line 2: the id 'other_domain-1' is used twice"),
        ('"category": "nonsense"', '"category": "noise"', "line 7: category: Input should be"),
        (', "rationale": "Keyboard noise."', "", "line 7: rationale: Field required"),
        ('"Keyboard noise."}', '"Keyboard noise."', "line 7: not valid JSON"),
        ('"Keyboard noise."', '"a", "text": "b"', "line 7: not valid JSON .a field is given twice"),
        ('"text": ""', '"text": "words"', "line 10: a text must be blank"),
        ('"text": ""', '"text": null', "line 10: text: Input should be a valid string"),
        ('"category": "non_english"', '"category": "nonsense"', "no row of non_english"),
        *[
            (
                "qzx vrrp 0x9f lkjh wubwub",
                rows.texts[3].upper()[:-1],
                f"line 7: .* {rows.row_ids[3]}",
            )
            for rows in (TRAIN, VALIDATION, TEST)
        ],
    ],
)
def test_a_malformed_or_colliding_fixture_row_is_an_error(tmp_path, old, new, message):
    path = tmp_path / "fixture.jsonl"
    path.write_text(FIXTURE.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_fixture(path, "model-written", {"a": TRAIN, "b": VALIDATION, "c": TEST})


def test_a_short_fixture_is_an_error(tmp_path):
    path = tmp_path / "fixture.jsonl"
    path.write_text("\n".join(FIXTURE.read_text().splitlines()[::3]))
    with pytest.raises(InputError, match="only 6 rows"):
        read_fixture(path, "model-written", {})


def test_banking77_has_its_known_values(step, real_data):
    labelled, test = load_banking77(real_data("banking77"))
    train, validation = labelled.split(0.15, 42)
    assert [len(train), len(validation), len(test), test.n_classes] == [8502, 1501, 3080, 77]
    assert set(test.support) == {40}
    assert sum("\n" in text for text in [*labelled.texts, *test.texts]) == 13
    assert test.found_in(labelled).sum() == 7
    assert all(
        BANKING77_REVISION in x.url for x in step._run.project.suite.data["banking77"].values()
    )
    assert len(read_fixture(FIXTURE, "model-written", {"a": labelled, "b": test})["rows"]) == 18
    assert len(read_clinc(real_data("clinc"))) == 1000


@pytest.mark.slow
def test_the_reference_baseline_has_its_known_scores_on_banking77(step, real_data):
    labelled, test = load_banking77(real_data("banking77"))
    train, validation = labelled.split(0.15, 42)
    [fit] = fit_linear(step, [LOGISTIC], train, validation)
    sealed = seal(step, "reference", fit, 0.7, identify("a", "b", train, validation, test))
    raw = score_test(step, {"reference": sealed}, test).raw["reference"]
    assert compute("macro_f1", raw) == pytest.approx(0.865, abs=0.01)
    assert compute("ece", raw, bins=15, closed="left") == pytest.approx(0.49, abs=0.02)
    assert json.loads((sealed._folder / "provenance.json").read_text())["threshold"] > 0
