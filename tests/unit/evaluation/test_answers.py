"""Large predictions keep only what their scores need."""

import numpy as np
import pytest
from scipy.special import softmax

from ledgerbook.errors import InputError
from ledgerbook.evaluation import answers
from ledgerbook.evaluation.evidence import evidence
from ledgerbook.evaluation.metrics import compute
from ledgerbook.evaluation.predictions import Predictions

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(300, size=1000)
LOGITS = RANDOM.normal(size=(1000, 300)) + 4 * np.eye(300)[LABELS]
ROWS = Predictions("test", range(1000), LABELS, softmax(LOGITS, 1), list(map(str, range(300))))
ARGUMENTS = {
    **dict.fromkeys(["precision", "recall", "f1"], {"label": int(LABELS[0])}),  # noqa: RUF024
    **dict.fromkeys(["coverage", "abstention", "selective_risk"], {"threshold": 0.1}),  # noqa: RUF024
    "ece": {"bins": 15, "closed": "left"},
    "risk_at_coverage": {"coverage": 0.7},
}


def stored(folder, metric):
    (folder / "predictions").mkdir(exist_ok=True)
    return folder / evidence(ROWS, metric, folder.joinpath).file


@pytest.mark.parametrize("metric", sorted(answers.OF_ANSWERS | answers.OF_CONFIDENCE))
def test_the_answers_alone_give_the_same_score(tmp_path, metric):
    arguments = ARGUMENTS.get(metric, {})
    short = answers.load_answers(stored(tmp_path, metric))
    assert compute(metric, short, **arguments) == compute(metric, ROWS, **arguments)


def test_a_metric_that_needs_every_probability_keeps_them(tmp_path):
    short, whole = stored(tmp_path, "accuracy"), stored(tmp_path, "log_loss")
    assert whole.stat().st_size > 50 * short.stat().st_size
    assert np.array_equal(Predictions.load(whole).probabilities, ROWS.probabilities)
    with pytest.raises(InputError, match="answer"):
        Predictions.load(short)
