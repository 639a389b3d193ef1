import numpy as np
import pytest

from ledgerbook.check.recompute import RECOMPUTED, Rows
from ledgerbook.evaluation.answers import OF_ANSWERS, OF_CONFIDENCE
from ledgerbook.evaluation.predictions import Predictions
from ledgerbook.share.snapshot.predictions import write_reduced

ARGUMENTS = {
    **{name: {"label": 2} for name in ("precision", "recall", "f1")},
    **{name: {"threshold": 0.4} for name in ("coverage", "abstention", "selective_risk")},
    "ece": {"bins": 10, "closed": "right"},
    "risk_at_coverage": {"coverage": 0.5},
    "top_k_accuracy": {"k": 2},
}
METRICS = sorted({*OF_ANSWERS, *OF_CONFIDENCE, "cross_entropy", "top_k_accuracy", "brier"})


def predictions(row_ids):
    random = np.random.default_rng(0)
    probabilities = random.dirichlet(np.ones(5), len(row_ids))
    probabilities[0] = [1, 0, 0, 0, 0]
    return Predictions("test", row_ids, np.arange(1, len(row_ids) + 1) % 5, probabilities, "abcde")


@pytest.mark.parametrize("metric", METRICS)
def test_a_metric_is_the_same_on_what_is_kept_for_it(tmp_path, metric):
    predictions(range(200)).save(tmp_path / "whole/p.parquet")
    write_reduced(tmp_path / "whole", {"p.parquet": {metric}}, tmp_path / "cut")
    both = [Rows(tmp_path / name / "p.parquet") for name in ("whole", "cut")]
    for whole, cut in (both, [rows.resample(np.arange(200) // 2) for rows in both]):
        wanted = RECOMPUTED[metric](whole, **ARGUMENTS.get(metric, {}))
        assert RECOMPUTED[metric](cut, **ARGUMENTS.get(metric, {})) == pytest.approx(wanted, 1e-12)


def test_rows_in_another_order_can_still_be_told(tmp_path):
    for name, row_ids in {"a": ["x", "y", "z"], "b": ["z", "y", "w"]}.items():
        predictions(row_ids).save(tmp_path / name)
    write_reduced(tmp_path, {"a": {"accuracy"}, "b": {"accuracy"}}, tmp_path / "cut")
    assert [Rows(tmp_path / "cut" / name).row_ids for name in "ab"] == [[0, 1, 2], [2, 1, 3]]
